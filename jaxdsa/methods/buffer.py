"""A replay buffer that stores each step once, as the task's compact record, and rebuilds observations.

Each environment has a ring of rows. A row holds a scene's record with the action and reward that led to it.
An episode of T steps takes T + 1 rows: it opens with a row of age 0, and keeps its true last scene.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.methods.protocol import Trajectory


class BufferRow(NamedTuple):
    record: Any
    actions: Array  # [N]
    reward: Array  # [N], or [1] for a team
    terminated: Array
    age: Array  # -1 until the row is written


class Buffer(NamedTuple):
    rows: BufferRow  # [E, capacity, ...]
    written: Array  # [E]: rows ever written to each ring
    priorities: Any = None  # whatever the replay rule keeps

    @property
    def capacity(self) -> int:
        return self.rows.age.shape[1]

    @property
    def positions(self) -> Array:
        """[E, capacity]: how many rows were written to the ring before this one. Negative if it is empty."""
        newest = self.written[:, None] - 1
        return newest - (newest - jnp.arange(self.capacity)) % self.capacity


class BatchShape(NamedTuple):
    size: int
    window: int | None  # None for whole episodes
    burn_in: int


class Batch(NamedTuple):
    """Sequences [L, B] of transitions, with a view before and after each, and views for burn-in in front."""

    views: View  # [burn_in + L + 1, B]
    actions: Array
    rewards: Array
    terminated: Array
    valid: Array  # False for padding, and for the gap between two episodes
    starts: Any = None  # each sequence's first row, as an index into arrays [E, capacity]
    weights: Array | float = 1.0  # [B]: of each sequence in the loss
    carry: Any = None  # [B, N, ...]: the core's before each sequence, if that is known


def rows_for(env: Env, steps: int) -> int:
    """The most rows that `steps` steps of one environment can take."""
    return steps + (steps if env.terminates else -(-steps // env.episode_length))


def empty(env: Env, n_envs: int, capacity: int, n_rewards: int) -> Buffer:
    record = jax.eval_shape(lambda key: env.record(*env.reset(key)), jax.random.key(0))

    def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
        return jnp.zeros((n_envs, capacity, *shape), dtype)

    rows = BufferRow(
        record=jax.tree.map(lambda leaf: zeros(leaf.shape, leaf.dtype), record),
        actions=zeros((env.n_agents,), jnp.uint8 if env.n_actions <= 256 else jnp.int32),
        reward=zeros((n_rewards,), jnp.float32),
        terminated=zeros((), bool),
        age=zeros((), jnp.int32) - 1,
    )
    return Buffer(rows, jnp.zeros(n_envs, jnp.int32))


def add(buffer: Buffer, trajectory: Trajectory, rewards: Array) -> Buffer:
    """Append a rollout, which must fit in the rings."""
    age, actions = trajectory.view.age, trajectory.actions
    opens = age == 0
    position = buffer.written + jnp.cumsum(1 + opens, axis=0, dtype=jnp.int32) - 1
    after = BufferRow(trajectory.next_record, actions, rewards, trajectory.terminated, age + 1)
    opening = jax.tree.map(jnp.zeros_like, after)._replace(record=trajectory.record)
    # Every step offers an opening row; those of steps in mid-episode are aimed past the ring and dropped.
    # No two aim at one place, since a GPU that must repeat itself would then write them one by one.
    nowhere = buffer.capacity + jnp.arange(len(opens))[:, None]
    where = jnp.concatenate(
        [position % buffer.capacity, jnp.where(opens, (position - 1) % buffer.capacity, nowhere)]
    )

    def write(ring: Array, *new: Array) -> Array:
        rows = jnp.concatenate(new).astype(ring.dtype)
        return ring.at[jnp.arange(len(ring)), where].set(rows, mode="drop", unique_indices=True)

    return buffer._replace(rows=jax.tree.map(write, buffer.rows, after, opening), written=position[-1] + 1)


def _first_start(buffer: Buffer, env: Env, burn_in: int) -> Array:
    """[E]: the first position whose burn-in and history have not been overwritten."""
    overwritten = buffer.written - buffer.capacity
    return jnp.where(overwritten > 0, overwritten + burn_in + env.records_per_scene - 1, 0)


def can_start(buffer: Buffer, env: Env, shape: BatchShape) -> Array:
    """bool [E, capacity]: the rows at which a sequence can start."""
    if shape.window is None:
        return buffer.rows.age == 0
    positions, first = buffer.positions, _first_start(buffer, env, shape.burn_in)
    return (positions >= first[:, None]) & (positions < buffer.written[:, None] - 1)


def uniform_starts(key: Array, buffer: Buffer, env: Env, shape: BatchShape) -> tuple[Array, Array]:
    """The ring and the row of each sequence. Windows take no pass over the buffer."""
    if shape.window is None:
        openings = jnp.cumsum(can_start(buffer, env, shape).ravel(), dtype=jnp.int32)
        drawn = jnp.searchsorted(
            openings, jax.random.randint(key, (shape.size,), 0, openings[-1]), side="right"
        )
        return jnp.divmod(drawn, buffer.capacity)
    uniforms = jax.random.uniform(key, (2, shape.size), jnp.float32)
    ring = (uniforms[0] * len(buffer.written)).astype(jnp.int32)
    first = _first_start(buffer, env, shape.burn_in)[ring]
    position = first + (uniforms[1] * (buffer.written[ring] - 1 - first)).astype(jnp.int32)
    return ring, position % buffer.capacity


def gather(buffer: Buffer, env: Env, shape: BatchShape, starts: tuple[Array, Array]) -> Batch:
    """The sequences from these rows on. A window runs on into the next episode, and an episode is padded."""
    (ring, row), length, burn_in = starts, shape.window or env.episode_length, shape.burn_in
    newest = buffer.written[ring] - 1
    start = newest - (newest - row) % buffer.capacity
    positions = start + jnp.arange(-burn_in, length + 1)[:, None]
    rows = jax.tree.map(lambda leaf: leaf[ring, positions % buffer.capacity], buffer.rows)
    back = jnp.arange(env.records_per_scene)[::-1]
    earlier = (positions[..., None] - back) % buffer.capacity
    in_episode = back <= rows.age[..., None]

    def latest(leaf: Array) -> Array:
        mask = in_episode.reshape(*in_episode.shape, *[1] * (leaf.ndim - 2))
        return jnp.where(mask, leaf[ring[:, None], earlier], jnp.zeros((), leaf.dtype))

    scenes = jax.vmap(jax.vmap(env.recall))(jax.tree.map(latest, buffer.rows.record))
    actions = rows.actions.astype(jnp.int32)
    views = View(*scenes, jnp.where(rows.age[..., None] > 0, actions, -1), rows.age, {})
    valid = (rows.age > 0) & (positions < buffer.written[ring])
    if shape.window is None:
        valid &= rows.age == jnp.arange(length + 1)[:, None]
    transitions = (leaf[-length:] for leaf in (actions, rows.reward, rows.terminated, valid))
    return Batch(views, *transitions, starts=starts)  # type: ignore[misc]
