"""Choosing a method's best swept setting without flattering it."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from jaxdsa.analysis.study import Condition, Setting, Study, group_by

# Two seeds to pick with and two to score with, the fewest that give an interval.
SEEDS_TO_SPLIT = 4

HELD_OUT, SELECTED, UNSWEPT = "held out", "selected", "not swept"


@dataclass(frozen=True)
class Pick:
    """A method's best setting, holding only the seeds that it is scored on. None if no setting qualifies."""

    label: str
    setting: Setting | None
    basis: str
    n_settings: int


def has_choice(study: Study) -> bool:
    """Whether some method was run with several settings in one condition."""
    return any(len({s.label for s in c.settings}) < len(c.settings) for c in study.conditions)


def best_settings(study: Study, condition: Condition) -> list[Pick]:
    """One pick for each method."""
    methods = group_by(condition.settings, lambda setting: setting.label)
    return [_pick(study, label, settings) for label, settings in methods.items()]


def _pick(study: Study, label: str, settings: list[Setting]) -> Pick:
    if len(settings) == 1:
        return Pick(label, settings[0], UNSWEPT, 1)
    scores = {s: s.by_seed(study.column) for s in settings if not s.statuses["diverged"]}
    candidates = [setting for setting in scores if scores[setting]]
    if not candidates:
        return Pick(label, None, SELECTED, len(settings))
    shared = sorted(set.intersection(*(set(scores[setting]) for setting in candidates)))
    if len(shared) < SEEDS_TO_SPLIT:
        best = max(candidates, key=lambda setting: study.sign * setting.mean(study.column).value)
        return Pick(label, best, SELECTED, len(settings))
    picking = shared[: len(shared) // 2]
    best = max(candidates, key=lambda setting: study.sign * fmean(scores[setting][seed] for seed in picking))
    return Pick(label, best.only(~np.isin(best.seeds, picking)), HELD_OUT, len(settings))
