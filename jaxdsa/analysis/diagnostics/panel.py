"""One diagnostic of a few settings, on a scale that broken runs cannot spoil."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from jaxdsa.analysis.curves import LEARN, Curves
from jaxdsa.analysis.diagnostics.meanings import Scale
from jaxdsa.analysis.study import Setting

_LOG_SPAN = 50  # values that differ by this factor get a logarithmic axis
_REACH = 1e5  # the axis ends this factor from a typical line, and what lies beyond runs along the frame
_MARKERS, _CROSSES = 4, 40  # across a panel


class Line(NamedTuple):
    """One setting's seeds at each point. The statistics are NaN where no seed is finite."""

    steps: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    broken: np.ndarray  # whether some seed is infinite, or NaN although it was measured
    look: dict[str, Any]


def line_of(curves: Curves, setting: Setting, column: str, look: dict[str, Any]) -> Line:
    """Diverged runs count for as long as they are finite."""
    ok, diverged = curves.recorded(setting.runs), curves.recorded(setting.diverged_runs)
    runs = ok + diverged
    steps, values = curves.of_runs(runs, column)
    finite = np.isfinite(values)
    # NaN also stands for "not measured", as before the first update.
    ended = ~np.logical_or.accumulate(finite[:, ::-1], axis=1)[:, ::-1]
    broken = np.isinf(values) | (ended & (np.arange(len(runs)) >= len(ok))[:, None])
    if column.startswith(LEARN) and f"{LEARN}loss" in curves.names:
        broken |= ~finite & np.isfinite(curves.of_runs(runs, f"{LEARN}loss")[1])

    ordered = np.sort(np.where(finite, values, np.nan), axis=0)  # NaN goes last
    last, points = np.maximum(finite.sum(axis=0) - 1, 0), np.arange(len(steps))
    # Of two middle seeds the smaller in size, since their mean would follow a wild one.
    lower, upper = ordered[last // 2, points], ordered[(last + 1) // 2, points]
    median = np.where(np.abs(lower) <= np.abs(upper), lower, upper)
    return Line(steps, ordered[0], median, ordered[last, points], broken.any(axis=0), look)


def draw_panel(lines: Sequence[Line], scale: Scale) -> bytes:
    # A fixed layout takes a fraction of the time of a fitted one, and a page has dozens of panels.
    figure = Figure(figsize=(3.3, 2.15))
    broken = [line for line in lines if line.broken.any()]
    row = 0.035
    ax = figure.add_axes((0.15, 0.11, 0.82, 0.86 - row * len(broken)))
    bottom, top = _set_scale(ax, lines, scale)
    for index, line in enumerate(lines):
        known = np.isfinite(line.median)
        low, median, high = (np.clip(x[known], bottom, top) for x in (line.low, line.median, line.high))
        # Staggered, so that lines which coincide all show.
        places = (np.arange(_MARKERS) + (index + 1) / len(lines)) / _MARKERS
        marks = np.unique((places**2 * (len(median) - 1)).astype(int)).tolist() if len(median) else None
        ax.plot(line.steps[known], median, markevery=marks, lw=1, clip_on=False, zorder=3, **line.look)
        ax.fill_between(line.steps[known], low, high, color=line.look["color"], alpha=0.14, lw=0)
    above = ax.get_xaxis_transform()
    for index, line in enumerate(broken):
        steps = line.steps[line.broken]
        steps = steps[np.unique((_CROSSES * np.sqrt(steps / line.steps[-1])).round(), return_index=True)[1]]
        height = np.full(len(steps), 1.035 + index * row / ax.get_position().height)
        ax.plot(steps, height, "x", ms=3, color=line.look["color"], transform=above, clip_on=False)
    if broken:
        ax.text(-0.02, 1.02, "NaN, ∞", transform=ax.transAxes, ha="right", va="bottom", size=7)
    _set_steps(ax, max(line.steps[-1] for line in lines))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: show_short(value, digits=5)))
    ax.grid(axis="y")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=170)
    return png.getvalue()


def show_short(value: float, digits: int = 3) -> str:
    if value and not 1e-3 <= abs(value) < 1e4:
        return np.format_float_scientific(value, digits - 1, trim="-", exp_digits=1).replace("+", "")
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _set_steps(ax: Axes, last: int) -> None:
    """On a square-root axis, since most runs that break do so in their first few updates."""
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
    ax.set_xlim(0, last)
    round_numbers = np.outer(10 ** np.arange(10), [1, 2, 5]).ravel()
    ax.set_xticks(round_numbers[round_numbers <= last][::-2][:4])
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _set_scale(ax: Axes, lines: Sequence[Line], scale: Scale) -> tuple[float, float]:
    """Returns the limits. They follow the medians, so that one wild seed only widens its band."""
    medians = [known for line in lines if len(known := line.median[np.isfinite(line.median)])]
    values = np.concatenate(medians) if medians else np.zeros(1)
    peaks = sorted(peak for median in medians if (peak := np.abs(median).max())) or [1.0]
    typical, sizes = peaks[(len(peaks) - 1) // 2], np.abs(values[values != 0])
    low, high = np.clip([values.min(), values.max()], -typical * _REACH, typical * _REACH)
    if scale == "unit":
        low, high = max(min(low, 0), -1), 1
    elif scale == "from zero":
        low = min(low, 0)
    elif scale == "auto" and low >= 0 and len(sizes) and high > _LOG_SPAN * sizes.min():
        low = max(sizes.min(), typical / _REACH) / (1.5 if low else 3)
        ax.set_yscale("log")
        ax.set_ylim(low, high * 1.5)
        ax.set_yticks(_decades(low, high * 1.5, 6))
        ax.yaxis.set_minor_locator(NullLocator())
        return ax.get_ylim()
    elif scale == "auto":
        # Signed values: linear around zero, where the tamest line spends most of its time.
        usual = min((size for median in medians if (size := np.median(np.abs(median)))), default=math.inf)
        usual = 10 ** np.ceil(np.log10(max(usual, typical / _REACH)))
        if max(-low, high) > _LOG_SPAN / 5 * usual:
            ax.set_yscale("symlog", linthresh=usual)
            low, high = min(1.5 * low, -usual / 10), max(1.5 * high, usual / 10)
            ax.set_yticks([*-_decades(usual, -low, 3), 0, *_decades(usual, high, 4)])
            ax.yaxis.set_minor_locator(NullLocator())
            ax.set_ylim(low, high)
            return ax.get_ylim()
    room = 0.06 * (high - low or abs(high) or 1)
    ax.set_ylim(low - room, high + room)
    ax.yaxis.set_major_locator(MaxNLocator(5))
    return ax.get_ylim()


def _decades(low: float, high: float, most: int) -> np.ndarray:
    powers = np.arange(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    return 10.0 ** powers[:: max(1, math.ceil(len(powers) / most))]
