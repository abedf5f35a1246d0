"""How strong a user's signal arrives, and whether it survives the others on its channel."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.spectrum.part import Chance, SpectrumPart, array
from jaxdsa.errors import ConfigError
from jaxdsa.settings import setting


def from_db(decibels: Any) -> Array:
    return 10 ** (array(decibels) / 10)


class Propagation(SpectrumPart):
    """Subclass this and define `reset` and `step`, and `gain` unless the state is the gains."""

    capture_db: float | None = setting(
        None, "A packet arrives if its SINR reaches this, alone or not.", low=-50, high=100, static=False
    )

    def reset(self, env: Any, chance: Chance) -> Any:
        raise NotImplementedError

    def step(self, env: Any, chance: Chance, state: Any) -> Any:
        raise NotImplementedError

    def gain(self, env: Any, state: Any) -> Array:
        """Positive power gains, [K] or [N, K], as multiples of the task's `mean_gain`."""
        return state

    def captured(self, snr: Array, on_channel: Array) -> tuple[Array, Array]:
        """Each user's SINR and whether it suffices, from its SNR [N] and who sends where, bool [K, N]."""
        # Taking a user's own power from its channel's total would lose the interference to rounding.
        powers = jnp.where(on_channel, snr, 0)
        strongest = jnp.arange(len(snr)) == powers.argmax(axis=1, keepdims=True)
        rest = jnp.where(strongest, 0, powers).sum(axis=1, keepdims=True)
        others = jnp.where(strongest, rest, powers.max(axis=1, keepdims=True) + (rest - powers))
        sinr = snr / (1 + jnp.where(on_channel, others, 0).sum(axis=0))
        return sinr, sinr >= from_db(self.capture_db)


class Rayleigh(Propagation):
    """Rayleigh fading: one gain a channel, or one a user and channel once users differ or can capture."""

    user_gain_db: tuple[float, ...] | tuple[tuple[float, ...], ...] | None = setting(
        None, "Each user's gain, or a row of K gains for each.", low=-100, high=100, static=False
    )
    shadowing_db: float | None = setting(
        None, "Deviation of each user's shadowing, drawn for an episode.", low=0, high=20, static=False
    )
    fading_correlation: float | None = setting(
        None, "ρ of the complex gain from slot to slot.", low=-1, high=1, static=False
    )

    @property
    def per_user(self) -> bool:
        return any(value is not None for value in (self.user_gain_db, self.shadowing_db, self.capture_db))

    def check_task(self, env: Any) -> None:
        rows, n, k = self.user_gain_db, env.n_agents, env.n_channels
        if rows is not None and (len(rows) != n or any(np.shape(row) not in ((), (k,)) for row in rows)):
            raise ConfigError(f"user_gain_db must list {n} numbers, or {n} rows of {k}: one for each user.")

    def reset(self, env: Any, chance: Chance) -> tuple[Array | None, Array]:
        shadow = None
        if self.shadowing_db is not None:
            shadow = from_db(self.shadowing_db * chance.other(0).normals(env.n_agents, 1))
        return shadow, self._fresh(env, chance)

    def step(self, env: Any, chance: Chance, state: Any) -> tuple[Array | None, Array]:
        (shadow, fading), fresh, rho = state, self._fresh(env, chance), self.fading_correlation
        return shadow, fresh if rho is None else rho * fading + jnp.sqrt(1 - rho**2) * fresh

    def _fresh(self, env: Any, chance: Chance) -> Array:
        """Independent power gains or, for correlated fading, the two parts of complex gains."""
        shape = (env.n_agents, env.n_channels) if self.per_user else (env.n_channels,)
        if self.fading_correlation is not None:
            return chance.normals(2, *shape) * 0.5**0.5
        # Keeping the argument of the logarithm inside (0, 1) makes every gain positive.
        return -jnp.log((chance.uniforms(*shape) if self.per_user else chance.uniform) + 2.0**-24)

    def gain(self, env: Any, state: Any) -> Array:
        shadow, gain = state
        if self.fading_correlation is not None:
            gain = jnp.sum(gain**2, axis=0)
        if self.user_gain_db is not None:
            gain *= from_db(self.user_gain_db).reshape(env.n_agents, -1)
        return gain if shadow is None else gain * shadow


PROPAGATIONS: dict[str, type[Propagation]] = {"rayleigh": Rayleigh}
