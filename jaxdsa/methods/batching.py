"""When runs under `vmap` do better to take turns."""

from collections.abc import Callable

import jax

MANY_ROWS = 256


def in_turn_if_large(function: Callable, rows: int) -> Callable:
    """Under `vmap` on a CPU, let runs take turns at a function whose matrix products have many `rows`.

    Side by side they would gain nothing, and each would need its own working memory.
    """
    if rows < MANY_ROWS or jax.default_backend() != "cpu":
        return jax.jit(function)
    return jax.custom_batching.sequential_vmap(jax.jit(function))
