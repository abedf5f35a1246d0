"""What may be called best or better: nothing that breaks its limit, does less, or saw held-out data."""

import numpy as np
import pytest

from jaxdsa.analysis import summarise, tables
from jaxdsa.analysis.comparison import comparison_table
from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.figures import canvas, draw_all
from jaxdsa.analysis.figures.view import leading_view
from jaxdsa.analysis.selection import best_settings, can_pick
from jaxdsa.analysis.study import studies
from tests.analysis.synthetic import results, setting
from tests.analysis.test_tables import frame
from tests.analysis.test_terminal import printed

WOBBLE = np.array([0, 0.02, -0.01, 0.01])


def swept(*settings):
    return results(*settings, swept=["method.lr"])


def limited(lr, throughput, cost, train_cost=None, **extra):
    costs = {"eval_cost": cost, "train_cost": cost if train_cost is None else train_cost}
    values = {"method.lr": lr, "method.cost_limit": 0.1}
    return setting(
        "mappo", throughput * (1 + WOBBLE), values=values, cost_metric="cost", columns=costs, **extra
    )


def pick(experiment, metric=None):
    (study,) = studies(experiment, metric)
    return best_settings(study, study.conditions[0])[0]


def verdicts(experiment, against, metric=None):
    return frame(comparison_table(studies(experiment, metric)[0], against)).verdict.tolist()


@pytest.mark.parametrize(
    ("costs", "over"),
    [(np.float32(0.1), False), (0.102, True), ([0.09, 0.09, 0.09, 0.108], False), ([0, 0, 0, 0.12], True)],
)
def test_a_limit_is_broken_on_average_or_clearly_by_one_policy(costs, over):
    assert summarise(swept(limited(1, 2, costs))).over_limit.tolist() == [over]


def test_a_setting_over_its_limit_is_marked_everywhere_and_wins_nothing(monkeypatch):
    experiment = swept(limited(1, 2.5, 0.3), limited(2, 1.5, 0.09), setting("greedy", 1 - WOBBLE))
    (study,) = studies(experiment)
    made = [tables.headline_table(study), tables.robust_table(study, None), comparison_table(study, "greedy")]
    for table in [*made, *tables.further_tables(study)]:
        names = [row.texts(["method"])[0] for row in table.sections["dsa"][:2]]
        assert names == ["mappo lr=1 (over limit)", "mappo lr=2"]
    assert "cost" in made[1].columns and "cost" in made[2].columns
    assert "mappo lr=1 (over limit)" in printed(experiment, width=200)
    assert pick(experiment).setting.name == "mappo lr=2"
    assert verdicts(experiment, "greedy")[:2] == ["over limit", "better"]
    assert verdicts(experiment, "mappo lr=1")[1:3] == ["baseline over limit"] * 2

    monkeypatch.setattr(canvas, "save", lambda figure, name, *_: (name, figure))
    figures = dict(draw_all(study, experiment, Curves(experiment.curves)))
    for name in ("curves", "sweep-method.lr"):
        assert any("over limit" in text.get_text() for text in figures[name].legends[0].get_texts())


def test_if_none_keeps_its_limit_the_nearest_is_picked_and_stays_marked():
    best = pick(swept(limited(1, 2.5, 0.3), limited(2, 1, [0.15, 0.15, 0.09, 0.09]))).setting
    assert best.marked(best.name) == "mappo lr=2 (over limit)" and best.seeds.tolist() == [2, 3]


@pytest.mark.parametrize("n_seeds", [2, 4])
def test_held_out_scores_play_no_part_in_any_pick(n_seeds, monkeypatch):
    def at(lr, ids):
        scores = rng.random(n_seeds)
        values, trained = {"method.lr": lr, "method.ids": ids}, {"train_throughput": -abs(lr - 3) + ids}
        return setting("vdn", scores, values=values, held_out=True, columns=trained)

    monkeypatch.setattr(canvas, "save", lambda figure, name, *_: (name, figure))
    rng = np.random.default_rng(n_seeds)
    experiment = results(
        *(at(lr, ids) for lr in range(41) for ids in (0, 1)), swept=["method.lr", "method.ids"]
    )
    (study,) = studies(experiment)
    assert frame(tables.best_table(study))["method.lr"]["vdn"] == 3
    assert "vdn lr=3 ids=1" in printed(experiment, width=200)
    figures = dict(draw_all(study, experiment, Curves(experiment.curves)))
    for name in ("curves", "sweep-method.ids"):
        assert figures[name].legends[0].get_texts()[0].get_text().startswith("vdn lr=3 ")
    assert not any(row.exact for row in tables.further_tables(study)[1].sections["dsa"])


def test_without_scores_from_training_nothing_is_picked_on_held_out_data():
    experiment = swept(
        *(setting("vdn", [lr] * 4, values={"method.lr": lr}, held_out=True) for lr in range(90))
    )
    experiment.runs = experiment.runs.drop(columns=experiment.runs.filter(like="train_").columns)
    (study,) = studies(experiment)
    assert not can_pick(study) and not any("best" in name for name in leading_view(study, 8).labels)
    assert "No best setting is picked" in printed(experiment, width=1000)


def test_a_pick_that_breaks_its_limit_on_held_out_data_is_neither_best_nor_replaced():
    reckless, careful = limited(1, 3, 0.3, held_out=True), limited(3, 1, 0.05, held_out=True)
    assert pick(swept(reckless, limited(2, 2, 0.1, held_out=True), careful)).setting.name == "mappo lr=2"
    none = pick(swept(reckless, limited(2, 2, 0.2, train_cost=0.1, held_out=True), careful))
    assert none.setting is None and "mappo lr=2 was picked in training" in none.why_none


def queued(label, lr, wait, lost=0.05, least=2.0):
    columns = {"eval_wait": wait * (1 + WOBBLE), "eval_lost": lost, "eval_least": least * (1 + WOBBLE[::-1])}
    facts = {"prices": {"wait": ["lost", "least"]}, "lower_is_better": ["wait", "lost"]}
    return setting(label, [1] * 4, values={"method.lr": lr}, columns=columns, **facts)


@pytest.mark.parametrize("price", [{"lost": 0.2}, {"lost": 0.051}, {"least": 0.1}])
def test_a_lead_that_has_a_price_wins_no_verdict_and_no_pick(price):
    settings = [queued("vdn", 1, 5, **price), queued("vdn", 2, 10, least=1.99), queued("vdn", 3, 15)]
    experiment = swept(*settings, queued("tdma", 0, 20))
    assert verdicts(experiment, "tdma", "wait")[:3] == ["trade-off", "better", "better"]
    assert verdicts(experiment, "vdn lr=1", "wait")[1:4] == ["trade-off"] * 3
    assert pick(experiment, "wait").setting.name == "vdn lr=2"
    (study,) = studies(experiment, "wait")
    for table in (
        tables.headline_table(study),
        tables.robust_table(study, None),
        comparison_table(study, "tdma"),
    ):
        assert table.columns[2:5] == ["wait", "lost", "least"]
