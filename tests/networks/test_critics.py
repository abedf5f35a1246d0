import itertools

import jax
import numpy as np
import pytest

from jaxdsa.methods.losses import counterfactual_baseline
from jaxdsa.networks.critics import Central, CriticInputs, JointAction, OwnAction
from tests.probes import KEY, quick, random_like

B, N, A = 2, 3, 4
STATE, OBS, LOGITS = random_like([np.empty((B, 5)), np.empty((B, N, 6)), np.empty((B, N, A))])
POLICY = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=-1, keepdims=True)
PLAYED = np.array([[0, 3, 3], [2, 1, 0]])


def inputs(joint, own, obs=None):
    return CriticInputs(STATE, obs, None, jax.nn.one_hot(joint, A), jax.nn.one_hot(own, A))


def q_function(critic):
    params = random_like(jax.eval_shape(critic.init, KEY, inputs(PLAYED, PLAYED)), scale=0.5)
    return lambda joint, own: critic.apply(params, inputs(joint, own))


@pytest.mark.parametrize("critic", [OwnAction((8, 7)), JointAction((8, 7))], ids=["own", "joint"])
def test_comas_baseline_equals_a_plain_loop_and_centres_the_advantage(critic):
    q = q_function(critic)
    baseline = quick(lambda joint: counterfactual_baseline(lambda own: q(joint, own), POLICY))
    value_of = quick(lambda joint: q(joint, joint))
    expected, mean_advantage = np.zeros((B, N)), np.zeros((B, N))
    for agent, action in itertools.product(range(N), range(A)):
        joint = PLAYED.copy()
        joint[:, agent] = action
        value, chance = np.asarray(value_of(joint)), POLICY[:, agent, action]
        expected[:, agent] += chance * value[:, agent]
        mean_advantage[:, agent] += chance * (value - np.asarray(baseline(joint)))[:, agent]
    np.testing.assert_allclose(baseline(PLAYED), expected, atol=1e-5)
    np.testing.assert_allclose(mean_advantage, 0, atol=1e-5)
    assert np.abs(value_of(PLAYED) - expected).min() > 1e-3


@pytest.mark.parametrize(("critic", "sees_others"), [(OwnAction(), False), (JointAction(), True)])
def test_only_the_joint_critic_sees_the_others_actions(critic, sees_others):
    q, changed = quick(q_function(critic)), np.array([[1, 3, 3], [0, 1, 0]])
    moved = np.abs(q(changed, changed) - q(PLAYED, PLAYED)) > 1e-4
    assert moved.tolist() == [[True, sees_others, sees_others]] * B


@pytest.mark.parametrize(("obs", "n_values"), [(None, 1), (OBS, N)])
def test_the_central_critic_has_a_value_for_each_reward(obs, n_values):
    values, _ = jax.eval_shape(Central().init_with_output, KEY, inputs(PLAYED, PLAYED, obs))
    assert values.shape == (B, n_values)
