"""Cells become readings, in any layout: 1 for busy and 0 for free, or levels in dB. NaN is no reading."""

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import Rows
from jaxdsa.traces.levels import Histogram, as_levels
from jaxdsa.traces.marks import USUAL_MARKS, remove_marks
from jaxdsa.traces.recording import Request


class Readings:
    def __init__(self, request: Request, sample: np.ndarray | None = None) -> None:
        """A table gives a sample of its values, which may be 0 and 1."""
        self._request = request
        is_binary = sample is not None and _is_binary(sample[~np.isin(sample, self.marks)], request)
        self.histogram = None if is_binary else Histogram()

    @property
    def marks(self) -> tuple[float, ...]:
        return USUAL_MARKS if self._request.missing is None else self._request.missing

    def parse(self, rows: Rows, cells: np.ndarray, kept: list[int] | slice = slice(None)) -> np.ndarray:
        """The `kept` columns of `cells`. The others only count towards the noise floor."""
        rows.refuse_text(cells[..., kept])
        if self.histogram is None:
            return self._as_busy(rows, cells[..., kept])
        values = rows.values[cells]
        if self._request.missing:
            values[np.isin(values, self._request.missing)] = np.nan
        levels = as_levels(values, self._request.linear)
        self.histogram.add(levels)
        return levels[..., kept]

    def blank_marks(self, blocks: list[np.ndarray]) -> list[str]:
        """Once all is parsed, as only the other levels tell a mark from a level. Returns notes."""
        if self.histogram is None or self._request.linear or self._request.missing is not None:
            return []
        notes = []
        for low, high in remove_marks(self.histogram):
            count, example = 0, 0.0
            for block in blocks:
                is_mark = (block >= low) & (block <= high)
                if is_mark.any():
                    count, example = count + int(is_mark.sum()), block.flat[is_mark.argmax()]
                    block[is_mark] = np.nan
            if count:
                notes.append(f"Took {example:g} for no reading, {count:,} times. --missing none keeps it.")
        return notes

    def _as_busy(self, rows: Rows, cells: np.ndarray) -> np.ndarray:
        values = rows.values[cells]
        is_other = (values != 0) & (values != 1) & ~np.isnan(values)
        if is_other.any():
            rows.refuse_cells(
                cells[is_other][~np.isin(values[is_other], self.marks)],
                "is neither 0 nor 1. Correct it, give it to --missing if it stands for no reading, "
                "pick columns with --channels, or for levels omit --one-means.",
            )
            values[is_other] = np.nan
        return values if self._request.one_means == "busy" else 1 - values


def _is_binary(sample: np.ndarray, request: Request) -> bool:
    """A table that is mostly 0 and 1 counts, so that a stray 2 is refused and not read as a level."""
    values = sample[~np.isnan(sample)]
    share = np.isin(values, (0, 1)).mean() if values.size else 0.0
    if request.one_means:
        if request.threshold is not None or request.linear:
            raise ConfigError(
                "--one-means is for 0 and 1, --threshold and --linear for levels. Give one kind."
            )
        return True
    if share == 1 or (share > 0.5 and request.threshold is None and not request.linear):
        raise ConfigError(
            "It is a table of 0 and 1, which does not say what 1 means. "
            "Add --one-means busy or --one-means free."
        )
    return False


def compact(block: np.ndarray) -> np.ndarray:
    """Whole numbers take two characters in the file, and should not take four bytes in memory."""
    with np.errstate(over="ignore"):
        half = block.astype(np.float16)
    return half if ((half == block) | np.isnan(block)).all() else block
