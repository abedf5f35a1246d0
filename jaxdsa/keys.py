"""JAX's default random numbers, bit for bit, from a generator that is quicker on a CPU.

There JAX computes Threefry in a loop, which is slow to compile and to run, and a learner makes dozens of such
calls. Written out, the rounds become one kernel. Tasks get ordinary keys, since some samplers take no others.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdsa.jax_internals import threefry_with

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@jax.jit
def _hash(key: Array, counter: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011) of the block (0, counter)."""
    words = key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    left, right = lax.broadcast(words[0], counter.shape), counter + words[1]
    for block in range(1, 6):
        for bits in _ROTATIONS[(block - 1) % 2]:
            left = lax.add(left, right)
            rotated = lax.shift_left(right, np.uint32(bits)) | lax.shift_right_logical(
                right, np.uint32(32 - bits)
            )
            right = lax.bitwise_xor(left, rotated)
        left, right = left + words[block % 3], right + words[(block + 1) % 3] + np.uint32(block)
    return left, right


def _counters(shape: tuple[int, ...]) -> Array:
    return lax.iota(np.uint32, math.prod(shape)).reshape(shape)


def _bits_32(key: Array, shape: tuple[int, ...]) -> Array:
    return _computed_once(lax.bitwise_xor(*_hash(key, _counters(shape))))


def _computed_once(bits: Array) -> Array:
    """XLA would copy the rounds into every kernel that uses them, but on a CPU it fuses nothing with this."""
    if jax.default_backend() != "cpu":
        return bits
    return lax.reduce_window(bits.ravel(), np.uint32(0), lax.bitwise_xor, (1,), (1,), "VALID").reshape(
        bits.shape
    )


_UNROLLED = threefry_with(
    split=lambda key, shape: jnp.stack(_hash(key, _counters(shape)), axis=-1),
    fold_in=lambda key, data: jnp.stack(_hash(key, jnp.asarray(data, np.uint32))),
    bits_32=_bits_32,
)


def unrolled(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.key_data(key)[..., -2:], impl=_UNROLLED)


def ordinary(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")
