from pathlib import Path

import pandas as pd
import pytest

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.config.bundled import find_suite
from jaxdsa.experiments.policies.rescore import evaluate
from tests.experiments.helpers import TINY_TASK, snapshot, write


@pytest.fixture(autouse=True)
def study(in_empty_folder):
    write("study/a.yaml", "{method: greedy, method.alpha: [0.1, 0.5], seeds: [7, 1]}")
    write("study/b.yml", "{method: {name: greedy, label: again, alpha: 0.5}, seeds: [1, 4]}")


def test_each_config_gets_a_folder_and_a_shared_run_is_trained_once(reference, started):
    merged = jaxdsa.run("study", *TINY_TASK, out="out", quiet=True)
    assert started == [[7, 1], [7, 1], [4]]
    assert len(merged.runs) == 5 and merged.directory == Path("out")

    second = jaxdsa.load("out/b")
    expected = reference.runs.set_index("run").loc[second.runs["run"]].filter(regex="^(train|eval)_")
    pd.testing.assert_frame_equal(second.runs.set_index("run")[expected.columns], expected)
    assert set(second.curves["run"]) == set(second.runs["run"])
    assert list(second.runs["method_label"]) == ["again"] * 2
    again = evaluate(Path("out/b"), [], Path("scored"), quiet=True)
    assert list(again.runs["eval_throughput"]) == pytest.approx(list(expected["eval_throughput"]))

    jaxdsa.run("study", *TINY_TASK, out="out", quiet=True)
    assert len(started) == 3


def test_a_fault_in_the_last_config_is_refused_before_the_first_runs(started):
    write("study/c.yaml", "method: gredy")
    with pytest.raises(ConfigError, match=r"c\.yaml.*greedy"):
        jaxdsa.run("study", *TINY_TASK, out="out", quiet=True)
    assert not started and not Path("out").exists()


@pytest.mark.parametrize("taken", ["out/b/notes.txt", "out/meta.json", "out"])
def test_an_output_that_holds_something_else_is_refused_at_once(taken):
    write(taken, "mine")
    before = snapshot(".")
    with pytest.raises(ConfigError, match="--out"):
        jaxdsa.run("study", *TINY_TASK, out="out", quiet=True)
    assert snapshot(".") == before


def test_a_dry_run_prints_every_plan(capsys):
    api.dry_run("study", *TINY_TASK, out="out")
    assert capsys.readouterr().out.count("Output") == 2 and not Path("out").exists()


def test_what_counts_as_a_suite(finished):
    assert "main" in [path.stem for path in find_suite("DSA-Paper/")]
    assert find_suite("dsa-paper/main") == find_suite(str(finished)) == find_suite("method=vdn") == []
    write("study/A.yml", "method: random")
    with pytest.raises(ConfigError, match="one name"):
        find_suite("study")
