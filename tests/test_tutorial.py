"""docs/tutorial.md from top to bottom, on a smaller task and with fewer steps."""

import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxdsa
from jaxdsa import analysis
from jaxdsa.cli import app
from tests.experiments.conftest import economise
from tests.manual import examples

pytest.importorskip("jax2onnx")

SMALLER = "n_seeds=2 steps=1200 eval_episodes=2 env.n_agents=3 env.n_channels=3 env.episode_length=20"


def command(heading):
    (line,) = examples("tutorial.md", heading, language="")
    words = shlex.split(line.replace("n_seeds=4 steps=24_000", SMALLER))
    result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def long_over_short_memory(folder, column):
    results = jaxdsa.load(folder)
    means = results.curves.merge(results.runs[["run", "method.decay"]]).groupby("method.decay")[column].mean()
    return means[0.99] / means[0.5]


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_report = analysis.write_report
    economise(monkeypatch)
    monkeypatch.setattr("jaxdsa.analysis.report.draw_all", lambda *_: [])
    reports = mock.patch.object(analysis, "write_report", write_report)

    assert "Best fixed" in command("Compare methods")
    with reports:
        assert "against greedy" in command("Read the report")

    (code,) = examples("tutorial.md", "Write a part")
    Path("fading.py").write_text(code)
    with reports:
        command("Write a part")
    page = Path("runs/fading/diagnostics.html").read_text("utf-8")
    assert all(panel in page for panel in ("TD error", "Gradient norm", "memory_size"))
    assert long_over_short_memory("runs/fading", "learn_grad_norm") > 3

    (edit,) = examples("tutorial.md", "Find out why", language="diff")
    Path("fading.py").write_text(code.replace(*(line[1:] for line in edit.splitlines())))
    command("Find out why")
    assert long_over_short_memory("runs/mended", "learn_grad_norm") < 1.5

    (code,), names = examples("tutorial.md", "Use the policy"), {}
    exec(code, names)
    command("Use the policy")
    exec(*examples("export.md", "Running it"), names)
    rows = enumerate(zip(np.asarray(names["ts"].obs), np.asarray(names["ts"].action_mask), strict=True))
    assert [names["Radio"]("policy.onnx", i).act(*row, 0.5) for i, row in rows] == names["actions"].tolist()
