"""The layout of a plain table, from its first rows: where readings start, and which columns are channels."""

import collections
import dataclasses
import re

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import BLANK, MISSING, NUMBER, TEXT, Rows
from jaxdsa.traces.file import MAX_NAME_LENGTH

MAX_COLUMNS = 65_536

_LABEL_NAME = re.compile(
    r"(index|idx|id|n|no|nr|row|slot|step|sample|seq|sweep|t|ts|epoch|seconds?|ms|time\w*|date\w*|unnamed: 0)"
    r"\.?([ _]?([(\[].*|id|no|number|index|slot|stamp|[mun]?s|sec))?",
    re.IGNORECASE,
)
_CHANNEL_NAME = re.compile(r"freq|channel$|[kmg]?hz$", re.IGNORECASE)
_TIME_STAMP = re.compile(r"\d+[-/.:]\d+[-/.:]\d|\d+:\d\d")
# A column of these is a channel that cannot be read, and must not pass for a column of remarks.
_NEARLY_A_NUMBER = re.compile(r"[-−(]?\d+([.,]\d+)?\s*(dbm?|[-)%]|\s-?\d+)", re.IGNORECASE)
_LARGEST_LEVEL = 1_000


@dataclasses.dataclass(frozen=True)
class Layout:
    first_row: int
    width: int  # up to the last column that is in use
    channels: np.ndarray
    names: tuple[str, ...]  # of the channels
    labels: dict[int, str]  # the other columns in use: times, indices and remarks
    empty: np.ndarray


def find_layout(head: Rows) -> Layout:
    spans = zip(head.starts, head.lengths, strict=True)
    has_number = np.array([(head.kinds[start:][:n] == NUMBER).any() for start, n in spans])
    lengths = collections.Counter(head.lengths[has_number].tolist())
    width = max(lengths, key=lambda length: (lengths[length], length), default=1)
    if width > MAX_COLUMNS:
        raise ConfigError(f"It has {width:,} columns, and the limit is {MAX_COLUMNS:,}. A row is one slot.")
    cells = head.grid(np.arange(width))
    kinds = head.kinds[cells]
    typical = kinds[has_number & (head.lengths == width)]
    is_numeric = (typical == NUMBER).sum(axis=0) >= (typical == TEXT).sum(axis=0)

    first = next((row for row in range(len(head)) if _holds_readings(head, row, cells, is_numeric)), None)
    if first is None:
        raise ConfigError("It holds no row of readings.")
    header: list[str] | None
    if _is_header_of_numbers(head, cells[first], cells[first + 1 :]):
        header = _names(head, cells[first])
        first += 1
    else:
        header = _best_header(head[:first], width, is_numeric)
    return _classify_columns(head, cells[first:], first, header)


def _holds_readings(head: Rows, row: int, cells: np.ndarray, is_numeric: np.ndarray) -> bool:
    """In doubt it does: a title taken for readings is refused later, but readings taken for one are lost."""
    kinds = head.kinds[cells[row, is_numeric]]
    n_read, n_text = np.isin(kinds, (NUMBER, MISSING)).sum(), (kinds == TEXT).sum()
    own = head.starts[row] + np.arange(head.lengths[row])
    if not (head.kinds[own] == NUMBER).any() and any(head.text(cell) == "-" for cell in own):
        return bool(_TIME_STAMP.match(head.text(own[0])))  # or else a row of units, with dashes for none
    if len(own) != cells.shape[1] or (kinds == BLANK).sum() > n_read or not n_read:
        return all(_TIME_STAMP.match(head.text(cell)) for cell in own[head.kinds[own] == TEXT])
    return n_read >= n_text


def _is_header_of_numbers(head: Rows, row: np.ndarray, below: np.ndarray) -> bool:
    """Channel numbers or frequencies, such as `time,2405,2410`, or the `,0,1` that pandas writes."""
    values = head.values[below]
    known = ~np.isnan(values)
    is_reading = known.any(axis=0) & (~known | (values < 0) | np.isin(values, (0, 1))).all(axis=0)
    names, values = head.values[row[is_reading]], values[:, is_reading][known[:, is_reading]]
    if not names.size or not (names >= 0).all() or not (np.diff(names) > 0).all():
        return False
    corner = head.text(row[0])
    has_corner = not is_reading[0] and (not corner or bool(_LABEL_NAME.fullmatch(corner)))
    return has_corner or (values < -1).all() or (names.size > 1 and names[-1] > 1)


def _best_header(above: Rows, width: int, is_numeric: np.ndarray) -> list[str] | None:
    """A title, a row of groups and a row of units all have fewer different cells than the names do."""
    fitting = above[(above.filled_lengths() <= width) & (2 * above.lengths > width)]
    rows = [_names(above, cells) for cells in fitting.grid(np.arange(width))]
    best = max(reversed(rows), key=lambda names: len(set(names) - {""}), default=None)
    return best if best and 2 * sum(map(bool, best)) > is_numeric.sum() else None


def _names(head: Rows, cells: np.ndarray) -> list[str]:
    return [head.text(cell).removeprefix("#").strip()[:MAX_NAME_LENGTH] for cell in cells]


def _classify_columns(head: Rows, cells: np.ndarray, first_row: int, header: list[str] | None) -> Layout:
    names = header or [""] * cells.shape[1]
    in_use = (head.kinds[cells] != BLANK).any(axis=0) | np.array([bool(name) for name in names])
    labels = {
        int(column): names[column] or f"field {column + 1}"
        for column in np.flatnonzero(in_use)
        if _is_label(head, cells[:, column], names[column])
    }
    for column, name in labels.items():
        if _CHANNEL_NAME.match(name) and len({head.text(cell) for cell in cells[:, column]}) > 1:
            raise ConfigError(
                f"Its column {name!r} gives each row another channel. "
                "Pivot the table to a row for each slot and a column for each channel."
            )
    is_channel = in_use.copy()
    is_channel[list(labels)] = False
    channels = np.flatnonzero(is_channel)
    if not channels.size:
        example = head.text(cells[0, np.flatnonzero(in_use)[-1]])[:40]
        raise ConfigError(
            f"No column holds 0 and 1, or levels in dB. Line {head.lines[first_row]} ends in {example!r}."
        )
    if header is None:  # a gap between channels is then a channel without readings, and not a spacer
        channels = np.setdiff1d(np.arange(channels[0], channels[-1] + 1), list(labels)).astype(int)
        in_use[channels] = True
    return Layout(
        first_row=first_row,
        width=int(np.flatnonzero(in_use)[-1]) + 1,
        channels=channels,
        names=tuple(names[column] or str(number) for number, column in enumerate(channels)),
        labels=labels,
        empty=np.flatnonzero(~in_use),
    )


def _is_label(head: Rows, cells: np.ndarray, name: str) -> bool:
    kinds = head.kinds[cells]
    values = head.values[cells[kinds == NUMBER]]
    if (kinds == TEXT).sum() > len(values):
        return not _NEARLY_A_NUMBER.fullmatch(head.text(cells[(kinds == TEXT).argmax()]))
    if (values < 0).any():
        return False
    steps, is_binary = np.diff(values), np.isin(values, (0, 1)).all()
    if _LABEL_NAME.fullmatch(name):
        return not is_binary or (steps >= 0).all()  # among channels a to z, n and t are channels
    if is_binary:
        return False
    if (steps >= 0).all() and values[0] > _LARGEST_LEVEL:  # a clock, which may tick slower than the rows
        return True
    return len(values) > 2 and (steps >= 0).all() and (steps > 0).sum() >= 2
