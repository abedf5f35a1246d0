from pathlib import Path

import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.evaluation import evaluate
from jaxdsa.experiments.user_modules import UserModules
from jaxdsa.experiments.variants import build_method
from tests.experiments.helpers import TINY_TASK, plan_of, write

MODULE = """
    import pathlib

    import jax.numpy as jnp
    from my_constants import FIRST

    import jaxdsa
    from jaxdsa.methods.protocol import Decision

    pathlib.Path("imported").touch()


    class Spread(jaxdsa.Method):
        Weight: float = jaxdsa.setting(1.0, "Its logarithm is the only parameter.")
        first = FIRST

        def init(self, key, env, steps):
            return jnp.log(self.Weight)

        def params(self, learner):
            return learner

        def act(self, chance, env, params, memory, view, clock):
            return Decision(None, (jnp.arange(env.n_agents) + FIRST) % env.n_actions)


    class Broken(jaxdsa.Method):
        def act(self, *_):
            raise RuntimeError("a bug of mine")
"""


@pytest.fixture(autouse=True)
def my_module():
    write("study/my_constants.py", "FIRST = 0")
    write("study/my_module.py", MODULE)
    write("study/a.yaml", "method: my_module:Spread\nn_seeds: 1")


def test_a_users_method_runs_diverges_alone_and_is_imported_only_when_allowed():
    results = jaxdsa.run("study/a.yaml", *TINY_TASK, "env.p_on=0", "method.Weight=-1,2", out="a", quiet=True)
    assert list(results.runs["status"]) == ["diverged", "ok"]
    assert results.runs["eval_su_collision"][1] == pytest.approx(2 / 3)

    Path("imported").unlink()
    write("study/my_constants.py", "FIRST = 1")
    assert len(jaxdsa.load("a").runs) == 2
    for command in (lambda: api.resume("a"), lambda: evaluate(Path("a"), [], Path("b"))):
        with pytest.raises(ConfigError, match="--allow-import my_module"):
            command()
    assert not Path("imported").exists()

    for command in (
        lambda: api.resume("a", ["my_module"]),
        lambda: evaluate(Path("a"), [], Path("b"), ["my_module"]),
    ):
        with pytest.raises(ConfigError, match="code of my_module has changed"):
            command()
    write("study/my_constants.py", "FIRST = 0")
    assert api.resume("a", ["my_module"], quiet=True).runs.equals(results.runs)


def test_an_edit_is_picked_up_within_one_process(monkeypatch):
    monkeypatch.chdir("study")
    before = plan_of("a.yaml")
    assert plan_of("a.yaml").digest == before.digest
    write("my_constants.py", "FIRST = 1")
    after = plan_of("a.yaml")
    assert after.digest != before.digest and after.settings[0].job.method.first == 1


def test_a_method_that_raises_fails_only_its_own_runs(capsys):
    results = jaxdsa.run("study/a.yaml", *TINY_TASK, "method=my_module:Broken,greedy", out="a", quiet=True)
    assert list(results.runs["status"]) == ["failed", "ok"]
    assert "a bug of mine" in capsys.readouterr().err


def test_a_module_that_cannot_be_imported_is_bad_input():
    write("study/my_constants.py", "FIRST = = 0")
    with pytest.raises(ConfigError, match=r"SyntaxError.*my_constants.py, line 1"):
        jaxdsa.run("study/a.yaml")


@pytest.mark.parametrize("key", ["mixer", "MIXER"])
def test_a_part_is_not_imported_without_leave_however_its_key_is_spelt(key, monkeypatch):
    monkeypatch.syspath_prepend("study")
    modules = UserModules([Path("study")], allowed=[])
    with pytest.raises(ConfigError, match="--allow-import my_module"):
        build_method("vdn", jaxdsa.make_env("dsa"), "tuned", {key: "my_module:Spread"}, modules)
    assert not Path("imported").exists()


def test_a_task_that_breaks_the_protocol_is_refused():
    Path("my_task.py").write_text(
        "from jaxdsa.envs.matrix import MatrixGame\n"
        "class Clashing(MatrixGame):\n"
        "    def _time_step(self, state, reward, over):\n"
        "        return super()._time_step(state, reward, over).replace(metrics={'steps': reward})\n"
    )
    with pytest.raises(ConfigError, match="no metric may be named"):
        api.dry_run("env=my_task:Clashing", "method=random")
