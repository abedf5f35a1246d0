"""Random's score on a task, and the rule for a method that is no better. See docs/reports.md."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

MARK = "no better than Random"
# A policy that plays at random leads by this many standard errors once in a hundred times.
STANDARD_ERRORS = 2.33
# With this many, the seeds of the method `random` show the noise of an evaluation well enough.
_SEEDS_FOR_NOISE = 8


class RandomScore(NamedTuple):
    """On the task's main metric, in evaluation."""

    mean: float
    error: float  # the standard error of `mean`
    noise: float | None  # the standard deviation of one seed's score, if it is known
    sign: int  # scores times this are better when higher
    sure_lead: float  # half the way to the task's best exact value; no noise explains that much
    source: str
    cost: float  # the mean of the task's cost_metric, or NaN

    def leads(self, scores: np.ndarray) -> np.ndarray:
        return self.sign * (scores - self.mean)

    def is_unbeaten_by(self, scores: np.ndarray) -> bool:
        """Whether the mean of these seeds leads by no more than luck could give Random itself."""
        leads = self.leads(scores)
        noise = scores.std(ddof=int(len(scores) > 1)) if self.noise is None else self.noise
        # Only the seeds below Random widen the margin: one that solves the task is no reason for doubt.
        variance = max(noise**2, 2 * np.mean(np.minimum(leads, 0) ** 2))
        margin = STANDARD_ERRORS * math.sqrt(variance / len(scores) + self.error**2)
        rounding = 1e-6 * abs(self.mean)
        return bool(leads.mean() <= min(margin, self.sure_lead) + rounding)

    def decides(self, scores: np.ndarray) -> bool:
        """Whether measuring random play would leave the verdict on these seeds as it is."""
        if self.source == "exact" and not 0 < self.leads(scores).mean() <= self.sure_lead:
            return True
        return self.noise is not None and self.error <= self.noise / math.sqrt(_SEEDS_FOR_NOISE)


def random_score(info: Mapping[str, Any], seeds: np.ndarray, cost: float) -> RandomScore | None:
    """The most precise of the exact value, the measured one, and `seeds`: those of the method `random`."""
    metric, play = info["main_metric"], info.get("random_play")
    sign = -1 if metric in info["lower_is_better"] else 1
    exact = info["exact"].get("Random", {})
    noise = None
    if play:
        noise = play["deviation"] / math.sqrt(info["eval_episodes"])
    elif len(seeds) >= (_SEEDS_FOR_NOISE if metric in exact else 2):
        noise = seeds.std(ddof=1)
    found = []
    if metric in exact:
        found.append((0.0, exact[metric], "exact", exact.get(info["cost_metric"], math.nan)))
    if play:
        error = play["deviation"] / math.sqrt(play["episodes"])
        played_cost = math.nan if play["cost"] is None else play["cost"]
        found.append((error, play["mean"], f"over {play['episodes']:,} episodes", played_cost))
    if len(seeds):
        found.append(((noise or 0) / math.sqrt(len(seeds)), seeds.mean(), "as run here", cost))
    if not found:
        return None
    error, mean, source, cost = min(found, key=lambda each: each[0])
    others = (values for name, values in info["exact"].items() if name != "Random" and metric in values)
    gap = max((sign * (values[metric] - mean) for values in others), default=0)
    return RandomScore(mean, error, noise, sign, gap / 2 if gap > 0 else math.inf, source, cost)
