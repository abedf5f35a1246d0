from html import unescape

import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxdsa.analysis import exports, where_to_look, write_report
from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.diagnostics import panel
from jaxdsa.analysis.diagnostics.groups import MAX_SETTINGS, groups_of
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.study import studies
from tests.analysis.synthetic import results, setting

NAN, INF = np.nan, np.inf
LOOK = canvas.look(0)


def logging(experiment, label, **curves):
    """Gives the runs of `label` these curves, as [points] or [runs, points]."""
    runs = experiment.runs.run[experiment.runs.method_label == label]
    rows = experiment.curves.run.isin(runs)
    for name, values in curves.items():
        shape = len(runs), rows.sum() // len(runs)
        experiment.curves.loc[rows, name] = np.broadcast_to(np.array(values, float), shape).ravel()
    return experiment


def line(column, statuses, **curves):
    experiment = logging(
        results(setting("vdn", [2] * len(statuses), statuses=statuses), points=4), "vdn", **curves
    )
    return panel.line_of(Curves(experiment.curves), studies(experiment)[0].settings[0], column, LOOK)


def scaled(*medians, scale="auto"):
    ax = Figure().subplots()
    lines = [panel.Line(None, None, np.array(median, float), None, None, LOOK) for median in medians]
    return panel._set_scale(ax, lines, scale), ax.get_yscale()


def test_a_wild_seed_moves_the_band_and_not_the_line():
    found = line("learn_q", ["ok", "ok"], learn_q=[[1, 2, 3, 4], [1, 1e9, -1e9, 4]])
    assert found.median.tolist() == [1, 2, 3, 4] and (found.high[1], found.low[2]) == (1e9, -1e9)


def test_broken_values_show_and_unmeasured_ones_do_not():
    found = line("learn_loss", ["ok", "diverged"], learn_loss=[[NAN, 1, 1, 1], [NAN, 50, INF, NAN]])
    assert found.broken.tolist() == [False, False, True, True] and found.high[1] == 50
    mine = line("learn_mine", ["ok"], learn_loss=[NAN, 1, 1, 1], learn_mine=[NAN, 1, NAN, 1])
    assert mine.broken.tolist() == [False, False, True, False]


def test_the_scale_suits_the_values():
    assert scaled([1, 2, 3])[1] == "linear" and scaled([-1, 0.5], [2, 3])[1] == "linear"
    assert scaled([1, 0.001], [0, 1])[1] == "log" and scaled([-1, 1], [5, -1e4])[1] == "symlog"
    (bottom, top), _ = scaled([1, 2], [1, 1e30], [1e-30, 1])
    assert 1e-7 < bottom < 1 and 2 < top < 1e6
    assert scaled([-1e6, 0.5], scale="unit")[0] == pytest.approx((-1.12, 1.12))


@pytest.mark.filterwarnings("error")
def test_any_values_get_limits_that_hold_a_typical_line():
    rng = np.random.default_rng(0)
    pool = [0, NAN, 1e-38, -1e-9, 1, -3, 400, 3e38, -3e38]
    for _ in range(40):
        medians = rng.choice(pool, (rng.integers(1, 4), 2))
        (bottom, top), _ = scaled(*medians)
        assert -INF < bottom < top < INF
        assert not np.nan_to_num(medians).any() or ((bottom <= medians) & (medians <= top)).any()


def test_a_large_sweep_shows_its_failures_beside_healthy_settings():
    scores = {lr: 0.5 if lr in (3, 77) else 2.5 for lr in range(100)}
    sweep = [setting("vdn", [score], values={"method.lr": lr}) for lr, score in scores.items()]
    experiment = logging(results(*sweep, swept=["method.lr"]), "vdn", learn_loss=1)
    groups, (note,) = groups_of(studies(experiment)[0], Curves(experiment.curves))
    shown = [each.values["method.lr"] for group in groups for each in group.columns]
    assert len(shown) == MAX_SETTINGS and {3, 77} < set(shown) and "2 of the 2 settings" in note


@pytest.mark.filterwarnings("error")
def test_merged_folders_get_a_page_with_each_family_apart_and_lose_it_with_the_learners(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("jaxdsa.analysis.report.draw_all", lambda *_: [])
    rates = [setting("<vdn>", [score], values={"method.lr": lr}) for lr, score in ((0.001, 2.4), (1, 0.1))]
    own = {"learn_<mine>": 3, "eval_throughput": [NAN] * 7 + [1]}
    parts = [
        logging(results(*rates, swept=["method.lr"]), "<vdn>", learn_td_error=1, **own),
        logging(results(setting("mappo", [2], statuses=["diverged"])), "mappo", learn_approx_kl=INF),
        results(setting("greedy", [2])),
    ]
    merged = write_report(parts, tmp_path)
    assert 'href="diagnostics.html"' in (tmp_path / "report.html").read_text("utf-8")
    assert where_to_look(merged, tmp_path)[-1].endswith("diagnostics.html")
    page = (tmp_path / "diagnostics.html").read_text("utf-8")
    assert "<vdn>" not in page and "<mine>" not in page and "greedy" not in page
    _, q_learners, actor_critics = unescape(page).split("<section")
    for text in ("<vdn> lr=0.001", "<vdn> lr=1 (no better than Random)", "TD error", "learn_<mine>"):
        assert text in q_learners and text not in actor_critics
    assert "peak TD error" in q_learners and "<td>1</td></tr>" in q_learners
    assert "0 (1 diverged)" in actor_critics and actor_critics.count("<img") == 2
    assert "<td>NaN, ∞</td>" in actor_critics
    assert (tmp_path / "marl-eval.json").exists()
    write_report(parts[2:], tmp_path)
    assert not (tmp_path / "diagnostics.html").exists()


def test_tensorboard_gets_the_sparse_curves(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    sparse = {"learn_loss": [NAN, 3, 2, INF], "eval_throughput": [NAN, 1, NAN, 2]}
    experiment = logging(results(setting("vdn", [2]), points=4), "vdn", **sparse)
    (events,) = exports.tensorboard_logs(studies(experiment), Curves(experiment.curves)).values()
    (tmp_path / "events.out.tfevents.0").write_bytes(events)
    log = reader.EventAccumulator(str(tmp_path)).Reload()
    assert [(e.step, e.value) for e in log.Scalars("learn/loss")] == [(12_000, 3), (18_000, 2)]
    assert [(e.step, e.value) for e in log.Scalars("eval/throughput")] == [(12_000, 1), (24_000, 2)]
