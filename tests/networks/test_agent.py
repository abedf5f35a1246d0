import dataclasses

import jax
import numpy as np
import pytest

from jaxdsa.networks.agent import AgentInputs, AgentNetwork, NetworkSpec
from jaxdsa.networks.cores import GRU, MinGRU
from jaxdsa.networks.encoders import EntityAttention, SeenEntities
from tests.own_parts import LSTM
from tests.probes import KEY, at, quick, random_like

T, B, N = 4, 2, 3
ALIVE = np.ones((T, B, N), bool)
ALIKE = AgentInputs(np.ones((T, B, N, 5), np.float32), ~ALIVE, ALIVE)


def network_with(**settings):
    return AgentNetwork(NetworkSpec(N, 2, 8, **settings))


def weights_of(network, *arguments):
    return random_like(jax.eval_shape(network.init, KEY, *arguments, None), scale=0.5)


@pytest.mark.parametrize(
    ("settings", "differ"), [({}, False), ({"id_scale": 1.0}, True), ({"shared": False}, True)]
)
def test_agents_that_see_the_same_differ_only_by_an_id_or_their_own_weights(settings, differ):
    *_, scores = quick(lambda: network_with(**settings).init_with_output(KEY, None, ALIKE, None)[0])()
    assert len(np.unique(np.round(scores[0, 0], 5), axis=0)) == (N if differ else 1)


@pytest.mark.parametrize(("core", "entities"), [(GRU(), False), (GRU(), True), (LSTM(), False)])
def test_with_separate_weights_each_agent_runs_its_own_network(core, entities):
    vector, table = random_like([ALIKE.observed, np.empty((T, B, N, 6, 7))])
    first, visible = (np.random.default_rng(0).random(shape) < 0.4 for shape in [(T, B, N), (T, B, N, 6)])
    inputs = AgentInputs(SeenEntities(table, visible) if entities else vector, first, ALIVE)
    encoder = {"encoder": EntityAttention(heads=2)} if entities else {}
    separate = network_with(shared=False, id_scale=1.0, core=core, **encoder)
    carry = random_like(separate.initial_carry(B))
    params = weights_of(separate, carry, inputs)
    *_, scores = quick(separate.apply)(params, carry, inputs, None)
    shared = quick(AgentNetwork(dataclasses.replace(separate.spec, shared=True)).apply)
    for agent in range(N):
        own = at(params, agent)
        own["params"]["identity"] = params["params"]["identity"]
        np.testing.assert_allclose(
            scores[:, :, agent], shared(own, carry, inputs, None)[2][:, :, agent], atol=1e-4
        )


def test_the_id_is_added_to_the_first_dense_layer():
    network = network_with(layers=2, id_scale=1.0)
    params = weights_of(network, None, ALIKE)
    first, second = params["params"]["body"].values()
    x = np.maximum(ALIKE.observed @ first["kernel"] + first["bias"] + params["params"]["identity"], 0)
    _, features, _ = quick(network.apply)(params, None, ALIKE, None)
    np.testing.assert_allclose(features, np.maximum(x @ second["kernel"] + second["bias"], 0), atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_each_noisy_agent_gets_its_own_noise(shared):
    network = network_with(shared=shared, sigma=0.5)
    params = jax.tree.map(np.ones_like, weights_of(network, None, ALIKE))
    *_, scores = quick(lambda: network.apply(params, None, ALIKE, None, rngs={"noise": KEY}))()
    assert len(np.unique(np.round(scores[0, 0], 2), axis=0)) == N


def sequence(core):
    """The fitted core, random weights, and its arguments."""
    network = network_with(core=core)
    first = np.random.default_rng(1).random((T, B, N)) < 0.3
    arguments = *random_like([network.initial_carry(B), np.empty((T, B, N, 8))]), first, ALIVE
    core = network.spec.sized(core)
    return core, random_like(jax.eval_shape(core.init, KEY, *arguments), seed=2, scale=0.5), arguments


def test_min_gru_equals_a_plain_loop():
    core, params, (state, features, first, _) = sequence(MinGRU())
    states, outputs = quick(core.apply)(params, state, features, first, ALIVE)
    dense = params["params"]["Dense_0"]
    for time, x in enumerate(features):
        candidate, *gates = np.split(x @ dense["kernel"] + dense["bias"], 3, axis=-1)
        gates[0] = gates[0] - np.linspace(0, 4, gates[0].shape[-1])
        update, output = 1 / (1 + np.exp(-np.array(gates)))
        state = (1 - update) * np.where(first[time, ..., None], 0, state) + update * candidate
        np.testing.assert_allclose(states[time], state, atol=1e-5)
        np.testing.assert_allclose(outputs[time], (1 - output) * x + output * state, atol=1e-5)


class StartsAtOne(LSTM):
    def initial_carry(self, n_agents):
        return jax.tree.map(lambda leaf: leaf + 1, super().initial_carry(n_agents))


def test_a_core_that_defines_one_step_starts_each_episode_from_its_initial_carry():
    core, params, (carry, features, first, _) = sequence(StartsAtOne())
    carries, outputs = quick(core.apply)(params, carry, features, first, ALIVE)
    step = quick(lambda *arguments: core.apply(params, *arguments, method="step"))
    for time, x in enumerate(features):
        carry, output = step(tuple(np.where(first[time, ..., None], 1, leaf) for leaf in carry), x)
        np.testing.assert_allclose(np.array(carries)[:, time], carry, atol=1e-5)
        np.testing.assert_allclose(outputs[time], output, atol=1e-5)
