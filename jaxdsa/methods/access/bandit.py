"""Parts that the multi-player bandits share: rewards in [0, 1], estimates, indices and seats."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import xlogy

from jaxdsa.methods.access.radio import Network, Radio
from jaxdsa.methods.sampling import sample
from jaxdsa.settings import Settings, setting

_BISECTIONS = 16
_PATIENCE = 30  # slots per channel: about e ln T for T = 10⁵, within which N ≤ K radios all find seats


class Bandit(Radio):
    max_rate: float = setting(10.0, "The rate that counts as reward 1. Higher rates are clipped.", above=0)

    def reward(self, rate: Array) -> Array:
        return jnp.minimum(rate / self.max_rate, 1.0)


class Estimates(NamedTuple):
    means: Array  # [K]
    pulls: Array  # int32 [K]

    @classmethod
    def empty(cls, network: Network) -> "Estimates":
        return cls(jnp.zeros(network.n_channels), jnp.zeros(network.n_channels, jnp.int32))

    def add(self, action: Array, reward: Array, counts: Array | bool = True) -> "Estimates":
        pulled = (jnp.arange(self.means.size) == action) & counts
        pulls = self.pulls + pulled
        return Estimates(self.means + pulled * (reward - self.means) / jnp.maximum(pulls, 1), pulls)


class SeatedBandit(Bandit):
    """A bandit that leaves a channel where it is blocked. What it can tell about a failure is a setting."""

    feedback: str = setting(
        "ack",
        "ack: any failure is a collision and reward 0. collision: it is told of collisions, and leaves "
        "them out of its means. sensing: it also learns the rate that a collision cost it.",
        choices=("ack", "collision", "sensing"),
    )

    @property
    def reads(self) -> tuple[str, ...]:
        return (
            "ack" if self.feedback == "ack" else "collided",
            "offered" if self.feedback == "sensing" else "rate",
        )

    @property
    def privileges(self) -> tuple[str, ...]:
        told = {"collided": "a collision flag", "offered": "the rate lost in a collision"}
        return tuple(told[name] for name in self.reads if name in told)

    def learn(
        self, estimates: Estimates, action: Array, feedback: dict[str, Array]
    ) -> tuple[Estimates, Array]:
        """The new estimates, and whether the radio had the channel to itself, as far as it can tell."""
        alone = feedback["ack"] if self.feedback == "ack" else ~feedback["collided"]
        rate = feedback["offered" if self.feedback == "sensing" else "rate"]
        counts = alone if self.feedback == "collision" else True
        return estimates.add(action, self.reward(rate), counts), alone & (action < estimates.means.size)


class Optimistic(Settings):
    """The settings and index of a bandit that plays upper confidence bounds."""

    index: str = setting("ucb", "The upper confidence bound: UCB1 or kl-UCB.", choices=("ucb", "kl"))
    exploration: float = setting(1.0, "Multiplies ln t in the bound.", low=0, high=1e6)

    def bounds(self, estimates: Estimates, slots: Array) -> Array:
        """Each channel's index after `slots` slots: infinite if it is untried."""
        means, pulls = estimates
        budget = self.exploration * jnp.log(jnp.maximum(slots, 1)) / jnp.maximum(pulls, 1)
        bounds = means + jnp.sqrt(budget / 2) if self.index == "ucb" else kl_bound(means, budget)
        return jnp.where(pulls > 0, bounds, jnp.inf)


def kl_bound(means: Array, budget: Array) -> Array:
    """The largest q whose Bernoulli divergence KL(mean, q) is within `budget`, by bisection."""

    def log_likelihood(q: Array) -> Array:
        return xlogy(means, q) + xlogy(1 - means, 1 - q)

    def halve(step: Array, low: Array) -> Array:
        q = low + (1 - means) / (2 << step)
        return jnp.where(log_likelihood(q) >= least, q, low)

    least = log_likelihood(means) - budget
    return jax.lax.fori_loop(0, _BISECTIONS, halve, means)


def highest(scores: Array, count: Array | int, favoured: Array | int = 0) -> Array:
    """A mask of the `count` highest scores. Ties go to the channels from `favoured` on."""
    order = (jnp.arange(scores.size) - favoured) % scores.size
    beaten_by = jnp.where(scores == scores[:, None], order < order[:, None], scores > scores[:, None])
    return beaten_by.sum(axis=1) < count


class Seat(NamedTuple):
    """The game of musical chairs: hop until alone on a channel, then stay there."""

    channel: Array
    taken: Array
    hops: Array

    @classmethod
    def empty(cls) -> "Seat":
        return cls(jnp.int32(0), jnp.bool_(False), jnp.int32(0))

    def seek(self, network: Network, allowed: Array, uniform: Array, give_way: Array | bool) -> Array:
        """The action. With `give_way`, a radio that finds no seat halves its sending until it is silent."""
        halvings = jnp.where(give_way, self.hops // (_PATIENCE * network.n_channels), 0)
        hop = network.send_if(uniform[1] < 0.5**halvings, sample(uniform[0], allowed.astype(jnp.float32)))
        return jnp.where(self.taken, self.channel, hop)

    def after(self, action: Array, alone: Array) -> "Seat":
        return Seat(jnp.where(self.taken, self.channel, action), self.taken | alone, self.hops + ~self.taken)
