from pathlib import Path

import pytest

import jaxdsa
from jaxdsa.experiments import api
from jaxdsa.experiments.policies.rescore import evaluate
from jaxdsa.experiments.runner import random_play
from jaxdsa.experiments.runner.random_play import random_plays
from tests.experiments.helpers import plan_of, write

TASK = """
    import jax.numpy as jnp
    import jaxdsa

    class Toll(jaxdsa.Env):
        \"""Action a costs a * price. The last is illegal, and evaluation adds 10.\"""

        price: float = jaxdsa.setting(1.0, "Price.")
        extra: float = jaxdsa.setting(0.0, "Extra.")
        episode_length: int = jaxdsa.setting(4, "Steps.")
        n_agents, n_actions = 1, 3
        main_metric, table_metrics, lower_is_better = "toll", ("toll",), ("toll",)

        def for_evaluation(self):
            return self.replace(extra=10.0)

        def reset(self, key):
            return self.step(key, jnp.int32(-1), jnp.zeros(1, int))

        def step(self, key, time, actions):
            toll, mask = self.price * actions + self.extra, jnp.array([[True, True, False]])
            over = time + 1 == self.episode_length
            seen = jnp.zeros((1, 1)), jnp.zeros(1), mask, jnp.ones(1, bool)
            ts = jaxdsa.TimeStep(*seen, self.extra - toll, over, jnp.bool_(False), {"toll": toll[0]})
            return time + 1, ts
"""


@pytest.fixture(autouse=True)
def with_random_play(in_empty_folder, monkeypatch):
    monkeypatch.setattr(random_play, "random_plays", random_plays)


def plays(results):
    return [facts["random_play"] for facts in results.settings.values()]


def test_a_users_task_is_measured_as_it_is_scored_once_and_again_when_it_changes(monkeypatch, capsys):
    write("toll.py", TASK)
    measure, measured = random_play._measure, []
    monkeypatch.setattr(random_play, "_measure", lambda envs: measured.append(len(envs)) or measure(envs))
    arguments = ("env=toll:Toll", "env.price=1,2", "method=greedy", "method.epsilon=0.1,1", "steps=120")
    api.dry_run(*arguments)
    assert not measured

    results = jaxdsa.run(*arguments, "n_seeds=1", out="a")
    assert [play["mean"] for play in plays(results)] == pytest.approx([10.5, 10.5, 11, 11], abs=0.05)
    assert [play["deviation"] for play in plays(results)] == pytest.approx([0.25, 0.25, 0.5, 0.5], rel=0.1)
    assert results.summary.no_better_than_random.tolist() == [False, True] * 2
    assert "No better than Random: greedy epsilon=1 on" in capsys.readouterr().out
    assert plays(api.resume("a", ["toll"], quiet=True)) == plays(jaxdsa.load("a")) == plays(results)
    assert measured == [2]

    again = evaluate(Path("a"), ["env.price=4"], Path("b"), ["toll"], quiet=True)
    assert [play["mean"] for play in plays(again)] == pytest.approx([12] * 4, abs=0.1)


def test_a_task_with_very_long_episodes_is_not_measured():
    plan = plan_of("method=greedy", f"env.episode_length={random_play.MAX_STEPS}")
    assert not random_play.random_plays(plan.settings)
