import jax
import numpy as np
import pytest

from jaxdsa.networks.agent import AgentInputs, AgentNetwork
from tests.probes import KEY, quick, random_like

T, B, N = 4, 2, 3
ALIKE = AgentInputs(np.ones((T, B, N, 5), np.float32), np.zeros((T, B, N), bool))


def weights_of(network, *arguments):
    return random_like(jax.eval_shape(network.init, KEY, *arguments), scale=0.5)


@pytest.mark.parametrize(
    ("settings", "differ"), [({}, False), ({"id_scale": 1.0}, True), ({"shared": False}, True)]
)
def test_agents_that_see_the_same_differ_only_by_an_id_or_their_own_weights(settings, differ):
    network = AgentNetwork(N, 2, 8, **settings)
    _, outputs = quick(lambda: network.init_with_output(KEY, None, ALIKE)[0])()
    assert len(np.unique(np.round(outputs[0, 0], 5), axis=0)) == (N if differ else 1)


@pytest.mark.parametrize("entities", [False, True])
def test_with_separate_weights_each_agent_runs_its_own_network(entities):
    hidden, vector, table = random_like([np.empty((B, N, 8)), ALIKE.vector, np.empty((T, B, N, 6, 7))])
    first, visible = (np.random.default_rng(0).random(shape) < 0.4 for shape in [(T, B, N), (T, B, N, 6)])
    inputs = AgentInputs(vector, first, *((table, visible) if entities else ()))
    separate = AgentNetwork(N, 2, 8, shared=False, id_scale=1.0, heads=2)
    params = weights_of(separate, hidden, inputs)
    _, outputs = quick(separate.apply)(params, hidden, inputs)
    shared = quick(separate.clone(shared=True).apply)
    for agent in range(N):
        own = jax.tree.map(lambda leaf, agent=agent: leaf[agent], params)
        own["params"]["identity"] = params["params"]["identity"]
        np.testing.assert_allclose(
            outputs[:, :, agent], shared(own, hidden, inputs)[1][:, :, agent], atol=1e-4
        )


def test_the_body_is_dense_layers_with_the_id_added_to_the_first():
    network, inputs = AgentNetwork(N, 2, 8, layers=2, id_scale=1.0), ALIKE
    params = weights_of(network, None, inputs)
    first, second = params["params"]["body"].values()
    x = np.maximum(inputs.vector @ first["kernel"] + first["bias"] + params["params"]["identity"], 0)
    features, _ = quick(network.apply)(params, None, inputs)
    np.testing.assert_allclose(features, np.maximum(x @ second["kernel"] + second["bias"], 0), atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_each_noisy_agent_gets_its_own_noise(shared):
    network = AgentNetwork(N, 2, 8, shared=shared, sigma=0.5)
    params = jax.tree.map(lambda leaf: np.ones(leaf.shape), jax.eval_shape(network.init, KEY, None, ALIKE))
    _, outputs = quick(lambda: network.apply(params, None, ALIKE, rngs={"noise": KEY}))()
    assert len(np.unique(np.round(outputs[0, 0], 2), axis=0)) == N
