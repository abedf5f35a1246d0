"""The picture of a recording: frequency across, time down."""

import io
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxdsa.text import printable
from jaxdsa.traces.file import Trace
from jaxdsa.traces.occupancy import Occupancy

SIGNATURE = "jaxdsa trace"
COLOURS = {"free": "#f4f4f4", "busy": "#16324f", "missing": "#e6550d"}
_MAX_TICKS = 16
_PANEL_PIXELS = 1_000


def draw_waterfall(trace: Trace, occupancy: Occupancy, title: str) -> bytes:
    """A PNG: the levels if there are any, and what became of them."""
    has_levels = trace.threshold is not None
    figure = Figure(figsize=(12 if has_levels else 8, 6), dpi=150, layout="constrained")
    figure.suptitle(_shorten(title, 70), parse_math=False)
    panels = figure.subplots(1, 1 + has_levels, sharey=True, squeeze=False)[0]
    n_known = occupancy.n_busy + occupancy.n_free
    if trace.threshold is not None:
        with np.errstate(invalid="ignore"):
            image = _show(panels[0], occupancy.level_sums / n_known, trace)
        image.set_cmap(image.get_cmap().with_extremes(bad=COLOURS["missing"]))
        bar = figure.colorbar(image, label="dB")
        lowest, highest = image.get_clim()
        if lowest < trace.threshold < highest:
            bar.ax.axhline(trace.threshold, color="white")
        panels[0].set_title("Level")
    _show(panels[-1], _mix_colours(occupancy), trace)
    panels[-1].set_title(f"Busy: above {trace.threshold:g} dB" if has_levels else "Occupancy")

    slots_per_row = len(trace.busy) / len(n_known)
    label = "Slot" if trace.edges_hz is None else "Sweep"
    panels[0].set_ylabel(
        label + (f" (a line is the mean of {slots_per_row:,.0f})" if slots_per_row >= 2 else "")
    )
    panels[0].yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    keys = [Patch(facecolor=colour, edgecolor="grey", label=state) for state, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower right", ncols=3, frameon=False)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script shows as boxes
        figure.savefig(buffer, format="png", metadata={"Software": SIGNATURE})
    return buffer.getvalue()


def _mix_colours(occupancy: Occupancy) -> np.ndarray:
    counts = np.stack([occupancy.n_free, occupancy.n_busy, occupancy.n_missing], axis=-1, dtype=np.float32)
    # One missing reading among thousands should still show.
    counts[..., 2] = np.where(counts[..., 2] > 0, np.maximum(counts[..., 2], counts.sum(axis=-1) / 2), 0)
    colours = np.array([to_rgb(colour) for colour in COLOURS.values()], np.float32)
    return np.rint(255 * (counts / counts.sum(axis=-1, keepdims=True)) @ colours).astype(np.uint8)


def _show(panel: Axes, picture: np.ndarray, trace: Trace) -> AxesImage:
    n_slots, n_channels = trace.busy.shape
    edges = trace.edges_hz
    if edges is not None and _is_even(edges):
        left, right = edges[0, 0] / 1e6, edges[-1, 1] / 1e6
        panel.set_xlabel("Frequency, MHz")
        panel.ticklabel_format(axis="x", useOffset=False)
    else:
        left, right = -0.5, n_channels - 0.5
        ticks = range(0, n_channels, -(-n_channels // _MAX_TICKS))
        labels = [_shorten(trace.names[tick], 20) for tick in ticks]
        panel.set_xticks(ticks, labels, parse_math=False, rotation=90 * (max(map(len, labels)) > 3))
        panel.set_xlabel("Channel")
    # Matplotlib smooths both axes once either is dense, which would blend neighbouring channels.
    for axis in (0, 1):
        picture = picture.repeat(max(_PANEL_PIXELS // picture.shape[axis], 1), axis)
    return panel.imshow(picture, aspect="auto", extent=(left, right, n_slots - 0.5, -0.5))


def _is_even(edges: np.ndarray) -> bool:
    """Whether the channels follow each other without a gap, so that one frequency axis fits them."""
    widths = edges[:, 1] - edges[:, 0]
    drift = edges[:, 0] - (edges[0, 0] + widths[0] * np.arange(len(edges)))
    return np.abs(drift).max() < widths[0] / 2


def _shorten(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else text[: length - 1] + "…"
