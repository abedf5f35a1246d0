import numpy as np
import pytest
from scipy import stats

from jaxdsa import make_env
from tests.methods.access.bench import Bernoulli, watch


def test_random_users_choose_uniformly_and_independently():
    actions = watch("random", Bernoulli(means=(0.5,) * 4), 5_000).actions
    pairs = np.bincount((4 * actions[..., 0] + actions[..., 1]).ravel())
    assert pairs / pairs.sum() == pytest.approx(np.full(16, 1 / 16), abs=0.007)


def test_a_uniform_choice_among_free_channels_earns_its_exact_value():
    log = watch("random", make_env("dsa"), 12_000, avoid_pus=True)
    free = np.arange(1, 9)
    exact = 5.884 * np.sum(stats.binom.pmf(free, 8, 0.625) * (1 - 1 / free) ** 9)
    assert log.metrics["throughput"].mean() == pytest.approx(exact, rel=0.015)
    assert log.metrics["pu_collision"].mean() == pytest.approx(0.375**8, abs=3e-4)  # when none is free


def test_greedy_users_settle_apart():
    log = watch("greedy", make_env("dsa"), 12_000, preset="paper")
    assert log.metrics["throughput"][:, 2_000:].mean() == pytest.approx(1.93, abs=0.04)
