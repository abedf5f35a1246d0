import shlex

import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.policies.select import choose_run
from jaxdsa.store.meta import Meta, run_id
from tests.experiments.helpers import plan_of, write

CONFIG = """
    env: [{name: dsa, label: small, n_agents: 2}, {name: dsa, label: large}]
    method: [greedy, {name: vdn, label: "it's $(x), = 1"}, mappo]
    method.lr: [1e-3, 3e-3]
    method.critic_hidden: [[8], [8, 8]]
    seeds: [7, 1, 4]
"""
ONE = ("env=small", "method=vdn", "method.lr=1e-3")


@pytest.fixture
def choose():
    """Chooses among planned runs, as if they had ended with these statuses, by seed."""
    plan = plan_of(write("a.yaml", CONFIG))
    settings = {setting.id: setting.record for setting in plan.settings}
    meta = Meta(versions={}, devices=[], config={}, swept=plan.swept, seeds=plan.seeds, settings=settings)

    def choose(*arguments, status=("ok", "ok", "ok"), may_change=False):
        rows = [
            {"run": run_id(key, seed), "status": each, "eval_throughput": -seed}
            for key in settings
            for seed, each in zip(plan.seeds, status, strict=True)
            if each
        ]
        return choose_run(meta, pd.DataFrame(rows).set_index("run"), arguments, may_change)

    return choose


def test_each_listed_choice_pasted_into_a_shell_picks_another_learner(choose):
    with pytest.raises(ConfigError, match="12 settings fit") as refusal:
        choose()
    lines = str(refusal.value).splitlines()[1:]
    assert len({choose(*shlex.split(line)).run for line in lines}) == 12


def test_a_run_is_chosen_however_it_is_spelt(choose):
    choice = choose("ENV=Large", "method=mappo", "method.lr=.003", "method.critic_hidden=[8,8]", "seeds=4")
    assert (choice.record.method["lr"], choice.record.method["critic_hidden"]) == (3e-3, [8, 8])
    assert (choice.record.env["n_agents"], choice.seed, choice.note) == (10, 4, "")
    assert choose(f"run={choice.run}") == choice
    assert choose("env.n_agents=2", *ONE[1:]) == choose(*ONE)


def test_a_value_of_the_task_chooses_if_a_run_has_it_and_is_otherwise_a_change(choose):
    assert choose("env.n_agents=2", *ONE[1:], may_change=True) == choose(*ONE)
    for task in ("env=small", "trained.env.n_agents=2"):
        choice = choose("env.n_agents=10", task, *ONE[1:], may_change=True)
        assert (choice.run, choice.changes) == (choose(*ONE).run, ("env.n_agents=10",))


def test_the_default_seed_is_the_first_good_one_and_not_the_best(choose):
    assert choose(*ONE).note.startswith("Took seed 7, the first of 3,")
    assert choose(*ONE, status=("diverged", None, "ok")).note.startswith("Took seed 4, the first of 3 whose")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*ONE, "seed=7"), "Seed 7 .* diverged"),
        ((*ONE, "seed=1"), "Seed 1 .* unfinished.*jaxdsa resume"),
        (("seed=2",), "no seed '2'. Choose one of: 7, 1, 4"),
        (("run=s1-7",), "no run 's1-7'"),
        (("env=tiny",), "env=tiny. Choose one of: small, large"),
        (("method.lrr=1",), "Did you mean 'method.lr'"),
        (("mappo",), "Expected key=value"),
        (("seed=7", "seed=4"), "given twice"),
    ],
)
def test_a_choice_of_no_usable_run_is_explained(choose, arguments, message):
    with pytest.raises(ConfigError, match=message):
        choose(*arguments, status=("diverged", None, "ok"))
