"""JAX's options that would change a run's numbers, held at their defaults while jaxdsa works."""

import contextlib
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from jaxdsa.jax_internals import enable_x64


@contextlib.contextmanager
def standard_numerics() -> Iterator[None]:
    """In 64-bit mode, or with another generator, a key gives other draws, in a user's task too."""
    with enable_x64(False), jax.threefry_partitionable(True), jax.default_prng_impl("threefry2x32"):
        yield


def key_of(seed: jax.Array) -> jax.Array:
    """`jax.random.key(seed)` for a uint32, without the offset that JAX can be told to add."""
    return jax.random.wrap_key_data(jnp.stack([jnp.zeros_like(seed), seed]), impl="threefry2x32")
