"""The actor to fall back on under a cost limit, where no action is sure to be free of cost."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

_FADING = 0.05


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
