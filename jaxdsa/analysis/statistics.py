"""Intervals and tests over seeds. Whatever cannot be estimated is NaN, never zero."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

CONFIDENCE = 0.95
RESAMPLES = 2000
# Bounds the memory of one bootstrap call, in resampled numbers.
_BOOTSTRAP_BLOCK = 4_000_000


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


class Difference(NamedTuple):
    estimate: Estimate
    p: float
    test: str  # "paired", "Welch", or "none"
    n: tuple[int, int]


def mean_band(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis and the half width of its t interval, skipping missing values."""
    present = np.isfinite(samples)
    n = present.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.sum(samples, axis=0, where=present) / n
        variance = np.sum((samples - mean) ** 2, axis=0, where=present) / (n - 1)
        # stdtrit is stats.t.ppf without the overhead, which a table of thousands of cells would feel.
        return mean, special.stdtrit(n - 1, (1 + CONFIDENCE) / 2) * np.sqrt(variance / n)


def mean_interval(sample: np.ndarray) -> Estimate:
    mean, half = map(float, mean_band(sample))
    return Estimate(mean, mean - half, mean + half)


def iqm_intervals(samples: Sequence[np.ndarray]) -> list[Estimate]:
    """Each sample's interquartile mean with a percentile bootstrap interval (Agarwal et al., 2021).

    The resampling is seeded, and a sample's result depends neither on its order nor on the other samples.
    """
    ordered = [np.sort(sample[np.isfinite(sample)]) for sample in samples]
    estimates = [Estimate(*sample[:1]) for sample in ordered]
    by_size = defaultdict(list)
    for index, sample in enumerate(ordered):
        if len(sample) > 1:
            by_size[len(sample)].append(index)
    for size, indices in by_size.items():
        rows = np.stack([ordered[index] for index in indices])
        low, high = stats.bootstrap(
            (rows,),
            _iqm,
            n_resamples=RESAMPLES,
            batch=max(1, _BOOTSTRAP_BLOCK // (size * len(indices))),
            axis=-1,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
        for index, *numbers in zip(indices, _iqm(rows), low, high, strict=True):
            estimates[index] = Estimate(*numbers)
    return estimates


def _iqm(samples: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(samples, 0.25, axis=axis)


def difference(ours: pd.Series, theirs: pd.Series) -> Difference:
    """Two-sided t test of scores indexed by seed: paired if two seeds or more are shared, else Welch's."""
    shared, in_ours, in_theirs = np.intersect1d(ours.index, theirs.index, return_indices=True)
    a, b = ours.to_numpy(), theirs.to_numpy()
    paired = len(shared) > 1
    if paired:
        a, b = a[in_ours], b[in_theirs]
    n = (len(a), len(b))
    gap = mean_interval(a).value - mean_interval(b).value
    # With no spread t is 0/0 or infinite, and p = 0 from two equal seeds would be no evidence.
    if min(n) < 2 or _is_constant(a - b if paired else np.concatenate([a - a[0], b - b[0]]), a, b):
        return Difference(Estimate(gap), np.nan, "none", n)
    # Shifting both leaves the test as it is, and spares SciPy's precision warning about a constant sample.
    shift = a[0] if np.ptp(a) == 0 else b[0]
    test = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a - shift, b - shift, equal_var=False)
    interval = test.confidence_interval(CONFIDENCE)
    return Difference(Estimate(gap, *interval), test.pvalue, "paired" if paired else "Welch", n)


def _is_constant(values: np.ndarray, *scales: np.ndarray) -> bool:
    return bool(np.ptp(values) <= 1e-12 * max(np.abs(scale).max() for scale in scales))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjustment. A NaN is no test: it stays NaN and does not count."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted
