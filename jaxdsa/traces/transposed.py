"""Tables with a row for each channel and a column for each slot, as spectrum analysers save them."""

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.axes import Axis
from jaxdsa.traces.cells import BLANK, Rows
from jaxdsa.traces.columns import Column
from jaxdsa.traces.file import MAX_NAME_LENGTH, check_size
from jaxdsa.traces.header import Header
from jaxdsa.traces.readings import Readings, compact
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.source import Source
from jaxdsa.traces.tables import SUMMARY, Channels, check_rows, in_blocks, left_out

_MAX_LABELS = 8


def split_columns(head: Rows, header: Header) -> tuple[list[Column], np.ndarray]:
    """The labels that each row starts with, and the numbers of the columns after them."""
    labels, first = [], 0
    for number in range(min(header.width - 1, _MAX_LABELS)):
        column = header.column(head, number)
        if column.is_label:
            labels.append(column)
        elif column.cells.size or column.name or labels:
            break
        first = number + 1
    end = min(head.filled_lengths().max(), header.width)
    if header.names:
        end = max(end, *(number + 1 for number, name in enumerate(header.names) if name))
    return labels, np.arange(first, end)


def read_transposed(source: Source, header: Header, request: Request) -> Recording:
    head = source.head[header.first_row :]
    labels, columns = split_columns(head, header)
    extra = [number for number in columns[-_MAX_LABELS:] if _is_no_slot(header.column(head, number))]
    unused = [header.column(head, number) for number in extra]
    columns = np.setdiff1d(columns, extra).astype(int)
    if not columns.size:
        raise ConfigError("No column holds 0 and 1, or levels in dB.")
    key = max(
        labels, key=lambda label: (label.axis is Axis.CHANNEL, label.axis is not Axis.COUNT), default=None
    )
    readings = Readings(request, head.values[head.grid(columns)])

    names: list[str] = []
    parts = []
    for rows in source.blocks(header.first_row, lambda _: columns[-1] + 1):
        check_rows(rows, columns[-1] + 1, max([columns[-1], *extra]) + 1, [label.number for label in labels])
        for row, cell in enumerate(rows.grid(np.array([key.number if key else 0]))[:, 0], len(names)):
            is_named = key and rows.kinds[cell] != BLANK
            names.append(rows.label(cell)[:MAX_NAME_LENGTH] if is_named else str(row))
        parts.append(compact(readings.parse(rows, rows.grid(columns))))
        check_size(len(names) * len(columns), 1)
    if len(set(names)) < len(names):
        raise ConfigError(f"Its rows are channels, but {key} has some twice. Keep one row for each.")
    channels = Channels(names, request, key.name if key else "")
    blocks = in_blocks(np.concatenate(parts)[channels.kept()].T) if parts else []
    others = [label for label in labels if label is not key] + unused
    layout = f"a row for each channel, from line {head.lines[0]} on{left_out(others)}"
    return channels.recording(blocks, readings, layout, source.notes)


def _is_no_slot(column: Column) -> bool:
    return bool(SUMMARY.fullmatch(column.name)) or (column.is_text and column.is_label)
