"""Selfish-UCB and MCTopM (Besson and Kaufmann 2018)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdsa.methods.access.bandit import Bandit, Estimates, Optimistic, Seat, SeatedBandit, highest
from jaxdsa.methods.access.radio import Network
from jaxdsa.methods.sampling import sample
from jaxdsa.settings import setting


class SelfishUcb(Optimistic, Bandit):
    """Every radio runs a one-player bandit on the rate that it gets, which is 0 after any failure."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ("rate",)

    def start(self, network: Network, rank: Array, horizon: int) -> Estimates:
        return Estimates.empty(network)

    def choose(
        self, network: Network, estimates: Estimates, uniform: Array, busy: Array | None
    ) -> tuple[Estimates, Array]:
        bounds = self.bounds(estimates, estimates.pulls.sum())
        return estimates, sample(uniform[0], (bounds == bounds.max()).astype(jnp.float32))

    def hear(
        self, network: Network, estimates: Estimates, action: Array, feedback: dict[str, Array]
    ) -> Estimates:
        return estimates.add(action, self.reward(feedback["rate"]))


class Memory(NamedTuple):
    slots: Array
    estimates: Estimates
    previous: Array  # [K]: the bounds that the last action was chosen by
    seat: Seat


class McTopM(Optimistic, SeatedBandit):
    """Musical chairs among the M = min(N, K) highest bounds, giving up a seat that drops out of them."""

    collision_first: bool = setting(
        False, "Test for a collision before testing whether the channel has dropped out, as SMPyBandits does."
    )

    @property
    def privileges(self) -> tuple[str, ...]:
        return (*super().privileges, "N")

    def start(self, network: Network, rank: Array, horizon: int) -> Memory:
        return Memory(jnp.int32(0), Estimates.empty(network), jnp.zeros(network.n_channels), Seat.empty())

    def choose(
        self, network: Network, memory: Memory, uniform: Array, busy: Array | None
    ) -> tuple[Memory, Array]:
        slots, estimates, previous, seat = memory
        bounds = self.bounds(estimates, slots)
        top = highest(bounds, network.n_users, favoured=jnp.floor(uniform[2] * network.n_channels))

        dropped = ~top[seat.channel] & (seat.taken | (not self.collision_first))
        risen = top & (previous <= previous[seat.channel])
        allowed = jnp.where(dropped & risen.any(), risen, top)

        trying = slots < network.n_channels  # each channel once, to begin with
        allowed = jnp.where(trying, estimates.pulls == 0, allowed)
        seat = seat._replace(taken=seat.taken & ~dropped & ~trying)
        action = seat.seek(network, allowed, uniform, give_way=network.crowded)
        return Memory(slots, estimates, bounds, seat), action

    def hear(self, network: Network, memory: Memory, action: Array, feedback: dict[str, Array]) -> Memory:
        estimates, alone = self.learn(memory.estimates, action, feedback)
        return Memory(memory.slots + 1, estimates, memory.previous, memory.seat.after(action, alone))
