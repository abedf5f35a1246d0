"""Whether a table has a row for each reading, and which of its columns are then time, channel and level."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.traces.axes import Axis, axis_of_name
from jaxdsa.traces.cells import Rows
from jaxdsa.traces.columns import Column
from jaxdsa.traces.header import Header

_MAX_WIDTH = 16
_LEVEL_NAME = re.compile(
    r"rssi|level|pegel|power|pwr|psd|dbm?\b|ampl|magn|energy|signal|busy|free|idle|occup|state|value",
    re.IGNORECASE,
)
_ADVICE = "Name the columns with --columns TIME,CHANNEL,LEVEL, or add --rows slots or --rows channels."


@dataclasses.dataclass(frozen=True)
class Roles:
    clocks: list[Column]  # such as a date and a time; there may be none
    channel: Column
    level: Column


def given_roles(rows: Rows, header: Header, words: Sequence[str]) -> Roles:
    """From names, or from numbers that count from 1 as the fields in messages do."""
    names = [name.casefold() for name in header.names or ()]
    numbers = []
    for word in words:
        if word.casefold() in names:
            numbers.append(names.index(word.casefold()))
        elif word.isdecimal() and 1 <= int(word) <= header.width:
            numbers.append(int(word) - 1)
        else:
            raise unknown("column", word, header.names or [str(n + 1) for n in range(min(header.width, 50))])
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        raise ConfigError("--columns takes different columns: TIME,CHANNEL,LEVEL, or CHANNEL,LEVEL.")
    *clocks, channel, level = (header.column(rows, number) for number in numbers)
    return Roles(clocks, channel, level)


def find_roles(rows: Rows, header: Header) -> Roles | None:
    """None if the table is not of this layout."""
    if not 2 <= header.width <= _MAX_WIDTH:
        return None
    columns = [header.column(rows, number) for number in range(header.width)]
    columns = [column for column in columns if column.cells.size]
    keys = [column for column in columns if _names_channels(column)]
    if not keys:
        return _roles_by_pattern(columns)
    channel = max(
        keys, key=lambda key: (key.codes.max(), not key.is_text, axis_of_name(key.name) is not None)
    )
    others = [column for column in columns if all(column is not key for key in keys)]
    clocks = _clocks(others, channel)
    rest = [c for c in others if not c.is_text and not c.is_label and all(c is not clock for clock in clocks)]
    named = [column for column in rest if _LEVEL_NAME.search(column.name)]
    negative = [column for column in rest if column.is_negative]
    n_channels = channel.codes.max() + 1
    for levels in (rest, named, negative if n_channels > 1 else []):
        if len(levels) == 1:
            return Roles(clocks, channel, levels[0])
    if not rest or n_channels in (1, len(rows)):  # a remark, or a row for each channel
        return None
    raise ConfigError(
        f"Its rows are of the channels in {channel}, but the level may be any of "
        f"{', '.join(map(str, rest))}. {_ADVICE}"
    )


def _names_channels(column: Column) -> bool:
    if column.axis is not Axis.CHANNEL or (column.is_negative and not _cycles(column)):
        return False
    # Bare numbers that never repeat may be a counter, which the other layouts look into.
    return (
        column.is_text
        or bool(column.name and axis_of_name(column.name))
        or column.codes.max() + 1 < len(column.rows)
    )


def _clocks(columns: list[Column], channel: Column) -> list[Column]:
    """The columns that tell a row's slot: one that forms a grid with the channels, or else those of times."""
    times = [c for c in columns if c.axis is Axis.CLOCK and (c.is_label or axis_of_name(c.name))]
    in_grid = [c for c in columns if not c.is_negative and not c.is_binary and _form_grid(c, channel)]
    counts = [c for c in columns if c.is_label and not c.is_text and c.codes.max() + 1 < len(c.rows)]
    if len(times) > 1:
        return [c for c in times if c.is_text] + [c for c in times if not c.is_text]
    return times or in_grid[:1] or [c for c in counts if c.axis in (Axis.COUNT, Axis.EITHER)][:1]


def _roles_by_pattern(columns: list[Column]) -> Roles | None:
    """Without names to go by: two columns that form a grid, or one that goes round and round."""
    keys = [c for c in columns if c.is_text or (not c.is_negative and c.axis is not Axis.COUNT) or c.is_label]
    keys += [c for c in columns if not c.is_negative and all(c is not key for key in keys)]
    for pair in itertools.combinations(keys, 2):
        levels = [c for c in columns if not c.is_text and all(c is not key for key in pair)]
        levels = [c for c in levels if not c.is_label]
        if len(levels) == 1 and not all(map(_is_surely_clock, pair)) and _form_grid(*pair):
            channel, clock = sorted(pair, key=lambda c: (_is_surely_clock(c), not c.is_text, c.codes.max()))
            is_clear = _is_surely_clock(clock) or channel.is_text
            if not is_clear and clock.codes.max() < 4 * channel.codes.max():
                raise ConfigError(
                    f"A row is one reading, but {channel} and {clock} may each be the time or the channel. "
                    + _ADVICE
                )
            return Roles([clock], channel, levels[0])
    for channel in keys:
        others = [column for column in columns if column is not channel]
        levels = [column for column in others if not column.is_label]
        if len(levels) != 1 or channel.is_binary or _is_surely_clock(channel) or not _cycles(channel):
            continue
        if channel.is_text or levels[0].is_negative or levels[0].is_binary or levels[0].values.max() < 1:
            return Roles(_clocks(others, channel), channel, levels[0])
    return None


def _is_surely_clock(column: Column) -> bool:
    """Numbers such as 0, 5, 10 pass for a clock elsewhere, but here they may well be channels."""
    is_told = column.is_text or axis_of_name(column.name) or column.values.min(initial=np.inf) > 1e4
    return column.axis is Axis.CLOCK and bool(is_told)


def _form_grid(a: Column, b: Column) -> bool:
    """Whether most pairs of their cells are there, and none twice."""
    n_a, n_b, n_rows = a.codes.max() + 1, b.codes.max() + 1, len(a.codes)
    if min(n_a, n_b) < 2 or n_rows < 6 or n_a * n_b >= 2 * n_rows or max(n_a, n_b) > 0.7 * n_rows:
        return False
    return len(np.unique(a.codes * n_b + b.codes)) == n_rows


def _cycles(column: Column) -> bool:
    """Whether it goes through its cells in the same order again and again, but for a lost row."""
    codes = column.codes
    n_cells = codes.max() + 1
    if n_cells < 2 or len(codes) < max(1.5 * n_cells, 6):
        return False
    moves, counts = np.unique(codes[:-1] * n_cells + codes[1:], return_counts=True)
    usual = np.zeros(n_cells, int)
    np.maximum.at(usual, moves // n_cells, np.where(moves // n_cells == moves % n_cells, 0, counts))
    return usual.sum() - n_cells >= 0.8 * (len(codes) - 1 - n_cells)
