"""The Lagrange multiplier that holds a mean cost at a limit, as a PI controller (Stooke et al. 2020)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

# Tuned on the spectrum task with seeds from 1,000. Weaker gains leave single runs far from the limit.
_SMOOTHING, _PROPORTIONAL, _INTEGRAL = 0.3, 12.0, 0.1
_FADING = 0.05


class Multiplier(NamedTuple):
    price: Array  # taken from the reward for each unit of cost
    integral: Array
    cost: Array  # a moving average
    sums: Array  # of the absolute reward and of the cost, over all rollouts so far

    @classmethod
    def initial(cls) -> "Multiplier":
        return cls(jnp.float32(0), jnp.float32(0), jnp.float32(0), jnp.zeros(2, jnp.float32))

    def after(self, reward: Array, latest: Array, limit: float) -> "Multiplier":
        """From a rollout's mean absolute reward and mean cost.

        The integral alone would swing for ever, since reward and cost both grow in step with sending.
        """
        sums = self.sums + jnp.stack([reward, latest + 1e-12])
        cost = self.cost + _SMOOTHING * (latest - self.cost)
        # In units of the reward that a unit of cost has come with, no gain depends on the task's scale.
        excess = sums[0] / sums[1] * (cost - limit) / jnp.maximum(cost, limit)
        integral = jnp.maximum(self.integral + _INTEGRAL * excess, 0)
        return Multiplier(jnp.maximum(integral + _PROPORTIONAL * excess, 0), integral, cost, sums)


class Safest(NamedTuple):
    """The actor from the time when the cost was lowest."""

    actor: Any
    headroom: Array  # limit / cost at that time, or 0 before any
    sums: Array  # of the cost and of the turns, with older rollouts fading

    @classmethod
    def initial(cls, actor: Any) -> "Safest":
        return cls(jax.tree.map(jnp.zeros_like, actor), jnp.float32(0), jnp.zeros(2, jnp.float32))

    def after(self, actor: Any, cost: Array, turns: Array, limit: float, progress: Array) -> "Safest":
        """From a rollout's summed cost and its number of turns, which `actor` played."""
        sums = (1 - _FADING) * self.sums + jnp.stack([cost, jnp.float32(turns)])
        headroom = limit * sums[1] / (sums[0] + 1e-12)
        # An early actor is too unlike the last for the weights between the two to be any good.
        better = (headroom >= self.headroom) | (progress < 0.5)
        return optax.tree.where(better, Safest(actor, headroom, sums), self._replace(sums=sums))
