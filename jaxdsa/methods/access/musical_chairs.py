"""Musical Chairs (Rosenski, Shamir and Szlak 2016)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.methods.access.bandit import Estimates, Seat, SeatedBandit, highest
from jaxdsa.methods.access.radio import Network
from jaxdsa.settings import setting


class Memory(NamedTuple):
    slots: Array
    collisions: Array
    estimates: Estimates
    seat: Seat


def estimate_users(collision_share: Array, n_channels: int) -> Array:
    """Invert P(no collision) = (1 - 1/K)^(N - 1), and cap N at K."""
    others = jnp.log1p(-collision_share) / jnp.log1p(-1 / n_channels)
    return jnp.where(collision_share < 1, jnp.minimum(jnp.round(1 + others), n_channels), n_channels)


class MusicalChairs(SeatedBandit):
    """Explore uniformly, estimate N from the collisions, then take a seat among the N best channels."""

    explore_slots: int = setting(1_000, "Slots of uniform exploration, T0.", low=1, high=10**9, static=False)

    @property
    def privileges(self) -> tuple[str, ...]:
        return (*super().privileges, "a common clock")

    def start(self, network: Network, rank: Array, horizon: int) -> Memory:
        return Memory(jnp.int32(0), jnp.int32(0), Estimates.empty(network), Seat.empty())

    def choose(
        self, network: Network, memory: Memory, uniform: Array, busy: Array | None
    ) -> tuple[Memory, Array]:
        n_users = estimate_users(memory.collisions / self.explore_slots, network.n_channels)
        allowed = (memory.slots < self.explore_slots) | highest(memory.estimates.means, n_users)
        return memory, memory.seat.seek(network, allowed, uniform, give_way=True)

    def hear(self, network: Network, memory: Memory, action: Array, feedback: dict[str, Array]) -> Memory:
        estimates, alone = self.learn(memory.estimates, action, feedback)
        explored = Memory(memory.slots + 1, memory.collisions + ~alone, estimates, memory.seat)
        seated = memory._replace(seat=memory.seat.after(action, alone))
        return jax.lax.cond(memory.slots < self.explore_slots, lambda: explored, lambda: seated)
