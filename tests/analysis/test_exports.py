import json
import sys

import numpy as np
import pytest

from jaxdsa.analysis import exports
from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.folder import publish
from jaxdsa.analysis.study import studies
from jaxdsa.errors import ConfigError
from tests.analysis.synthetic import results, setting


def marl_eval(experiment):
    data, notes = exports.marl_eval(studies(experiment), Curves(experiment.curves))
    return json.loads(data), notes


def test_marl_eval_layout():
    settings = [setting(m, [1, 2, 3], env_label=task) for task in ("small", "dense") for m in ("vdn", "a,b")]
    experiment = results(*settings, points=40)
    data, notes = marl_eval(experiment)
    assert not notes and list(data) == ["dsa"] and list(data["dsa"]) == ["small", "dense"]
    assert {name: list(runs) for name, runs in data["dsa"]["dense"].items()} == {
        name: ["seed_0", "seed_1", "seed_2"] for name in ("vdn", "a;b")
    }
    run = data["dsa"]["small"]["vdn"]["seed_0"]
    assert list(run) == [*(f"step_{i}" for i in range(1, 21)), "absolute_metrics"]
    assert run["step_2"]["step_count"] == 2400
    assert run["step_2"]["throughput"] == pytest.approx([experiment.curves.throughput[2:4].mean()], rel=1e-5)
    assert run["absolute_metrics"]["return"] == [100]


def test_marl_eval_gets_equal_runs_and_no_gaps():
    experiment = results(
        setting("vdn", [1, 2, 3]), setting("qdn", [1, 2]), setting("vdn", [1], env_label="b")
    )
    experiment.curves.loc[experiment.curves.steps % 12_000 > 0, "return"] = np.nan
    data, (note,) = marl_eval(experiment)
    assert [list(tasks) for tasks in data.values()] == [["dsa"], ["b"]]
    assert [len(runs) for runs in data["dsa"]["dsa"].values()] == [2, 2]
    assert list(data["dsa"]["dsa"]["qdn"]["seed_1"]) == ["step_1", "step_2", "absolute_metrics"]
    assert "leaves out 1 " in note


def test_marl_eval_gets_the_same_run_names_everywhere_and_pairs_no_unlike_seeds():
    def diverging(label, task, seed):
        statuses = ["diverged" if each == seed else "ok" for each in range(4)]
        return setting(label, [10, 11, 12, 13], statuses=statuses, env_label=task)

    def finals(data):
        return [
            {name: run["absolute_metrics"]["throughput"][0] for name, run in runs.items()}
            for task in data["dsa"].values()
            for runs in task.values()
        ]

    others = [diverging("qdn", "a", None), diverging("vdn", "b", None)]
    data, (note,) = marl_eval(results(diverging("vdn", "a", 1), *others, diverging("qdn", "b", None)))
    assert finals(data) == [{"seed_0": 10, "seed_2": 12, "seed_3": 13}] * 4 and "leaves out 3 " in note

    data, notes = marl_eval(results(diverging("vdn", "a", 1), *others, diverging("qdn", "b", 2)))
    assert finals(data) == [{"seed_0": 10, "seed_3": 13, "unpaired_1": x} for x in (12, 11, 11, 11)]
    assert "unpaired_N" in notes[1]


def test_tensorboard_reads_the_logs(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    experiment = results(setting("../vdn", [1, 2]))
    publish(tmp_path, exports.tensorboard_logs(studies(experiment), Curves(experiment.curves)))
    log = reader.EventAccumulator(str(tmp_path / "tensorboard/dsa/vdn/seed-1")).Reload()
    assert [(e.step, e.value) for e in log.Scalars("eval/throughput")] == [(24_000, 2)]
    curve = [event.value for event in log.Scalars("train/throughput")]
    assert curve == pytest.approx(experiment.curves.throughput[8:].tolist())


def test_without_tensorboard_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    experiment = results(setting("vdn", [1]))
    with pytest.raises(ConfigError, match="pip install tensorboard"):
        exports.tensorboard_logs(studies(experiment), Curves(experiment.curves))
