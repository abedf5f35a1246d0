"""A metric against each swept setting. Along a line only that setting changes: nothing is pooled."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jaxdsa.analysis import captions, selection
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.figures.view import MAX_LINES, MAX_METHODS, spread
from jaxdsa.analysis.statistics import mean_band
from jaxdsa.analysis.study import PHASES, Setting, Study, group_by, names_the_task, show_name, show_value
from jaxdsa.analysis.tables import picking_rules

MAX_PANELS = 6
_MAX_TICKS = 8
_CROSS: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 8, "color": "black", "zorder": 4}

Lines = dict[str, list[Setting]]


def sweep_pictures(study: Study) -> list[canvas.Picture]:
    settings = [setting for setting in study.settings if study.column in setting.scores]
    keys = dict.fromkeys(key for setting in settings for key in setting.values)
    pictures = (_sweep_picture(study, settings, key) for key in keys if key != "variant")
    return [picture for picture in pictures if picture is not None]


def _sweep_picture(study: Study, settings: list[Setting], key: str) -> canvas.Picture | None:
    def without_key(label: str, values: Mapping[str, Any]) -> str:
        return show_name(label, {name: value for name, value in values.items() if name != key})

    tasks = group_by(settings, lambda s: without_key(s.row["env_label"], s.task_values))
    titles = [title for title, group in tasks.items() if len(_values(group, key)) > 1]
    if not titles:
        return None
    titles, notes = spread(titles, MAX_PANELS, "tasks")
    panels = [group_by(tasks[title], lambda s: without_key(s.label, s.method_values)) for title in titles]
    panels, line_notes = _few_lines(study, panels)

    labels = {name: line[0].label for lines in panels for name, line in lines.items()}
    styles, exact = canvas.line_styles(study, labels), canvas.exact_styles(study, study.phase)
    values = _values([setting for title in titles for setting in tasks[title]], key)
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in values)
    places = {v: v for v in sorted(values)} if numeric else {v: index for index, v in enumerate(values)}
    figure, axes = canvas.panels(titles, 3.0 if len(titles) == 1 else 2.1, sharex=True, sharey=True)
    for ax, title, lines in zip(axes, titles, panels, strict=True):
        for index, (name, line) in enumerate(lines.items()):
            # Categories have room between them, so their points stand side by side.
            shift = 0 if numeric else 0.5 * ((index + 0.5) / len(lines) - 0.5)
            shifted = {value: x + shift for value, x in places.items()}
            _draw_line(ax, line, study.column, key, shifted, styles[name], joined=numeric)
        for name, look in exact.items():
            _draw_exact(ax, tasks[title], name, study, key, places, look, joined=numeric)
        ax.grid(axis="y")
    _mark_values(axes[0], places, numeric, _MAX_TICKS if len(titles) < 3 else 4)
    canvas.label_axes(axes, key, study.with_unit(study.metric))
    level = {name for lines in panels for name, line in lines.items() if not _values(line, key)}
    drawn = [setting for lines in panels for line in lines.values() for setting in line]
    looks = styles | {name: styles[name] | {"marker": ""} for name in level}
    canvas.line_legend(
        figure, looks | ({"over limit": _CROSS} if any(s.over_limit for s in drawn) else {}), exact
    )
    centres = [setting.mean(study.column).value for setting in drawn]
    centres += [v[study.metric] for s in drawn for v in s.exact(study.phase).values() if study.metric in v]
    caption = [
        f"{study.metric} in {PHASES[study.phase]}: mean and 95% t interval over seeds.",
        "Each point is one setting"
        + (", and a method without this setting is a level line." if level else "."),
        *canvas.keep_in_view(axes[0], centres),
        *notes,
        *line_notes,
    ]
    if any(setting.statuses["diverged"] for setting in settings):
        caption.append("A hollow point is a setting with diverged runs.")
    caption += captions.missing_runs(study.settings)
    return canvas.save(figure, f"sweep-{key}", f"{study.metric} against {key}", caption)


def _values(settings: list[Setting], key: str) -> list[Any]:
    return list(dict.fromkeys(setting.values[key] for setting in settings if key in setting.values))


def _few_lines(study: Study, panels: list[Lines]) -> tuple[list[Lines], list[str]]:
    """If there are too many lines, each method keeps the one that holds most of its best settings."""
    labels = {name: line[0].label for lines in panels for name, line in lines.items()}
    names, notes = {name: name for name in labels}, []
    if len(names) > MAX_LINES and selection.can_pick(study):
        picks = (pick for c in study.conditions for pick in selection.best_settings(study, c))
        best = {pick.setting.id for pick in picks if pick.setting is not None}

        def wins(name: str) -> int:
            return sum(setting.id in best for lines in panels for setting in lines.get(name, []))

        chosen = {max(group, key=wins): len(group) for group in group_by(labels, labels.get).values()}
        names = {name: f"{name} (selected)" if rivals > 1 else name for name, rivals in chosen.items()}
        notes.append(
            "Selected: a method's other swept settings are held where it most often does best, "
            "on seeds that are also shown, which flatters it."
        )
        notes += picking_rules(study)
    kept, left_out = spread(list(names), MAX_METHODS, "methods")
    return [{names[n]: lines[n] for n in kept if n in lines} for lines in panels], notes + left_out


def _draw_line(
    ax: Axes, line: list[Setting], column: str, key: str, places: dict, look: dict, joined: bool
) -> None:
    for setting in line:
        if key not in setting.values:
            mean, half = map(float, mean_band(setting.sample(column)))
            ax.axhline(mean, color=look["color"])
            if setting.over_limit:
                ax.plot(0.5, mean, transform=ax.get_yaxis_transform(), **_CROSS)
            if half > 0:
                ax.axhspan(mean - half, mean + half, color=look["color"], alpha=0.15, linewidth=0)
    points = sorted((s for s in line if key in s.values), key=lambda s: places[s.values[key]])
    if not points:
        return
    x = np.array([places[setting.values[key]] for setting in points])
    means, halves = np.array([mean_band(setting.sample(column)) for setting in points]).T
    if len(points) > 25:
        ax.fill_between(x, means - halves, means + halves, color=look["color"], alpha=0.18, linewidth=0)
        ax.plot(x, means, markevery=0.1, **look)
    else:
        ax.errorbar(x, means, halves, linewidth=1.2 if joined else 0.4, elinewidth=0.8, capsize=1.5, **look)
    diverged = np.array([setting.statuses["diverged"] > 0 for setting in points])
    ax.plot(
        x[diverged], means[diverged], linestyle="", markerfacecolor="white", markersize=5, **look, zorder=3
    )
    over = np.array([setting.over_limit for setting in points])
    if over.any():
        ax.plot(x[over], means[over], **_CROSS)


def _draw_exact(
    ax: Axes,
    settings: list[Setting],
    name: str,
    study: Study,
    key: str,
    places: dict,
    look: dict,
    joined: bool,
) -> None:
    exact = [(s, s.exact(study.phase).get(name, {}).get(study.metric, np.nan)) for s in settings]
    if not names_the_task(key):
        if np.isfinite(exact[0][1]):
            canvas.exact_line(ax, exact[0][1], look)
        return
    levels = {places[setting.values[key]]: value for setting, value in exact if key in setting.values}
    if joined:
        ax.plot(sorted(levels), [levels[x] for x in sorted(levels)], **look)
    else:
        for x, value in levels.items():
            ax.plot([x - 0.4, x + 0.4], [value, value], **look)


def _mark_values(ax: Axes, places: dict, numeric: bool, max_ticks: int) -> None:
    """Ticks at the swept values, on a log scale if that spaces them more evenly."""
    x = np.array(list(places.values()), dtype=float)
    if not numeric:
        ax.set_xlim(-0.5, len(x) - 0.5)
    elif x[0] >= 0 and _suits_log(x[x > 0]):
        if x[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=x[1], linscale=0.5)
            ax.autoscale(axis="x")
        ax.xaxis.set_minor_locator(NullLocator())
    elif len(x) > max_ticks or np.diff(x).min() < np.ptp(x) / (2 * max_ticks):
        return
    ticks, _ = spread(list(places), max_ticks if numeric else 2 * max_ticks, "values")
    width = max(8, 8 * max_ticks // len(ticks))
    texts = [f"{value:g}" if numeric else canvas.wrap(show_value(value), width) for value in ticks]
    ax.set_xticks([places[value] for value in ticks], texts)


def _suits_log(x: np.ndarray) -> bool:
    return len(x) > 2 and x[-1] >= 8 * x[0] and _unevenness(np.log(x)) < _unevenness(x)


def _unevenness(x: np.ndarray) -> float:
    return np.diff(x).max() / np.ptp(x)
