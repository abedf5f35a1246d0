"""Intervals and tests over seeds. Whatever cannot be estimated is NaN, never zero."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

CONFIDENCE = 0.95
RESAMPLES = 2000
# With fewer seeds a bootstrap interval is far too narrow: of two normal samples it covers 50%.
SEEDS_TO_BOOTSTRAP = 8
# Bounds the memory of one bootstrap call, in resampled numbers.
_BOOTSTRAP_BLOCK = 4_000_000
_TESTS = {"paired": stats.ttest_rel, "Welch": partial(stats.ttest_ind, equal_var=False)}

BySeed = Mapping[int, float]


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


def mean_intervals(samples: np.ndarray) -> list[Estimate]:
    """The mean of each column, with its t interval."""
    means, halves = (x.tolist() for x in mean_band(samples))
    return [Estimate(mean, mean - half, mean + half) for mean, half in zip(means, halves, strict=True)]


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
        if size < SEEDS_TO_BOOTSTRAP:
            half = _trimmed_half_width(rows)
            low, high = np.minimum(low, _iqm(rows) - half), np.maximum(high, _iqm(rows) + half)
        for index, *numbers in zip(indices, _iqm(rows), low, high, strict=True):
            estimates[index] = Estimate(*numbers)
    return estimates


def _iqm(samples: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(samples, 0.25, axis=axis)


def _trimmed_half_width(rows: np.ndarray) -> np.ndarray:
    """Of the t interval of each sorted row's interquartile mean, from its winsorised variance."""
    n = rows.shape[1]
    cut, kept = n // 4, n - 2 * (n // 4)
    squares = n * rows.clip(rows[:, [cut]], rows[:, [-cut - 1]]).var(axis=1)
    return special.stdtrit(kept - 1, (1 + CONFIDENCE) / 2) * np.sqrt(squares / (kept * (kept - 1)))


def differences(pairs: Sequence[tuple[BySeed, BySeed]]) -> list[Difference]:
    """A two-sided t test of each pair: paired if two seeds or more are shared, else Welch's."""
    results = []
    # SciPy's overhead is in the call, so tests of one kind and size are made together.
    batches = defaultdict(list)
    for index, (ours, theirs) in enumerate(pairs):
        shared = [seed for seed in ours if seed in theirs]
        paired = len(shared) > 1
        a, b = (np.array([side[seed] for seed in (shared if paired else side)]) for side in (ours, theirs))
        n = (len(a), len(b))
        results.append(Difference(Estimate(a.mean() - b.mean() if min(n) else np.nan), np.nan, "none", n))
        if min(n) > 1 and _has_spread(a, b, paired):
            batches["paired" if paired else "Welch", n].append((index, a, b))
    for (kind, n), batch in batches.items():
        indices, firsts, seconds = zip(*batch, strict=True)
        with warnings.catch_warnings():
            # Raised when one side is constant, as a solved task's score is; the test is still sound.
            warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
            test = _TESTS[kind](np.stack(firsts), np.stack(seconds), axis=1)
        for index, p, low, high in zip(
            indices, test.pvalue, *test.confidence_interval(CONFIDENCE), strict=True
        ):
            results[index] = Difference(Estimate(results[index].estimate.value, low, high), p, kind, n)
    return results


def _has_spread(a: np.ndarray, b: np.ndarray, paired: bool) -> bool:
    """With no spread t is 0/0 or infinite, and p = 0 from two equal seeds would be no evidence."""
    spread = np.ptp(a - b) if paired else np.ptp(a) + np.ptp(b)
    return bool(spread > 1e-12 * max(np.abs(a).max(), np.abs(b).max()))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's step-down adjustment. A NaN is no test: it stays NaN and does not count."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted
