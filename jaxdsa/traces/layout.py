"""Which reader a recording needs: what a row of it is, and so which way time runs."""

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.axes import Axis, axis_of_numbers, axis_of_texts
from jaxdsa.traces.cells import Rows
from jaxdsa.traces.channels import into_channels
from jaxdsa.traces.columns import Column
from jaxdsa.traces.file import MAX_CHANNELS
from jaxdsa.traces.header import Header, find_header
from jaxdsa.traces.long import read_long
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.roles import find_roles, given_roles
from jaxdsa.traces.source import Source
from jaxdsa.traces.summary import MIN_SLOTS_TO_TRAIN
from jaxdsa.traces.sweeps import find_sweeps, read_sweeps
from jaxdsa.traces.tables import SUMMARY
from jaxdsa.traces.transposed import read_transposed, split_columns
from jaxdsa.traces.wide import read_wide

_FEW_COLUMNS = 16  # as slots they would be of no use
_SAMPLE_ROWS = 50_000  # enough to see the frequencies of a long sweep come round again
_SMALLEST_DATE = 36_000  # labels from 0 in even steps may also be offsets in frequency
_ADVICE = "Add --rows slots if a row is a moment, or --rows channels if it is a channel or a frequency."


def read_recording(source: Source, request: Request) -> Recording:
    if not (request.rows or request.columns) and (found := find_sweeps(source.head)):
        return into_channels(read_sweeps(source, found, request), request)
    header = find_header(source.head, request.header)
    sample = source.first[header.first_row :][:_SAMPLE_ROWS]
    if request.columns:
        return read_long(source, header, given_roles(sample, header, request.columns), request)
    if not request.rows and (roles := find_roles(sample, header)):
        return read_long(source, header, roles, request)
    rows = request.rows or _what_a_row_is(source, header, request)
    return (read_wide if rows == "slots" else read_transposed)(source, header, request)


def _what_a_row_is(source: Source, header: Header, request: Request) -> str:
    """The labels down the side decide, then those across the top, and then the readings."""
    head = source.head[header.first_row :]
    labels, columns = split_columns(head, header)
    top = [header.names[number] for number in columns[:200]] if header.names else []
    top = [name for name in top if name and not SUMMARY.fullmatch(name)]
    numbers = _as_numbers(top)
    across = axis_of_texts(top) if numbers is None else axis_of_numbers(numbers)
    down = {_axis_down(label, across) for label in labels}
    if Axis.CHANNEL in down and across is not Axis.CHANNEL:
        if across is None and len(top) > 1:
            raise ConfigError(
                f"Its rows are channels, but its columns {top[0]!r} and so on may not be moments. "
                "Pick one with --columns CHANNEL,LEVEL, or add --rows channels if each is a slot."
            )
        return "channels"
    if Axis.CLOCK in down or across is Axis.CHANNEL or (top and across is None):
        return "slots"
    if across is Axis.CLOCK and (numbers is None or numbers.min() > _SMALLEST_DATE):
        return "channels"

    shown = _by_persistence(head, columns)
    if Axis.EITHER in down:
        doubt = f"The numbers in {labels[-1]} may be times or frequencies."
    elif across is Axis.EITHER:
        return "slots"
    elif _is_tall(source, len(columns)):
        if len(columns) > MIN_SLOTS_TO_TRAIN or (shown == "channels" and not top):
            source.notes.append("Nothing says which way time runs. If it runs across, add --rows channels.")
        return "slots"
    else:
        doubt = "It has more columns than rows, and no labels that say which way time runs."
    rows = shown or (
        "channels" if across is Axis.CLOCK else _by_shape(source, head, columns, labels, request)
    )
    if not rows:
        raise ConfigError(f"{doubt} {_ADVICE}")
    other = "slots" if rows == "channels" else "channels"
    source.notes.append(
        f"{doubt} Its shape and readings suggest that rows are {rows}. If not, add --rows {other}."
    )
    return rows


def _as_numbers(names: list[str]) -> np.ndarray | None:
    try:
        return np.array([name.replace(",", ".") for name in names], float)
    except ValueError:
        return None


def _is_tall(source: Source, n_columns: int) -> bool:
    if n_columns <= _FEW_COLUMNS:
        return True
    return n_columns <= MAX_CHANNELS and source.has_rows(min(n_columns, MIN_SLOTS_TO_TRAIN))


def _axis_down(label: Column, across: Axis | None) -> Axis | None:
    if label.axis is Axis.CHANNEL and label.n_distinct == 1 < len(label.rows):  # a remark on the whole table
        return None
    # The name in the corner may belong to the top row, as in `freq,2405,2410` above a column of times.
    if across in (Axis.CLOCK, Axis.CHANNEL, Axis.EITHER) and label.axis_of_cells in (
        Axis.CLOCK,
        Axis.CHANNEL,
    ):
        return label.axis_of_cells
    if label.axis is across is Axis.CLOCK:
        return label.axis_of_cells
    if not label.is_text and label.axis is Axis.EITHER and len(set(label.values)) < len(label.values):
        return Axis.CLOCK  # which ticks slower than the rows
    return label.axis


def _by_persistence(head: Rows, columns: np.ndarray) -> str | None:
    """Channels differ in their mean level, and moments hardly do. None unless just one side shows that."""
    table = head.values[head.grid(columns)]
    known = np.isfinite(table)
    if min(table.shape) < 3 or not known.any():
        return None
    table = np.where(known, table, np.median(table[known]))
    table = table - table.mean()
    means = table.mean(axis=1, keepdims=True), table.mean(axis=0, keepdims=True)
    n_rows, n_columns = table.shape
    rest = np.square(table - means[0] - means[1]).sum() / ((n_rows - 1) * (n_columns - 1)) + 1e-30
    # The F ratios of an analysis of variance, which are about 1 for a side that makes no difference.
    of_rows, of_columns = (mean.var(ddof=1) * table.size / mean.size / rest for mean in means)
    if of_rows > 5 and of_columns < 2.5:
        return "channels"
    return "slots" if of_columns > 5 and of_rows < 2.5 else None


def _by_shape(
    source: Source, head: Rows, columns: np.ndarray, labels: list[Column], request: Request
) -> str | None:
    """The far longer side is time, unless it could be the bins of a spectrum."""
    doubtful = [label for label in labels if label.axis is Axis.EITHER]
    if (request.one_means or doubtful) and len(columns) >= max(8 * len(head), 100):
        return "channels"
    counts = any((np.diff(label.values) == 1).all() for label in doubtful)
    is_long = len(columns) < 100 and source.has_rows(MIN_SLOTS_TO_TRAIN)
    return "slots" if (request.one_means or counts) and is_long else None
