import shutil
from pathlib import Path

import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.evaluation import evaluate
from tests.experiments.helpers import snapshot


def test_saved_policies_repeat_their_scores_and_meet_new_conditions(reference, finished):
    results = evaluate(finished, ["env.p_on=0.3,0"], Path("b"), quiet=True)
    same, free = (results.runs[results.runs["env.p_on"] == p].reset_index(drop=True) for p in (0.3, 0))
    columns = ["seed", "method.alpha", *reference.runs.filter(like="eval_")]
    pd.testing.assert_frame_equal(same[columns], reference.runs[columns], rtol=1e-5)
    assert list(free["eval_pu_collision"]) == [0] * 6
    assert not set(results.runs["run"]) & set(reference.runs["run"])
    assert pd.read_csv("b/runs.csv").filter(like="train_").empty
    for command in (lambda: api.resume("b"), lambda: api.run("b/config.yaml")):
        with pytest.raises(ConfigError, match="trains nothing"):
            command()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("env.n_agents=4", r"does not fit env.n_agents=4.*\(3, 2\).*\(4, 2\)"),
        ("env.p_onn=0.1", "Did you mean 'p_on'"),
        ("env.p_on=0.1,.1", "repeated"),
        ("method.alpha=0.2", "trains nothing"),
    ],
)
def test_impossible_changes_are_explained(finished, argument, message):
    with pytest.raises(ConfigError, match=message):
        evaluate(finished, [argument], Path("b"))
    assert not Path("b").exists()


def test_the_trained_folder_cannot_be_the_output(finished):
    before = snapshot(finished)
    with pytest.raises(ConfigError, match="holds other results"):
        evaluate(finished, ["env.p_on=0.5"], finished)
    assert snapshot(finished) == before


def test_missing_policies_are_named(finished):
    shutil.rmtree(finished / "checkpoints")
    with pytest.raises(ConfigError, match="policies is missing or damaged"):
        evaluate(finished, [], Path("b"))
