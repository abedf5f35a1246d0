"""What the parts of the spectrum task share. Each gets the task as `env`, for its sizes and settings."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.keys import ordinary, unrolled
from jaxdsa.settings import Settings

OneOrEach = float | tuple[float, ...]


class Chance(NamedTuple):
    """One part's random numbers for one slot. No action and no setting affects them."""

    uniform: Array  # [K], in [0, 1)
    key: Array  # for anything more

    def uniforms(self, *shape: int) -> Array:
        return jax.random.uniform(unrolled(self.key), shape, jnp.float32)

    def normals(self, *shape: int) -> Array:
        return jax.random.normal(unrolled(self.key), shape, jnp.float32)

    def other(self, number: int) -> "Chance":
        """With a key that is independent of this one."""
        return self._replace(key=ordinary(jax.random.fold_in(unrolled(self.key), number)))


class SpectrumPart(Settings):
    def check_task(self, env: Any) -> None:
        """Raise ConfigError if a setting does not fit the task."""


def array(setting: Any) -> Array:
    """A setting that holds one number, or a list of them."""
    return jnp.asarray(setting, jnp.float32)


def require_length(name: str, setting: Any, length: int, what: str) -> None:
    if np.ndim(setting) and len(setting) != length:
        raise ConfigError(
            f"{name} lists {len(setting)} values. Give one, or one for each of {length} {what}."
        )
