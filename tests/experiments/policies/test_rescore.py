import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa.analysis.captions import protocol
from jaxdsa.analysis.study import studies
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.policies.rescore import evaluate
from jaxdsa.store import checkpoints
from tests.experiments.helpers import RELEASE, TINY_TASK, snapshot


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
        ("method=greedy,vdn", "method=vdn. Choose one of: greedy"),
    ],
)
def test_impossible_changes_are_explained(finished, argument, message):
    with pytest.raises(ConfigError, match=message):
        evaluate(finished, [argument], Path("b"))
    assert not Path("b").exists()


def test_only_the_named_methods_are_scored():
    runs = evaluate(RELEASE / "gru", ["method=MAPPO"], Path("b"), quiet=True).runs
    then = pd.read_csv(RELEASE / "gru" / "runs.csv").query("method == 'mappo'")
    assert list(runs["method"]) == ["mappo"] * 2
    np.testing.assert_allclose(runs["eval_throughput"], then["eval_throughput"], rtol=1e-4)


def test_the_trained_folder_cannot_be_the_output(finished):
    before = snapshot(finished)
    with pytest.raises(ConfigError, match="holds other results"):
        evaluate(finished, ["env.p_on=0.5"], finished)
    assert snapshot(finished) == before


def test_missing_policies_are_named(finished):
    shutil.rmtree(finished / "checkpoints")
    with pytest.raises(ConfigError, match="policies is missing or damaged"):
        evaluate(finished, [], Path("b"))


def test_a_value_that_training_replaced_is_not_silently_ignored(finished):
    shift = ["env.shift_step=100", "env.shift_p_on=0.9"]
    with pytest.raises(ConfigError, match=r"env.p_on=0.1 would have no effect.*to 0\.9\. "):
        evaluate(finished, [*shift, "env.p_on=0.1"], Path("b"))


def test_a_population_reports_its_winner_and_is_evaluated_with_the_winners_values():
    search = ("pbt.epsilon=[0.5,1]", "pbt.size=3", "pbt.rounds=2")
    trained = api.run(*TINY_TASK, "method=greedy", *search, "n_seeds=2", out="a", quiet=True).runs
    assert list(trained["steps_taken"]) == [3 * 480] * 2
    assert trained["winner_epsilon"].between(0.4, 1).all() and trained["winner_epsilon"].is_unique
    captions = protocol(studies(jaxdsa.load("a"))[0], "eval")
    assert "Best of a population of 3, at 3 times these steps: greedy." in captions
    again = evaluate(Path("a"), [], Path("b"), quiet=True).runs
    pd.testing.assert_frame_equal(again.filter(like="eval_"), trained.filter(like="eval_"), rtol=1e-5)


def test_policies_of_another_version_of_the_method_are_refused(finished):
    for batch in finished.glob("checkpoints/batch-*"):
        checkpoints.save_policies(finished, batch.name, {"renamed": np.zeros((6, 3, 2))})
    with pytest.raises(ConfigError, match="do not fit that method as it is now"):
        evaluate(finished, [], Path("b"))
