import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.keys import ordinary, unrolled


def draws(key):
    keys = jax.random.split(jax.random.fold_in(key, jnp.uint32(2**32 - 1)), (2, 3))
    wide = jax.vmap(lambda key: jax.random.uniform(key, (5, 7)))(keys[1])
    return jax.random.key_data(keys), wide, jax.random.normal(key), jax.random.bits(key, (3,), jnp.uint8)


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
def test_the_numbers_are_those_of_jax(make):
    for seed in (0, 1, 2**31 - 1):
        key = make(seed)
        expected = jax.jit(draws)(key)
        for same in (unrolled(key), ordinary(unrolled(key))):
            jax.tree.map(np.testing.assert_array_equal, jax.jit(draws)(same), expected)
