import numpy as np
import pytest
from scipy.stats import sem

from jaxdsa import make_env
from tests.methods.access.bench import Bernoulli, watch

NINE_ARMS = Bernoulli(n_agents=6, means=tuple(arm / 10 for arm in range(1, 10)))


@pytest.mark.parametrize(
    ("name", "settings", "regret", "deviation"),
    [
        ("selfish_ucb", {}, 737, 100),
        ("mctopm", {"feedback": "sensing", "collision_first": True}, 403, 70),
        ("mctopm", {"feedback": "sensing"}, 330, 70),
    ],
)
def test_the_regret_on_nine_arms(name, settings, regret, deviation):
    """737 and 403 are the means that SMPyBandits publishes; 330 is a simulation of the paper's rule order."""
    runs = 16
    log = watch(name, NINE_ARMS, 10_000, runs, index="kl", max_rate=1, **settings)
    earned = (np.array(NINE_ARMS.means)[log.actions] * log.alone).sum(axis=(1, 2))
    print(f"{name} {settings}: {39_000 - earned.mean():.0f}, standard error {sem(earned):.0f}")
    assert 39_000 - earned.mean() == pytest.approx(regret, abs=3 * deviation / runs**0.5)


@pytest.mark.parametrize(("name", "settings"), [("selfish_ucb", {}), ("mctopm", {"feedback": "collision"})])
def test_two_players_find_the_two_best_arms(name, settings):
    log = watch(name, Bernoulli(), 3_000, runs=20, max_rate=1, **settings)
    assert np.median(log.reward[:, 2_000:].sum(-1).mean(-1)) == pytest.approx(1.39, abs=0.025)


@pytest.mark.parametrize("name", ["selfish_ucb", "mctopm"])
def test_users_with_room_move_apart_despite_the_pus(name):
    log = watch(name, make_env("dsa", n_agents=4, n_channels=4), 3_000)
    assert log.alone[:, 2_000:].mean() > 0.9  # uniform play gives 0.42
