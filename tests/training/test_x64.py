import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa.methods import METHODS

ENV = jaxdsa.make_env("dsa", n_agents=3, n_channels=4, shift_step=100, shift_p_on=0.1)


@pytest.mark.parametrize("name", METHODS)
def test_training_stays_in_32_bits_when_jax_is_set_to_64(name):
    method = jaxdsa.make_method(name, ENV)
    with jax.enable_x64(True):
        result = jaxdsa.train.eval_shape(jax.random.key(0), ENV, method, 1_200)
    assert {leaf.dtype for leaf in jax.tree.leaves((result.policy.params, result.evaluation))} == {
        np.dtype("float32")
    }
