"""Tables with a row for each reading: a channel or a frequency, a level, and mostly a time."""

import re

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import BLANK, MISSING, NUMBER, Rows
from jaxdsa.traces.columns import Column
from jaxdsa.traces.file import MAX_NAME_LENGTH, check_size
from jaxdsa.traces.header import Header
from jaxdsa.traces.readings import Readings
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.roles import Roles
from jaxdsa.traces.slots import mean_power, number_sweeps, occurrences
from jaxdsa.traces.source import Source
from jaxdsa.traces.tables import Channels, check_rows, in_blocks


class _Keys:
    """The cells of one column through the whole file, each as its number in the order of first sight."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.seen: dict[str | float, int] = {}
        self._parts: list[np.ndarray] = []

    def add(self, rows: Rows) -> None:
        cells = rows.grid(np.array([self.column.number]))[:, 0]
        kinds = rows.kinds[cells]
        is_wrong = np.isin(kinds, (BLANK, MISSING)) if self.column.is_text else kinds != NUMBER
        rows.refuse_cells(cells[is_wrong], f"is no value for {self.column}. Every row needs one.")
        codes, firsts = rows.distinct(cells)
        if self.column.is_text:
            keys = [text.strip() for text in rows.texts.take(firsts).to_pylist()]
        else:
            keys = rows.values[firsts].tolist()
        self._parts.append(np.array([self.seen.setdefault(k, len(self.seen)) for k in keys], np.int32)[codes])

    def codes(self) -> np.ndarray:
        return np.concatenate(self._parts)

    def order(self) -> np.ndarray:
        """The keys' numbers by rising key, where ch2 comes before ch10."""
        if not self.column.is_text:
            return np.argsort(np.array(list(self.seen)))
        keys = [re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(20), str(key)) for key in self.seen]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def read_long(source: Source, header: Header, roles: Roles, request: Request) -> Recording:
    readings = Readings(request, roles.level.values)
    channel, *clocks = keys = [_Keys(column) for column in (roles.channel, *roles.clocks)]
    numbers = [key.column.number for key in keys]
    needed = max(roles.level.number, *numbers) + 1
    parts = []
    for rows in source.blocks(header.first_row, lambda _: needed):
        check_rows(rows, needed, header.width, numbers)
        for key in keys:
            key.add(rows)
        parts.append(readings.parse(rows, rows.grid(np.array([roles.level.number])))[:, 0])
        check_size(sum(map(len, parts)), 1)
    if not parts:
        raise ConfigError("It holds no complete row.")

    names = [key if isinstance(key, str) else f"{key:.15g}" for key in channel.seen]
    is_numbered = all(re.search(r"\d", name) for name in names)
    order = channel.order() if is_numbered else np.arange(len(names))
    channels = Channels([names[number][:MAX_NAME_LENGTH] for number in order], request, roles.channel.name)
    position = np.argsort(order)[channel.codes()]
    slot, revisits, is_whole = _number_slots(_times(clocks, position), position, len(names))

    n_slots = int(slot.max()) + 1
    check_size(n_slots * len(names), 1)
    cells = slot * len(names) + position
    notes = readings.blank_marks(parts)  # before any is averaged
    if revisits:
        table = mean_power(cells, np.concatenate(parts), n_slots * len(names))
        notes.append("Where a sweep has a channel more than once, it gets their mean power.")
    else:
        table = np.full(n_slots * len(names), np.nan, np.float32)
        table[cells] = np.concatenate(parts)
    if not is_whole and n_slots > 1 and (n_last := len(set(position[slot == n_slots - 1]))) < len(names):
        n_slots -= 1
        notes.append(f"Dropped the last sweep, which has {n_last:,} of {len(names):,} channels.")
    blocks = in_blocks(table.reshape(-1, len(names))[:n_slots, channels.kept()])
    times = f"time in {' and '.join(map(str, roles.clocks))}, " if roles.clocks else ""
    layout = f"a row for each reading, with the {times}channel in {roles.channel}, level in {roles.level}"
    return channels.recording(blocks, readings, layout, [*roles.notes, *source.notes, *notes])


def _times(clocks: list[_Keys], channel: np.ndarray) -> np.ndarray:
    """Each row's time, as its rank."""
    if not clocks:
        return np.zeros(len(channel), np.int64)
    rank = np.zeros(len(channel), np.int64)
    for clock in clocks:
        joint = rank * len(clock.seen) + np.argsort(clock.order())[clock.codes()]
        _, firsts, rank = np.unique(joint, return_index=True, return_inverse=True)
    # Sorting misplaces 31/01 and 1 PM, and a clock that is set back or passes midnight. Where a channel's
    # rows are nearly in the order of their times, the file's own order is the one to trust.
    by_channel = np.argsort(channel, kind="stable")
    is_same = np.diff(channel[by_channel]) == 0
    n_back = np.count_nonzero(np.diff(rank[by_channel])[is_same] < 0)
    if n_back == 0 or n_back > 0.2 * is_same.sum():
        return rank
    if np.count_nonzero(np.diff(channel)) >= 2 * (channel.max() + 1):  # channels take turns
        return np.cumsum(np.diff(rank, prepend=rank[0]) != 0)
    return np.argsort(np.argsort(firsts))[rank]


def _number_slots(time: np.ndarray, channel: np.ndarray, n_channels: int) -> tuple[np.ndarray, bool, bool]:
    """Each row's slot, whether a slot has a channel twice, and whether the times say that the last is whole.

    Rows of one time are one slot. But a clock may also tick within a sweep, or only once in many.
    """
    again = occurrences(time * n_channels + channel)
    by_time = np.unique(time * (again.max() + 1) + again, return_inverse=True)[1]
    sizes = np.bincount(by_time)
    order = np.argsort(time, kind="stable")
    if again.any():
        stays_on_channel = 2 * np.count_nonzero(np.diff(channel[order]) == 0) >= len(channel) - 1
        if stays_on_channel or sizes.min() == n_channels:
            return by_time, False, True
    elif sizes.max() == n_channels:
        return by_time, False, True
    sweep, revisits = number_sweeps(channel[order], n_channels)
    if not again.any() and len(sizes) <= 1.1 * (sweep[-1] + 1):
        return by_time, False, True
    return sweep[np.argsort(order)], revisits, False
