import numpy as np
import pytest

from jaxdsa import make_env
from jaxdsa.methods.access.musical_chairs import estimate_users
from tests.methods.access.bench import Bernoulli, watch


@pytest.mark.parametrize(
    ("share", "k", "users"), [(0.414, 8, 5), (0.0, 8, 1), (0.9, 8, 8), (1.0, 8, 8), (0.0, 1, 1), (0.4, 1, 1)]
)
def test_the_estimate_of_n(share, k, users):
    assert estimate_users(share, k) == users


def test_players_settle_on_the_best_arms_for_good():
    env = Bernoulli(n_agents=3, means=(0.9, 0.1, 0.7, 0.2, 0.8))
    log = watch("musical_chairs", env, 1_500, runs=8, feedback="collision", max_rate=1)
    assert log.alone[:, :1_000].mean() == pytest.approx(0.8**2, abs=0.015)
    assert (np.sort(log.actions[:, 1_100:]) == [0, 2, 4]).all()
    assert (np.ptp(log.actions[:, 1_100:], axis=1) == 0).all()


@pytest.mark.parametrize(("feedback", "excess"), [("ack", 3.52), ("collision", 0)])
def test_without_the_flag_pus_are_counted_as_users(feedback, excess):
    env = make_env("dsa", n_agents=3)
    log = watch("musical_chairs", env, 4_000, memory=True, feedback=feedback, explore_slots=4_000)
    share = log.memory.collisions[:, -1].mean() / 4_000
    assert 1 + np.log(1 - share) / np.log(7 / 8) == pytest.approx(3 + excess, abs=0.15)
