"""The examples of docs/extending.md and docs/parts.md, saved as files and run by the commands beside them."""

import runpy
import shlex
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa import analysis
from jaxdsa.compute.engine import Engine
from jaxdsa.experiments import api
from jaxdsa.experiments.runner.signals import Interrupted
from tests.experiments.conftest import economise
from tests.manual import examples

SMALL_BAND = ("env.n_agents=3", "env.n_channels=3", "env.episode_length=20")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_example(heading, page="extending.md"):
    (code,) = examples(page, heading)
    path = Path(code.partition("\n")[0].removeprefix("# "))
    path.write_text(code, "utf-8")
    return path


def command_of(heading, page="extending.md"):
    (command,) = examples(page, heading, language="")
    return shlex.split(command)[2:]


def run_example(heading, monkeypatch, *smaller):
    return run_and_resume([save_example(heading).stem], monkeypatch, *command_of(heading), *smaller)


def run_and_resume(modules, monkeypatch, *words):
    """Run a command in one go, and again with a stop and a resume, which must change nothing."""
    arguments = {word.partition("=")[0]: word for word in (*words, "n_seeds=2", "eval_episodes=4")}.values()

    write_report = analysis.write_report
    economise(monkeypatch)
    with mock.patch.object(analysis, "write_report", write_report):
        whole = jaxdsa.run(*arguments, out="whole", quiet=True)
    assert set(whole.runs["status"]) == {"ok"}
    report = Path("whole/report.html").read_text("utf-8")
    names = [*whole.runs["method_label"], *(key.partition(".")[2] for key in whole.swept)]
    assert all(name in report for name in names) and list(Path("whole/figures").iterdir())

    advance = Engine.advance

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return advance(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=f"--allow-import {modules[0]}"):
        patch.setattr(Engine, "advance", interrupted)
        jaxdsa.run(*arguments, out="broken", quiet=True)
    assert list(Path("broken").glob("checkpoints/state-*"))
    resumed = api.resume("broken", modules, quiet=True)
    pd.testing.assert_frame_equal(resumed.runs, whole.runs, check_exact=True)
    pd.testing.assert_frame_equal(resumed.curves, whole.curves, check_exact=True)
    return whole


def test_the_mixer(monkeypatch):
    results = run_example("Your own mixer", monkeypatch, *SMALL_BAND, "steps=3000")
    assert len(results.runs) == 4 and results.meta["compilations"] == 1
    (settings, _) = results.settings.values()
    assert (settings["method"]["mixer"], settings["method"]["width"]) == ("weighted:Weighted", 16)
    assert settings["method"]["gamma"] == 0  # the preset's
    assert results.runs["eval_throughput"].min() > 1.2 * settings["exact"]["Random"]["throughput"]

    with pytest.raises(jaxdsa.ConfigError, match="--allow-import weighted"):
        jaxdsa.export("whole", "method.lr=3e-3")
    assert jaxdsa.export("whole", "method.lr=3e-3", allow_import=["weighted"], quiet=True).is_file()
    with Path("weighted.py").open("a") as file:
        file.write("# edited")
    with pytest.warns(UserWarning, match="weighted.py has changed or is gone. Using the copy"):
        assert jaxdsa.export("whole", "method.lr=3e-3", allow_import=["weighted"], quiet=True).is_file()


def test_the_core_the_encoder_and_the_further_loss_together(monkeypatch):
    headings = "A core", "An encoder", "A further loss"
    modules = [save_example(heading, "parts.md").stem for heading in headings]
    words = [word for heading in headings for word in command_of(heading, "parts.md")]
    smaller = *SMALL_BAND, "method=vdn", "method.width=8", "steps=1200", "eval_points=3"
    results = run_and_resume(modules, monkeypatch, *words, *smaller)
    assert len(results.runs) == 8 and results.meta["compilations"] == 1
    page = Path("whole/diagnostics.html").read_text("utf-8")
    assert all(name in page for name in ("cell_size", "silent_units", "prediction_error"))
    last, runs = results.curves.groupby("run").last(), results.runs.set_index("run").sort_index()
    np.testing.assert_allclose(last["eval_throughput"], runs["eval_throughput"], rtol=1e-5)
    errors = last["learn_prediction_error"].groupby(runs["method.foresight"]).mean()
    assert errors[1] < errors[0] / 2
    chosen = "method.leak=0.5", "method.foresight=1"
    assert jaxdsa.export("whole", *chosen, allow_import=modules, quiet=True).is_file()


def test_the_spectrum_model_and_reward(monkeypatch):
    results = run_example("Your own spectrum model or reward", monkeypatch, *SMALL_BAND, "steps=9600")
    runs = results.runs
    assert len(runs) == 4 and results.meta["compilations"] == 1
    sent = runs["eval_ack_rate"] + runs["eval_collision"]
    earned = 20 * (runs["eval_throughput"] - runs["env.energy"] * sent)
    np.testing.assert_allclose(runs["eval_return"], earned, atol=1e-3)
    cheap, dear = (sent[runs["env.energy"] == energy] for energy in sorted(set(runs["env.energy"])))
    assert cheap.min() > 0.6 and dear.max() < cheap.min() / 2
    assert all(each["method"]["gamma"] == 0 and not each["exact"] for each in results.settings.values())
    assert "reward=radar:Frugal" in Path("whole/report.html").read_text("utf-8")


def test_the_method(monkeypatch):
    results = run_example("Your own method", monkeypatch, *SMALL_BAND, "env.p_on=0", "steps=960")
    assert len(results.runs) == 4 and results.meta["compilations"] == 1
    # Without PUs an agent that is alone stays, and the others part the sooner the more readily they move.
    collisions = results.runs.groupby("method.switch")["train_collision"].mean()
    assert collisions[1] < collisions[0.1] < 1 - (2 / 3) ** 2


def test_the_task(monkeypatch):
    results = run_example("Your own task", monkeypatch, "steps=480")
    assert len(results.runs) == 8 and results.meta["compilations"] == 2  # one for each method
    runs = results.runs
    np.testing.assert_allclose(runs["eval_return"], 20 * runs["env.prize"] * runs["eval_winners"], rtol=1e-5)
    assert runs["eval_winners"].between(0.2, 0.4).all()


def test_the_task_passes_the_checker_and_pays_the_emptier_room():
    minority = runpy.run_path(str(save_example("Your own task")), run_name="__main__")["Minority"]
    _, ts = jaxdsa.make_env(minority, prize=2).step(None, 0, np.array([0, 1, 1, 0, 1]))
    assert ts.reward.tolist() == [2, 0, 0, 2, 0]


def test_the_pettingzoo_loop(capsys):
    pytest.importorskip("pettingzoo")
    runpy.run_path(str(save_example("PettingZoo")))
    earned, fairness = map(float, capsys.readouterr().out.split())
    assert earned > 0 and 0.2 < fairness <= 1
