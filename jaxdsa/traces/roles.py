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
_SWEEP_NAME = re.compile(r"slot|sweep|scan|frame|round", re.IGNORECASE)
ADVICE = "Name the columns with --columns TIME,CHANNEL,LEVEL, or add --rows slots or --rows channels."


@dataclasses.dataclass(frozen=True)
class Roles:
    clocks: list[Column]  # such as a date and a time; there may be none
    channel: Column
    level: Column
    notes: tuple[str, ...] = ()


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
    columns = [column for column in columns if column.cells.size or column.name]
    keys = [
        c for c in columns if c.axis is Axis.CHANNEL and c.cells.size and (not c.is_negative or _cycles(c))
    ]
    if not keys:
        return _roles_in_grid(columns) or _roles_in_cycle(columns)
    channel = max(keys, key=lambda key: (key.n_distinct, not key.is_text))
    others = [column for column in columns if column not in keys]
    clocks = _clocks(others, channel)
    rest = [column for column in others if not (column.is_text or column.is_label or column in clocks)]
    named = [column for column in rest if _LEVEL_NAME.search(column.name)]
    negative = [column for column in rest if column.is_negative]
    repeats = 1 < channel.n_distinct < len(rows)  # or else it is a remark, or each channel has one row
    for levels in (rest, named, negative if repeats else []):
        if len(levels) == 1:
            return Roles(clocks, channel, levels[0])
    if rest and repeats:
        raise ConfigError(
            f"Its rows are of the channels in {channel}, but the level may be any of "
            f"{', '.join(map(str, rest))}. {ADVICE}"
        )
    return None


def _clocks(columns: list[Column], channel: Column) -> list[Column]:
    """The columns that tell a row's slot. One that numbers the sweeps is better than any time."""
    times = [c for c in columns if c.axis is Axis.CLOCK and c.is_label]
    in_grid = [c for c in columns if not c.is_negative and not c.is_binary and _form_grid(c, channel)]
    sweeps = [c for c in in_grid if _SWEEP_NAME.match(c.name)]
    counts = [c for c in columns if c.is_label and c.axis in (Axis.COUNT, Axis.EITHER)]
    ticks = [c for c in counts if c.n_distinct < len(c.rows)]
    return sweeps[:1] or sorted(times, key=lambda c: not c.is_text) or (in_grid + ticks)[:1]


def _roles_in_grid(columns: list[Column]) -> Roles | None:
    """Without names to go by, two columns whose cells come in all pairs are the time and the channel."""
    for pair in itertools.combinations([column for column in columns if not column.is_negative], 2):
        levels = [c for c in columns if not (c in pair or c.is_text or c.is_label)]
        if len(levels) != 1 or all(map(_is_surely_clock, pair)) or not _form_grid(*pair):
            continue
        channel, clock = sorted(pair, key=lambda c: (_is_surely_clock(c), not c.is_text, c.n_distinct))
        if _is_surely_clock(clock) or channel.is_text:
            return Roles([clock], channel, levels[0])
        doubt = f"A row is one reading, but nothing says which of {channel} and {clock} is the time."
        slow, fast = sorted(pair, key=lambda column: np.count_nonzero(np.diff(column.codes)))
        if fast.axis is Axis.EITHER and slow.axis is not Axis.EITHER:  # sweeps from 0, over frequencies
            clock, channel = slow, fast
        elif clock.n_distinct < max(4 * channel.n_distinct, 30):
            raise ConfigError(f"{doubt} {ADVICE}")
        return Roles([clock], channel, levels[0], (f"{doubt} Took {clock}. If not, add --columns.",))
    return None


def _roles_in_cycle(columns: list[Column]) -> Roles | None:
    """A column that goes round and round beside a single one of readings is the channel."""
    for channel in columns:
        others = [column for column in columns if column is not channel]
        levels = [column for column in others if not column.is_label]
        if len(levels) != 1 or channel.is_negative or channel.is_binary or _is_surely_clock(channel):
            continue
        level = levels[0]
        # Two columns of like numbers are two channels, however regular.
        is_unlike = channel.is_text or level.is_negative or level.is_binary or channel.values.min() > 200
        if (is_unlike or level.n_distinct > 2 * channel.n_distinct) and _cycles(channel):
            return Roles(_clocks(others, channel), channel, level)
    return None


def _is_surely_clock(column: Column) -> bool:
    """Numbers such as 0, 5, 10 pass for a clock elsewhere, but here they may well be channels."""
    is_told = column.is_text or axis_of_name(column.name) or column.values.min(initial=np.inf) > 1e4
    return column.axis is Axis.CLOCK and bool(is_told)


def _form_grid(a: Column, b: Column) -> bool:
    """Whether most pairs of their cells are there, and none twice."""
    n_a, n_b, n_rows = a.n_distinct, b.n_distinct, len(a.codes)
    if min(n_a, n_b) < 2 or n_rows < 6 or n_a * n_b >= 2 * n_rows or max(n_a, n_b) > 0.7 * n_rows:
        return False
    return len(np.unique(a.codes * n_b + b.codes)) == n_rows


def _cycles(column: Column) -> bool:
    """Whether it goes through its cells in the same order again and again, but for a lost row."""
    codes, n_cells = column.codes, column.n_distinct
    if n_cells < 2 or len(codes) < max(1.5 * n_cells, 6):
        return False
    moves, counts = np.unique(codes[:-1] * n_cells + codes[1:], return_counts=True)
    usual = np.zeros(n_cells, int)
    np.maximum.at(usual, moves // n_cells, np.where(moves // n_cells == moves % n_cells, 0, counts))
    return usual.sum() - n_cells >= 0.8 * (len(codes) - 1 - n_cells)
