"""Taking results and diagnostics from a learner's parts."""

import jax.numpy as jnp

from jaxdsa.errors import ConfigError
from jaxdsa.networks.part import Logs


def merged(*groups: Logs) -> Logs:
    """Several parts' diagnostics as one, each reduced to its mean."""
    logs: Logs = {}
    for name, value in (item for group in groups for item in group.items()):
        if name in logs:
            raise ConfigError(f"Two parts of the method log {name!r}. Give yours another name.")
        logs[name] = jnp.mean(value, dtype=jnp.float32) if jnp.ndim(value) else jnp.float32(value)
    return logs
