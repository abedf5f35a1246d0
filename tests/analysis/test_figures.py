import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.figures import canvas, draw_all
from jaxdsa.analysis.figures.channels import _draw_episode, occupancy
from jaxdsa.analysis.study import studies
from tests.analysis.synthetic import results, setting


@pytest.fixture
def draw(monkeypatch):
    """The figures by name, before they are rendered."""
    monkeypatch.setattr(canvas, "save", lambda figure, name, title, caption: (name, figure))
    return lambda experiment: dict(draw_all(studies(experiment)[0], experiment, Curves(experiment.curves)))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_curves_dots_and_bounds_show_the_data(draw):
    scores = np.array([1.0, 2.4, 2.5])
    figures = draw(results(setting("_vdn", [*scores, 50], statuses=["ok"] * 3 + ["diverged"])))
    (ax,) = figures["curves"].axes
    last = 0.9 * scores * (1 - np.exp(-5))
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx([last.mean(), 1.1057, 2.5743, 2.645])
    band_top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert band_top == pytest.approx(stats.t.interval(0.95, 2, last.mean(), stats.sem(last))[1])
    assert ax.get_ylabel() == "throughput (bit/s/Hz)"
    assert legend(figures["curves"])[:2] == ["_vdn", "Random (exact)"]
    assert figures["seeds"].axes[0].collections[0].get_offsets()[:, 0].tolist() == scores.tolist()


def test_a_sweep_has_a_line_for_each_value_of_the_other_keys(draw):
    settings = [
        setting("vdn", [hidden + lr] * 2, values={"method.lr": lr, "method.hidden": hidden})
        for hidden in (1, 2)
        for lr in (0.1, 0.001, 0.01)
    ]
    figure = draw(results(*settings, swept=["method.lr", "method.hidden"]))["sweep-method.lr"]
    lines = [bars.lines[0].get_ydata().tolist() for bars in figure.axes[0].containers]
    assert lines == [[1.001, 1.01, 1.1], [2.001, 2.01, 2.1]]
    assert legend(figure)[:2] == ["vdn hidden=1", "vdn hidden=2"]
    assert figure.axes[0].get_xscale() == "log"


def test_a_logarithmic_sweep_that_starts_at_zero_is_spread_out(draw):
    values = [0, 0.001, 0.01, 0.1, 1]
    settings = [setting("vdn", [1.2, 1.3], values={"method.entropy": value}) for value in values]
    (ax,) = draw(results(*settings, swept=["method.entropy"]))["sweep-method.entropy"].axes
    left, right = ax.xaxis.get_transform().transform(ax.get_xlim())
    assert np.diff(ax.xaxis.get_transform().transform(ax.get_xticks())).min() > 0.1 * (right - left)
    assert ax.get_xticks().tolist() == values


def test_the_intervals_of_two_seeds_do_not_flatten_the_means(draw):
    settings = [setting("vdn", [1, 2 + lr], values={"method.lr": lr}) for lr in (0.1, 0.5)]
    figures = draw(results(*settings, swept=["method.lr"]))
    for name in ("curves", "sweep-method.lr"):
        bottom, top = figures[name].axes[0].get_ylim()
        assert -1 < bottom < 1.1057 and 2.645 < top < 4  # the intervals reach from -7 to 11


def test_a_crowded_figure_says_how_its_lines_were_chosen(draw):
    settings = [
        setting("vdn", [lr] * 4, values={"method.lr": lr, "method.agent_id": ids})
        for lr in range(9)
        for ids in (True, False)
    ]
    figures = draw(results(*settings, swept=["method.lr", "method.agent_id"]))
    assert legend(figures["curves"])[0] == "vdn lr=8 agent_id=true (best, held out)"
    assert legend(figures["sweep-method.agent_id"])[0] == "vdn lr=8 (selected)"


def test_occupancy_counts_users_and_skips_idle_ones():
    count, user = occupancy(np.array([[2, 0, 0, 3], [3, 3, 1, 3]]), n_channels=3)
    assert count.tolist() == [[2, 0, 1], [0, 1, 0]]
    assert user[count == 1].tolist() == [0, 2]


def test_the_channel_picture_tells_successes_collisions_and_pus_apart(draw):
    experiment = results(setting("vdn", [1]))
    (episode,) = experiment.episodes.values()
    episode.update(actions=np.array([[0, 1, 1, 2]]), busy=np.array([[False, False, True, True]]))
    cells, collisions, on_pu, _ = draw(experiment)["channels"].axes[0].collections
    assert cells.get_array().ravel().tolist() == [2, 0, 1, 1]
    assert (collisions.get_offsets().tolist(), on_pu.get_offsets().tolist()) == ([[0, 1]], [[0, 2]])
    assert collisions.get_sizes() == pytest.approx(2 * on_pu.get_sizes())


def test_variants_are_rows_in_a_panel_for_each_method(draw):
    settings = [
        setting(label, [score, score + 0.1], values={"variant": variant, "method.gamma": gamma})
        for label, score in (("vdn", 1.0), ("mappo", 2.0))
        for variant, gamma in (("paper", 0.99), ("+ IDs", 0))
    ]
    axes = draw(results(*settings, swept=["variant"]))["variants"].axes
    assert [ax.get_title() for ax in axes] == ["vdn", "mappo"]
    assert [label.get_text() for label in axes[0].get_yticklabels()] == ["paper", "+ IDs"]
    assert axes[1].collections[1].get_offsets()[:, 0].tolist() == [2.0, 2.1]


def test_with_capture_the_picture_follows_the_acks():
    ax = Figure().subplots()
    actions = np.array([[0, 0], [0, 1], [0, 1]])
    acked = np.array([[0, 0], [0, 1], [0, 1]], bool)  # user 1 captures channel 0; then user 0 is too weak
    _draw_episode(ax, {"actions": actions, "busy": np.zeros((3, 2), bool), "acked": acked}, 24, 1)
    assert ax.collections[0].get_array().tolist() == [[2, 0], [0, 2]]
    assert ax.collections[1].get_offsets().tolist() == [[1, 0]]


def test_evaluations_during_training_are_a_curve_of_their_own(draw):
    experiment = results(setting("vdn", [1, 2], held_out=True), points=4)
    assert "evaluation-curves" not in draw(experiment)
    experiment.curves["eval_throughput"] = [np.nan, 1, np.nan, 2, np.nan, 2, np.nan, 3]
    figures = draw(experiment)
    line, *exact = figures["evaluation-curves"].axes[0].lines
    assert line.get_xydata().tolist() == [[12_000, 1.5], [24_000, 2.5]]
    assert len(exact) == 3 and len(figures["curves"].axes[0].lines) == 1  # they hold for the held-out stretch
