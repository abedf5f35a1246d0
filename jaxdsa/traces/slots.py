"""Which sweep each row belongs to, where a row holds one tuning or one channel."""

import numpy as np


def number_sweeps(tuning: np.ndarray, n_tunings: int) -> tuple[np.ndarray, bool]:
    """Each row's sweep, and whether a sweep visits a tuning more than once.

    hackrf_sweep can take several blocks at a tuning, and the hops of rtl_power_fftw can overlap.
    """
    sample = tuning[: 4_096 + 20 * n_tunings]
    previous, is_soon = _revisits(sample, n_tunings)
    # A lost row brings a tuning back early too, but only now and then.
    n_soon, n_again = (np.bincount(sample[rows], minlength=n_tunings) for rows in (is_soon, previous >= 0))
    if np.count_nonzero(n_soon > 0.45 * n_again) < 2:
        return _count_repeats(tuning, n_tunings), False
    is_first = ~_revisits(tuning, n_tunings)[1]
    return _count_repeats(tuning[is_first], n_tunings)[is_first.cumsum() - 1], True


def occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how often it came before."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def mean_power(cells: np.ndarray, levels: np.ndarray, size: int) -> np.ndarray:
    """Of the levels that fall into each cell; NaN where there are none."""
    known = ~np.isnan(levels)
    cells, levels = cells[known], levels[known].astype(np.float64)
    with np.errstate(all="ignore"):
        power = np.bincount(cells, 10 ** (levels / 10), size) / np.bincount(cells, minlength=size)
        return (10 * np.log10(power)).astype(np.float32)


def _revisits(tuning: np.ndarray, n_tunings: int) -> tuple[np.ndarray, np.ndarray]:
    """The last row with the same tuning, or -1, and whether that is less than half a sweep ago."""
    order = np.argsort(tuning, kind="stable")
    previous = np.full(len(tuning), -1)
    previous[order[1:]] = np.where(np.diff(tuning[order]) == 0, order[:-1], -1)
    return previous, (previous >= 0) & (2 * (np.arange(len(tuning)) - previous) <= n_tunings)


def _count_repeats(tuning: np.ndarray, n_tunings: int) -> np.ndarray:
    """A sweep starts when a tuning repeats. Times and a fall in frequency both mislead on hackrf_sweep."""
    sweep = np.empty(len(tuning), np.int64)
    last_seen = [-1] * n_tunings
    current, opening = -1, int(tuning[0])
    for start in range(0, len(tuning), 65_536):
        numbers = tuning[start : start + 65_536].tolist()
        for row, index in enumerate(numbers):
            # The opening row starts a sweep even if the one before lost it, or all later ones would shift.
            current += index == opening or last_seen[index] == current
            numbers[row] = last_seen[index] = current
        sweep[start : start + len(numbers)] = numbers
    return sweep
