"""Levels in dB: which are readings, and the threshold that their noise floor suggests."""

import dataclasses

import numpy as np

from jaxdsa.errors import ConfigError

# Thermal noise is -174 dBm/Hz, so a value such as -999 is a logger's mark for no reading.
LIMIT_DB = 200
MIN_MARGIN_DB, MAX_MARGIN_DB = 6.0, 10.0
_STEPS_PER_DB = 100
LEVELS = np.arange(-LIMIT_DB * _STEPS_PER_DB, LIMIT_DB * _STEPS_PER_DB + 1) / _STEPS_PER_DB


def as_levels(values: np.ndarray, linear: bool) -> np.ndarray:
    """float32 dB, and NaN for what is missing."""
    with np.errstate(all="ignore"):
        levels = (10 * np.log10(values) if linear else values).astype(np.float32)
    levels[(levels <= -LIMIT_DB) | np.isinf(levels)] = np.nan
    return levels


@dataclasses.dataclass
class Histogram:
    """Of every level in a file, so that the choice of band or channels does not move the threshold."""

    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(len(LEVELS), np.int64))

    def add(self, levels: np.ndarray) -> None:
        known = np.minimum(levels[~np.isnan(levels)], LIMIT_DB)
        steps = np.rint((known + LIMIT_DB) * _STEPS_PER_DB).astype(np.intp)
        self.counts += np.bincount(steps, minlength=len(LEVELS))

    def check_is_db(self, threshold: float | None) -> None:
        """Linear power read as dB would leave every channel free, or under a threshold in dB, busy."""
        lowest, median = _quantile(self.counts, 0), _quantile(self.counts, 0.5)
        if lowest >= 0 and not 1 <= median < LIMIT_DB and (threshold is None or threshold < 0):
            raise ConfigError(
                "Its values do not look like dB. Add --linear if they are linear power, "
                "or give a --threshold in their own unit."
            )

    def noise_floor_and_margin(self) -> tuple[float, float]:
        """The noise starts as the quietest tenth, and takes in all within the margin of its median.

        The file's own median is a signal in a band that is mostly busy, and a low quantile lies far under
        noise that was not averaged. Such noise also spreads, so it gets a wider margin.
        """
        top = _quantile(self.counts, 0.1)
        while True:
            noise = np.where(top >= LEVELS, self.counts, 0)
            floor = _quantile(noise, 0.5)
            deviation = floor - _quantile(noise, 0.16)  # from the lower side, where there are no signals
            margin = np.clip(3 * deviation, MIN_MARGIN_DB, MAX_MARGIN_DB)
            if floor + margin <= top:
                return round(float(floor), 1), round(float(margin), 1)
            top = floor + margin


def _quantile(counts: np.ndarray, share: float) -> float:
    total = counts.cumsum()
    return LEVELS[np.searchsorted(total, max(share * total[-1], 1)).clip(max=len(LEVELS) - 1)]
