"""What users are paid for a slot. It changes `return`, and no other metric."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.spectrum.metrics import SlotOutcome
from jaxdsa.envs.spectrum.part import SpectrumPart
from jaxdsa.settings import setting


class Reward(SpectrumPart):
    """Subclass this and define `__call__`."""

    def __call__(self, env: Any, slot: SlotOutcome) -> Array:
        """[N]"""
        raise NotImplementedError


class Rate(Reward):
    def __call__(self, env: Any, slot: SlotOutcome) -> Array:
        return slot.rate


class Ack(Reward):
    def __call__(self, env: Any, slot: SlotOutcome) -> Array:
        return slot.ack


class Fair(Reward):
    """The rate, weighted by the slope of an α-fair utility at what the user has earned in this episode."""

    alpha: float = setting(
        4.0, "0 is the sum of rates, 1 proportional fairness, more nears max-min.", low=0, high=10
    )

    head_start: float = setting(10.0, "Successes that each user is credited with at first.", low=0.01)

    def __call__(self, env: Any, slot: SlotOutcome) -> Array:
        # Without a head start, the luck of an episode's first slots would swamp the weights.
        earned = (slot.totals - slot.rate) / env.bits_per_level + self.head_start
        share = earned / (slot.slots + self.head_start)  # a user who came late is not owed the time before
        weights = jnp.where(slot.present, share.clip(1e-3) ** -self.alpha, 0)
        return slot.rate * weights * slot.present.sum() / jnp.maximum(weights.sum(), 1e-30)


REWARDS: dict[str, type[Reward]] = {"rate": Rate, "ack": Ack, "fair": Fair}
