"""Every learner on tasks that each expose one mechanism. The discount is 0.9 throughout."""

import functools

import jax
import pytest

import jaxdsa
from jaxdsa.methods import METHODS
from jaxdsa.methods.actor_critic import Pair
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.methods.sampling import best
from tests.probes import KEY, LEARNERS, PROBES, at, in_task_units, method_with, quick, stack, trained

COMMON = {"gamma": 0.9, "hidden": 16, "n_envs": 4, "rollout_length": 4, "lr": 0.01, "lr_decay": 1.0}
Q_LEARNING = {
    "window": 1,
    "batch_size": 24,
    "buffer": 2_000,
    "warmup": 64,
    "target_period": 64,
    "epsilon_end": 0.5,
    "temperature_start": 2.0,
    "temperature_end": 0.02,
    "anneal": 1.0,
    "mixer_hidden": 8,
    "mixing_units": 4,
    "mixer_heads": 2,
    "nopt_weight": 1.0,
    "mixer_noise": 0.1,  # values are read without noise, which shifts them by an amount that grows with it
}
ACTOR_CRITIC = {"td_lambda": 0.0, "epochs": 2, "critic_hidden": [16], "entropy": 0.2, "entropy_decay": 1.0}
STEPS = 9_600

FEED_FORWARD = [name for name in LEARNERS if name != "idrqn"]
# One learner for each way in which a hidden state travels: replayed, in a critic's own network, in the actor.
RECURRENT = ["idrqn", "ippo-gru", "coma_full_joint-gru"]


def learner(case):
    name, env = case.removesuffix("-gru"), PROBES["terminated"]
    settings = {**COMMON, **(Q_LEARNING if issubclass(METHODS[name].cls, QLearner) else ACTOR_CRITIC)}
    if case in RECURRENT:
        settings |= {"network": "gru", "window": None, "batch_size": 8}
        # Where no action matters, standardising would blow a Q critic's errors up into advantages.
        settings |= {"normalize_advantages": False, "entropy": 0.05} if "coma" in name else {}
    if name == "pqn":
        settings |= {
            "window": None,
            "target_period": None,
            "batch_size": 4,
            "replay_ratio": 2,
            "td_lambda": 0.0,
        }
        del settings["buffer"]
    return method_with(name, env, "paper", normalize_inputs=True, normalize_rewards=True, **settings)


def values(env, method, state, view):
    """What the learner thinks its best joint action is worth, [T, B, N or 1]."""
    agents, view = method.agents(env), method.with_normalized(env, state.statistics, view)
    carry = agents.initial_carry(view.age.shape[1])
    if isinstance(method, QLearner):
        _, features, q = agents.apply(state.online.agents, carry, method.inputs(env, view), None)
        team = method.team(env, view, features, best(q, view.action_mask), q)
        return method.mixer.apply(state.online.mixer, team).reshape(*view.age.shape, -1)
    outputs = method.forward(env, state.params, Pair(carry, carry), view, view.last_action)
    chosen = best(outputs.logits, view.action_mask)
    normalised, _ = method.values(env, state.params, view, outputs._replace(actions=chosen), chosen)
    return state.scale.mean + state.scale.deviation * normalised


@functools.cache
def outcomes(case):
    def run(env, method):
        state = trained(KEY, env, method, STEPS)
        result = jaxdsa.finish(state, eval_episodes=256)
        return {
            "values": in_task_units(method, state.learner, values(env, method, state.learner, env.opening())),
            "return": result.evaluation["return"],
            "illegal": result.curve["illegal"].max() + result.evaluation["illegal"],
        }

    run_all = quick(lambda envs, method: jax.lax.map(lambda env: run(env, method), envs))
    found = jax.device_get(run_all(stack(PROBES.values()), learner(case)))
    return {name: at(found, index) for index, name in enumerate(PROBES)}


@pytest.mark.parametrize("case", FEED_FORWARD + RECURRENT, scope="class")
class TestEveryLearner:
    def test_nothing_follows_a_termination(self, case):
        assert outcomes(case)["terminated"]["values"][0] == pytest.approx(1, abs=0.05)

    def test_rewards_belong_to_their_observations(self, case):
        plus, minus = outcomes(case)["observed_sign"]["values"][0]
        assert plus == pytest.approx(1, abs=0.05)
        assert minus == pytest.approx(-1, abs=0.05)

    def test_the_next_state_is_discounted(self, case):
        first, second = outcomes(case)["two_states"]["values"]
        assert first == pytest.approx(0.9, abs=0.04)
        assert second == pytest.approx(1, abs=0.04)

    def test_each_agent_learns_its_own_action(self, case):
        assert outcomes(case)["own_index"]["return"] > 0.97

    def test_a_masked_action_is_neither_played_nor_valued(self, case):
        found = outcomes(case)["masked"]
        assert found["illegal"] == 0
        # IPPO's critic sees no mask, so the two states that look alike get their mean value.
        expected = 0.9 * (1.5 if case == "ippo" else 1)
        assert found["values"][0, 0] == pytest.approx(expected, abs=0.1)

    def test_only_a_recurrent_network_remembers(self, case):
        earned = outcomes(case)["memory"]["return"]
        assert earned > 0.95 if case in RECURRENT else earned == pytest.approx(0.5, abs=0.1)


# A recurrent network can count steps, and its value after the last one is never trained.
@pytest.mark.parametrize("case", FEED_FORWARD)
def test_a_time_limit_is_not_the_end(case):
    assert outcomes(case)["truncated"]["values"] == pytest.approx(10, abs=0.3)  # 3.57 if it were


@pytest.mark.parametrize("case", FEED_FORWARD)
def test_the_bootstrap_is_from_the_true_last_observation(case):
    first, later = outcomes(case)["last_observation"]["values"]
    assert first == pytest.approx(9, abs=0.3)
    assert later == pytest.approx(10, abs=0.3)  # 8.16 from the next episode's first
