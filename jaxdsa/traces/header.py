"""The top of a table: where its readings start, how wide it is, and what its columns are called."""

import collections
import dataclasses

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.axes import axis_of_name
from jaxdsa.traces.cells import BLANK, MISSING, NUMBER, TEXT, TIME_STAMP, Rows
from jaxdsa.traces.columns import Column
from jaxdsa.traces.file import MAX_NAME_LENGTH
from jaxdsa.traces.marks import USUAL_MARKS


@dataclasses.dataclass(frozen=True)
class Header:
    first_row: int  # of readings
    width: int
    names: list[str] | None

    def column(self, rows: Rows, number: int) -> Column:
        if not self.names:
            return Column(rows, int(number), "")
        return Column(rows, int(number), self.names[number], number == 0 and not self.names[0])


def find_header(head: Rows, is_header: bool | None) -> Header:
    """`is_header` says whether the first row of numbers is one. By default its numbers decide."""
    spans = zip(head.starts, head.lengths, strict=True)
    has_number = np.array([(head.kinds[start:][:n] == NUMBER).any() for start, n in spans])
    lengths = collections.Counter(head.lengths[has_number].tolist())
    width = max(lengths, key=lambda length: (lengths[length], length), default=1)
    cells = head.grid(np.arange(width))
    typical = head.kinds[cells][has_number & (head.lengths == width)]
    is_numeric = (typical == NUMBER).sum(axis=0) >= (typical == TEXT).sum(axis=0)

    first = next((row for row in range(len(head)) if _holds_readings(head, row, cells, is_numeric)), None)
    if first is not None:
        names = _best_header(head[:first], width, is_numeric)
        if names and any(name[:1].isdigit() for name in names):  # such as time,2405: the header is found
            is_header = False
        elif is_header is None or names:
            is_header = is_header is not False and _is_header_of_numbers(head, cells[first:])
        if is_header:
            names, first = _names(head, cells[first]), first + 1
        if first < len(head):
            return Header(first, width, names)
    raise ConfigError("It holds no row of readings.")


def _holds_readings(head: Rows, row: int, cells: np.ndarray, is_numeric: np.ndarray) -> bool:
    """In doubt it does: a title taken for readings is refused later, but readings taken for one are lost."""
    kinds = head.kinds[cells[row, is_numeric]]
    n_read, n_text = np.isin(kinds, (NUMBER, MISSING)).sum(), (kinds == TEXT).sum()
    own = head.starts[row] + np.arange(head.lengths[row])
    if not (head.kinds[own] == NUMBER).any() and any(head.text(cell) == "-" for cell in own):
        return bool(TIME_STAMP.match(head.text(own[0])))  # or else a row of units, with dashes for none
    if len(own) != cells.shape[1] or (kinds == BLANK).sum() > n_read or not n_read:
        is_row_of_times = len(own) == cells.shape[1] and n_text > 1
        texts = own[head.kinds[own] == TEXT]
        return not is_row_of_times and all(TIME_STAMP.match(head.text(cell)) for cell in texts)
    words = cells[row, is_numeric][kinds == TEXT]
    return n_read >= n_text and not any(axis_of_name(head.text(cell)) for cell in words)


def _is_header_of_numbers(head: Rows, cells: np.ndarray) -> bool:
    """Channel numbers, frequencies or times, such as `time,2405,2410`, or the `,0,1` that pandas writes."""
    top, values = head.values[cells[0]], head.values[cells[1:]]
    values[np.isin(values, USUAL_MARKS)] = np.nan
    known = ~np.isnan(values)
    is_reading = known.any(axis=0) & (~known | (values < 0) | np.isin(values, (0, 1))).all(axis=0)
    corner = head.text(cells[0, 0])
    if not is_reading[0] and known[:, 1:].any() and not np.isnan(top[1:]).any():
        is_named = axis_of_name(corner) or (not corner and (head.kinds[cells[1:, 0]] != BLANK).all())
        if is_named and (np.diff(top[1:]) > 0).all() and top[1] >= 0:
            return True
    if _is_scale(top, values) or _is_scale(top[1:], values[:, 1:]):
        return True
    names, readings = top[is_reading], values[:, is_reading][known[:, is_reading]]
    if not names.size or not (names >= 0).all():
        return False
    if np.isin(names, (0, *USUAL_MARKS)).all() and (names.size > 1 or names[0]):  # a row without readings
        return False
    if (readings < -1).all() or (np.median(readings) < -1 and names.size > 1):
        return True
    if names.tolist() in ([0], [0, 1]):  # only their spelling can tell: 0,1 above 0.0,1.0 or False,True
        spellings = {head.text(cell) for cell in cells[1:20, is_reading].flat}
        return all(len(head.text(cell)) == 1 for cell in cells[0, is_reading]) and not spellings & {"0", "1"}
    return (
        names.size > 1 and 2 * np.count_nonzero(names > 1) >= names.size - 1 and len(set(names)) == names.size
    )


def _is_scale(top: np.ndarray, below: np.ndarray) -> bool:
    """Steps that the readings below do not resemble. It finds the header above positive levels."""
    readings, steps = below[~np.isnan(below)], np.diff(top)
    if not readings.size or np.isnan(top).any() or np.isin(top, USUAL_MARKS).all():
        return False
    if top[0] >= 0 and (steps >= 0).all() and np.count_nonzero(steps) >= 12:  # no readings rise for so long
        return True
    if not steps.all() or not np.allclose(steps, steps[:1], rtol=0.02, atol=0):
        return False
    has_fractions = len(below) > 1 and (np.nan_to_num(below) % 1).any(axis=0).all()
    if top[0] >= 0 and top[0] % 1 == 0 and (steps == 1).all() and len(top) > 1:  # channel numbers
        is_from_start = top[0] <= 1 and (has_fractions or len(top) > 3)
        if is_from_start or len(top) > 5 or (has_fractions and len(top) > 2):
            return True
    largest = abs(readings).max()
    return len(below) > 1 and bool(
        top.min() > max(10 * largest, 100) or (len(top) > 2 and abs(top).max() > 1_000 > largest)
    )


def _best_header(above: Rows, width: int, is_numeric: np.ndarray) -> list[str] | None:
    """A title, a row of groups and a row of units all have fewer different cells than the names do."""
    fitting = above[(above.filled_lengths() <= width) & (2 * above.lengths > width)]
    rows = [_names(above, cells) for cells in fitting.grid(np.arange(width))]
    best = max(reversed(rows), key=lambda names: len(set(names) - {""}), default=None)
    return best if best and 2 * sum(map(bool, best)) > is_numeric.sum() else None


def _names(head: Rows, cells: np.ndarray) -> list[str]:
    return [
        text.strip().removeprefix("#").strip()[:MAX_NAME_LENGTH]
        for text in head.texts.take(cells).to_pylist()
    ]
