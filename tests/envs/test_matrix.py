import itertools

import numpy as np
import pytest

from jaxdsa import ConfigError, make_env


def play(env, *joint_actions):
    state, ts = env.reset(None)
    steps = [ts]
    for actions in joint_actions:
        state, ts = env.step(None, state, np.array(actions))
        steps.append(ts)
    return steps


@pytest.mark.parametrize(
    ("settings", "table"),
    [
        ({}, [[0, 1], [1, 0]]),
        ({"game": "non_monotonic"}, [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]),
        ({"payoff": [[1, 2], [3, 4]]}, [[1, 2], [3, 4]]),
    ],
)
def test_a_one_step_game_pays_its_table(settings, table):
    env = make_env("matrix", **settings)
    for row, column in itertools.product(range(len(table)), repeat=2):
        _, ts = play(env, (row, column))
        assert ts.reward.tolist() == [table[row][column]] * 2
        assert ts.terminated and not ts.truncated
    assert env.exact_values()["Random"]["return"] == pytest.approx(np.mean(table))
    assert env.exact_values()["Upper bound"]["return"] == np.max(table)


def test_agent_zero_picks_the_second_table():
    env = make_env("matrix", game="two_step")
    tables = [[[7, 7], [7, 7]], [[0, 1], [1, 8]]]
    for pick, other, row, column in itertools.product(range(2), repeat=4):
        _, middle, last = play(env, (pick, other), (row, column))
        assert middle.obs.tolist() == [[0, 1 - pick, pick]] * 2
        assert not middle.reward.any() and not middle.terminated
        assert last.reward.tolist() == [tables[pick][row][column]] * 2
        assert last.terminated
    assert env.exact_values() == {"Random": {"return": 4.75}, "Upper bound": {"return": 8}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"payoff": [[1, 2]]}, "square"),
        ({"payoff": []}, "square"),
        ({"payoff": [[float("nan")]]}, "finite"),
        ({"payoff": [[1]], "game": "two_step"}, "only one"),
        ({"game": "twostep"}, "Did you mean 'two_step'"),
    ],
)
def test_bad_games_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env("matrix", **settings)
