from pathlib import Path

import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.config.build import build_method
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.policies.rescore import evaluate
from tests.experiments.helpers import TINY_TASK, plan_of, write

MODULE = """
    import pathlib

    import jax.numpy as jnp
    from my_constants import FIRST

    import jaxdsa
    from jaxdsa.methods.protocol import Decision

    pathlib.Path("imported").touch()


    class DeviceGroup(jaxdsa.Method):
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
    write("study/a.yaml", "method: my_module:DeviceGroup\nn_seeds: 1")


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

    with pytest.raises(ConfigError, match="code of my_module has changed"):
        jaxdsa.run("study/a.yaml", *TINY_TASK, "env.p_on=0", "method.Weight=-1,2", out="a")
    with pytest.warns(UserWarning, match="my_constants.py has changed or is gone. Using the copy"):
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
    with (
        UserModules([Path("study")], allowed=[]) as modules,
        pytest.raises(ConfigError, match="--allow-import my_module"),
    ):
        build_method("vdn", jaxdsa.make_env("dsa"), "tuned", {key: "my_module:DeviceGroup"}, modules)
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


def test_a_mended_module_is_tried_again_by_the_same_command_or_by_a_resume(capsys):
    source = (
        "import jaxdsa\nclass Mine(jaxdsa.Method):\n    def act(self, key, env, params, memory, view, _):\n"
    )
    source += "        return jaxdsa.Decision(memory, view.{} * 0)\n"
    command = (*TINY_TASK, "method=random,mine:Mine", "n_seeds=1")

    def statuses(attribute, start):
        write("mine.py", source.format(attribute))
        return list(start().runs["status"])

    for folder, again in (
        ("a", lambda: jaxdsa.run(*command, out="a")),
        ("b", lambda: api.resume("b", ["mine"])),
    ):
        assert statuses("last_acton", lambda: jaxdsa.run(*command, out=folder)) == ["ok", "failed"]  # noqa: B023
        assert statuses("lastaction", again) == ["ok", "failed"]
        assert len(evaluate(Path(folder), [], Path(f"{folder}-scored"), quiet=True).runs) == 1
        assert statuses("last_action", again) == ["ok", "ok"]
        assert len(list(Path(folder).glob("inputs/code-*"))) == 1
