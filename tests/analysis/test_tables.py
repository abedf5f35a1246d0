import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxdsa.analysis import summarise, tables
from jaxdsa.analysis.comparison import comparison_table
from jaxdsa.analysis.statistics import Estimate
from jaxdsa.analysis.study import studies
from jaxdsa.analysis.table import show_interval, to_csv
from jaxdsa.errors import ConfigError
from tests.analysis.synthetic import results, setting

LOW, HIGH, WOBBLY = [1.0, 1.2, 1.1, 1.3], [2.5, 2.6, 2.2, 2.55], [1.1, 1.1, 1.3, 1.25]


def frame(table):
    return pd.read_csv(io.BytesIO(to_csv(table))).set_index("method")


def lr(label, scores, value, **options):
    return setting(label, scores, values={"method.lr": value}, **options)


def study_of(*settings, metric=None):
    (study,) = studies(results(*settings, swept=list(settings[0]["values"])), metric)
    return study


def test_summary_has_a_row_per_setting_and_leaves_out_seeds_that_are_not_ok():
    broken = lr("vdn", [*HIGH, 99, 0], 0.2, statuses=["ok"] * 4 + ["diverged", "pending"])
    summary = summarise(results(lr("vdn", LOW, 0.1), broken, setting("greedy", [2]), swept=["method.lr"]))
    assert summary["method.lr"].fillna(0).tolist() == [0.1, 0.2, 0]
    row = summary.iloc[1]
    assert (row.seeds_planned, row.seeds_ok, row.seeds_diverged, row.seeds_pending) == (6, 4, 1, 1)
    interval = stats.t.interval(0.95, 3, np.mean(HIGH), stats.sem(HIGH))
    assert (row.eval_throughput_low, row.eval_throughput_high) == pytest.approx(interval)
    assert row.train_throughput_mean == pytest.approx(0.9 * np.mean(HIGH))
    assert np.isnan(summary.eval_throughput_low[2])


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        ((2.5, np.nan, np.nan), "2.500"),
        ((2.5, 2.4999, 2.5001), "2.500 ± 0.001"),
        ((1.0, 1.0, 1.0), "1.000 ± 0.000"),
        ((-257.43, -259.43, -255.43), "-257.4 ± 2.0"),
        ((2e-5, 1e-5, 3e-5), "2.0e-05 ± 1.0e-05"),
        ((np.nan, np.nan, np.nan), "n/a"),
    ],
)
def test_numbers_as_shown(estimate, text):
    assert show_interval(Estimate(*estimate)) == text


def test_every_table_with_throughput_has_fairness_and_the_exact_values():
    study = study_of(lr("vdn", LOW, 0.1), lr("vdn", HIGH, 0.2), setting("greedy", WOBBLY))
    made = [tables.headline_table(study), tables.best_table(study), tables.robust_table(study, None)]
    for table in [*made, comparison_table(study, "greedy"), tables.further_tables(study)[1]]:
        assert table.columns[2:4] == ["throughput", "jain_long_run"]
        assert frame(table).filter(regex="throughput_(mean|iqm)").loc["Upper bound"].item() == 2.645


def test_a_diverged_seed_misses_the_threshold_and_a_pending_one_does_not_count():
    mixed = setting("vdn", [*HIGH, 3, 3], statuses=["ok"] * 4 + ["diverged", "pending"])
    row = frame(tables.robust_table(study_of(mixed), None)).loc["vdn"]
    assert (row.threshold, row.reached_share) == pytest.approx((0.95 * 2.5743, 3 / 5))
    assert frame(tables.robust_table(study_of(mixed), 2.55)).reached["vdn"] == 2
    assert frame(tables.robust_table(study_of(mixed, metric="collision"), 0.6)).reached["vdn"] == 3


def test_the_best_setting_is_scored_on_seeds_that_did_not_pick_it():
    lucky, steady = lr("vdn", [2.5, 2.5, 1.0, 1.2], 0.1), lr("vdn", [2.0, 2.0, 2.4, 2.4], 0.2)
    row = frame(tables.best_table(study_of(lucky, steady))).loc["vdn"]
    assert (row["method.lr"], row.seeds, row.score) == (0.1, 2, "held out")
    assert row.eval_throughput_mean == pytest.approx(1.1)


def test_with_few_seeds_the_best_is_labelled_selected_and_lower_can_be_better():
    study = study_of(lr("vdn", LOW[:3], 0.1), lr("vdn", HIGH[:3], 0.2), metric="collision")
    row = frame(tables.best_table(study)).loc["vdn"]
    assert (row["method.lr"], row.seeds, row.score) == (0.2, 3, "selected")


def test_a_setting_with_a_diverged_run_is_never_best_nor_better():
    unstable = {"statuses": ["ok", "ok", "ok", "diverged"]}
    study = study_of(lr("vdn", HIGH, 0.2, **unstable), lr("vdn", WOBBLY, 0.1), setting("greedy", LOW))
    assert frame(tables.best_table(study))["method.lr"]["vdn"] == 0.1
    row = frame(comparison_table(study, "greedy")).iloc[0]
    assert row.p_holm < 0.05 and row.verdict == "unclear"
    hopeless = tables.best_table(study_of(lr("vdn", HIGH, 0.2, **unstable), lr("vdn", LOW, 0.1, **unstable)))
    assert hopeless.sections["dsa"][0].texts(["method", "throughput"]) == ["vdn: no setting qualifies", ""]


def test_comparison_equals_scipy_and_its_caption_states_the_protocol():
    others = [setting("mappo", HIGH), setting("ippo", WOBBLY), setting("qdn", HIGH[:3], seeds=[7, 8, 9])]
    table = comparison_table(study_of(setting("greedy", LOW), *others), "greedy")
    rows = frame(table).loc[["mappo", "ippo", "qdn"]]
    welch = stats.ttest_ind(HIGH[:3], LOW, equal_var=False)
    p = [stats.ttest_rel(HIGH, LOW).pvalue, stats.ttest_rel(WOBBLY, LOW).pvalue, welch.pvalue]
    assert rows.p.tolist() == pytest.approx(p)
    assert rows.p_holm.tolist() == pytest.approx([3 * p[0], p[1], 2 * p[2]])
    assert rows.verdict.tolist() == ["better", "unclear", "better"]
    for phrase in ["paired t test", "n = 4.", "Welch", "n = 3 to 4", "3 tests", "24,000", "Preset: tuned"]:
        assert phrase in " ".join(table.caption)


def test_comparisons_stay_within_a_task_and_match_swept_values():
    settings = [
        setting(label, np.add(scores, gain * p_on + rate), values={"env.p_on": p_on, "method.lr": rate})
        for p_on in (0.1, 0.5)
        for label, scores, gain in [("vdn", LOW, 1), ("qmix", LOW[::-1], 2)]
        for rate in (0.01, 0.03)
    ]
    rows = frame(comparison_table(study_of(*settings), "vdn")).loc["qmix"]
    assert rows.baseline.tolist() == ["vdn lr=0.01", "vdn lr=0.03"] * 2
    assert rows.difference_mean.tolist() == pytest.approx([0.1, 0.1, 0.5, 0.5])


def test_a_metric_applies_to_the_tasks_that_have_it():
    both = results(setting("vdn", LOW), setting("vdn", HIGH, env="matrix"))
    assert [study.column for study in studies(both, "Train_Collision")] == ["train_collision", "eval_return"]
    with pytest.raises(ConfigError, match="Did you mean 'throughput'"):
        studies(both, "thruput")
