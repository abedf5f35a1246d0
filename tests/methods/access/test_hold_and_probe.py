import jax
import numpy as np
import pytest
from pytest import approx

from jaxdsa import ConfigError, make_env, make_method, train
from jaxdsa.methods.access.hold_and_probe import HoldRule
from jaxdsa.networks.channel_memory import Tenure
from tests.methods.access.bench import watch

TURNS = {"patience": 14, "turn": 200}


@pytest.mark.parametrize(
    ("settings", "tenure", "park", "expected"),
    [
        ({}, (0, 0, 0, 0), 0, [0.25] * 4),
        ({}, (1, 0, 19, 3), 0, [0.8125, 0.0625, 0.0625, 0.0625]),
        ({}, (4, 0, 19, 3), 3, [0.25 / 3] * 3 + [0.75]),
        ({"probe_floor": 0.1}, (1, 0, 999, 3), 0, [0.925, 0.025, 0.025, 0.025]),
        ({}, (3, 3, 999, 999), 0, [0, 0, 1, 0]),
        ({"patience": 8}, (3, 3, 7, 7), 0, [0, 0, 1, 0]),
        ({"patience": 8}, (3, 3, 8, 8), 0, [0.25] * 4),
        ({"patience": 8}, (1, 3, 27, 2), 0, [0.8125, 0.0625, 0.0625, 0.0625]),
        (TURNS, (3, 3, 14, 14), 0, [1, 0, 0, 0]),
        (TURNS, (1, 3, 200, 186), 0, [0.775, 0.075, 0.075, 0.075]),
        (TURNS, (2, 3, 220, 20), 0, [0, 1, 0, 0]),
    ],
)
def test_the_rules_chances(settings, tenure, park, expected):
    found = HoldRule(**settings).chances(Tenure(*map(np.int32, tenure)), np.ones(4, bool), park)
    assert np.asarray(found) == approx(expected)


def test_each_episode_starts_cold_and_earns_the_known_share():
    env = make_env("dsa")
    result = train(jax.random.key(0), env, make_method("hold_and_probe", env), 1_200, eval_episodes=256)
    assert result.evaluation["throughput"] / 2.574 == approx(0.94, abs=0.015)


@pytest.mark.parametrize(("patience", "share"), [(None, 1.01), (2, 1.48)])
def test_impatience_pays_among_slow_pus(patience, share):
    env = make_env("dsa", n_agents=4, n_channels=12, p_on=0.012, p_off=0.02)
    log = watch("hold_and_probe", env, 2_400, runs=32, patience=patience)
    assert (log.reward > 0).mean() / 0.625 == approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("task", "successes"),
    [({}, 7 * 0.625), ({"n_agents": 11, "n_channels": 1, "p_on": 0, "idle_action": True}, 1)],
)
def test_under_the_fair_reward_radios_take_turns(task, successes):
    acks = (watch("hold_and_probe", make_env("dsa", reward="fair", **task), 2_400, runs=8).reward > 0).mean(1)
    assert acks.sum(axis=1).mean() > 0.92 * successes
    assert (acks.mean(axis=1) ** 2 / (acks**2).mean(axis=1)).mean() > 0.95


@pytest.mark.parametrize("settings", [{"turn": 100}, {"turn": 100, "patience": 100}])
def test_turns_need_a_holder_that_gives_up(settings):
    with pytest.raises(ConfigError, match="smaller patience"):
        make_method("hold_and_probe", make_env("dsa"), **settings)
