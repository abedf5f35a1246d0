"""Running statistics that let a critic predict standardised returns (Yu et al. 2022)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdsa.methods.losses import masked_mean


class ReturnScale(NamedTuple):
    """The mean and variance of all returns so far. The critic predicts in these units."""

    mean: Array
    variance: Array
    rollouts: Array

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(jnp.maximum(self.variance, 0.01))

    def including(self, returns: Array, mask: Array) -> "ReturnScale":
        weight, mean = 1 / (self.rollouts + 1), masked_mean(returns, mask)
        spread = masked_mean((returns - mean) ** 2, mask) + (1 - weight) * (mean - self.mean) ** 2
        variance = self.variance + weight * (spread - self.variance)
        return ReturnScale(self.mean + weight * (mean - self.mean), variance, self.rollouts + 1)
