import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import Method
from jaxdsa.methods.protocol import Decision, Policy
from tests.probes import KEY, Counter, plain, quick, random_like


class Still(Method):
    def act(self, chance, env, params, memory, view, clock):
        return Decision(None, jnp.zeros(env.n_agents, jnp.int32))


def test_a_q_learner_is_scored_without_exploration():
    env = Counter(episode_length=10)
    method = plain("vdn", env, epsilon_end=1.0)
    params = random_like(jax.eval_shape(lambda: method.params(method.init(KEY, env, 10_000))), scale=0.0)
    params["params"]["output"]["Dense_0"]["bias"] = np.float32([0, 1, 2, 3])
    scores, episode = quick(lambda: jaxdsa.evaluate(KEY, env, method, Policy(params, None)))()
    assert episode["actions"][:, 0].tolist() == [
        3,
        3,
        3,
        2,
        3,
        3,
        3,
        2,
        3,
        3,
    ]  # 3 is illegal every fourth step
    assert scores["return"] == 38
    assert method.evaluation_mode == "greedy"


def test_exactly_the_episodes_asked_for_count_and_each_only_until_it_ends():
    env = Counter(episode_length=20, end_chance=0.2)

    def totals(episodes):
        scores, _ = quick(lambda: jaxdsa.evaluate(KEY, env, Still(), Policy(None, None), episodes))()
        steps = episodes * float(scores["return"])
        return np.array([steps, steps * float(scores["time"])])

    # 33 episodes take two rounds of 17, the last episode being padding.
    for length, summed_time in (totals(1), totals(33) - totals(32)):
        assert 1 <= round(length) < 20
        assert (length, summed_time) == pytest.approx((round(length), length * (length + 1) / 2), abs=0.01)


class Shaped(Counter):
    def for_evaluation(self):
        return self.replace(episode_length=7)


def test_policies_are_scored_on_the_tasks_evaluation_form():
    result = jaxdsa.train(KEY, Shaped(), Still(rollout_length=6), steps=6)
    assert (result.training["return"], result.evaluation["return"]) == (3, 7)
