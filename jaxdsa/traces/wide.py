"""Tables with a row for each slot and a column for each channel."""

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.axes import Axis
from jaxdsa.traces.cells import BLANK, Rows
from jaxdsa.traces.columns import Column
from jaxdsa.traces.file import check_size
from jaxdsa.traces.header import Header
from jaxdsa.traces.marks import CLEARLY_DBM
from jaxdsa.traces.readings import Readings, compact
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.roles import ADVICE
from jaxdsa.traces.source import Source
from jaxdsa.traces.tables import Channels, check_rows, left_out

MAX_COLUMNS = 65_536


def read_wide(source: Source, header: Header, request: Request) -> Recording:
    if header.width > MAX_COLUMNS:
        raise ConfigError(f"It has {header.width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    head = source.head[header.first_row :]
    labels, columns = _classify_columns(head, header)
    names = [(header.names and header.names[column]) or str(number) for number, column in enumerate(columns)]
    channels = Channels(names, request)
    kept = channels.kept()
    sample = head.values[head.grid(columns[kept])]
    readings = Readings(request, sample)
    if readings.histogram is not None and request.channels is None:
        _check_one_quantity(np.where(np.isin(sample, readings.marks), np.nan, sample), names)
        if source.separator == "," and header.width == 2:
            _check_two_levels(sample, has_header=header.first_row > 0 and not names[-1].isdigit())

    label_numbers = [label.number for label in labels]
    width = max([columns[-1], *label_numbers]) + 1
    empty = np.setdiff1d(np.arange(header.width), [*columns, *label_numbers])
    # A table with a row for each reading may stay on its first channel for longer than the head shows.
    steady = [label for label in labels if label.axis is Axis.CHANNEL and label.n_distinct == 1]
    steady = [label for label in steady if label.cells.size and not request.rows]
    blocks, n_cells = [], 0
    for rows in source.blocks(header.first_row, lambda _: columns[-1] + 1):
        check_rows(rows, columns[-1] + 1, width, label_numbers)
        for label in steady:
            cells = rows.grid(np.array([label.number]))[:, 0]
            texts = rows.distinct(cells[rows.kinds[cells] != BLANK])[1]
            others = [cell for cell in texts if rows.text(cell) != head.text(label.cells[0])]
            rows.refuse_cells(np.array(others), f"is another channel than the rows above have. {ADVICE}")
        spacers = rows.grid(empty)
        problem = "is in a column that starts empty and has no name. Name the column in a header."
        rows.refuse_cells(spacers[rows.kinds[spacers] != BLANK], problem)
        blocks.append(compact(readings.parse(rows, rows.grid(columns), kept)))
        check_size(n_cells := n_cells + blocks[-1].size, 1)
    if request.header is None and not (source.is_array or header.names or labels):
        source.notes += _check_first_row(head, columns)
    layout = f"a row for each slot, from line {head.lines[0]} on{left_out(labels)}"
    return channels.recording(blocks, readings, layout, source.notes)


def _classify_columns(head: Rows, header: Header) -> tuple[list[Column], np.ndarray]:
    """The columns of times, indices and remarks, and the numbers of those of channels."""
    columns = [header.column(head, number) for number in range(header.width)]
    in_use = [column for column in columns if column.name or column.cells.size]
    labels = [column for column in in_use if column.is_label]
    channels = [column for column in in_use if not column.is_label]
    # Where the header is of numbers, a column with a word for a name is something else.
    worded = [column for column in channels if column.name[:1].isalpha()]
    if header.names and 2 * len(worded) < len(channels):
        labels = sorted(labels + worded, key=lambda column: column.number)
        channels = [column for column in channels if not column.name[:1].isalpha()]
    if not channels:
        example = head.text(in_use[-1].cells[0])[:40] if in_use[-1].cells.size else ""
        raise ConfigError(
            f"No column holds 0 and 1, or levels in dB. Line {head.lines[0]} ends in {example!r}."
        )
    numbers = np.array([column.number for column in channels])
    if header.names is None:  # a gap between channels is then a channel without readings, and not a spacer
        between = np.arange(numbers[0], numbers[-1] + 1)
        numbers = np.setdiff1d(between, [label.number for label in labels]).astype(int)
    return labels, numbers


def _check_one_quantity(head: np.ndarray, names: list[str]) -> None:
    """A temperature or a frequency beside levels in dBm would be a channel that is always busy."""
    lowest = np.fmin.reduce(head, axis=0)
    if (lowest < CLEARLY_DBM).any() and (lowest >= 0).any():
        raise ConfigError(
            f"Column {names[(lowest < CLEARLY_DBM).argmax()]!r} holds levels in dBm, but "
            f"{names[(lowest >= 0).argmax()]!r} does not seem to. Name the channels with --channels, "
            "or with --columns TIME,CHANNEL,LEVEL if a row is one reading. "
            "Numbers with decimal commas need semicolons between them."
        )


def _check_two_levels(head: np.ndarray, has_header: bool) -> None:
    if not has_header and (head >= 0).all() and (head % 1 == 0).all() and (head[:, -1] < 1_000).all():
        raise ConfigError(
            "A line such as 12,5 may be two levels, or one with a decimal comma. "
            "For two, add --channels 0,1. For one, replace the commas by points."
        )


def _check_first_row(head: Rows, columns: np.ndarray) -> list[str]:
    """The header that pandas gives one or two columns is also a row of 0 and 1. Returns notes."""
    cells = head.grid(columns)
    if not np.isin(head.values[cells[1:]], (0, 1)).any():
        return []
    top = [head.text(cell) for cell in cells[0, :3]]
    if top == ["0", "1"]:
        raise ConfigError(
            f"Line {head.lines[0]} is 0,1, which may be a slot or the header that pandas writes. "
            "Add --header if it names the channels, or --no-header if it is a slot."
        )
    # Most files of one channel start so, and a refusal would cost more than one slot does.
    return [f"Took the 0 in line {head.lines[0]} for a slot. If it is a header, add --header."] * (
        top == ["0"]
    )
