"""A user's parts in both learners, and what the learners report."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.methods.buffer import BatchShape
from jaxdsa.methods.parts.replay import Prioritized
from jaxdsa.methods.protocol import Clock
from jaxdsa.settings import values
from tests.own_parts import LSTM, InTurn, OneStep, Predict, Prefer, Recent, Squares
from tests.probes import KEY, PROBES, Counter, at, plain, quick, rollouts

COMMON = {"encoder": Squares, "network": LSTM, "auxiliary": Predict, "reward_term": Prefer, "hidden": 16}
COMMON |= {"lr": 0.01, "gamma": 0.0, "n_envs": 4, "rollout_length": 6, "last_action": True}
OWN = {
    "vdn": {"replay": Recent, "window": 3, "burn_in": 2, "batch_size": 16, "warmup": 48, "shared": False},
    "mappo": {"baseline": OneStep, "minibatches": 2, "critic_hidden": [8]},
}


@functools.cache
def swept(name):
    """Three runs in one program: plain; with a bonus for action 1; without the further loss, and leaking."""
    method = make_method(name, Counter(), **COMMON, **OWN[name])

    def run(bonus, predict_weight, leak):
        changed = method.replace(bonus=bonus, predict_weight=predict_weight, leak=leak)
        return jaxdsa.train(KEY, Counter(), changed, 4_800)

    return jax.device_get(quick(jax.vmap(run))(*np.float32([[0, 9, 0], [1, 1, 0], [0, 0, 0.9]])))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vdn", "td_error q target target_gap epsilon rows"),
        ("mappo", "entropy approx_kl clip_fraction explained_variance value_loss critic_grad_norm reward"),
    ],
)
def test_the_learner_and_every_part_report(name, expected):
    curve = {key[6:]: value for key, value in swept(name).curve.items() if key.startswith("learn_")}
    common = "loss grad_norm cell_size width prediction_error rollouts"
    assert curve.keys() == {*expected.split(), *common.split()}
    # Only the second run's returns go on varying, and so have a variance to explain.
    assert all(np.isfinite(value[1, 2:]).all() for value in curve.values())
    assert np.isnan(curve["loss"][:, 0]).all() == (name == "vdn")  # in its warm-up
    assert curve["rollouts"][0].tolist() == list(range(1, 201)) and (curve["width"][:, 2:] == 6).all()


@pytest.mark.parametrize("name", OWN)
def test_each_part_has_its_effect_and_its_floats_batch(name):
    result = swept(name)
    # Action 3 pays 4. Action 1 pays 2, and is illegal in the second of three steps.
    np.testing.assert_allclose(result.evaluation["return"][:2], [12, 2 + 4 + 2], atol=0.5)
    error, size = (
        result.curve[f"learn_{key}"][:, -20:].mean(axis=1) for key in ("prediction_error", "cell_size")
    )
    assert error[0] < 0.1 * error[2]
    assert size[0] != size[2]


@pytest.mark.parametrize("name", ["idqn", "mappo"])
def test_a_head_that_chooses_in_turn_parts_agents_that_nothing_else_tells_apart(name):
    env = make_env("matrix", game="anti_coordination")
    own = {"window": 1, "warmup": 0, "batch_size": 32, "reward": "team"} if name == "idqn" else {}
    method = make_method(name, env, head=InTurn, agent_id=False, hidden=8, lr=0.03, rollout_length=16, **own)
    assert method.privileges == ("the first agent's action",)
    assert quick(lambda: jaxdsa.train(KEY, env, method, 3_200).evaluation["return"])() > 0.95


def diagnostics(name, env, steps, **settings):
    method = plain(name, env, hidden=8, n_envs=4, rollout_length=4, **settings)
    curve = jax.device_get(quick(lambda: jaxdsa.train(KEY, env, method, steps, 1).curve)())
    return {key.removeprefix("learn_"): value for key, value in curve.items()}


def test_a_q_learners_diagnostics_have_their_known_values():
    """Every step pays 1 and ends the episode. The target network never moves."""
    settings = {"window": 1, "warmup": 0, "lr": 0.02, "lr_decay": 1, "target_period": 10**9, "anneal": 1_600}
    found = diagnostics("vdn", PROBES["terminated"], 3_200, **settings)
    np.testing.assert_allclose(found["target"], 1, atol=1e-6)
    np.testing.assert_allclose(found["epsilon"], np.interp(found["steps"], [0, 1_600], [1, 0.05]), atol=1e-6)
    assert (
        found["q"][-1] == pytest.approx(1, abs=0.01) and found["td_error"][-1] < 0.01 < found["td_error"][0]
    )
    assert (found["td_error"] >= np.abs(found["q"] - 1) - 1e-6).all()
    assert (found["loss"] >= found["td_error"] ** 2 - 1e-6).all()
    assert found["grad_norm"][-1] < 0.05 * found["grad_norm"][0]
    assert found["target_gap"][-1] > 3 * found["target_gap"][0] > 0


def test_an_actor_critics_diagnostics_have_their_known_values():
    """With a rate of 0 the actor stays uniform over three actions, while its critic learns the sign."""
    found = diagnostics("mappo", PROBES["observed_sign"], 1_600, lr=1e-12, critic_lr_ratio=1e10)
    np.testing.assert_allclose(found["entropy"], np.log(3), atol=1e-3)
    assert np.abs(found["approx_kl"]).max() < 1e-6 and not found["clip_fraction"].any()
    assert found["explained_variance"][0] < 0.5 and found["explained_variance"][-1] > 0.99


def test_a_step_far_too_large_shows_in_the_kl_and_the_clipped_share():
    found = diagnostics("mappo", Counter(), 16, lr=0.5)
    assert found["approx_kl"][0] > 0.1
    assert 0.4 < found["clip_fraction"][0] <= 0.75  # the first of four passes has none


def test_prioritized_replay_draws_by_the_latest_error_and_weights_undo_that():
    env, shape = Counter(episode_length=4), BatchShape(4_000, 1, 0)
    rule = Prioritized(priority_exponent=1.0, importance_exponent=1.0)

    @quick
    def drawn():
        _, played = rollouts(KEY, env, make_method("random", env, rollout_length=4), 1)
        buffer = rule.add(rule.init(env, 1, 9, 2), at(played, 0), played.reward[0])
        first = rule.sample(KEY, env, buffer, shape, Clock(0, 1))
        buffer = buffer._replace(priorities=rule.reprioritize(buffer, first, 1.0 + first.starts[1]))
        without_odds = rule.sample_by(KEY, env, buffer, shape, 0 * buffer.priorities)
        return first, rule.sample(KEY, env, buffer, shape, Clock(0, 1)), without_odds

    first, second, without_odds = jax.device_get(drawn())
    for batch in (first, without_odds):
        np.testing.assert_allclose(np.bincount(batch.starts[1]) / 4_000, [0.25] * 4, atol=0.025)
    np.testing.assert_allclose(np.bincount(second.starts[1]) / 4_000, [0.1, 0.2, 0.3, 0.4], atol=0.025)
    weighted = np.bincount(second.starts[1], second.weights)
    np.testing.assert_allclose(weighted / weighted.sum(), [0.25] * 4, atol=0.03)


class Flat(jaxdsa.Encoder):
    def __call__(self, inputs):
        return inputs.reshape(len(inputs), -1)


class LastCarry(LSTM):
    def __call__(self, carry, features, first, alive):
        return carry, features


class TeamCarry(jaxdsa.Core):
    def initial_carry(self, n_agents):
        return jnp.zeros(self.hidden)


class Narrow(jaxdsa.Head):
    @nn.compact
    def __call__(self, features, actions):
        return nn.Dense(1)(features)


class Unreduced(jaxdsa.Auxiliary):
    def __call__(self, inputs):
        return inputs.scores**2, {}


class Namesake(jaxdsa.Auxiliary):
    called: str = "loss"

    def __call__(self, inputs):
        return 0.0, {self.called: 1.0}


class TeamBonus(jaxdsa.RewardTerm):
    def __call__(self, env, state, trajectory, clock):
        return state, trajectory.reward.mean(axis=-1), {}


class AlongAgents(jaxdsa.Encoder):
    @nn.compact
    def __call__(self, inputs):
        return nn.Conv(4, (3,))(inputs)


class NoComma(AlongAgents):
    privileges = "a message"


class Peeking(jaxdsa.Encoder):
    def inputs(self, env, view):
        return view.obs[..., :2] + view.global_state[..., None, :]


class Unforgetting(LSTM):
    def __call__(self, carry, features, first, alive):
        return super().__call__(carry, features, first & False, alive)


class AlongTime(jaxdsa.Core):
    def __call__(self, carry, features, first, alive):
        return None, jnp.cumsum(features, axis=0)


class NoCarry(jaxdsa.Core):
    def step(self, carry, features):
        return carry + features, features


class CellsCarry(LSTM):
    def initial_carry(self, n_agents):
        return nn.LSTMCell(self.hidden).initialize_carry(KEY, (n_agents, self.hidden))


class Linear(jaxdsa.Head):
    @nn.compact
    def __call__(self, features, actions):
        return nn.Dense(self.n_actions)(features)


class NoLogs(jaxdsa.Auxiliary):
    def __call__(self, inputs):
        return inputs.scores.mean()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": Flat}, "Flat must give one vector for each agent"),
        ({"network": LastCarry}, "LastCarry must return the carry after each step"),
        ({"network": TeamCarry}, r"TeamCarry.initial_carry must give arrays \[n_agents"),
        ({"head": Narrow}, "Narrow must give scores"),
        ({"head": InTurn, "shared": False}, "shared=true"),
        ({"auxiliary": Unreduced}, "Unreduced must give a scalar"),
        ({"auxiliary": Namesake}, "Two parts of the method log 'loss'"),
        ({"auxiliary": Namesake, "called": "a/b"}, "named by letters"),
        ({"auxiliary": "imagined_groups"}, "mixer=attention and encoder=entities"),
        ({"reward_term": TeamBonus}, "TeamBonus must give rewards"),
        ({"network": Squares}, "subclass of Core"),
        ({"encoder": AlongAgents}, "AlongAgents makes an agent's scores depend on other agents"),
        ({"encoder": Peeking}, "Peeking reads view.global_state"),
        ({"network": Unforgetting}, "Unforgetting remembers an earlier episode"),
        ({"network": AlongTime}, "AlongTime gives other scores for a batch"),
        ({"network": CellsCarry}, "cannot make layers"),
        ({"head": Linear, "head_layers": 1}, "head_layers can have no effect"),
        ({"encoder": NoComma}, "NoComma needs a tuple"),
        ({"auxiliary": NoLogs}, r"NoLogs must return \(loss, logs\)"),
    ],
)
def test_a_part_that_breaks_its_interface_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        jax.eval_shape(lambda: jaxdsa.init(KEY, Counter(), make_method("mappo", Counter(), **settings), 240))


class Recurrent(jaxdsa.ActorCritic):
    network = LSTM


def test_a_subclass_can_make_a_part_of_its_own_the_default():
    method = make_method(Recurrent, Counter(), leak=0.5)
    assert method.network == LSTM(leak=0.5) and values(method)["network"] == "tests.own_parts:LSTM"
    assert make_method(Recurrent, Counter(), **values(method)) == method


class Tuned(jaxdsa.QLearner):
    network = LSTM
    leak, epsilon_end, batch_size = 0.25, 0.5, 128


def test_a_subclass_can_assign_to_its_parts_settings():
    found = values(make_method(Tuned, make_env("dsa"), epsilon_end=0.3))
    assert [found[name] for name in ("leak", "epsilon_end", "batch_size", "window")] == [0.25, 0.3, 128, 8]


def test_replace_takes_a_built_in_parts_name():
    assert make_method("ippo", Counter()).replace(network="gru") == make_method(
        "ippo", Counter(), network="gru"
    )


class Projected(jaxdsa.Encoder):
    @nn.compact
    def __call__(self, inputs):
        fixed = self.variable("constants", "projection", jnp.ones, (inputs.shape[-1], 4))
        return nn.Dense(4)(jnp.sin(inputs @ fixed.value))


def test_a_parts_constants_are_not_trained():
    method = plain("mappo", Counter(), encoder=Projected, hidden=4, rollout_length=6, lr=0.1)
    before = quick(lambda: jaxdsa.init(KEY, Counter(), method, 12))()
    same = jax.tree.map(np.array_equal, before.policy.params, quick(jaxdsa.step)(before).policy.params)
    assert jax.tree.leaves(same["constants"]) == [True] and not any(jax.tree.leaves(same["params"]))


def test_the_error_from_a_step_without_a_carry_says_what_is_missing():
    with pytest.raises(TypeError, match="NoCarry has no initial_carry"):
        make_method("mappo", Counter(), network=NoCarry)
