"""The few numbers that tell the common failures apart, for the legend. Each is read off a median line."""

from collections.abc import Callable

import numpy as np

from jaxdsa.analysis.curves import LEARN
from jaxdsa.analysis.diagnostics.panel import Line, show_short
from jaxdsa.analysis.table import MISSING

Summary = Callable[[np.ndarray, np.ndarray], str]  # from the steps and the values


def _peak(steps: np.ndarray, values: np.ndarray) -> str:
    return show_short(values.max())


def _late(steps: np.ndarray, values: np.ndarray) -> str:
    return show_short(np.median(values[len(values) * 3 // 4 :]))


def _collapse(steps: np.ndarray, entropy: np.ndarray) -> str:
    return f"step {steps[low][0]:,}" if (low := entropy < 0.1).any() else "never"


SUMMARIES: dict[str, dict[str, Summary]] = {
    f"{LEARN}td_error": {"peak TD error": _peak},
    f"{LEARN}q": {"late Q": _late},
    f"{LEARN}target_gap": {"late target lag": _late},
    f"{LEARN}entropy": {"entropy below 0.1": _collapse},
    f"{LEARN}approx_kl": {"peak KL": _peak},
}


def summarised(line: Line | None, summary: Summary) -> str:
    if line is None:
        return MISSING
    known = np.isfinite(line.median)
    if (line.broken & ~known).any():  # what came before would pass for the whole run
        return "NaN, ∞"
    return summary(line.steps[known], line.median[known]) if known.any() else MISSING
