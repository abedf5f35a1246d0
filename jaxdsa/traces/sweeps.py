"""The CSV of rtl_power, hackrf_sweep and their like: `date, time, low, high, step, samples, dB, dB, …`.

A row is one tuning of the receiver. A sweep is one row of each tuning, in any order.
"""

import dataclasses
import functools

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import TEXT, Rows
from jaxdsa.traces.file import MAX_CELLS
from jaxdsa.traces.levels import Histogram
from jaxdsa.traces.readings import Readings
from jaxdsa.traces.recording import Request
from jaxdsa.traces.slots import mean_power, number_sweeps
from jaxdsa.traces.source import Source

_LOW_HIGH_STEP = np.arange(2, 5)
_FIRST_LEVEL = 6
_UNITS = ((1.0, 1.0, 1.0), (1e6, 1e6, 1.0), (1e6, 1e6, 1e3), (1e3, 1e3, 1.0), (1e6, 1e6, 1e6))
_MAX_EXTRA_LEVELS = 3  # rtl_power repeats its last bin, and writes up to two more when it crops
_HACKRF_ROW_HZ = 5e6
_LOWEST_HIGH_EDGE_HZ = 10_000  # tells a sweep row from a row of a plain table
_HIGHEST_EDGE_HZ = 2e10  # tells edges in kHz from edges in MHz


@dataclasses.dataclass(frozen=True)
class Sweeps:
    levels: np.ndarray  # [sweeps, bins], by rising frequency
    centres_hz: np.ndarray
    widths_hz: np.ndarray
    band_hz: tuple[float, float]
    histogram: Histogram
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class Start:
    row: int
    units: tuple[float, float, float]  # of the low edge, the high edge and the step, in Hz


def find_sweeps(head: Rows) -> Start | None:
    """None if it is no sweep file."""
    n_levels = head.filled_lengths() - _FIRST_LEVEL
    for units in _UNITS:
        n_bins = _count_bins(head, units)
        is_sweep = (n_bins > 0) & (head.lengths > _FIRST_LEVEL)
        if units != _UNITS[0]:  # small numbers may be a table's, so all else must fit
            is_sweep &= _tuning(head, units)[1] < _HIGHEST_EDGE_HZ
            is_sweep &= (head.kinds[head.starts] == TEXT) & (n_bins > 1) & np.isin(n_levels - n_bins, (0, 1))
        if is_sweep.any() and (units == _UNITS[0] or 2 * is_sweep.sum() >= np.count_nonzero(n_levels > 0)):
            return Start(int(is_sweep.argmax()), units)
    return None


def read_sweeps(source: Source, start: Start, request: Request) -> Sweeps:
    readings = Readings(request)
    assert readings.histogram is not None
    tunings: dict[float, tuple[float, int]] = {}  # low edge: high edge and number of bins
    top = source.head[start.row : start.row + 1]
    blocks = []
    for rows in source.blocks(start.row, lambda row: _needed_cells(row, top, start.units)):
        n_bins = _count_bins(rows, start.units)
        _check_lengths(rows, n_bins)
        lows = _register_tunings(rows, start.units, n_bins, tunings)
        blocks.append((lows, readings.parse(rows, _runs(rows.starts + _FIRST_LEVEL, n_bins))))
        _check_readings(readings.histogram.counts.sum())
    if not blocks:
        raise ConfigError("It holds no complete row.")
    notes = source.notes + readings.blank_marks([levels for _, levels in blocks])

    lows = np.array(sorted(tunings))
    highs, n_bins = map(np.array, zip(*(tunings[low] for low in lows), strict=True))
    levels = _assemble(blocks, lows, n_bins, notes)
    widths = np.repeat((highs - lows) / n_bins, n_bins)
    centres = np.repeat(lows, n_bins) + _runs(_first_centres(top, start.units, n_bins), n_bins) * widths
    if (np.diff(centres) < 0).any():  # rows that overlap
        order = np.argsort(centres, kind="stable")
        levels, centres, widths = levels[:, order], centres[order], widths[order]
    return Sweeps(levels, centres, widths, (min(lows[0], centres[0]), highs.max()), readings.histogram, notes)


def _tuning(rows: Rows, units: tuple[float, ...]) -> np.ndarray:
    """The low edges, high edges and steps, in Hz."""
    return (rows.values[rows.grid(_LOW_HIGH_STEP)] * units).T


def _count_bins(rows: Rows, units: tuple[float, ...]) -> np.ndarray:
    """0 for a row that does not start as a sweep row does."""
    low, high, step = _tuning(rows, units)
    with np.errstate(all="ignore"):
        n_bins = np.rint((high - low) / step)
        # The step is printed to 0.01 Hz, and the edges to 1 Hz or, in MHz, to three decimals.
        doubt = (0.005 * n_bins + max(2, units[0] / 1_000)) / step
    is_tuning = (high >= _LOWEST_HIGH_EDGE_HZ) & (step > 0) & (n_bins >= 1) & (n_bins <= MAX_CELLS)
    for row in np.flatnonzero(is_tuning & (doubt >= 0.5)):  # so narrow bins are counted by their levels
        n_levels = int(rows[row : row + 1].filled_lengths()[0]) - _FIRST_LEVEL
        counted = _rtl_power_bins(n_levels - 1) if n_levels % 2 and units[0] == 1 else n_levels
        if counted > 0 and abs(counted - n_bins[row]) <= doubt[row] + 0.5:
            n_bins[row] = counted
    return np.where(is_tuning, n_bins, 0).astype(np.int64)


