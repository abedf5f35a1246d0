import jax
import numpy as np
import pytest

from jaxdsa.methods.sampling import best, entropy, pick, policy, sample


@jax.jit
@jax.value_and_grad
def masked_entropy(logits, mask):
    return entropy(policy(logits, mask), mask)


@pytest.mark.parametrize(("mask", "expected"), [([1, 1, 0], np.log(2)), ([1, 0, 0], 0), ([0, 0, 0], 0)])
def test_a_masked_policy_has_finite_entropy_and_gradients(mask, expected):
    value, gradient = masked_entropy(np.zeros(3), np.array(mask, bool))
    assert value == pytest.approx(expected)
    assert np.isfinite(gradient).all()


def test_draws_follow_the_weights_and_never_land_on_a_zero():
    weights = np.float32([0, 1, 0, 3, 0])
    evenly = np.float32((np.arange(400) + 0.5) / 400)
    assert np.bincount(jax.jit(sample)(evenly, weights), minlength=5).tolist() == [0, 100, 0, 300, 0]
    assert jax.jit(sample)(np.float32([0, 1 - 2.0**-24]), weights).tolist() == [1, 3]


def test_the_best_action_is_the_first_legal_one_with_the_highest_score():
    scores = np.float32([[9, 1, 2, 2], [0, -3e9, -2e9, -4e9]])
    assert jax.jit(best)(scores, np.arange(4) > 0).tolist() == [2, 2]


def test_the_fast_paths_agree_with_distrax():
    rng = np.random.default_rng(0)
    logits, mask = np.float32(2 * rng.standard_normal((40, 6))), rng.random((40, 6)) < 0.7
    mask[:, 3] = True
    evenly = np.float32((np.arange(1_000) + 0.5) / 1_000)[:, None]

    @jax.jit
    def both():
        plain = policy(logits, mask)
        drawn = sample(evenly, plain.probs)
        ours = jax.nn.one_hot(drawn, 6).mean(axis=0), best(logits, mask), pick(plain.logits, drawn)
        return (*ours, entropy(plain, mask)), (
            plain.probs,
            plain.mode(),
            plain.log_prob(drawn),
            plain.entropy(),
        )

    for ours, theirs in zip(*both(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1.1e-3)
