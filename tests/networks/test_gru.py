import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.networks.cores import GRU
from tests.probes import KEY, quick, random_like


def flax_gru(params, hidden, x, first):
    """The same weights in Flax's cell, step by step."""
    own = params["params"]
    dense = {"kernel": own["input_kernel"], "bias": own["input_bias"]}
    weights = {}
    for index, gate in enumerate("rzn"):
        weights[f"i{gate}"] = {name: jnp.split(leaf, 3, axis=-1)[index] for name, leaf in dense.items()}
        weights[f"h{gate}"] = {"kernel": jnp.split(own["kernel"], 3, axis=-1)[index]}
    weights["hn"]["bias"] = own["bias"]

    def step(hidden, row):
        hidden = jnp.where(row[1][..., None], 0, hidden)
        return nn.GRUCell(hidden.shape[-1]).apply({"params": weights}, hidden, row[0])

    return jax.lax.scan(step, hidden, (x, first))[1]


def our_gru(params, hidden, x, first):
    return GRU().apply(params, hidden, x, first, None)[1]


@pytest.mark.parametrize("few_rows", [1, 100], ids=["products in the loop", "products lifted"])
def test_states_and_gradients_equal_those_of_automatic_differentiation(few_rows, monkeypatch):
    monkeypatch.setattr("jaxdsa.networks.gru.FEW_ROWS", few_rows)
    hidden, x, weights = random_like([np.empty((3, 2, 4)), np.empty((7, 3, 2, 5)), np.empty((7, 3, 2, 4))])
    first = np.random.default_rng(0).random((7, 3, 2)) < 0.3
    params = random_like(jax.eval_shape(GRU().init, KEY, hidden, x, first, None), seed=1, scale=0.5)

    def states_and_gradients(gru):
        states, pull_back = jax.vjp(lambda *inputs: gru(*inputs, first), params, hidden, x)
        return jax.tree.leaves((states, pull_back(weights)))

    ours, plain = quick(lambda: (states_and_gradients(our_gru), states_and_gradients(flax_gru)))()
    for found, expected in zip(ours, plain, strict=True):
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(found, expected, atol=1e-4)
