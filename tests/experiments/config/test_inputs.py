"""A run's identity covers all of the user's code that it ran, and its folder keeps a copy."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.policies.rescore import evaluate
from jaxdsa.traces.file import Trace, save_trace
from tests.experiments.helpers import plan_of, write

WALL = """
    import importlib, importlib.util, json, pathlib, runpy, sys
    import jax.numpy as jnp
    import jaxdsa

    HERE = pathlib.Path(__file__).parent
    {top}

    class Wall(jaxdsa.Occupancy):
        def reset(self, env, chance):
            {inside}
            return jnp.arange(env.n_channels) < WIDTH

        def step(self, env, chance, state):
            return state
"""
BY_PATH = "s = importlib.util.spec_from_file_location('w', HERE / 'far/walls.py'); "
BY_PATH += "m = importlib.util.module_from_spec(s); s.loader.exec_module(m); WIDTH = m.WIDTH"
# How wall.py gets its width, at its top or only when it is called, and the file that holds it.
WAYS = {
    "beside": ("from walls import WIDTH", "", "walls.py"),
    "sys.path": ("sys.path.insert(0, str(HERE / 'far')); from walls import WIDTH", "", "far/walls.py"),
    "PYTHONPATH": ("from walls import WIDTH", "", "elsewhere/walls.py"),
    "a package": ("import far.walls; WIDTH = far.WIDTH", "", "far/__init__.py"),
    "no __init__": ("from open_plan import walls; WIDTH = walls.WIDTH", "", "open_plan/walls.py"),
    "by name": ("WIDTH = importlib.import_module('wal' + 'ls').WIDTH", "", "walls.py"),
    "by path": (BY_PATH, "", "far/walls.py"),
    "late": ("", "WIDTH = importlib.import_module('walls').WIDTH", "elsewhere/walls.py"),
    "run": ("WIDTH = runpy.run_path(str(HERE / 'far/walls.py'))['WIDTH']", "", "far/walls.py"),
    "data elsewhere": ("WIDTH = int((HERE / '../width.txt').read_text()[-1])", "", "../width.txt"),
    "data": ("", "WIDTH = int((HERE / 'far/width.txt').read_text()[-1])", "far/width.txt"),
}
TASK = ("env.n_agents=1", "env.n_channels=4", "env.episode_length=4", "steps=120", "eval_episodes=1")
TASK += ("env.occupancy=wall:Wall", "method=tdma", "n_seeds=1")


@pytest.fixture(params=WAYS)
def set_width(request, monkeypatch):
    top, inside, holder = WAYS[request.param]
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write("wall.py", WALL.format(top=top, inside=inside))
    write("far/walls.py", "")
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    write(holder, "WIDTH = 0")
    return lambda width: write(holder, f"WIDTH = {width}")


def test_an_edit_of_any_file_that_the_code_uses_makes_another_run(set_width):
    first = plan_of(*TASK).digest
    write("unused.py", "WIDTH = 2")
    assert plan_of(*TASK).digest == first
    set_width(4)
    assert plan_of(*TASK).digest != first


def test_a_moved_folder_scores_as_it_did_when_the_code_is_edited_or_gone(set_width, tmp_path):
    trained = jaxdsa.run(*TASK, out="a", quiet=True).runs
    assert list(trained["eval_ack_rate"]) == [1]
    moved = Path(shutil.move("a", tmp_path / "kept" / "moved"))
    set_width(4)
    with pytest.warns(UserWarning, match="Using the copy"):
        assert list(evaluate(moved, [], Path("edited"), ["wall"], quiet=True).runs["eval_ack_rate"]) == [1]
    for path in [*Path().iterdir(), *tmp_path.glob("*.txt")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.warns(UserWarning, match="Using the copy"):
        assert api.resume(moved, ["wall"], quiet=True).runs.equals(trained)
    with pytest.warns(UserWarning, match="Using the copy"):
        more = jaxdsa.run(moved / "config.yaml", "n_seeds=2", out=moved, quiet=True).runs
    assert list(more["eval_ack_rate"]) == [1, 1] and more["run"][0] == trained["run"][0]


def test_a_helper_that_was_imported_before_its_edit_is_read_again_and_left_as_it_was(monkeypatch):
    write("wall.py", WALL.format(top="from walls import WIDTH", inside=""))
    write("elsewhere/walls.py", "WIDTH = 0")
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    monkeypatch.setitem(sys.modules, "walls", stale := __import__("walls"))
    write("elsewhere/walls.py", "WIDTH = 4")
    try:
        assert list(jaxdsa.run(*TASK, quiet=True).runs["eval_ack_rate"]) == [0]
        assert sys.modules["walls"] is stale and "wall" not in sys.modules
    finally:
        monkeypatch.undo()
        del sys.modules["walls"]


def test_each_module_has_the_hash_that_it_has_alone(monkeypatch):
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    write("elsewhere/walls.py", "WIDTH = 1")
    write("wall.py", WALL.format(top="from walls import WIDTH", inside=""))
    write("dam.py", WALL.format(top="import walls; WIDTH = walls.WIDTH + 1", inside=""))
    arguments = [each for each in TASK if "occupancy" not in each]
    alone = [plan_of(*arguments, f"env.occupancy={name}:Wall").settings[0].id for name in ("wall", "dam")]
    assert [
        setting.id for setting in plan_of(*arguments, "env.occupancy=wall:Wall,dam:Wall").settings
    ] == alone


def test_all_of_an_installed_package_that_a_setting_names_counts(monkeypatch):
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    write("site-packages/mason/__init__.py", "")
    write("site-packages/mason/wall.py", WALL.format(top="from .sizes import WIDTH", inside=""))
    arguments = [each.replace("wall:", "mason.wall:") for each in TASK]
    digests = set()
    for width in (1, 2):
        write("site-packages/mason/sizes.py", f"WIDTH = {width}")
        digests.add((plan := plan_of(*arguments)).digest)
    assert len(digests) == 2 and sorted(plan.code.digests) == ["__init__.py", "sizes.py", "wall.py"]


def test_hidden_and_private_files_count_but_are_not_copied():
    top = "WIDTH = len(open('.token').read() + open('login.json').read() + open('at 12:00.txt').read())"
    write("wall.py", WALL.format(top=top, inside="")).chmod(0o644)
    for name, mode in ((".token", 0o644), ("login.json", 0o600), ("at 12:00.txt", 0o644)):
        write(name, "").chmod(mode)
    jaxdsa.run(*TASK, out="a", quiet=True)
    assert {path.name for path in Path("a").glob("inputs/*/*")} == {"wall.py", "at 12:00.txt"}
    write("wall.py", "# edited")
    with pytest.warns(UserWarning, match="Using the copy"):
        assert list(evaluate(Path("a"), [], Path("b"), ["wall"], quiet=True).runs["eval_ack_rate"]) == [1]
        write("login.json", "four")
        with pytest.raises(ConfigError, match=r"reads .*login\.json, which has changed"):
            evaluate(Path("a"), [], Path("c"), ["wall"])


def test_a_cache_that_the_code_makes_itself_is_no_change():
    top = "C = HERE / 'cache.txt'; WIDTH = int(C.read_text()) if C.exists() else C.write_text('1')"
    write("wall.py", WALL.format(top=top, inside=""))
    first = jaxdsa.run(*TASK, out="a", quiet=True).runs
    for _ in range(2):
        assert jaxdsa.run(*TASK, out="a", quiet=True).runs.equals(first)
        assert api.resume("a", ["wall"], quiet=True).runs.equals(first)
        Path("cache.txt").unlink()


@pytest.mark.parametrize("output", ["log/width.txt", "width.txt"])
def test_an_input_counts_although_the_code_writes_it_or_another_of_its_name(output):
    top = f"WIDTH = int((HERE / 'width.txt').read_text()); (HERE / {output!r}).write_text(str(WIDTH))"
    write("wall.py", WALL.format(top=top, inside=""))
    write("log/width.txt", "")
    write("width.txt", "0")
    first = jaxdsa.run(*TASK, out="a", quiet=True).runs
    assert jaxdsa.run(*TASK, out="a", quiet=True).runs.equals(first)
    write("width.txt", "4")
    with pytest.raises(ConfigError, match="code of wall has changed"):
        jaxdsa.run(*TASK, out="a")
    assert list(jaxdsa.run(*TASK, out="b", quiet=True).runs["run"]) != list(first["run"])


def test_a_file_that_only_a_later_config_of_a_folder_reads_counts_for_it():
    inside = "WIDTH = int((HERE / f'{env.n_channels}.txt').read_text())"
    write("study/wall.py", WALL.format(top="", inside=inside))
    for n in (2, 3):
        write(f"study/{n}.yaml", f"env.n_channels: {n}")
        write(f"study/{n}.txt", "0")
    arguments = ["study", *(each for each in TASK if "n_channels" not in each)]
    jaxdsa.run(*arguments, out="a", quiet=True)
    write("study/3.txt", "3")
    with pytest.raises(ConfigError, match="code of wall has changed"):
        jaxdsa.run(*arguments, out="a")


def test_a_folders_config_takes_the_files_as_they_are_now_and_the_copies_for_those_that_are_gone():
    write("study/wall.py", WALL.format(top="from walls import WIDTH", inside=""))
    write("study/walls.py", "WIDTH = 0")
    write("study/c.yaml", "n_seeds: 1")
    jaxdsa.run("study/c.yaml", *TASK, out="a", quiet=True)
    write("study/walls.py", "WIDTH = 4")
    assert list(jaxdsa.run("a/config.yaml", out="b", quiet=True).runs["eval_ack_rate"]) == [0]
    Path("study/walls.py").unlink()
    with pytest.warns(UserWarning, match="walls.py has changed or is gone"):
        assert list(jaxdsa.run("a/config.yaml", out="c", quiet=True).runs["eval_ack_rate"]) == [1]


def test_a_copy_that_was_tampered_with_is_refused_and_not_run():
    write("wall.py", WALL.format(top="WIDTH = 0", inside=""))
    jaxdsa.run(*TASK, out="a", quiet=True)
    Path("wall.py").unlink()
    (copy,) = Path("a").glob("inputs/code-*/wall.py")
    copy.write_text("open('ran', 'w')")
    with pytest.raises(ConfigError, match="--allow-import wall"):
        api.resume("a")
    with pytest.warns(UserWarning), pytest.raises(ConfigError, match="no whole copy"):
        api.resume("a", ["wall"])
    assert not Path("ran").exists()

    meta = json.loads(Path("a/meta.json").read_text())
    meta["code"]["modules"]["wall"] = "../../../other.py"
    Path("a/meta.json").write_text(json.dumps(meta))
    with pytest.raises(ConfigError, match="not a path inside the folder"):
        jaxdsa.load("a")


def test_a_trace_is_kept_and_one_named_later_is_the_users_own():
    def record(path, busy):
        Path(path).parent.mkdir(exist_ok=True)
        save_trace(path, Trace(np.full((40, 2), busy)))

    record("first/band.npz", False)
    write("first/c.yaml", "env: {name: dsa, trace: band.npz, n_agents: 1, episode_length: 5}\nmethod: random")
    jaxdsa.run("first/c.yaml", "steps=120", "n_seeds=1", "eval_episodes=1", out="a", quiet=True)
    record("band.npz", True)

    def scored(out, *changes):
        return list(evaluate(Path("a"), changes, Path(out), quiet=True).runs["eval_ack_rate"])

    assert scored("named", "env.trace=band.npz") == [0]
    record("first/band.npz", True)
    assert scored("edited") == [1]
    shutil.rmtree("first")
    Path("band.npz").unlink()
    assert scored("gone") == list(api.resume("a", quiet=True).runs["eval_ack_rate"]) == [1]
    assert list(jaxdsa.run("a/config.yaml", out="b", quiet=True).runs["eval_ack_rate"]) == [1]
    assert len(list(Path("b").glob("inputs/*.npz"))) == 1
