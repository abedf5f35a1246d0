"""Rules that a task breaks only under some ways of playing, which random episodes do not find."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.policies.rescore import evaluate
from tests.experiments.helpers import write

LADDER = """
    import jax.numpy as jnp
    import jaxdsa

    class Ladder(jaxdsa.Env):
        fault: float = jaxdsa.setting(0.0, "What goes wrong after five times action 0.")
        n_agents, n_actions, episode_length, terminates = 1, 50, 8, False

        def reset(self, key):
            return self.show(jnp.int32(0), jnp.int32(0))

        def step(self, key, state, actions):
            return self.show(state[0] + 1, (state[1] + 1) * (actions[0] == 0))

        def show(self, time, rung):
            fault = jnp.where(rung >= 5, self.fault, 0)
            mask = jnp.full((1, 50), (fault != 1) & ((fault != 4) | (time < 8)))
            over = (time >= 8) & (fault != 2) | (fault == 3)
            one = jnp.ones(1, jnp.float32)
            return (time, rung), jaxdsa.TimeStep(one[None], one, mask, one > 0, one, jnp.bool_(False), over)

    class Climb(jaxdsa.Method):
        def act(self, key, env, params, memory, view, clock):
            return jaxdsa.Decision(None, view.last_action * 0)
"""
COMMAND = ("env=ladder:Ladder", "method=ladder:Climb", "steps=120", "n_seeds=1", "eval_episodes=2")


@pytest.fixture(autouse=True)
def ladder():
    write("ladder.py", LADDER)


def test_only_the_runs_that_met_a_broken_rule_fail_and_it_is_named(capsys):
    runs = jaxdsa.run(*COMMAND, "env.fault=0,1,2,3,4", out="a", quiet=True).runs
    assert list(runs["status"]) == ["ok", "failed", "failed", "failed", "ok"]  # nobody acts on the last mask
    printed = capsys.readouterr().err
    for rule in ("needs a legal action", "must end within", "must run to its limit"):
        assert printed.count(rule) == 1
    with pytest.raises(ConfigError, match="needs a legal action"):
        evaluate(Path("a"), ["env.fault=1"], Path("b"), ["ladder"])


def test_the_pure_function_gives_no_score():
    with UserModules([Path()]) as modules:
        modules.load("ladder")
        env = jaxdsa.make_env("ladder:Ladder", fault=1)
        result = jaxdsa.train(jax.random.key(0), env, jaxdsa.make_method("ladder:Climb", env), 120, 2)
    assert result.broken_rule == 1 and result.diverged
    assert np.isnan([result.training["return"], result.evaluation["return"]]).all()
