"""JAX's options that would change a run's numbers, held at their defaults while jaxdsa works."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def standard_numerics() -> Iterator[None]:
    """In 64-bit mode, or with another generator, a key gives other draws, in a user's task too."""
    with jax.enable_x64(False), jax.threefry_partitionable(True), jax.default_prng_impl("threefry2x32"):
        yield
