"""Folders that release 0.1.0 wrote must open, report, resume, score and export as they did then."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import jaxdsa
from jaxdsa import analysis
from jaxdsa.analysis.captions import protocol
from jaxdsa.analysis.study import studies
from jaxdsa.compute.engine import Engine
from jaxdsa.experiments import api
from jaxdsa.experiments.policies.rescore import evaluate
from tests.experiments.helpers import plan_of

RELEASE = Path(__file__).parent / "data" / "release-0.1.0"
EXPORTED = ["gru", "grid", "module", "population", "queues", "trace", "unshared"]
FINISHED = [*EXPORTED, "refil"]
STOPPED = ["stopped-mappo", "stopped-vdn"]
ALLOWED = ["own"]


@pytest.fixture
def folder(request, tmp_path, monkeypatch):
    """A copy of one folder, beside the module and the trace that the release found there."""
    monkeypatch.chdir(tmp_path)
    for name in ("own.py", "scan.npz"):
        shutil.copy(RELEASE / name, name)
    return shutil.copytree(RELEASE / request.param, Path(request.param))


def each(names):
    return pytest.mark.parametrize("folder", names, indirect=True)


def assert_scores_match(now, then, columns="^(train|eval|winner)_"):
    """Other processors and versions of JAX round differently, but act alike in runs this short."""
    assert list(now["status"]) == list(then["status"]) == ["ok"] * len(then)
    then = then.filter(regex=columns)
    fairness = list(then.filter(like="jain_long_run"))
    pd.testing.assert_frame_equal(now[then.columns.drop(fairness)], then.drop(columns=fairness), rtol=1e-4)
    # The release counted an episode without a success as 0. These means are over 4 or 8 episodes.
    with_a_success = (8 * then[fairness] / now[fairness]).to_numpy()
    np.testing.assert_allclose(with_a_success, with_a_success.round().clip(0, 8), atol=1e-3)


@each(FINISHED + STOPPED)
def test_it_opens_with_the_tables_that_the_release_wrote(folder):
    results = jaxdsa.load(folder)
    for now, name in ((results.runs, "runs.csv"), (results.summary, "summary.csv")):
        then = pd.read_csv(folder / name).dropna(axis=1, how="all")
        pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False)
    finished = results.runs[results.runs["status"] == "ok"]
    assert set(results.curves["run"]) == set(finished["run"])
    assert set(results.episodes) == set(finished["setting"])


@each(FINISHED + STOPPED)
def test_its_report_has_the_means_that_the_release_printed(folder):
    (path,) = folder.glob("tables/*-evaluation.csv") if folder.name in FINISHED else [None]
    then = path and pd.read_csv(path)
    shutil.rmtree(folder / "tables", ignore_errors=True)
    analysis.write_report([jaxdsa.load(folder)], folder)
    page = (folder / "report.html").read_text("utf-8")
    assert ("unfinished" in page) == (folder.name in STOPPED)
    if path:
        pd.testing.assert_frame_equal(pd.read_csv(path)[then.columns], then)


@each(FINISHED)
def test_its_policies_score_as_they_did(folder, monkeypatch):
    monkeypatch.setattr(analysis, "write_report", lambda *_: None)
    again = evaluate(folder, [], Path("again"), ALLOWED, quiet=True)
    assert_scores_match(again.runs, pd.read_csv(folder / "runs.csv"), "^eval_")


@each(FINISHED)
def test_it_resumes_and_trains_a_further_seed_as_the_release_did(folder, monkeypatch):
    monkeypatch.setattr(analysis, "write_report", lambda *_: None)
    before = jaxdsa.load(folder).runs
    pd.testing.assert_frame_equal(api.resume(folder, ALLOWED, quiet=True).runs, before)

    after = jaxdsa.run(folder / "config.yaml", "seeds=3,5,8", out=folder, quiet=True).runs
    then = pd.read_csv(RELEASE / f"{folder.name}.csv")
    assert list(after["run"]) == list(then["run"])
    assert "Runs of several versions" in " ".join(protocol(studies(jaxdsa.load(folder))[0], "eval"))
    if folder.name == "queues":  # it trains as it did, and is then made to keep its cost limit
        assert after["eval_pu_collision"][2] <= 0.1
        then = then.filter(regex="^(status|train_)")
    assert_scores_match(after, then)


@each(STOPPED)
def test_a_block_in_mid_training_goes_on_to_the_unbroken_result(folder, monkeypatch):
    monkeypatch.setattr(analysis, "write_report", lambda *_: None)
    monkeypatch.setattr(Engine, "start", lambda *_: pytest.fail("The saved state was not taken up."))
    resumed = api.resume(folder, quiet=True)
    assert_scores_match(resumed.runs, pd.read_csv(RELEASE / f"{folder.name}.csv"))


@each(EXPORTED)
def test_it_exports_the_model_that_it_did(folder):
    files = sorted(folder.glob("exports/*.onnx"))
    assert len(files) == len(jaxdsa.load(folder).settings)
    for file in files:
        run = "-".join(file.stem.split("-")[-2:])
        path = jaxdsa.export(folder, f"run={run}", out="now.onnx", allow_import=ALLOWED, quiet=True)
        now, then = (onnxruntime.InferenceSession(each) for each in (path, file))
        feed = random_inputs(then)
        assert {port.name for port in now.get_inputs()} == set(feed)
        names = [port.name for port in then.get_outputs()]
        for ours, theirs in zip(now.run(names, feed), then.run(names, feed), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


def random_inputs(session, rows=64):
    rng = np.random.default_rng(0)
    makers = {
        "tensor(float)": lambda shape: rng.random(shape, np.float32),
        "tensor(int64)": lambda shape: rng.integers(2, size=shape),
        "tensor(bool)": lambda shape: (rng.random(shape) < 0.7) | (np.arange(shape[-1]) == 0),
    }
    return {port.name: makers[port.type]((rows, *port.shape[1:])) for port in session.get_inputs()}


def test_a_run_without_queues_has_the_id_that_the_release_gave_it(tmp_path, monkeypatch):
    """So the command that began a folder under its default name still finds it."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASE / "own.py", "own.py")
    for name in ("gru", "grid", "module"):
        plan = plan_of(shutil.copy(RELEASE / name / "config.yaml", "elsewhere.yaml"))
        assert [setting.id for setting in plan.settings] == list(jaxdsa.load(RELEASE / name).settings)
