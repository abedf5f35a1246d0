import importlib.util
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.keys import ordinary
from jaxdsa.training.state import streams
from tests.experiments.helpers import RELEASE, write
from tests.manual import examples


def evaluation_actions(policy, seed):
    """A hand-written loop, on the keys of the first episode that evaluation plays with this seed."""
    env = policy.env

    def episode(key):
        reset_key, env_key, act_key = jax.random.split(jax.random.fold_in(streams(key).evaluation, 0), 3)

        def step(carry, time):
            state, ts, memory = carry
            memory, actions = policy.act(ordinary(jax.random.fold_in(act_key, time)), memory, ts)
            draws = env.draw(ordinary(jax.random.fold_in(env_key, time)))
            return (*env.step(draws, state, actions), memory), actions

        start = *env.reset(ordinary(reset_key)), policy.reset(key)
        return jax.lax.scan(step, start, np.arange(env.episode_length))[1]

    return jax.jit(episode)(jax.random.key(seed))


def assert_acts_as_in_evaluation(folder, *arguments, **options):
    policy = jaxdsa.load_policy(folder, *arguments, **options)
    setting, _, seed = policy.run.rpartition("-")
    played = jaxdsa.load(folder).episodes[setting]["actions"]
    assert len(np.unique(played)) > 1
    np.testing.assert_array_equal(evaluation_actions(policy, int(seed)), played)


def test_a_protocol_goes_on_learning_from_the_time_steps(reference):
    assert_acts_as_in_evaluation(reference.directory, "method.alpha=0.5")


@pytest.mark.parametrize(("name", "arguments"), [("gru", ["method=mappo"]), ("population", [])])
def test_a_learner_and_a_populations_winner_act_as_the_release_recorded(name, arguments):
    assert_acts_as_in_evaluation(RELEASE / name, *arguments)


def test_the_documented_loop_runs():
    shutil.copytree(RELEASE / "population", "runs/a")
    (code,) = examples("policies.md", "Calling a policy")
    exec(code.replace("method=vdn", "method=vdn_boltzmann"), names := {})
    (scored,) = jaxdsa.load("runs/a").runs.query("seed == 3")["eval_throughput"]
    assert names["throughput"].mean() == pytest.approx(scored, rel=0.25)


def test_a_value_that_training_had_chooses_and_another_changes_the_task(reference):
    policy = jaxdsa.load_policy(reference.directory, "env.n_agents=3", "env.p_on=0.6", "method.alpha=.1")
    assert (policy.env.p_on, policy.method.alpha, policy.run) == (0.6, 0.1, reference.runs["run"][0])
    key = jax.random.PRNGKey(0)
    with pytest.raises(ConfigError, match=r"ts has \(10, 8\)"):
        policy.act(key, policy.reset(key), jax.eval_shape(jaxdsa.make_env("dsa").reset, key)[1])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("env.n_agents=4", r"does not fit env.n_agents=4.*\(3, 2\).*\(4, 2\)"),
        ("env.p_onn=0.1", "Did you mean 'env.p_on'"),
        ("env.p_on=0.1,0.2", "one value"),
        ("env.p_on=2", "p_on"),
        ("method.epsilon=0.9", "No run that fits"),
    ],
)
def test_an_impossible_change_is_explained(reference, argument, message):
    with pytest.raises(ConfigError, match=message):
        jaxdsa.load_policy(reference.directory, "method.alpha=0.1", argument)


MODULE = """
    import jax
    import jaxdsa
    from jaxdsa.envs.matrix import MatrixGame

    class Game(MatrixGame):
        def step(self, key, state, actions):
            from my_constants import BONUS

            state, ts = super().step(key, state, actions)
            return state, ts.replace(reward=ts.reward * 0 + BONUS)

    class Fixed(jaxdsa.Method):
        def begin(self, key, env, steps):
            return key

        def act(self, draws, env, params, memory, view, clock):
            from my_constants import ACTION

            return jaxdsa.Decision(memory, view.last_action * 0 + ACTION)
"""


def test_a_users_code_still_imports_what_it_was_trained_with_after_the_call(monkeypatch):
    write("mine.py", MODULE)
    write("my_constants.py", "ACTION, BONUS = 1, 5.0")
    jaxdsa.run("env=mine:Game", "method=mine:Fixed", "steps=120", "n_seeds=1", out="a", quiet=True)
    with pytest.raises(ConfigError, match="--allow-import mine"):
        jaxdsa.load_policy("a", allow_import="undermine")
    Path("mine.py").unlink()
    spec = importlib.util.spec_from_file_location("my_constants", write("my_constants.py", "ACTION = 0"))
    monkeypatch.setitem(sys.modules, "my_constants", programs_own := importlib.util.module_from_spec(spec))
    with pytest.warns(UserWarning, match="Using the copy"):
        policy = jaxdsa.load_policy("a", allow_import=["mine"])

    key = jax.random.key(0)
    state, ts = policy.env.reset(key)
    _, actions = policy.act(key, policy.reset(key), ts)
    assert list(actions) == [1, 1] and list(policy.env.step(key, state, actions)[1].reward) == [5, 5]
    assert sys.modules["my_constants"] is programs_own and "mine" not in sys.modules
