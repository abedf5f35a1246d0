"""Models against the method's own `act`, with random weights, observations and masks."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, Core, Encoder, Exploration, Head, QLearner, make_env, make_method
from jaxdsa.envs import Env, TimeStep, View
from jaxdsa.methods.learner import blank_view
from tests.probes import KEY, LEARNERS, quick, random_like

pytest.importorskip("jax2onnx")
import onnx

from jaxdsa.experiments.policies import onnx as exporting
from jaxdsa.experiments.policies.convert import runner

N, A, STEPS, EPISODE = 3, 5, 60, 20


class Waves(Env):
    """Quick to compile. Each agent observes two slots, which depend on its last action and on the time."""

    n_agents, n_actions, episode_length = N, A, EPISODE

    def reset(self, key):
        return self.step(key, jnp.float32(-1), jnp.zeros(N, jnp.int32))

    def step(self, key, time, actions):
        obs, alive = jnp.sin(actions[:, None] * jnp.arange(6) + time), jnp.ones(N, bool)
        flags = jnp.bool(False), time + 1 >= EPISODE
        ts = TimeStep(obs, obs.ravel(), jnp.ones((N, A), bool), alive, jnp.zeros(N), *flags)
        return time + 1, ts


ENV = Waves()


class Lstm(Core):
    """Its carry is a pytree with an integer in it, and does not start at zero."""

    def initial_carry(self, n_agents):
        return (jnp.ones((n_agents, 2, 3)), jnp.zeros((n_agents, 2, 3))), jnp.full(n_agents, 5)

    @nn.compact
    def step(self, carry, features):
        state, output = nn.OptimizedLSTMCell(3)(carry[0], jnp.stack([features, -features], axis=-2))
        return (state, carry[1] + 1), output.sum(axis=-2) * (carry[1][..., None] % 3)


class Slots(Encoder):
    def inputs(self, env, view):
        return view.obs.reshape(*view.obs.shape[:-1], 2, -1), view.last_action

    @nn.compact
    def __call__(self, inputs):
        slots, last_action = inputs
        return nn.LayerNorm()(nn.Conv(4, (2,))(slots).mean(axis=-2)) + last_action[..., None]


class Turn(Encoder):
    """Needs the agent's index and the episode's clock, which the method does not otherwise use."""

    def inputs(self, env, view):
        return view.obs + (view.age[..., None] % env.n_agents == jnp.arange(env.n_agents))[..., None]


class Average(Encoder):
    """Its memory does not start at zero."""

    def initial_memory(self, n_agents):
        return jnp.ones((n_agents, 6))

    def remember(self, memory, inputs):
        memory = 0.8 * memory + inputs
        return memory, memory * inputs


class Dueling(Head):
    @nn.compact
    def __call__(self, features, actions):
        advantages = nn.Dense(self.n_actions)(features)
        return nn.Dense(1)(features) + advantages - advantages.mean(axis=-1, keepdims=True)


class Squares(Exploration):
    evaluation_mode = "greedy"  # which is not so

    def probabilities(self, q, mask, clock):
        weights = (q**2 + 0.1) * mask
        return weights / weights.sum(axis=-1, keepdims=True)


@functools.cache
def exported(name, env=ENV, **settings):
    method = make_method(
        name, env, **{"hidden": 8, "network": "gru" if name == "idrqn" else "mlp"} | settings
    )
    params = random_like(jax.eval_shape(lambda: method.init_agents(KEY, env)[0]), scale=0.5)
    model = exporting.onnx_policy(env, method, params, "it").model
    onnx.checker.check_model(model, full_check=True)
    return method, jax.device_put(params), model


def random_steps():
    rng, shape = np.random.default_rng(0), (STEPS, N)
    return {
        "obs": rng.standard_normal((*shape, blank_view(ENV).obs.shape[-1]), np.float32),
        "action_mask": (rng.random((*shape, A)) < 0.5) | (rng.integers(A, size=(*shape, 1)) == np.arange(A)),
        "agent": np.tile(np.arange(N), (STEPS, 1)),
        "last_action": rng.integers(-1, A, shape),
        "uniform": rng.random(shape, np.float32),
    }


def random_rows():
    return {name: array.reshape(-1, *array.shape[2:]) for name, array in random_steps().items()}


CASES = {  # the method, and the inputs beyond obs and action_mask
    "greedy": ("qdn", {"agent_id": False, "agent_noise": 0.5, "head_layers": 1}, ""),
    "gru": (
        "mappo",
        {"network": "gru", "layers": 2, "last_action": True},
        "agent last_action hidden uniform",
    ),
    "unshared": ("vdn_boltzmann", {"network": "gru", "shared": False}, "agent hidden uniform"),
    "refil": ("refil", {"agent_id": False, "network": "min_gru"}, "hidden"),
    "own parts": (
        "vdn",
        {"encoder": Slots, "network": Lstm, "head": Dueling, "exploration": Squares},
        "agent last_action hidden uniform",
    ),
    "own memory": ("vdn", {"encoder": Average, "network": "gru", "agent_id": False}, "hidden"),
    "own clock": ("vdn", {"encoder": Turn, "agent_id": False}, "agent hidden"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_acts_as_the_method_does(case):
    name, settings, further = CASES[case]
    (method, params, model), steps = exported(name, **settings), random_steps()
    assert [port.name for port in model.graph.input] == ["obs", "action_mask", *further.split()]

    def act(memory, inputs):
        row, age = inputs
        state = blank_view(ENV).global_state[0, 0]
        view = View(row["obs"], state, row["action_mask"], jnp.ones(N, bool), row["last_action"], age, {})
        draws = (row["uniform"], KEY) if isinstance(method, QLearner) else row["uniform"]
        decision = method.act(draws, ENV, params, memory, view, None)
        if method.encoder.remembers:
            memory, view = memory.core, method.remember(ENV, memory.encoder, view)[1]
        scores = method.step_network(ENV, params, memory, view, row["uniform"], None)[2]
        return decision.memory, (
            decision.actions,
            scores,
            method.probabilities(scores, view.action_mask, None),
        )

    ages = np.arange(STEPS) % EPISODE
    expected = quick(lambda: jax.lax.scan(act, method.begin(KEY, ENV, 1), (steps, ages))[1])()
    run, width = (
        runner(model),
        sum(p.type.tensor_type.shape.dim[1].dim_value for p in model.graph.input if p.name == "hidden"),
    )
    for t, (actions, scores, probabilities) in enumerate(zip(*jax.device_get(expected), strict=True)):
        if ages[t] == 0:
            hidden = np.zeros((N, width), np.float32)
        rows = {name: array[t] for name, array in steps.items()} | {"hidden": hidden}
        found = run(rows)
        hidden = found.get("next_hidden")
        assert found["action"].tolist() == actions.tolist()
        np.testing.assert_allclose(found["scores"], scores, atol=1e-4)
        np.testing.assert_allclose(found.get("probabilities", probabilities), probabilities, atol=1e-4)
        assert run(jax.tree.map(lambda array: array[2:], rows))["action"] == actions[2]


def test_the_ends_of_the_uniform_range_give_legal_actions():
    run, rows = runner(exported("mappo")[2]), random_rows()
    mask = rows["action_mask"]
    first, last = (run(rows | {"uniform": np.full(len(mask), u, np.float32)})["action"] for u in (0, 1))
    assert first.tolist() == mask.argmax(1).tolist()
    assert last.tolist() == (A - 1 - mask[:, ::-1].argmax(1)).tolist()


def test_an_index_past_the_team_is_an_error_of_the_runtime():
    rows = random_rows()
    with pytest.raises(Exception, match="out of data bounds"):
        runner(exported("mappo")[2])(rows | {"agent": rows["agent"] + 1})


def test_a_cold_softmax_picks_the_best_legal_action():
    rows = random_rows()
    found = runner(exported("vdn_boltzmann", temperature_end=1e-40)[2])(rows)
    assert (found["action"] == np.where(rows["action_mask"], found["scores"], -np.inf).argmax(axis=1)).all()


class EntitiesFromState(Waves):
    def entities(self, scene):
        return super().entities(scene)._replace(seen=scene.global_state.reshape(N, 1, -1))


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: make_env("dsa", n_agents=N, n_channels=2), "obs action_mask"),
        (lambda: make_env("pass", size=6), "obs action_mask agent"),
        (EntitiesFromState, "entities visible action_mask"),
    ],
)
def test_refil_takes_entities_only_where_they_do_not_follow_from_the_observation(make, names):
    model = exported.__wrapped__("refil", make(), agent_id=False)[2]
    assert [port.name for port in model.graph.input] == names.split()


def widths(model):
    shapes = {port.name: port.type.tensor_type.shape.dim[1:] for port in model.graph.input}
    return {name: [dim.dim_param or dim.dim_value for dim in dims] for name, dims in shapes.items()}


def test_a_recurrent_q_learner_with_all_that_a_radio_can_hear_is_checked_on_two_bands(monkeypatch):
    checked, wrong_steps = [], exporting._wrong_steps

    def recording(run, step, played):
        checked.append(played.given["action_mask"].shape[-1])
        return wrong_steps(run, step, played)

    monkeypatch.setattr(exporting, "_wrong_steps", recording)
    env = make_env("dsa", n_agents=N, n_channels=2, idle_action=True, pu_sensing=True, arrival_rate=0.5)
    parts = {"encoder": "channels", "head": "per_channel", "network": "gru", "agent_id": False}
    found = widths(exported.__wrapped__("vdn", env, **parts)[2])
    assert " ".join(found) == "last_action signal sensed backlog action_mask hidden channel_memory"
    assert found["sensed"] == found["action_mask"] == found["channel_memory"][:1] == ["actions"]
    assert checked[0] == env.n_actions != checked[1]


def test_a_dense_head_fixes_the_number_of_channels():
    found = widths(
        exported.__wrapped__("vdn", make_env("dsa", n_agents=N, n_channels=2), encoder="channels")[2]
    )
    assert " ".join(found) == "last_action signal action_mask agent hidden"
    assert found["action_mask"] == [2]


class Talking(Core):
    def step(self, carry, features):
        return None, 0.99 * features + 0.01 * features.mean(axis=-2, keepdims=True)


class Overhearing(Encoder):
    def inputs(self, env, view):
        return jnp.roll(view.obs, 1, axis=-2)


class Peeking(Encoder):
    def inputs(self, env, view):
        return view.obs + 1e-9 * view.global_state[..., None, :1]


class Unforgetting(Core):
    def initial_carry(self, n_agents):
        return jnp.zeros((n_agents, self.hidden))

    def __call__(self, carry, features, first, alive):
        carries = carry + jnp.cumsum(features, axis=0)
        return carries, carries


class Pairs(Core):
    def step(self, carry, features):
        return None, features.reshape(*features.shape[:-2], N, -1) @ jnp.ones((self.hidden, 2))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"network": Talking, "agent_id": False}, "depends on the other agents"),
        ({"encoder": Overhearing}, "depends on the other agents"),
        ({"encoder": Peeking}, "read the global state"),
        ({"network": Unforgetting}, "remember an earlier episode"),
        ({"network": Pairs}, "does not run for one agent alone"),
    ],
)
def test_what_one_agent_cannot_do_alone_is_refused(settings, reason, monkeypatch):
    monkeypatch.setattr("jaxdsa.methods.check_network", lambda *_: None)  # it would refuse most of them first
    with pytest.raises(ConfigError, match=f"it cannot be exported: .*{reason}"):
        exported("vdn", **settings)


def test_a_wrong_conversion_is_refused(monkeypatch):
    def convert(*arguments, right=exporting.convert):
        model = right(*arguments)
        for node in model.graph.node:
            node.op_type = "Abs" if node.op_type == "Exp" else node.op_type
        return model

    monkeypatch.setattr(exporting, "convert", convert)
    with pytest.raises(ConfigError, match="computes other numbers than JAX"):
        exported.__wrapped__("mappo")


class OwnLoss(QLearner):
    def loss(self, *arguments):
        return super().loss(*arguments)


class OwnAct(QLearner):
    def act(self, *arguments):
        return super().act(*arguments)


def test_a_method_that_acts_by_code_of_its_own_is_refused():
    for name in (*LEARNERS, OwnLoss):
        exporting.require_exportable(make_method(name, ENV), "it")
    for name, reason in [("greedy", "code of its own"), (OwnAct, "its own `act`")]:
        with pytest.raises(ConfigError, match=f"it cannot be exported: .*{reason}"):
            exporting.require_exportable(make_method(name, ENV), "it")
