import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.methods import losses
from jaxdsa.methods.sampling import pick

NEVER, SECOND, THIRD = (np.arange(3) == index for index in (-1, 1, 2))


@pytest.mark.parametrize(("terminated", "target"), [(False, 10), (True, 1)])
def test_only_a_termination_removes_the_bootstrap(terminated, target):
    step = np.ones(1), np.full(1, 10.0), np.array([terminated]), np.array([True])
    assert losses.n_step_returns(*step, 0.9, 1) == pytest.approx(target)
    assert losses.lambda_returns(*step, 0.9, 0.5) == pytest.approx(target)


@pytest.mark.parametrize(
    ("terminated", "one_step", "whole"), [(SECOND, [6, 2, 9], [2, 2, 9]), (NEVER, [6, 7, 9], [4.5, 7, 9])]
)
def test_no_return_runs_into_the_next_episode(terminated, one_step, whole):
    sequence = np.array([1.0, 2, 4]), np.full(3, 10.0), terminated, SECOND, 0.5
    assert losses.n_step_returns(*sequence, 1).tolist() == one_step
    assert losses.lambda_returns(*sequence, 0.0).tolist() == one_step
    assert losses.n_step_returns(*sequence, 3).tolist() == whole
    assert losses.lambda_returns(*sequence, 1.0).tolist() == whole


def test_n_step_returns_take_n_rewards_or_what_is_left():
    rewards, values, never = np.array([1.0, 2, 4, 8]), np.array([16.0, 32, 64, 128]), np.zeros(4, bool)
    assert losses.n_step_returns(rewards, values, never, never, 0.5, 2).tolist() == [10, 20, 40, 72]


@pytest.mark.parametrize(
    ("terminated", "advantages"), [(THIRD, [1.7816, 0.53, 1.5]), (NEVER, [2.71472, 1.826, 3.3])]
)
def test_gae_by_hand(terminated, advantages):
    values = np.array([0.5, 1, 0.5, 2])
    returns = losses.lambda_returns(np.array([1.0, 0, 2]), values[1:], terminated, THIRD, 0.9, 0.8)
    np.testing.assert_allclose(returns - values[:-1], advantages, rtol=1e-5)


def test_ppo_by_hand():
    gains = losses.clipped_surrogate(np.array([1.5, 1.5, 0.5]), np.array([1.0, -1, -1]), 0.2)
    np.testing.assert_allclose(gains, [1.2, -1.5, -0.8], rtol=1e-6)
    value, old, target = (np.float32(number) for number in (1, 0, 2))
    assert losses.value_loss(value, old, target, 0.2) == pytest.approx(1.62)
    assert losses.value_loss(value, old, target, None) == 0.5
    assert losses.value_loss(old, old, np.float32(20), None) == 150  # linear beyond 10


@pytest.mark.parametrize(
    ("q", "policy", "advantages", "gradient"),
    [
        ([1, 3], [0.5, 0.5], [-1, 1], [-0.5, 0.5]),
        ([8, -12, -12], [0.5, 0.25, 0.25], [10, -10, -10], [5, -2.5, -2.5]),
    ],
)
def test_coma_by_hand(q, policy, advantages, gradient):
    q, policy = np.float32([q]), np.float32([policy])
    found = q[0] - losses.counterfactual_baseline(lambda own: pick(q, own), policy)
    assert found.tolist() == advantages

    def expected_gain(logits):
        ratio = jax.nn.softmax(logits) / policy[0]
        return jnp.sum(policy[0] * losses.clipped_surrogate(ratio, found, 0.2))

    np.testing.assert_allclose(jax.jit(jax.grad(expected_gain))(np.log(policy[0])), gradient, rtol=1e-5)


def test_padding_does_not_enter_a_mean():
    values = np.array([1, 3, np.nan])
    assert losses.masked_mean(values, ~THIRD) == 2
    assert losses.masked_mean(values, NEVER) == 0
