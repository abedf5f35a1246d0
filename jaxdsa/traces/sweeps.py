"""The CSV of rtl_power, soapy_power and hackrf_sweep: `date, time, low, high, step, samples, dB, dB, …`.

A row is one tuning of the receiver. A sweep is one row of each tuning, in any order.
"""

import dataclasses

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import Rows
from jaxdsa.traces.file import MAX_CELLS
from jaxdsa.traces.levels import Histogram, as_levels
from jaxdsa.traces.source import Source

_LOW_HIGH_STEP = np.arange(2, 5)
_FIRST_LEVEL = 6
_MAX_EXTRA_LEVELS = 3  # rtl_power repeats its last bin, and writes up to two more when it crops
_HACKRF_ROW_HZ = 5e6
_LOWEST_HIGH_EDGE_HZ = 10_000  # tells a sweep row from a row of a plain table


@dataclasses.dataclass(frozen=True)
class Sweeps:
    levels: np.ndarray  # [sweeps, bins], by rising frequency
    centres_hz: np.ndarray
    widths_hz: np.ndarray
    band_hz: tuple[float, float]
    histogram: Histogram
    notes: list[str]


def first_sweep_row(head: Rows) -> int | None:
    found = np.flatnonzero((_count_bins(head) > 0) & (head.lengths > _FIRST_LEVEL))
    return int(found[0]) if found.size else None


def read_sweeps(source: Source, first_row: int, linear: bool) -> Sweeps:
    histogram = Histogram()
    tunings: dict[float, tuple[float, int]] = {}  # low edge: high edge and number of bins
    blocks = []
    for rows in source.blocks(first_row, lambda row: _FIRST_LEVEL + max(_count_bins(row)[0], 1)):
        n_bins = _count_bins(rows)
        _check_lengths(rows, n_bins)
        lows = _register_tunings(rows, n_bins, tunings)
        cells = _runs(rows.starts + _FIRST_LEVEL, n_bins)
        rows.refuse_text(cells)
        levels = as_levels(rows.values[cells], linear)
        histogram.add(levels)
        blocks.append((lows, levels))
        _check_readings(histogram.counts.sum())
    if not blocks:
        raise ConfigError("It holds no complete row.")

    lows = np.array(sorted(tunings))
    highs, n_bins = map(np.array, zip(*(tunings[low] for low in lows), strict=True))
    levels, notes = _assemble(blocks, lows, n_bins)
    widths = np.repeat((highs - lows) / n_bins, n_bins)
    # rtl_power and soapy_power centre their first bin on the low edge. A lone bin fills its row.
    shifts = np.where((n_bins == 1) | _is_hackrf(source.head[first_row:]), 0.5, 0.0)
    centres = np.repeat(lows, n_bins) + _runs(shifts, n_bins) * widths
    if (np.diff(centres) < 0).any():  # rows that overlap
        order = np.argsort(centres, kind="stable")
        levels, centres, widths = levels[:, order], centres[order], widths[order]
    return Sweeps(levels, centres, widths, (lows[0], highs.max()), histogram, source.notes + notes)


def _count_bins(rows: Rows) -> np.ndarray:
    """0 for a row that does not start as a sweep row does. The step is printed rounded, hence rint."""
    low, high, step = rows.values[rows.grid(_LOW_HIGH_STEP)].T
    with np.errstate(all="ignore"):
        n_bins = np.rint((high - low) / step)
    is_tuning = (high >= _LOWEST_HIGH_EDGE_HZ) & (step > 0) & (n_bins >= 1) & (n_bins <= MAX_CELLS)
    return np.where(is_tuning, n_bins, 0).astype(np.int64)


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


def _register_tunings(rows: Rows, n_bins: np.ndarray, tunings: dict[float, tuple[float, int]]) -> np.ndarray:
    """Returns each row's low edge."""
    lows, highs, _ = rows.values[rows.grid(_LOW_HIGH_STEP)].T
    for line, low, high, n in zip(*(a.tolist() for a in (rows.lines, lows, highs, n_bins)), strict=True):
        if tunings.setdefault(low, (high, n)) != (high, n):
            raise ConfigError(
                f"Line {line} has other bins than an earlier row with the same low edge. "
                "Split the file where the receiver's settings change."
            )
    return lows.copy()


def _assemble(
    blocks: list[tuple[np.ndarray, np.ndarray]], lows: np.ndarray, n_bins: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Empties `blocks` into [sweeps, bins]. A row that a sweep lacks stays NaN."""
    tuning = np.searchsorted(lows, np.concatenate([row_lows for row_lows, _ in blocks]))
    sweep = _number_sweeps(tuning, len(lows))
    n_sweeps, width = int(sweep[-1]) + 1, int(n_bins.sum())
    _check_readings(n_sweeps * width)
    levels = np.full((n_sweeps, width), np.nan, np.float32)
    first_bins = n_bins.cumsum() - n_bins
    end = len(tuning)
    while blocks:
        row_lows, values = blocks.pop()
        rows = slice(end - len(row_lows), end)
        levels.ravel()[_runs(sweep[rows] * width + first_bins[tuning[rows]], n_bins[tuning[rows]])] = values
        end = rows.start
    n_last = np.count_nonzero(sweep == sweep[-1])
    if n_last < len(lows) and n_sweeps > 1:
        return levels[:-1], [f"Dropped the last sweep, which has {n_last:,} of {len(lows):,} rows."]
    return levels, []


def _number_sweeps(tuning: np.ndarray, n_tunings: int) -> np.ndarray:
    """A sweep starts when a tuning repeats. Times and a fall in frequency both mislead on hackrf_sweep."""
    sweep = np.empty(len(tuning), np.int64)
    last_seen = [-1] * n_tunings
    current, opening = -1, int(tuning[0])
    for row, index in enumerate(memoryview(tuning)):  # type: ignore[arg-type]
        # The opening row starts a sweep even if the one before lost it, or all later ones would shift.
        current += index == opening or last_seen[index] == current
        sweep[row] = last_seen[index] = current
    return sweep


def _is_hackrf(rows: Rows) -> bool:
    """Its rows span 5 MHz, with no repeated level as rtl_power's and no edge such as soapy_power's 1e6.0."""
    low, high, _ = rows.grid(_LOW_HIGH_STEP)[0]
    has_extra = rows.filled_lengths()[0] > _FIRST_LEVEL + _count_bins(rows)[0]
    is_soapy = rows.text(low).endswith(".0")
    return rows.values[high] - rows.values[low] == _HACKRF_ROW_HZ and not has_extra and not is_soapy


def _check_readings(count: int) -> None:
    if count > MAX_CELLS:
        raise ConfigError(f"Its sweeps times its bins exceed {MAX_CELLS:,}, the limit. Split the file.")


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """start, start + 1, … for each start and length, joined."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
