"""Captions and the plan say what was run, from its resolved settings."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxdsa
from jaxdsa.analysis.captions import conditions
from jaxdsa.analysis.study import studies
from jaxdsa.compute.job import Job
from jaxdsa.envs import blank_time_step
from jaxdsa.experiments.policies.rescore import evaluate
from jaxdsa.experiments.runner.facts import facts_for_reports
from jaxdsa.experiments.runner.overview import describe_plan
from jaxdsa.store.migration import migrate_meta
from jaxdsa.traces import Trace, save_trace
from tests.analysis.synthetic import results, setting
from tests.experiments.helpers import plan_of

RELEASE = Path(__file__).parents[2] / "data" / "release-0.1.0"
SHORT = (
    "method=random",
    "env.n_agents=1",
    "env.episode_length=10",
    "steps=120",
    "eval_episodes=2",
    "n_seeds=2",
)


def caption(experiment):
    return " ".join(conditions(studies(experiment)[0]))


def printed_plan(*arguments):
    return describe_plan(plan_of(*arguments), [], Path("out"), with_memory=False)


def record_of(*arguments):
    (only,) = plan_of(*arguments).settings
    return only.record


@pytest.mark.parametrize(
    "changes",
    [
        "p_join=0.02 p_leave=0.03",
        "n_agents=2 user_gain_db=[0.0,-3.0] shadowing_db=4.0",
        "pu_sensing=true false_alarm=0.2 miss=0.05",
        "reward=fair alpha=2.0",
    ],
)
def test_the_plan_names_whatever_is_changed_and_nothing_else(changes):
    text = printed_plan("method=random", *(f"env.{change}" for change in changes.split()))
    assert f"of the time; {changes.replace(' ', ', ')}\n" in text


def test_a_users_task_needs_to_describe_nothing():
    class Mine(jaxdsa.Env):
        rows: tuple[int, ...] = jaxdsa.setting((1, 2), "Rows.")
        noise: float = jaxdsa.setting(0.5, "Noise.")
        level: int = jaxdsa.setting(1, "Level.")
        n_agents = n_actions = 2

        def for_evaluation(self):
            return self.replace(level=9)

    facts = facts_for_reports(Job(Mine(noise=0.25), jaxdsa.Method(), 1))
    assert facts["task_changes"] == {"noise": 0.25} and facts["held_out"]
    assert (facts["trained_on"]["values"], facts["scored_on"]["values"]) == ({"level": 1}, {"level": 9})


@pytest.mark.parametrize("task", ["env=dsa", "env=pass", "env.arrival_rate=0.5"])
def test_a_method_is_held_against_its_preset(task):
    def changes(*arguments):
        return [
            facts_for_reports(each.job, cells=each.record.cells.model_dump())["method_changes"]
            for each in plan_of(task, "method=qmix,mappo,refil", *arguments).settings
        ]

    assert changes() == [{}] * 3
    assert changes("method.lr=0.0123") == [{"lr": 0.0123}] * 3


def test_captions_give_each_task_and_method_what_its_name_lacks():
    def made(label, task, **changes):
        values = {"env.p_on": 0.1, "method.lr": 1} | {k.replace("__", "."): v for k, v in changes.items()}
        return setting(label, [1], env_label=task, values=values)

    settings = [
        made("vdn", "calm", method__gamma=0.5),
        made("qdn", "calm"),
        made("qdn", "busy", env__miss=0.2),
    ]
    text = caption(results(*settings, swept=["env.p_on", "method.lr"]))
    assert "Task settings: miss=0.2 [busy p_on=0.1]." in text and "Changed from it: gamma=0.5 [vdn]." in text


def test_the_main_table_shows_the_harm_to_pus_and_every_price_is_a_metric():
    record = record_of("method=random", "env.arrival_rate=0.5", "env.switch_cost=0.1")
    assert {"pu_hit", "delay", "dropped"} <= set(record.table_metrics)
    ts = blank_time_step(jaxdsa.make_env("dsa", arrival_rate=0.5, switch_cost=0.1))
    assert set(record.prices) == set(record.lower_is_better) - {"dropped"}
    assert {name for prices in record.prices.values() for name in prices} <= set(ts.metrics)


def test_a_stretch_with_gaps_says_so():
    missing = np.zeros((80, 2), bool)
    missing[-4:] = True
    save_trace("gaps.npz", Trace(missing, missing=missing))
    trained, scored = printed_plan("env.trace=gaps.npz", *SHORT).split("scored on")
    assert "no reading" not in trained and "no reading in 20% of these cells" in scored


def test_a_second_evaluation_says_what_was_trained_on_and_what_is_scored_on():
    for name, busy in (("mon", False), ("tue", True)):
        save_trace(f"{name}.npz", Trace(np.full((80, 2), busy)))
    jaxdsa.run("env.trace=mon.npz", *SHORT, out="a", quiet=True)
    trained, scored = caption(evaluate(Path("a"), ["env.trace=tue.npz"], Path("b"), quiet=True)).split(
        "Scored on"
    )
    assert all(
        text in trained for text in ("Trained on", "first 75%", "(60 slots, 0.0% busy)", "trace=mon.npz")
    )
    assert all(text in scored for text in ("unseen", "whole trace (80 slots, 100.0% busy)", "trace=tue.npz"))
    trained, scored = caption(evaluate(Path("a"), ["env.noise=2"], Path("c"), quiet=True)).split("Scored on")
    assert "with noise=0.1." in trained and "with noise=2.0." in scored and "last 25%" in scored


def test_only_slots_that_training_never_saw_count_as_held_out():
    for name, busy in (("mon", False), ("tue", True)):
        save_trace(f"{name}.npz", Trace(np.full((80, 2), busy)))
    whole, split, other = (
        jaxdsa.make_env("dsa", trace=f"{name}.npz", held_out=share, episode_length=10)
        for name, share in (("mon", 0), ("mon", 0.25), ("tue", 0))
    )
    chain = jaxdsa.make_env("dsa", n_channels=2)
    assert split.is_held_out(split) and other.is_held_out(whole) and whole.is_held_out(chain)
    assert not (whole.is_held_out(whole) or split.is_held_out(whole) or chain.is_held_out(split))


@pytest.mark.parametrize("name", ["grid", "gru", "queues", "trace"])
def test_a_folder_of_the_release_gets_the_facts_that_it_would_get_now(name):
    Path("scan.npz").write_bytes((RELEASE / "scan.npz").read_bytes())
    now = [each.record.model_dump() for each in plan_of(RELEASE / name / "config.yaml").settings]
    for then, record in zip(jaxdsa.load(RELEASE / name).settings.values(), now, strict=True):
        for fact in ("task_changes", "held_out", "prices", "cost_metric"):
            assert then[fact] == record[fact]
        assert set(then["table_metrics"]) == set(record["table_metrics"])


def test_a_second_evaluation_by_the_release_does_not_claim_to_have_trained_there():
    meta = json.loads((RELEASE / "trace" / "meta.json").read_bytes())
    (record,) = meta["settings"].values()
    record["env"] |= {"trace": "other.npz", "held_out": 0}
    record["cells"]["env.trace"], record["layout"] = "other.npz", None
    meta["config"] = {"env.trace": ["other.npz"], "trained_with": meta["config"]}
    (facts,) = migrate_meta(meta)["settings"].values()
    assert facts["held_out"] and facts["scored_on"]["description"] == "3 users, 3 channels, the whole trace"
    assert "recorded slots" not in facts["trained_on"]["description"]
    assert facts["trained_on"]["values"] == {"trace": "scan.npz"}
