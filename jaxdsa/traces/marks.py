"""Numbers that stand for no reading, such as a receiver's -128, told from the levels around them."""

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.levels import LEVELS, MIN_MARGIN_DB, Histogram

# The ends of the integer types, what loggers write, and the not-a-number of SCPI instruments.
USUAL_MARKS = (-32_768, -9_999, -999, -255, -128, -127, 127, 255, 999, 9_999, 32_767, 65_535, 9.91e37)
CLEARLY_DBM = -30
_HIGHEST_DBM = 60  # a kilowatt
_NOISE_DBM = -80  # a floor under this is noise, and not a weak signal
_APART_DB = 10


def remove_marks(histogram: Histogram) -> list[tuple[float, float]]:
    """Takes them out of the histogram, and returns each as a range of levels."""
    marks: list[tuple[float, float]] = []
    if histogram.counts[LEVELS < CLEARLY_DBM].any() and histogram.counts[LEVELS >= _HIGHEST_DBM].any():
        marks.append((_HIGHEST_DBM, np.inf))
        histogram.counts[LEVELS >= _HIGHEST_DBM] = 0
    for end, is_mark in ((0, _is_low_mark), (-1, _is_high_mark)):
        while len(used := np.flatnonzero(histogram.counts)) > 1:
            level, rest = LEVELS[used[end]], Histogram(histogram.counts.copy())
            rest.counts[used[end]] = 0
            if level % 1 or not is_mark(level, histogram.counts[used[end]], rest):
                break
            marks.append((level - 0.005, level + 0.005))
            histogram.counts = rest.counts
    return marks


def _is_low_mark(level: float, count: int, rest: Histogram) -> bool:
    """Nothing lies far under the noise. But a receiver may also report all of its noise as one level."""
    others = LEVELS[rest.counts > 0]
    if level in USUAL_MARKS:  # real noise that reaches it has the levels next to it as well
        return others[others > -127].min(initial=np.inf) - level > 4
    if others[0] - level < _APART_DB or count < 2 or np.count_nonzero(others < others[0] + _APART_DB) < 3:
        return False
    floor, margin = rest.noise_floor_and_margin()
    signs_of_noise = (floor <= _NOISE_DBM) + int(margin == MIN_MARGIN_DB and others[-1] > floor + _APART_DB)
    if signs_of_noise == 1:
        raise ConfigError(
            f"{count:,} cells are exactly {level:g}, far under all others. Add --missing {level:g} if that "
            "stands for no reading, or --missing none if it is the receiver's lowest level."
        )
    return signs_of_noise == 2


def _is_high_mark(level: float, count: int, rest: Histogram) -> bool:
    """An exact 0, far above both the noise and the signals."""
    highest = LEVELS[rest.counts > 0][-1]
    return level == 0 and count > 1 and sum(rest.noise_floor_and_margin()) < highest < -2 * _APART_DB
