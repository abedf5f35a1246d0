import shlex
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from typer.testing import CliRunner

from jaxdsa.cli import app
from jaxdsa.experiments.config.syntax import parse_overrides
from jaxdsa.traces import load_trace
from jaxdsa.traces.waterfall import COLOURS


def trace(*arguments):
    return CliRunner().invoke(app, ["trace", *arguments], catch_exceptions=False)


@pytest.fixture
def scan():
    Path("data").mkdir()
    Path("data/scan.csv").write_text("-90,-50,-70\n" * 480)
    return "data/scan.csv"


def test_the_outputs_go_to_the_current_folder_and_may_be_redone(scan):
    first = trace(scan)
    assert first.stdout.endswith("Train on it with:\n  jaxdsa run env.trace=scan.npz env.n_agents=3\n")
    assert sorted(path.name for path in Path().rglob("*.*")) == ["scan.csv", "scan.npz", "scan.png"]
    second = trace(scan, "--threshold", "-60", "--channels", "1-2")
    assert "in place of" in second.stdout and "in place of" not in first.stdout
    assert load_trace(Path("scan.npz")).busy[0].tolist() == [True, False]
    assert "a trace already" in trace("scan.npz").stderr


@pytest.mark.parametrize(
    ("out", "path"),
    [("a.v2", "a.v2.npz"), ("x/y.npz", "x/y.npz"), ("data", "data/scan.npz"), ("x/", "x/scan.npz")],
)
def test_out_is_a_file_or_a_folder(scan, undrawn, out, path):
    trace(scan, "--out", out)
    assert Path(path).is_file() and Path(path).with_suffix(".png").is_file()


@pytest.mark.parametrize("name", ["scan.npz", "scan.png"])
def test_other_files_and_the_input_are_kept(scan, name):
    Path(name).write_text("-90,-50\n")
    for recording in (scan, name):
        result = trace(recording)
        assert result.exit_code == 2 and "--out" in result.stderr
        assert Path(name).read_text() == "-90,-50\n"


@pytest.mark.parametrize(
    "arguments", [["absent.csv"], ["data"], ["data/scan.csv", "--out", "data/scan.csv/a"]]
)
def test_a_bad_path_is_bad_input(scan, undrawn, arguments):
    result = trace(*arguments)
    assert result.exit_code == 2 and "Cannot" in result.stderr


def test_a_short_recording_converts_with_a_note(undrawn):
    Path("scan.csv").write_text("-90,-50\n" * 479)
    assert "too short to train on" in trace("scan.csv").stdout and Path("scan.npz").exists()


@pytest.mark.parametrize("stem", ["a b", "a,b [1]", 'it\'s $(x) "q" \\', "#1: é\x1b\n", "*"])
def test_the_printed_command_names_the_file(scan, undrawn, stem):
    words = shlex.split(trace(scan, "--out", stem).stdout.splitlines()[-1])
    assert parse_overrides(words[2:])["env.trace"] == [f"{stem}.npz"]


def test_names_stay_text():
    Path("$\\bad{$.csv").write_text("$\\frac$,[red]\x1b[2J,频道\n-90,-50,-90\n")
    printed = trace("$\\bad{$.csv").stdout
    assert "[red]\\x1b[2J" in printed and "\x1b" not in printed


def test_the_waterfall_puts_each_state_in_its_place():
    Path("scan.csv").write_text("1,0\n" * 700 + "0,nan\n" * 700)
    trace("scan.csv", "--one-means", "busy")
    picture = imread("scan.png")[..., :3]
    height, width, _ = picture.shape
    corners = picture[np.ix_([height // 4, 2 * height // 3], [width // 2 - 20, 2 * width // 3])]
    expected = [[to_rgb(COLOURS[state]) for state in row] for row in (("busy", "free"), ("free", "missing"))]
    assert corners == pytest.approx(np.array(expected), abs=0.01)
