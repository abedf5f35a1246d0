import numpy as np
import pytest

from jaxdsa import make_env
from tests.methods.access.bench import Bernoulli, watch


def test_random_users_choose_uniformly_and_independently():
    actions = watch("random", Bernoulli(means=(0.5,) * 4), 5_000).actions
    pairs = np.bincount((4 * actions[..., 0] + actions[..., 1]).ravel())
    assert pairs / pairs.sum() == pytest.approx(np.full(16, 1 / 16), abs=0.007)


def test_greedy_users_settle_apart():
    log = watch("greedy", make_env("dsa"), 12_000, preset="paper")
    assert log.metrics["throughput"][:, 2_000:].mean() == pytest.approx(1.93, abs=0.04)
