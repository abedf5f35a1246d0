"""The units in which a learner keeps its values, whatever those of the task's rewards."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdsa.networks.moments import Moments


class RewardUnits(NamedTuple):
    """A learned value is `gain` × (the true value - `level`).

    Taking the mean off every reward would change when it pays to end an episode. Taking one level off every
    value changes no policy's rank (Ng et al. 1999), and spares the networks learning it (Naik et al. 2024).
    """

    rewards: Moments
    terminations: Moments
    centered: Moments

    @classmethod
    def blank(cls) -> "RewardUnits":
        return cls(Moments.blank(), Moments.blank(), Moments.blank())

    def including(self, rewards: Array, terminated: Array, gamma: float) -> "RewardUnits":
        """With rewards [..., N or 1] and their flags [...]."""
        ended = self.terminations.including(jnp.float32(terminated))
        units = self._replace(rewards=self.rewards.including(rewards), terminations=ended)
        return units._replace(centered=self.centered.including(units._center(rewards, terminated, gamma)))

    def learned(self, rewards: Array, terminated: Array, gamma: float) -> Array:
        """The rewards whose values are in these units."""
        return self.gain * self._center(rewards, terminated, gamma)

    @property
    def gain(self) -> Array:
        return self.centered.gain

    def level(self, gamma: float) -> Array:
        """The one value that, if every state had it, would make the TD error 0 on average."""
        return self.rewards.mean * self._over_mean_loss(1.0, gamma)

    def _center(self, rewards: Array, terminated: Array, gamma: float) -> Array:
        lost = 1 - gamma * (1 - jnp.float32(terminated))[..., None]
        return rewards - self.rewards.mean * self._over_mean_loss(lost, gamma)

    def _over_mean_loss(self, share: Array | float, gamma: float) -> Array:
        """Over the share of a value that a step loses on average, to the discount and to terminations."""
        mean = 1 - gamma * (1 - self.terminations.mean)
        return jnp.where(mean > 0, share / jnp.where(mean > 0, mean, 1), 0)
