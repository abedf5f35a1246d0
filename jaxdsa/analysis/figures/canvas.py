"""What all figures share: the style, the panels, the legend and the saving."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxdsa.analysis.study import Study
from jaxdsa.text import printable

WIDTH = 6.8  # inches: the text width of a two-column paper
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 220,
}
# Okabe and Ito's palette without its yellow, then three of Tol's. With nine markers that is 90 looks.
BLUE, VERMILION = "#0072B2", "#D55E00"
_COLOURS = [BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_COLOURS += ["#882255", "#999933", "#332288"]
SYMBOLS = dict(zip("os^DvPX<>", "●■▲◆▼✚✖◀▶", strict=True))  # each marker as a character
_MARKERS = list(SYMBOLS)
_DASHES = [(1, 1.5), (5, 2), (6, 1.5, 1, 1.5), (2.5, 2.5)]


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: list[str]
    pdf: bytes
    png: bytes
    gif: bytes | None = None  # the page shows this in place of the still


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Ours, whatever the user's own Matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A label in a script that the font lacks is drawn as boxes; the tables still spell it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def save(figure: Figure, name: str, title: str, caption: list[str]) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png")
    figure.set_layout_engine("none")  # the layout is most of the cost, and it is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, title, caption, pdf.getvalue(), png.getvalue())


def columns_for(count: int) -> int:
    return 1 if count == 1 else 2 if count in (2, 4) else 3


def panels(
    titles: Sequence[str], height: float, columns: int | None = None, **grid: Any
) -> tuple[Figure, list[Axes]]:
    """A grid with a titled panel, `height` inches high, for each title."""
    columns = columns or columns_for(len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(WIDTH, rows * height + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **grid).flat)
    for ax, title in zip(axes, titles, strict=False):
        # A fixed height spares matplotlib a search for free room at every drawing.
        ax.set_title(wrap(title, 90 // columns), y=1.0)
    for index in range(len(titles), len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[: len(titles)]


def label_axes(axes: Sequence[Axes], x: str, y: str = "", columns: int | None = None) -> None:
    """Labels on the panels at the bottom and at the left."""
    columns = columns or columns_for(len(axes))
    for ax in axes[-(len(axes) % columns or columns) :]:
        ax.set_xlabel(wrap(x, 90 // columns))
    width = 44 if len(axes) == 1 else 28
    lines = [y] if len(y) <= width else y.replace(" (", "\n(", 1).split("\n", 1)  # the unit stays whole
    for ax in axes[::columns]:
        ax.set_ylabel("\n".join(wrap(line, width) for line in lines))


def wrap(text: str, width: int, lines: int = 3) -> str:
    """Wrapped; if very long, shortened in the middle, since swept values come last."""
    text, room = printable(text), width * lines - 2
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[-room // 2 :]}"
    return textwrap.fill(text, width, break_on_hyphens=False)


def line_styles(study: Study, labels: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """A look for each line, given its method's label. A method with one line looks the same everywhere."""
    methods = list(dict.fromkeys(setting.label for setting in study.settings))
    one_each = len(set(labels.values())) == len(labels)
    indices = [methods.index(label) for label in labels.values()] if one_each else range(len(labels))
    return dict(zip(labels, map(look, indices), strict=True))


def look(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def exact_styles(study: Study, phase: str) -> dict[str, dict[str, Any]]:
    """Thin, and on top: a method that reaches an exact value must not hide it."""
    names = dict.fromkeys(name for c in study.conditions for name in c.exact_values(phase, study.metric))
    return {
        name: {"color": "0.25", "linewidth": 0.8, "dashes": _DASHES[index % len(_DASHES)], "zorder": 2.5}
        for index, name in enumerate(names)
    }


def exact_line(ax: Axes, value: float, look: Mapping[str, Any], vertical: bool = False) -> None:
    (ax.axvline if vertical else ax.axhline)(value, **look)
    ax.autoscale(axis="x" if vertical else "y")  # or a line just inside the limits merges with the frame


def keep_in_view(ax: Axes, centres: Sequence[float]) -> list[str]:
    """Stops the wide intervals of two or three seeds from flattening the means. Returns a note if it cuts."""
    low, high = min(centres), max(centres)
    room = max(high - low, 0.2 * max(abs(low), abs(high)))
    bottom, top = ax.get_ylim()
    if not room or top - bottom < 2.5 * room:
        return []
    ax.set_ylim(max(bottom, low - room / 2), min(top, high + room / 2))
    return ["The widest intervals are cut at the frame."]


def line_legend(figure: Figure, lines: Mapping[str, dict], exact: Mapping[str, dict]) -> None:
    looks = [*lines.items(), *((f"{name} (exact)", look) for name, look in exact.items())]
    legend(figure, [(name, Line2D([], [], **look)) for name, look in looks])


def legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """Below the panels, in as many columns as fit. The figure grows to hold it."""
    if not entries:
        return
    names = [wrap(name, 45, lines=2) for name, _ in entries]
    longest = max(len(line) for name in names for line in name.split("\n"))
    rows = math.ceil(len(names) / (120 // (longest + 7)))
    handles = [handle for _, handle in entries]
    box = figure.legend(
        handles, ["?"] * len(names), loc="outside lower center", ncols=math.ceil(len(names) / rows)
    )
    # Set afterwards, because matplotlib drops an entry whose label starts with an underscore.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)
    figure.set_figheight(figure.get_figheight() + 0.17 * rows * max(name.count("\n") + 1 for name in names))
