"""What users make of the primary users when they listen."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.spectrum.part import Chance, SpectrumPart
from jaxdsa.errors import ConfigError
from jaxdsa.settings import setting


class Sensing(SpectrumPart):
    """Subclass this and define `sense`."""

    def sense(self, env: Any, chance: Chance, busy: Array) -> Array:
        """The channels that seem busy: bool [K] for all users, or [N, K] for each."""
        raise NotImplementedError

    def check_task(self, env: Any) -> None:
        if self != Detector() and not env.pu_sensing:
            raise ConfigError("A sensing model, false_alarm and miss take effect only with pu_sensing=true.")


class Detector(Sensing):
    """Errs independently for each user, channel and slot, or never."""

    false_alarm: float | None = setting(
        None, "Chance that a free channel seems busy.", low=0, high=1, static=False
    )
    miss: float | None = setting(None, "Chance that a busy channel seems free.", low=0, high=1, static=False)

    def sense(self, env: Any, chance: Chance, busy: Array) -> Array:
        if self.false_alarm is None and self.miss is None:
            return busy
        false_alarm, miss = (0.0 if p is None else p for p in (self.false_alarm, self.miss))
        return busy ^ (chance.uniforms(env.n_agents, env.n_channels) < jnp.where(busy, miss, false_alarm))


SENSINGS: dict[str, type[Sensing]] = {"detector": Detector}
