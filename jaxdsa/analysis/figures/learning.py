"""Learning curves with bands."""

import numpy as np
from matplotlib.ticker import EngFormatter

from jaxdsa.analysis import captions
from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.figures.view import View
from jaxdsa.analysis.statistics import mean_band
from jaxdsa.analysis.study import Study


def learning_curves(study: Study, view: View, curves: Curves, phase: str) -> canvas.Picture | None:
    """Of the exploring policy in the phase "train", and of the deployed one at the `eval_points`."""
    column = study.metric if phase == "train" else f"eval_{study.metric}"
    drawn = []
    for condition, lines in view.panels:
        found = {name: curve for name, s in lines.items() if (curve := curves.of(s, column))}
        if found:
            drawn.append((condition, found))
    if not drawn:
        return None
    names = {name for _, found in drawn for name in found}
    styles = {name: look for name, look in canvas.line_styles(study, view.labels).items() if name in names}
    exact = canvas.exact_styles(study, phase)
    height = 3.1 if len(drawn) == 1 else 2.0
    figure, axes = canvas.panels([condition.name for condition, _ in drawn], height, sharey=True)
    centres: list[float] = []
    for ax, (condition, found) in zip(axes, drawn, strict=True):
        for index, (name, (steps, values)) in enumerate(found.items()):
            mean, half = mean_band(values)
            steps, mean, half = (x[np.isfinite(mean)] for x in (steps, mean, half))
            centres += mean.tolist()
            # Staggered, so that lines which coincide still show their markers.
            every = max(1, len(steps) // 6)
            ax.plot(steps, mean, markevery=(every * index // len(found), every), **styles[name])
            ax.fill_between(steps, mean - half, mean + half, color=styles[name]["color"], alpha=0.18, lw=0)
        for name, value in condition.exact_values(phase, study.metric).items():
            canvas.exact_line(ax, value, exact[name])
            centres.append(value)
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.grid(axis="y")
    canvas.label_axes(axes, "environment steps", study.with_unit(study.metric))
    canvas.line_legend(figure, styles, exact)
    seeds = captions.span(len(values) for _, found in drawn for _, values in found.values())
    interval = f"mean and 95% t interval, n = {seeds} seeds."
    notes = [*canvas.keep_in_view(axes[0], centres), *view.notes, *captions.missing_runs(study.settings)]
    if phase == "train":
        caption = [f"{study.metric} during training, exploration included: {interval}", *notes]
        return canvas.save(figure, "curves", "Learning curves", caption)
    shown = [s for _, lines in view.panels for s in lines.values() if curves.of(s, column)]
    points = (np.isfinite(values).any(axis=0).sum() for _, found in drawn for _, values in found.values())
    caption = [
        f"{study.metric} of the policy as it would be deployed, evaluated at {captions.span(points)} points "
        f"of training: {interval}",
        captions.evaluation(shown),
        *notes,
    ]
    return canvas.save(figure, "evaluation-curves", "Learning curves of the deployed policy", caption)
