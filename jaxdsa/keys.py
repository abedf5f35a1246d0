"""Moving a key between two of JAX's generators, which costs nothing.

On a CPU each Threefry call is a loop that takes about four times as long to compile as Philox, and a learner
makes dozens. So training draws with Philox, while tasks are handed Threefry keys, which every sampler accepts.
"""

import jax
from jax import Array


def philox(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.key_data(key)[..., -2:], impl="philox4x32")


def threefry(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")
