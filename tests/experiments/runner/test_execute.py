import json
import math
import shutil
import signal
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa.compute import devices
from jaxdsa.compute.blocks import Layout
from jaxdsa.compute.engine import Engine
from jaxdsa.compute.memory import footprint
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.runner import schedule, signals, worker
from jaxdsa.experiments.runner.directory import locked
from jaxdsa.experiments.runner.signals import Interrupted
from jaxdsa.store import checkpoints
from tests.experiments.helpers import TINY, TINY_TASK, after_chunk, plan_of, snapshot

SWEEP = (*TINY_TASK, "method=greedy", "method.alpha=0.1,0.5")


def runs_csv(directory):
    return Path(directory, "runs.csv").read_bytes()


def test_a_seed_is_train_with_that_key(reference):
    job = plan_of(*TINY).settings[1].job
    alone = jaxdsa.train(jax.random.key(1), job.env, job.method, steps=480, eval_episodes=2)
    (row,) = reference.runs.query("seed == 1 and `method.alpha` == 0.5").to_dict("records")
    for prefix, scores in (("train", alone.training), ("eval", alone.evaluation)):
        np.testing.assert_allclose([row[f"{prefix}_{name}"] for name in scores], [*scores.values()], 1e-5)
    curve = reference.curves[reference.curves["run"] == row["run"]]
    assert list(curve["steps"]) == [120, 240, 360, 480]
    np.testing.assert_allclose(curve["throughput"], alone.curve["throughput"], rtol=1e-5)


def test_eval_points_add_curves_and_change_no_score_and_no_id_at_0(reference):
    results = jaxdsa.run(*TINY, "eval_points=2", out="a", quiet=True)
    scores = reference.runs.filter(regex="^(train|eval)_").columns
    pd.testing.assert_frame_equal(results.runs[scores], reference.runs[scores], rtol=1e-5)
    points = results.curves.pivot(index="run", columns="steps", values="eval_throughput").dropna(axis=1)
    assert list(points) == [240, 480]
    np.testing.assert_allclose(points[480][results.runs["run"]], results.runs["eval_throughput"], rtol=1e-5)

    assert plan_of(*TINY, "eval_points=0").digest == plan_of(*TINY).digest
    assert plan_of("a/config.yaml").digest == plan_of(*TINY, "eval_points=2").digest
    with pytest.raises(ConfigError, match="eval_points=2, where this plan has 0"):
        jaxdsa.run(*TINY, out="a")
    with pytest.raises(ConfigError, match="Lower it to 4"):
        plan_of(*TINY, "eval_points=5")


def test_the_files_say_what_the_results_say(reference):
    directory = reference.directory
    runs = pd.read_csv(directory / "runs.csv")
    assert " ".join(runs.columns[:12]) == (
        "run env method env_label method_label preset seed steps steps_taken status version setting"
    )
    assert list(runs["seed"]) == [7, 1, 4] * 2 and set(runs["status"]) == {"ok"}
    for results in (reference, jaxdsa.load(directory)):
        pd.testing.assert_frame_equal(results.runs, runs)
        pd.testing.assert_frame_equal(
            results.summary, pd.read_csv(directory / "summary.csv"), check_dtype=False
        )
        assert [episode["actions"].shape for episode in results.episodes.values()] == [(10, 3)] * 2
    meta = json.loads((directory / "meta.json").read_text())
    assert meta["compilations"] == 1 and meta["run_seconds"] > 0
    assert not list(directory.glob("checkpoints/state-*"))


def test_its_config_repeats_an_experiment_bit_for_bit(reference):
    again = jaxdsa.run(reference.directory / "config.yaml", quiet=True)
    assert again.directory.parent == Path("runs")
    assert runs_csv(again.directory) == runs_csv(reference.directory)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_resume_repeats_no_update(reference, monkeypatch, started, number):
    calls = after_chunk(monkeypatch, 6, lambda: signal.raise_signal(number))
    with pytest.raises(Interrupted, match="jaxdsa resume 'my run'") as stop:
        jaxdsa.run(*TINY, "checkpoint_seconds=0", out="my run", quiet=True)
    assert stop.value.signal_number == number
    assert list(pd.read_csv("my run/runs.csv")["status"]) == ["ok"] * 2 + ["pending"] * 4

    api.resume(shutil.move("my run", "moved"), quiet=True)
    assert (sum(calls), started) == (12, [[7, 1], [4, 7], [1, 4]])
    assert runs_csv("moved") == runs_csv(reference.directory)


