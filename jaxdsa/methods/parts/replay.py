"""Replay rules: which stored sequences a Q-learner learns from."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.methods import buffer as storage
from jaxdsa.methods.buffer import Batch, BatchShape, Buffer
from jaxdsa.methods.protocol import Clock, Trajectory
from jaxdsa.settings import Settings, setting


class Replay(Settings):
    """Uniform replay. Subclass it and define `sample`; the rule's own state goes in `buffer.priorities`."""

    on_policy: ClassVar[bool] = False  # every sequence is one environment's part of the last rollout

    def init(self, env: Env, n_envs: int, capacity: int, n_rewards: int) -> Buffer:
        return storage.empty(env, n_envs, capacity, n_rewards)

    def add(self, buffer: Buffer, trajectory: Trajectory, rewards: Array) -> Buffer:
        return storage.add(buffer, trajectory, rewards)

    def sample(self, key: Array, env: Env, buffer: Buffer, shape: BatchShape, clock: Clock) -> Batch:
        return storage.gather(buffer, env, shape, storage.uniform_starts(key, buffer, env, shape))

    def sample_by(self, key: Array, env: Env, buffer: Buffer, shape: BatchShape, odds: Array) -> Batch:
        """Sequences whose first rows are drawn in proportion to `odds` [E, capacity], where one can start."""
        allowed = storage.can_start(buffer, env, shape)
        odds = jnp.where(allowed & (odds > 0), odds, 0)
        odds = jnp.where(odds.any(), odds, allowed).ravel()  # uniform while no row has odds
        # Sums in float32 are not exactly monotonic, and a row without odds must never be drawn.
        cumulative = jax.lax.cummax(jnp.where(odds > 0, jnp.cumsum(odds), 0))
        levels = (1 - jax.random.uniform(key, (shape.size,), jnp.float32)) * cumulative[-1]
        return storage.gather(
            buffer, env, shape, jnp.divmod(jnp.searchsorted(cumulative, levels), buffer.capacity)
        )

    def reprioritize(self, buffer: Buffer, batch: Batch, td_errors: Array) -> Any:
        """`buffer.priorities` after a gradient step, given each sequence's mean absolute TD error [B]."""
        return buffer.priorities

    def logs(self, buffer: Buffer) -> dict[str, Array]:
        """Diagnostics."""
        return {}


class Prioritized(Replay):
    """Sequences are drawn by their latest TD error (Schaul et al. 2016)."""

    priority_exponent: float = setting(0.6, "α: 0 is uniform replay.", low=0, high=1)
    importance_exponent: float = setting(0.4, "β at first. It grows to 1 over the run.", low=0, high=1)

    def init(self, env: Env, n_envs: int, capacity: int, n_rewards: int) -> Buffer:
        blank = jnp.zeros((n_envs, capacity), jnp.float32)
        return super().init(env, n_envs, capacity, n_rewards)._replace(priorities=blank)

    def add(self, buffer: Buffer, trajectory: Trajectory, rewards: Array) -> Buffer:
        """New rows get the highest priority, so that they are soon learned from."""
        added, highest = super().add(buffer, trajectory, rewards), buffer.priorities.max()
        new = added.positions >= buffer.written[:, None]
        return added._replace(
            priorities=jnp.where(new, jnp.where(highest > 0, highest, 1), buffer.priorities)
        )

    def sample(self, key: Array, env: Env, buffer: Buffer, shape: BatchShape, clock: Clock) -> Batch:
        batch = self.sample_by(key, env, buffer, shape, buffer.priorities)
        odds = buffer.priorities[batch.starts]
        beta = self.importance_exponent + (1 - self.importance_exponent) * clock.progress()
        return batch._replace(weights=(odds.min() / odds) ** beta)

    def reprioritize(self, buffer: Buffer, batch: Batch, td_errors: Array) -> Array:
        # The floor keeps a sequence without an error from never being drawn again.
        floor = 0.01 * td_errors.mean() + 1e-12
        return buffer.priorities.at[batch.starts].set((td_errors + floor) ** self.priority_exponent)


class _Turns(NamedTuple):
    first_rows: Array  # [E]: the row of the last scene before the rollout
    next_ring: Array


class LastRollout(Replay):
    """No replay: environments take turns to give their part of the last rollout (Gallici et al. 2025)."""

    on_policy: ClassVar[bool] = True

    def init(self, env: Env, n_envs: int, capacity: int, n_rewards: int) -> Buffer:
        turns = _Turns(jnp.zeros(n_envs, jnp.int32), jnp.int32(0))
        return super().init(env, n_envs, capacity, n_rewards)._replace(priorities=turns)

    def add(self, buffer: Buffer, trajectory: Trajectory, rewards: Array) -> Buffer:
        turns = buffer.priorities._replace(first_rows=(buffer.written - 1) % buffer.capacity)
        return super().add(buffer, trajectory, rewards)._replace(priorities=turns)

    def sample(self, key: Array, env: Env, buffer: Buffer, shape: BatchShape, clock: Clock) -> Batch:
        rings = (buffer.priorities.next_ring + jnp.arange(shape.size)) % len(buffer.written)
        return storage.gather(buffer, env, shape, (rings, buffer.priorities.first_rows[rings]))

    def reprioritize(self, buffer: Buffer, batch: Batch, td_errors: Array) -> _Turns:
        return buffer.priorities._replace(next_ring=(batch.starts[0][-1] + 1) % len(buffer.written))


REPLAYS: dict[str, type[Replay]] = {
    "uniform": Replay,
    "prioritized": Prioritized,
    "last_rollout": LastRollout,
}
