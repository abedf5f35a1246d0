import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxdsa
from jaxdsa.cli import app
from jaxdsa.experiments import api
from jaxdsa.experiments.runner.signals import Interrupted

# Later releases must open this folder, so it is never regenerated. The first release wrote it with
# `jaxdsa run tests/data/run-v1/config.yaml`, and the report was then deleted.
FROZEN = Path(__file__).parent / "data" / "run-v1"


@pytest.fixture
def frozen(tmp_path):
    return shutil.copytree(FROZEN, tmp_path / "frozen")


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def modules_after(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return done.stdout, set(done.stderr.split())


def test_help_imports_nothing_heavy():
    printed, modules = modules_after("from jaxdsa.cli import app; app(['--help'])")
    assert "resume" in printed and not modules & {"jax", "pandas", "numpy"}


def test_planning_waits_for_neither_orbax_nor_the_report():
    _, modules = modules_after("import jaxdsa.experiments.api")
    assert not modules & {"orbax.checkpoint", "matplotlib", "scipy.stats"}


def test_a_directory_of_format_1_is_reported_without_jax(frozen):
    printed, modules = modules_after(f"from jaxdsa.cli import app; app(['report', {str(frozen)!r}])")
    assert "mappo" in printed and "jax" not in modules
    assert "mappo" in (frozen / "report.html").read_text(encoding="utf-8")


def test_a_directory_of_format_1_loads_whatever_a_spreadsheet_did_to_its_csv(frozen):
    (frozen / "runs.csv").write_text("run;env\n1,2E+15;dsa")
    results = jaxdsa.load(frozen)
    pd.testing.assert_frame_equal(results.runs, pd.read_csv(FROZEN / "runs.csv"))
    assert list(results.summary["seeds_ok"]) == [2, 2]


def test_the_policies_of_format_1_still_keep_two_users_apart(frozen, tmp_path):
    assert invoke("evaluate", frozen, "--out", tmp_path / "again").exit_code == 0
    runs = pd.read_csv(tmp_path / "again" / "runs.csv")
    assert list(runs["eval_collision"] < 0.25) == [True] * 4  # untrained ones collide half the time


def test_a_directory_of_format_1_resumes_and_takes_more_seeds(frozen):
    """Its task has gained settings since. They are at their defaults, so its runs are the same runs."""
    before = jaxdsa.load(frozen).runs
    assert invoke("resume", frozen).exit_code == 0
    pd.testing.assert_frame_equal(jaxdsa.load(frozen).runs, before)
    refused = invoke("run", frozen / "config.yaml", "env.switch_cost=0.1", "--out", frozen)
    assert refused.exit_code == 2 and "other results" in refused.stderr

    after = jaxdsa.run(frozen / "config.yaml", "n_seeds=3", out=frozen, quiet=True).runs
    assert list(after["status"]) == ["ok"] * 6
    pd.testing.assert_frame_equal(after[after["seed"] < 2].reset_index(drop=True)[before.columns], before)


def test_the_papers_task_still_gives_the_results_of_format_1(tmp_path):
    now = jaxdsa.run(FROZEN / "config.yaml", "method=greedy", out=tmp_path, quiet=True).runs
    then = jaxdsa.load(FROZEN).runs[:2].filter(regex="^(train|eval)_")
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-5)


@pytest.mark.parametrize("command", ["report", "resume"])
def test_a_newer_format_is_refused(frozen, command):
    (frozen / "meta.json").write_text(json.dumps({"format_version": 3}))
    result = invoke(command, frozen)
    assert result.exit_code == 2 and "Upgrade jaxdsa" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "method=gredy"), "Did you mean 'greedy'?"),
        (("run", "method=greedy", "\x1b[2J=1"), "\\x1b"),
        (("run", "--process-id", "1"), "go together"),
        (("run", "--coordinator=127.0.0.1", "--n-processes=2", "--process-id=1"), "must be HOST:PORT"),
        (("run", "--coordinator=127.0.0.1:0", "--n-processes=2", "--process-id=2"), "below 2"),
        (("resume", "."), "not a run directory"),
        (("report", "missing"), "not a run directory"),
        (("list", "metods"), "Did you mean 'methods'?"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("error", "status"),
    [(Interrupted(signal.SIGTERM, "Stopped"), 143), (KeyboardInterrupt(), 130), (OSError("No space"), 1)],
)
def test_exit_status_of_a_run_that_stops(monkeypatch, error, status):
    def stopping(*_, **__):
        raise error

    monkeypatch.setattr(api, "run", stopping)
    assert invoke("run").exit_code == status


@pytest.mark.parametrize(("status", "exit_code"), [("diverged", 0), ("failed", 1)])
def test_only_a_failed_run_exits_1(monkeypatch, status, exit_code):
    results = jaxdsa.load(FROZEN)
    results.runs.loc[0, "status"] = status
    monkeypatch.setattr(api, "run", lambda *_, **__: results)
    assert invoke("run").exit_code == exit_code
