"""Every seed as a dot, so that a result with two humps shows both."""

import numpy as np

from jaxdsa.analysis import captions
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.figures.view import View, variant_view
from jaxdsa.analysis.statistics import mean_band
from jaxdsa.analysis.study import PHASES, Study

_GOLDEN = (5**0.5 - 1) / 2


def variant_dots(study: Study) -> canvas.Picture | None:
    """An ablation at a glance: a panel for each method, and a row for each named variant."""
    view = variant_view(study)
    columns = len(view.panels) if len(view.panels) <= 4 else None
    return _dots(study, view, "variants", "Each variant", columns) if view.panels else None


def seed_dots(study: Study, view: View) -> canvas.Picture:
    return _dots(study, view, "seeds", "Every seed")


def _dots(study: Study, view: View, stem: str, title: str, columns: int | None = None) -> canvas.Picture:
    styles = canvas.line_styles(study, {s.label: s.label for _, lines in view.panels for s in lines.values()})
    exact, names = canvas.exact_styles(study, study.phase), list(view.labels)
    labels = [canvas.wrap(name, 34, lines=2) for name in names]
    row_height = 0.42 if len(view.panels) == 1 and len(names) <= 8 else 0.26
    height = 0.55 + len(names) * max(row_height, 0.14 * max(label.count("\n") + 1 for label in labels))
    titles = [condition.name for condition, _ in view.panels]
    figure, axes = canvas.panels(titles, max(height, 1.1), columns, sharex=True, sharey=True)
    for ax, (condition, lines) in zip(axes, view.panels, strict=True):
        for name, setting in lines.items():
            sample, row = setting.sample(study.column), names.index(name)
            n = len(sample)
            # Multiples of the golden ratio fill the row evenly, without a random generator.
            jitter = 0.44 * ((np.arange(n) * _GOLDEN + 0.5) % 1) - 0.34
            size, alpha = (11, 0.7) if n <= 100 else (4, 0.45) if n <= 1000 else (2, 0.3)
            colour = styles[setting.label]["color"]
            ax.scatter(sample, row + jitter, size, color=colour, alpha=alpha, linewidths=0)
            mean, half = mean_band(sample)
            below = row + 0.27  # so that the mean hides no seed
            ax.plot([mean - half, mean + half], [below, below], color="black", linewidth=1.1)
            ax.plot(mean, below, "D", ms=3, color="black", markerfacecolor="white", markeredgewidth=0.8)
        for name, value in condition.exact_values(study.phase, study.metric).items():
            canvas.exact_line(ax, value, exact[name], vertical=True)
        for row in range(1, len(names)):
            ax.axhline(row - 0.5, color="0.92", linewidth=0.5, zorder=0)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(names)), labels)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    canvas.label_axes(axes, study.with_unit(study.metric), columns=columns)
    canvas.line_legend(figure, {}, exact)
    caption = [
        f"{study.metric} in {PHASES[study.phase]}. A dot is a seed; the diamond and its bar are the mean and "
        "its 95% t interval.",
        *view.notes,
        *captions.missing_runs(study.settings),
    ]
    return canvas.save(figure, stem, title, caption)
