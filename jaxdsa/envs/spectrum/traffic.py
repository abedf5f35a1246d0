"""Which users are there, and which have something to send."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlogy

from jaxdsa.envs.spectrum.metrics import Measures, ratio
from jaxdsa.envs.spectrum.part import Chance, OneOrEach, SpectrumPart, array, require_length
from jaxdsa.errors import ConfigError
from jaxdsa.settings import setting


class Traffic(SpectrumPart):
    """Subclass this and define `reset`, `step`, and `present`, `backlog` or both."""

    def reset(self, env: Any, chance: Chance) -> Any:
        raise NotImplementedError

    def step(self, env: Any, chance: Chance, state: Any, ack: Array) -> Any:
        """The state after a slot in which the users with an `ack` delivered a packet."""
        raise NotImplementedError

    def present(self, env: Any, state: Any) -> Array | None:
        """bool [N], or None if every user always is."""
        return None

    def backlog(self, env: Any, state: Any) -> Array | None:
        """[N], of order 1, which users observe. At 0 one sends nothing. None if all always have data."""
        return None

    def measure(self, env: Any, before: Any, after: Any, ack: Array) -> Measures:
        return {}


class State(NamedTuple):
    present: Any  # bool [N]
    waited: Any  # [N, queue_size]: each packet's slots since it arrived, oldest first; 0 for no packet
    counts: Any  # so far in the episode: packets that arrived, were dropped and delivered, and their delays


class Queues(Traffic):
    """Users who always have data and never leave, unless given an arrival rate or a chance of leaving."""

    arrival_rate: OneOrEach | None = setting(
        None, "Packets a slot, for all users or each. An ACK delivers one.", low=0, high=100, static=False
    )
    arrivals: str = setting("bernoulli", "Their distribution.", choices=("bernoulli", "poisson"))
    queue_size: int = setting(20, "Packets that a user holds; further ones are dropped.", low=1, high=10_000)
    delay_over: str = setting(
        "arrived",
        "The packets in `delay`. With arrived, one that is never delivered counts until the episode ends.",
        choices=("arrived", "delivered"),
    )
    p_join: float | None = setting(None, "Chance that an absent user joins.", above=0, high=1, static=False)
    p_leave: float | None = setting(None, "Chance that a present user leaves.", low=0, high=1, static=False)

    def check_task(self, env: Any) -> None:
        if (self.p_join is None) != (self.p_leave is None):
            raise ConfigError("Users who come and go need both p_join and p_leave.")
        if self.arrival_rate is None:
            if any(getattr(self, n) != getattr(Queues, n) for n in ("arrivals", "queue_size", "delay_over")):
                raise ConfigError(
                    "arrivals, queue_size and delay_over take effect only with an arrival_rate."
                )
            return
        require_length("arrival_rate", self.arrival_rate, env.n_agents, "users")
        if self.arrivals == "bernoulli" and np.max(self.arrival_rate) > 1:
            raise ConfigError("An arrival_rate above 1 needs arrivals=poisson.")

    def reset(self, env: Any, chance: Chance) -> State:
        state = State(None, None, None)
        if self.p_join is not None and self.p_leave is not None:
            share = self.p_join / (self.p_join + self.p_leave)
            state = state._replace(present=chance.uniforms(env.n_agents) < share)
        if self.arrival_rate is None:
            return state
        empty = jnp.zeros((env.n_agents, self.queue_size), jnp.int32)
        return state._replace(waited=empty, counts=jnp.zeros(4, jnp.float32))

    def step(self, env: Any, chance: Chance, state: State, ack: Array) -> State:
        if self.p_join is not None and self.p_leave is not None:
            stays = jnp.where(state.present, 1 - self.p_leave, self.p_join)
            state = state._replace(present=chance.uniforms(env.n_agents) < stays)
        if self.arrival_rate is None:
            return state
        here = True if state.present is None else state.present
        arrived = self._arrivals(chance.other(0).uniforms(env.n_agents)) * here
        # Otherwise every packet that has arrived and is not delivered, kept or dropped, waits one more slot.
        by_delivery = self.delay_over == "delivered"
        delay = (state.waited[:, 0] * ack).sum() if by_delivery else state.counts[0] - state.counts[2]
        waited = jnp.where(ack[:, None], jnp.pad(state.waited[:, 1:], ((0, 0), (0, 1))), state.waited)
        wanted = jnp.sum(waited > 0, axis=1, dtype=jnp.int32) + arrived
        kept = jnp.minimum(wanted, self.queue_size) * here  # a user who leaves drops its queue
        waited = jnp.where(jnp.arange(self.queue_size) < kept[:, None], waited + 1, 0)
        news = jnp.stack([arrived, wanted - kept, ack]).sum(axis=1, dtype=jnp.float32)
        return State(state.present, waited, state.counts + jnp.append(news, jnp.float32(delay)))

    def _arrivals(self, uniform: Array) -> Array:
        rate = array(self.arrival_rate)
        if self.arrivals == "bernoulli":
            return (uniform < rate).astype(jnp.int32)
        counts, rate = jnp.arange(160, dtype=jnp.float32), rate[..., None]  # six deviations past the limit
        below = jnp.cumsum(jnp.exp(xlogy(counts, rate) - rate - gammaln(counts + 1)), axis=-1)
        return jnp.sum(uniform[:, None] * below[..., -1:] > below, axis=1, dtype=jnp.int32)

    def present(self, env: Any, state: State) -> Array | None:
        return state.present

    def backlog(self, env: Any, state: State) -> Array | None:
        if state.waited is None:
            return None
        return jnp.log1p(jnp.sum(state.waited > 0, axis=1, dtype=jnp.float32)) / np.log1p(self.queue_size)

    def measure(self, env: Any, before: State, after: State, ack: Array) -> Measures:
        if self.arrival_rate is None:
            return {}
        users = env.n_agents if before.present is None else before.present.sum()
        arrived, dropped, delivered, delays = after.counts
        # A packet that arrived in this slot has had no chance yet.
        timed = delivered if self.delay_over == "delivered" else before.counts[0]
        return {
            "delay": ratio(delays, timed, otherwise=None),
            "delivered": ratio(delivered, arrived, otherwise=None),
            "dropped": ratio(dropped, arrived, otherwise=None),
            "queue": ratio(jnp.sum(before.waited > 0), users),
        }


TRAFFICS: dict[str, type[Traffic]] = {"queues": Queues}
