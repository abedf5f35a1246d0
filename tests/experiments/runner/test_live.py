import json
import signal
import struct
import sys
from pathlib import Path

import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.runner import live
from jaxdsa.experiments.runner.signals import Interrupted
from jaxdsa.store import states
from tests.experiments.helpers import TINY, after_chunk, plan_of

EACH_UPDATE = (*TINY, "checkpoint_seconds=0", "eval_points=2")


def tensorboard_points(folder):
    """Each (step, tag, value) of every event file, by its run's folder."""
    loader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    found = {}
    for file in sorted(Path(folder).rglob("events.*")):
        events = loader.LegacyEventFileLoader(str(file)).Load()
        points = [(each.step, v.tag, v.simple_value) for each in events for v in each.summary.value]
        found.setdefault(file.parent, []).extend(points)
    return found


def wandb_points(folder):
    """The same by W&B's id. A log this short is a header and whole records, each after 7 bytes of its own."""
    from wandb.proto.wandb_internal_pb2 import Record

    found = {}
    for file in sorted(Path(folder).rglob("*.wandb")):
        data, at = file.read_bytes(), 7
        while at < len(data):
            _, length, _ = struct.unpack_from("<IHB", data, at)
            history = Record.FromString(data[at + 7 : (at := at + 7 + length)]).history
            row = {each.key or each.nested_key[0]: json.loads(each.value_json) for each in history.item}
            points = [(row["_step"], tag, value) for tag, value in row.items() if "/" in tag]
            found.setdefault(file.stem, []).extend(points)
    return found


def assert_logs_are_the_curves(logs, results):
    curves = results.curves.melt(["run", "steps"]).dropna()
    curves["tag"] = [
        name.replace("_", "/", 1) if name[:5] == "eval_" else f"train/{name}" for name in curves.variable
    ]
    runs = [sorted(zip(each.steps, each.tag, each.value, strict=True)) for _, each in curves.groupby("run")]
    assert sorted(map(sorted, logs.values())) == sorted(runs)


@pytest.fixture
def offline_wandb(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))
    wandb = pytest.importorskip("wandb")
    yield wandb
    wandb.teardown()


def test_both_logs_grow_in_training_and_hold_each_point_once_after_a_resume(monkeypatch, offline_wandb):
    steps_seen = []

    def look_and_stop():
        steps_seen.extend({step for step, *_ in points} for points in tensorboard_points("a").values())
        signal.raise_signal(signal.SIGTERM)

    after_chunk(monkeypatch, 3, look_and_stop)
    with pytest.raises(Interrupted, match="jaxdsa resume a --tensorboard --wandb"):
        jaxdsa.run(*EACH_UPDATE, out="a", quiet=True, tensorboard=True, wandb=True)
    assert steps_seen == [{120, 240}] * 2
    offline_wandb.teardown()

    for block in states.saved_blocks(Path("a")):  # as after a kill, the logs are ahead of the checkpoint
        states.drop_state(Path("a"), block)
    results = api.resume("a", quiet=True, tensorboard=True, wandb=True)
    offline_wandb.teardown()
    assert_logs_are_the_curves(tensorboard_points("a"), results)
    assert_logs_are_the_curves(wandb_points("a"), results)


def test_a_failing_logger_loses_no_training_and_none_is_on_by_default(reference, monkeypatch):
    pytest.importorskip("tensorboard")
    after_chunk(monkeypatch, 1, Path("a/tensorboard").touch)
    with pytest.warns(UserWarning, match="Logging to TensorBoard has stopped"):
        assert jaxdsa.run(*TINY, out="a", quiet=True, tensorboard=True).runs.equals(reference.runs)
    assert not {"tensorboard", "wandb"} & {path.name for path in reference.directory.iterdir()}


@pytest.mark.parametrize(
    ("name", "module"), [("wandb",) * 2, ("tensorboard", "tensorboard.compat.proto.event_pb2")]
)
def test_a_missing_extra_is_refused_before_anything_is_written(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"pip install \"\.\[{name}\]"):
        jaxdsa.run(*TINY, out="a", **{name: True})
    assert not Path("a").exists()


def test_a_large_plan_logs_the_first_seeds_of_every_setting():
    values = ",".join(str(n / 100) for n in range(1, 21))
    runs = live.logged_runs(plan_of("method=greedy", f"method.alpha={values}", "n_seeds=5000"))
    assert len(runs) == 60 and {run.seed for run in runs} == {0, 1, 2}