def test_a_signal_saves_between_timed_checkpoints_too(monkeypatch):
    after_chunk(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        jaxdsa.run(*TINY, out="a", quiet=True)
    assert [path.name for path in Path("a").glob("checkpoints/state-*/[0-9]*")] == ["1"]


def test_a_signal_in_a_long_evaluation_saves_the_training_and_does_not_wait(monkeypatch):
    arguments, rounds = (*TINY_TASK[:4], "method=greedy", "n_seeds=2", "eval_episodes=320"), []
    unbroken, finish = jaxdsa.run(*arguments, out="unbroken", quiet=True), Engine.finish

    def signalled(self, state, pause):
        signal.raise_signal(signal.SIGTERM)
        return finish(self, state, lambda: (rounds.append(1), pause()))

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Engine, "finish", signalled)
        jaxdsa.run(*arguments, out="a", quiet=True)
    assert len(rounds) == 1
    monkeypatch.setattr(Engine, "advance", None)
    assert api.resume("a", quiet=True).runs.equals(unbroken.runs)


@pytest.mark.parametrize("updates", [0, 2])
def test_a_smaller_machine_goes_on_in_narrower_blocks(reference, monkeypatch, started, updates):
    monkeypatch.setattr(schedule, "choose_layout", lambda job, n_runs: Layout(1, 5))
    calls = after_chunk(monkeypatch, updates or 4, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        jaxdsa.run(*TINY, "checkpoint_seconds=0", out="a", quiet=True)
    room_for_two = int(2.5 * footprint(plan_of(*TINY).settings[0].job).total / 0.6)
    monkeypatch.setattr(devices, "device_memory", lambda: room_for_two)
    with pytest.warns(UserWarning, match="blocks of 5 runs do not fit.* blocks of 2. Rounding"):
        resumed = api.resume("a", quiet=True)
    assert started == [[7, 1, 4, 7, 1], [4]] and sum(calls) == (2 + 3 * 2 + 4 if updates else 4 + 4)
    pd.testing.assert_frame_equal(resumed.runs, reference.runs, rtol=1e-5)
    assert not list(Path("a").glob("checkpoints/state-*"))


def test_seeds_added_in_mid_training_cost_no_saved_update(monkeypatch, started):
    after_chunk(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        jaxdsa.run(*TINY, "checkpoint_seconds=0", out="a", quiet=True)
    jaxdsa.run(*SWEEP, "seeds=9,7,1,4", out="a", quiet=True)
    assert started == [[7, 1], [9, 4], [9, 7], [1, 4]]


@pytest.mark.parametrize("name", ["episodes.npz", "curves.parquet"])
def test_scores_outlive_the_checkpoints_and_any_other_file(reference, finished, started, name):
    shutil.rmtree(finished / "checkpoints")
    (finished / name).unlink()
    with pytest.warns(UserWarning, match=name):
        assert api.resume(finished, quiet=True).runs.equals(reference.runs)
    assert started == [] and runs_csv(finished) == runs_csv(reference.directory)


def test_lost_scores_are_named_and_nothing_is_overwritten(finished):
    shutil.rmtree(finished / "checkpoints")
    (finished / "scores.parquet").write_bytes((finished / "scores.parquet").read_bytes()[:-1])
    before = snapshot(finished)
    for command in (jaxdsa.load, api.resume, lambda out: jaxdsa.run(*TINY, out=out)):
        with pytest.raises(ConfigError, match=r"scores\.parquet is damaged"):
            command(finished)
    assert snapshot(finished) == before


def test_a_full_disk_loses_no_finished_run(reference, monkeypatch, started):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        after_chunk(patch, 6, lambda: patch.setattr(checkpoints, "write_atomic", no_room))
        with pytest.raises(worker.SaveError, match=r"(?s)No space.*jaxdsa resume a"):
            jaxdsa.run(*TINY, "checkpoint_seconds=0", out="a", quiet=True)
    assert list(jaxdsa.load("a").runs["status"]) == ["ok"] * 2 + ["pending"] * 4
    jaxdsa.run(*TINY, out="a", quiet=True)
    assert len(started) == 3 and runs_csv("a") == runs_csv(reference.directory)


def test_a_failed_block_spares_the_others_and_is_tried_again(reference, monkeypatch, capsys):
    after_chunk(monkeypatch, 6, lambda: 1 / 0)
    results = jaxdsa.run(*TINY, "checkpoint_seconds=0", out="a", quiet=True)
    assert list(results.runs["status"]) == ["ok", "ok", "failed", "failed", "ok", "ok"]
    assert "ZeroDivisionError" in capsys.readouterr().err
    api.resume("a", quiet=True)
    assert runs_csv("a") == runs_csv(reference.directory)


def test_seeds_and_values_are_added_without_repeating_a_run(reference, finished, started):
    jaxdsa.run(*TINY, out=finished, quiet=True)
    assert started == []
    more = jaxdsa.run(*SWEEP, "method.epsilon=0.1,0.2", "seeds=1,4,7,9", out=finished, quiet=True)
    assert sum(map(len, started)) == 16 - 6 and set(more.runs["status"]) == {"ok"}
    old = reference.runs.set_index("run")
    pd.testing.assert_frame_equal(more.runs.set_index("run").loc[old.index, old.columns], old)
    assert len(more.curves) == 16 * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*TINY, "env.p_on=0.4"), "env.p_on=0.3, where this plan has 0.4"),
        ((*SWEEP, "seeds=7,1"), "seed 4"),
        ((*TINY_TASK, "method=random", "seeds=7,1,4"), "method='greedy', where this plan has 'random'"),
    ],
)
def test_a_folder_with_other_results_is_refused_and_untouched(finished, arguments, message):
    before = snapshot(finished)
    with pytest.raises(ConfigError, match=message):
        jaxdsa.run(*arguments, out=finished)
    assert snapshot(finished) == before


