"""Plain tables: a row for each slot and a column for each channel, of 0 and 1 or of levels in dB."""

import re

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import BLANK, TEXT, Rows
from jaxdsa.traces.file import check_size
from jaxdsa.traces.layout import Layout, find_layout
from jaxdsa.traces.levels import Histogram, as_levels
from jaxdsa.traces.picking import pick
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.source import Source

_SUMMARY_ROW = re.compile(
    r"(grand )?(total|sum|summe|average|avg|mean|median|min|max|count)s?:?", re.IGNORECASE
)
_CLEARLY_DBM = -30


def read_table(source: Source, request: Request) -> Recording:
    if request.band or request.n_channels or request.channel_width:
        raise ConfigError(
            "--band, --n-channels and --channel-width are for sweep files. "
            "This is a plain table: pick its columns with --channels."
        )
    layout = find_layout(source.head)
    picked = pick(request.channels, layout.names)
    columns, names = layout.channels[picked], tuple(layout.names[position] for position in picked)
    check_size(1, len(columns))
    head = source.head[layout.first_row :]
    is_binary = _is_binary(head.values[head.grid(columns)], request)
    if not is_binary and request.channels is None:
        _check_one_quantity(head.values[head.grid(columns)], names)
        if source.separator == "," and layout.width == 2:
            _check_two_levels(
                head.values[head.grid(columns)], has_header=layout.first_row > 0 and not names[-1].isdigit()
            )

    histogram = None if is_binary else Histogram()
    blocks, n_slots = [], 0
    for rows in source.blocks(layout.first_row, lambda _: layout.channels[-1] + 1):
        _check_rows(rows, layout)
        cells = rows.grid(columns)
        rows.refuse_text(cells)
        if histogram is None:
            block = _as_busy(rows, cells, request)
        else:
            levels = as_levels(rows.values[rows.grid(layout.channels)], request.linear)
            histogram.add(levels)
            block = levels[:, picked]
        blocks.append(_compact(block))
        check_size(n_slots := n_slots + len(rows), len(columns))
    if not blocks:
        raise ConfigError("It holds no complete row.")

    facts = {"Slots": f"{n_slots:,}, from line {head.lines[0]} on", "Channels": f"{len(names):,}"}
    if len(names) < len(layout.names):
        facts["Channels"] += f" of {len(layout.names):,}"
    if layout.labels:
        facts["Channels"] += f"; left out as no channel: {', '.join(list(layout.labels.values())[:10])}"
    return Recording(blocks, names, None, histogram, facts, source.notes)


def _is_binary(head: np.ndarray, request: Request) -> bool:
    """A table that is mostly 0 and 1 counts, so that a stray 2 is refused and not read as a level."""
    values = head[~np.isnan(head)]
    share = np.isin(values, (0, 1)).mean() if values.size else 0.0
    if request.one_means:
        if request.threshold is not None or request.linear:
            raise ConfigError(
                "--one-means is for 0 and 1, --threshold and --linear for levels. Give one kind."
            )
        return True
    if share == 1 or (share > 0.5 and request.threshold is None and not request.linear):
        raise ConfigError(
            "It is a table of 0 and 1, which does not say what 1 means. "
            "Add --one-means busy or --one-means free."
        )
    return False


def _check_one_quantity(head: np.ndarray, names: tuple[str, ...]) -> None:
    """A temperature or a frequency beside levels in dBm would be a channel that is always busy."""
    lowest = np.fmin.reduce(head, axis=0)
    if (lowest < _CLEARLY_DBM).any() and (lowest >= 0).any():
        raise ConfigError(
            f"Column {names[(lowest < _CLEARLY_DBM).argmax()]!r} holds levels in dBm, but "
            f"{names[(lowest >= 0).argmax()]!r} does not seem to. Name the channels with --channels. "
            "A table has one column for each channel, and semicolons if its numbers have decimal commas."
        )


def _check_two_levels(head: np.ndarray, has_header: bool) -> None:
    if not has_header and (head >= 0).all() and (head % 1 == 0).all() and (head[:, -1] < 1_000).all():
        raise ConfigError(
            "A line such as 12,5 may be two levels, or one with a decimal comma. "
            "For two, add --channels 0,1. For one, replace the commas by points."
        )


def _check_rows(rows: Rows, layout: Layout) -> None:
    wrong = (rows.lengths <= layout.channels[-1]) | (rows.filled_lengths() > layout.width)
    if wrong.any():
        row = wrong.argmax()
        raise ConfigError(
            f"Line {rows.lines[row]} has {rows.lengths[row]} fields, and the rows around it {layout.width}. "
            "Repair or delete the line."
        )
    spacers = rows.grid(layout.empty)
    problem = "is in a column that starts empty and has no name. Name the column in a header."
    rows.refuse_cells(spacers[rows.kinds[spacers] != BLANK], problem)
    # Totals stand at the foot of a table, and their figures would pass for readings.
    labels = rows[-10:].grid(np.array(list(layout.labels), int))
    totals = [cell for cell in labels[rows.kinds[labels] == TEXT] if _SUMMARY_ROW.fullmatch(rows.text(cell))]
    rows.refuse_cells(np.array(totals), "marks a row that is no reading. Delete the row.")


def _as_busy(rows: Rows, cells: np.ndarray, request: Request) -> np.ndarray:
    values = rows.values[cells]
    problem = "is neither 0 nor 1. Correct it, pick columns with --channels, or for levels omit --one-means."
    rows.refuse_cells(cells[(values != 0) & (values != 1) & ~np.isnan(values)], problem)
    return values if request.one_means == "busy" else 1 - values


def _compact(block: np.ndarray) -> np.ndarray:
    """Whole numbers take two characters in the file, and should not take four bytes in memory."""
    with np.errstate(over="ignore"):
        half = block.astype(np.float16)
    return half if np.array_equal(half, block, equal_nan=True) else block
