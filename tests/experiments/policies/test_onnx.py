"""The graph against the method's own `act`, with random weights, inputs and masks."""

import jax
import numpy as np
import pytest

from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.methods.learner import blank_view
from jaxdsa.methods.parts.exploration import Boltzmann
from jaxdsa.methods.protocol import View
from jaxdsa.methods.q_learning import QLearner
from tests.probes import KEY, LEARNERS, quick, random_like

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
from jaxdsa.experiments.policies.onnx import onnx_policy, require_exportable  # noqa: E402

CASES, N, A = 200, 3, 5
ENV = make_env("dsa", n_agents=N, n_channels=A, history=2)
DEEP = {
    "network": "gru",
    "layers": 11,
    "head_layers": 2,
    "last_action": True,
}  # Dense_10 sorts before Dense_2
METHODS = {
    "greedy": ("vdn", {"agent_id": False}),
    "noisy": ("qdn", {"agent_noise": 0.5, "head_layers": 1}),
    "boltzmann": ("qmix_boltzmann", {"temperature_end": 0.7, "last_action": True}),
    "deep": ("mappo", DEEP),
    "unshared": ("ippo", {"shared": False, "agent_id": False, "layers": 2}),
    "unshared_gru": ("idrqn", {"shared": False, "head_layers": 1, "agent_noise": 0.5, "last_action": True}),
}


def exported(name, settings):
    method = make_method(name, ENV, hidden=8, **settings)
    arguments = method.blank_hidden(ENV, 1), method.inputs(ENV, blank_view(ENV))
    params = random_like(jax.eval_shape(method.agents(ENV).init, KEY, *arguments), scale=0.5)
    model = onnx_policy(ENV, method, params).model
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(known, rows=slice(None)):
        feed = {port.name: known[port.name][rows] for port in session.get_inputs()}
        return dict(zip([port.name for port in session.get_outputs()], session.run(None, feed), strict=True))

    return method, jax.device_put(params), run


def random_rows():
    rng, rows = np.random.default_rng(0), CASES * N
    return {
        "obs": rng.standard_normal((rows, blank_view(ENV).obs.shape[-1]), np.float32),
        "action_mask": (rng.random((rows, A)) < 0.5) | (rng.integers(A, size=(rows, 1)) == np.arange(A)),
        "agent": np.tile(np.arange(N), CASES),
        "last_action": rng.integers(-1, A, rows),
        "hidden": rng.standard_normal((rows, 8), np.float32),
        "uniform": rng.random(rows, np.float32),
    }


@pytest.mark.parametrize("case", METHODS)
def test_the_graph_acts_as_the_method_does(case):
    (method, params, run), known = exported(*METHODS[case]), random_rows()

    def act(rows):
        view = View(rows["obs"], None, rows["action_mask"], np.ones(N, bool), rows["last_action"], 1, {})
        view = jax.tree.map(jax.numpy.asarray, view)
        hidden = rows["hidden"] if method.network == "gru" else None
        chance = (rows["uniform"], KEY) if isinstance(method, QLearner) else rows["uniform"]
        decision = method.act(chance, ENV, params, hidden, view, None)
        return decision.actions, decision.memory, method.think(ENV, params, hidden, view)[1]

    cases = jax.tree.map(lambda rows: rows.reshape(CASES, N, *rows.shape[1:]), known)
    actions, hidden, scores = jax.tree.map(np.concatenate, jax.device_get(quick(jax.vmap(act))(cases)))
    got = run(known)
    assert got["action"].tolist() == actions.tolist() and len(set(actions)) == A
    np.testing.assert_allclose(got["scores"], scores, atol=1e-4)
    assert ("next_hidden" in got, "probabilities" in got) == (
        hidden is not None,
        method.evaluation_mode == "sampled",
    )
    if "next_hidden" in got:
        np.testing.assert_allclose(got["next_hidden"], hidden, atol=1e-4)
    if "probabilities" in got:
        weights = np.exp(scores / METHODS[case][1].get("temperature_end", 1)) * known["action_mask"]
        np.testing.assert_allclose(got["probabilities"], weights / weights.sum(1, keepdims=True), atol=1e-4)
    assert [run(known, [row])["action"].item() for row in range(20)] == actions[:20].tolist()


def test_the_ends_of_the_uniform_range_give_legal_actions():
    (*_, run), known = exported("mappo", {}), random_rows()
    mask = known["action_mask"]
    first, last = (run(known | {"uniform": np.full(len(mask), u, np.float32)})["action"] for u in (0, 1))
    assert first.tolist() == mask.argmax(1).tolist()
    assert last.tolist() == (A - 1 - mask[:, ::-1].argmax(1)).tolist()


class OwnLoss(QLearner):
    def loss(self, *arguments):
        return 2 * super().loss(*arguments)


class OwnInputs(QLearner):
    def inputs(self, env, view):
        return super().inputs(env, view._replace(obs=2 * view.obs))


class Sharper(Boltzmann):
    def probabilities(self, q, mask, clock):
        return super().probabilities(2 * q, mask, clock)


def test_only_what_acts_otherwise_is_refused():
    for name in {*LEARNERS, OwnLoss} - {"refil"}:
        require_exportable(make_method(name, ENV), "it")
    for name, settings, reason in [
        ("refil", {}, "entities"),
        ("tdma", {}, "code of its own"),
        (OwnInputs, {}, "its own `inputs`"),
        ("vdn", {"exploration": Sharper}, "its own `probabilities`"),
    ]:
        with pytest.raises(ConfigError, match=f"it cannot be exported: .*{reason}"):
            require_exportable(make_method(name, ENV, **settings), "it")


def test_a_cold_softmax_picks_the_best_legal_action():
    known = random_rows()
    found = exported("vdn_boltzmann", {"temperature_end": 1e-40})[2](known)
    assert (found["action"] == np.where(known["action_mask"], found["scores"], -np.inf).argmax(axis=1)).all()