@pytest.mark.parametrize("name", ["runs.csv", "config.yaml", "meta.json"])
def test_somebody_elses_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for out in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(ConfigError):
            jaxdsa.run(*TINY, out=out)
    assert snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_a_folder_in_use_is_refused(finished):
    with locked(finished), pytest.raises(ConfigError, match="in use by another process"):
        api.resume(finished)


def test_a_dry_run_shows_slips_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(worker, "Engine", None)
    api.dry_run(*SWEEP, "seeds=50", "env.p_on=0.5")
    printed = capsys.readouterr().out
    for fact in ("2 runs", "1 seed (seed 50", "busy 50.0%", "1 compilation ", "MiB"):
        assert fact in printed
    assert not list(tmp_path.iterdir())


def test_an_unused_gpu_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(api.devices, "unused_accelerator", lambda: "A GPU goes unused.")
    api.dry_run(*TINY)
    assert "A GPU goes unused." in capsys.readouterr().err


def test_a_second_ctrl_c_stops_at_once_but_an_echo_of_the_first_does_not(monkeypatch):
    monkeypatch.setattr(signals, "ECHO_SECONDS", math.inf)
    with signals.deferred_signals() as stop:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert stop.signal_number == signal.SIGINT
        monkeypatch.setattr(signals, "ECHO_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    jaxdsa.run(*TINY)
    printed = capsys.readouterr()
    assert "alpha=0.1" in printed.out and "\x1b" not in printed.out
    assert ("100%" in printed.err and "steps/s" in printed.err) if terminal else printed.err == ""


@pytest.mark.parametrize(("n_agents", "n_channels"), [(1, 1), (1, 2), (3, 1)])
def test_the_smallest_tasks_without_pus_meet_their_exact_values(n_agents, n_channels):
    task = (f"env.n_agents={n_agents}", f"env.n_channels={n_channels}", "env.p_on=0")
    results = jaxdsa.run(*task, "method=random", "steps=120", "n_seeds=1", quiet=True)
    ((setting,), (row,)) = results.settings.values(), results.runs.to_dict("records")
    assert row["eval_throughput"] == pytest.approx(setting["exact"]["Random"]["throughput"], rel=0.03)
    assert row["eval_collision"] == (n_agents > n_channels)