@functools.cache
def _rtl_power_bins(n_written: int) -> int:
    """The bins between the edges. The edges round a crop up, and the levels written round it down."""
    for percent in range(100):
        for size in (1 << exponent for exponent in range(1, 22)):
            if size - 2 * int(size * (percent / 100) * 0.5) == n_written:
                return int(size * (1 - percent / 100))
    return n_written - 1


def _needed_cells(row: Rows, top: Rows, units: tuple[float, ...]) -> int:
    """A cut row of narrow bins cannot be counted by its own levels."""
    (low, high, step), (top_low, top_high, top_step) = _tuning(row, units), _tuning(top, units)
    is_alike = step == top_step and high - low == top_high - top_low
    return _FIRST_LEVEL + max(_count_bins(top if is_alike else row, units)[0], 1)


def _first_centres(top: Rows, units: tuple[float, ...], n_bins: np.ndarray) -> np.ndarray:
    """For each tuning, how many bins above the low edge its first bin is centred."""
    n_extra = top.filled_lengths()[0] - _FIRST_LEVEL - _count_bins(top, units)[0]
    if n_extra > 1:  # rtl_power has cropped, and centres all the bins that it writes on the tuning
        return np.full(len(n_bins), -(n_extra - 1) / 2)
    # hackrf_sweep's rows span 5 MHz, with no repeated level and no edge such as soapy_power's 1e6.0.
    low, high, _ = _tuning(top, units)[:, 0]
    is_soapy = top.text(top.starts[0] + _LOW_HIGH_STEP[0]).endswith(".0")
    is_hackrf = high - low == _HACKRF_ROW_HZ and n_extra <= 0 and not is_soapy and units[0] == 1
    # The other tools centre their first bin on the low edge. A lone bin fills its row.
    return np.where((n_bins == 1) | is_hackrf, 0.5, 0.0)


def _check_lengths(rows: Rows, n_bins: np.ndarray) -> None:
    n_levels = rows.filled_lengths() - _FIRST_LEVEL
    wrong = (n_bins == 0) | (rows.lengths - _FIRST_LEVEL < n_bins) | (n_levels > n_bins + _MAX_EXTRA_LEVELS)
    if wrong.any():
        row = wrong.argmax()
        problem = (
            f"has {max(n_levels[row], 0)} levels, but its edges and step make {n_bins[row]} bins"
            if n_bins[row]
            else "does not start with date, time, low Hz, high Hz, step Hz"
        )
        raise ConfigError(f"Line {rows.lines[row]} {problem}. Repair or delete the line.")


def _register_tunings(
    rows: Rows, units: tuple[float, ...], n_bins: np.ndarray, tunings: dict[float, tuple[float, int]]
) -> np.ndarray:
    """Returns each row's low edge."""
    lows, highs, _ = _tuning(rows, units)
    _, firsts, tuning = np.unique(lows, return_index=True, return_inverse=True)
    differing = np.flatnonzero((highs != highs[firsts][tuning]) | (n_bins != n_bins[firsts][tuning]))
    news = np.sort(np.append(firsts, differing[:1]))
    for line, low, high, n in zip(
        *(a[news].tolist() for a in (rows.lines, lows, highs, n_bins)), strict=True
    ):
        if tunings.setdefault(low, (high, n)) != (high, n):
            raise ConfigError(
                f"Line {line} has other bins than an earlier row with the same low edge. "
                "Split the file where the receiver's settings change."
            )
    return lows.copy()


def _assemble(
    blocks: list[tuple[np.ndarray, np.ndarray]], lows: np.ndarray, n_bins: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Empties `blocks` into [sweeps, bins]. A row that a sweep lacks stays NaN."""
    tuning = np.searchsorted(lows, np.concatenate([row_lows for row_lows, _ in blocks]))
    sweep, revisits = number_sweeps(tuning, len(lows))
    n_sweeps, width = int(sweep[-1]) + 1, int(n_bins.sum())
    _check_readings(n_sweeps * width)
    levels = np.full(n_sweeps * width, np.nan, np.float32)
    first_bins = n_bins.cumsum() - n_bins
    end, held_cells, held = len(tuning), np.empty(0, int), np.empty(0, np.float32)
    while blocks:
        row_lows, values = blocks.pop()
        rows = slice(end - len(row_lows), end)
        cells = _runs(sweep[rows] * width + first_bins[tuning[rows]], n_bins[tuning[rows]])
        if revisits:
            cells, values = np.append(cells, held_cells), np.append(values, held)
            first, stop = sweep[rows.start] * width, (cells.max() // width + 1) * width
            levels[first:stop] = mean_power(cells - first, values, stop - first)
            is_held = cells < first + width  # the block before may have more of this sweep
            held_cells, held = cells[is_held], values[is_held]
        else:
            levels[cells] = values
        end = rows.start
    if revisits:
        notes.append("Where a sweep has a tuning more than once, its bins get their mean power.")
    n_last = len(np.unique(tuning[np.searchsorted(sweep, sweep[-1]) :]))
    if n_last < len(lows) and n_sweeps > 1:
        notes.append(f"Dropped the last sweep, which has {n_last:,} of {len(lows):,} rows.")
        n_sweeps -= 1
    return levels.reshape(-1, width)[:n_sweeps]


def _check_readings(count: int) -> None:
    if count > MAX_CELLS:
        raise ConfigError(f"Its sweeps times its bins exceed {MAX_CELLS:,}, the limit. Split the file.")


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """start, start + 1, … for each start and length, joined."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
