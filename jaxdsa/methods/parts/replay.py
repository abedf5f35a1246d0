"""Replay that stores each step once, as the task's compact record, and rebuilds observations when sampled.

Each environment has a ring of rows. A row holds a scene's record with the action and reward that led to it.
An episode of T steps takes T + 1 rows: it opens with a row of age 0, and keeps its true last scene.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.methods.protocol import Trajectory, View


class Row(NamedTuple):
    record: Any
    actions: Array  # [N]
    reward: Array  # [N], or [1] for a team
    terminated: Array
    age: Array  # -1 until the row is written


class Replay(NamedTuple):
    rows: Row  # [E, capacity, ...]
    written: Array  # [E]: rows ever written to each ring

    @property
    def capacity(self) -> int:
        return self.rows.age.shape[1]


class Batch(NamedTuple):
    """Sequences [L, B] of transitions, with a view before and after each, and views for burn-in in front."""

    views: View  # [burn_in + L + 1, B]
    actions: Array
    rewards: Array
    terminated: Array
    valid: Array  # False for padding, and for the gap between two episodes


def rows_for(env: Env, steps: int) -> int:
    """The most rows that `steps` steps of one environment can take."""
    return steps + (steps if env.terminates else -(-steps // env.episode_length))


def empty(env: Env, n_envs: int, capacity: int, n_rewards: int) -> Replay:
    record = jax.eval_shape(lambda key: env.record(*env.reset(key)), jax.random.key(0))

    def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.zeros((n_envs, capacity, *shape), dtype)

    rows = Row(
        record=jax.tree.map(lambda leaf: zeros(leaf.shape, leaf.dtype), record),
        actions=zeros((env.n_agents,), jnp.uint8 if env.n_actions <= 256 else jnp.int32),
        reward=zeros((n_rewards,), jnp.float32),
        terminated=zeros((), bool),
        age=zeros((), jnp.int32) - 1,
    )
    return Replay(rows, jnp.zeros(n_envs, jnp.int32))


def add(replay: Replay, trajectory: Trajectory, rewards: Array) -> Replay:
    """Append a rollout, which must fit in the rings."""
    age, actions = trajectory.view.age, trajectory.actions
    opens = age == 0
    position = replay.written + jnp.cumsum(1 + opens, axis=0, dtype=jnp.int32) - 1
    after = Row(trajectory.next_record, actions, rewards, trajectory.terminated, age + 1)
    opening = jax.tree.map(jnp.zeros_like, after)._replace(record=trajectory.record)
    # Every step offers an opening row; those of steps in mid-episode are aimed past the ring and dropped.
    # No two aim at one place, since a GPU that must repeat itself would then write them one by one.
    nowhere = replay.capacity + jnp.arange(len(opens))[:, None]
    where = jnp.concatenate(
        [position % replay.capacity, jnp.where(opens, (position - 1) % replay.capacity, nowhere)]
    )

    def write(ring: Array, *new: Array) -> Array:
        rows = jnp.concatenate(new).astype(ring.dtype)
        return ring.at[jnp.arange(len(ring)), where].set(rows, mode="drop", unique_indices=True)

    return Replay(jax.tree.map(write, replay.rows, after, opening), position[-1] + 1)


def sample_windows(key: Array, replay: Replay, env: Env, size: int, length: int, burn_in: int) -> Batch:
    """Windows that start at uniformly drawn rows. They run on into the next episode if theirs ends."""
    uniforms = jax.random.uniform(key, (2, size), jnp.float32)
    ring = (uniforms[0] * len(replay.written)).astype(jnp.int32)
    written = replay.written[ring]
    overwritten = written - replay.capacity
    oldest = jnp.where(overwritten > 0, overwritten + burn_in + env.records_per_scene - 1, 0)
    start = oldest + (uniforms[1] * (written - 1 - oldest)).astype(jnp.int32)
    return _gather(replay, env, ring, start, length, burn_in)


def sample_episodes(key: Array, replay: Replay, env: Env, size: int) -> Batch:
    """Uniformly drawn episodes, each from its first step and padded to the task's limit."""
    openings = jnp.cumsum(replay.rows.age.ravel() == 0, dtype=jnp.int32)
    drawn = jnp.searchsorted(openings, jax.random.randint(key, (size,), 0, openings[-1]), side="right")
    ring, place = jnp.divmod(drawn, replay.capacity)
    newest = replay.written[ring] - 1
    batch = _gather(replay, env, ring, newest - (newest - place) % replay.capacity, env.episode_length, 0)
    same_episode = batch.views.age[1:] == jnp.arange(1, env.episode_length + 1)[:, None]
    return batch._replace(valid=batch.valid & same_episode)


def _gather(replay: Replay, env: Env, ring: Array, start: Array, length: int, burn_in: int) -> Batch:
    positions = start + jnp.arange(-burn_in, length + 1)[:, None]
    rows = jax.tree.map(lambda leaf: leaf[ring, positions % replay.capacity], replay.rows)
    back = jnp.arange(env.records_per_scene)[::-1]
    earlier = (positions[..., None] - back) % replay.capacity
    in_episode = back <= rows.age[..., None]

    def latest(leaf: Array) -> Array:
        mask = in_episode.reshape(*in_episode.shape, *[1] * (leaf.ndim - 2))
        return jnp.where(mask, leaf[ring[:, None], earlier], jnp.zeros((), leaf.dtype))

    scenes = jax.vmap(jax.vmap(env.recall))(jax.tree.map(latest, replay.rows.record))
    actions = rows.actions.astype(jnp.int32)
    views = View(*scenes, jnp.where(rows.age[..., None] > 0, actions, -1), rows.age, {})
    valid = (rows.age > 0) & (positions < replay.written[ring])
    return Batch(views, actions[-length:], rows.reward[-length:], rows.terminated[-length:], valid[-length:])
