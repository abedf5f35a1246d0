"""Choosing a method's best swept setting without flattering it."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from jaxdsa.analysis.prices import is_worse
from jaxdsa.analysis.study import COST_NOISE, Condition, Setting, Study, group_by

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
    why_none: str = "no setting qualifies"


def has_choice(study: Study) -> bool:
    """Whether some method was run with several settings in one condition."""
    return any(len({s.label for s in c.settings}) < len(c.settings) for c in study.conditions)


def best_settings(study: Study, condition: Condition) -> list[Pick]:
    """One pick for each method."""
    methods = group_by(condition.settings, lambda setting: setting.label)
    return [_pick(study, label, settings) for label, settings in methods.items()]


def picking_phase(study: Study, settings: list[Setting]) -> str:
    """What is held out from training is held out from picking too."""
    return "train" if any(setting.info["held_out"] for setting in settings) else study.phase


def can_pick(study: Study) -> bool:
    """Policies that were scored again on held-out data come without scores of their training."""
    return has_choice(study) and any(
        f"{picking_phase(study, [setting])}_{study.metric}" in setting.scores for setting in study.settings
    )


def _pick(study: Study, label: str, settings: list[Setting]) -> Pick:
    if len(settings) == 1:
        return Pick(label, settings[0], UNSWEPT, 1)
    phase = picking_phase(study, settings)
    scores = {s: s.by_seed(f"{phase}_{study.metric}") for s in settings if not s.statuses["diverged"]}
    candidates = [setting for setting in scores if scores[setting]]
    if not candidates:
        return Pick(label, None, SELECTED, len(settings))
    keeping = [setting for setting in candidates if not setting.over_limit]
    if keeping and not any(setting.info["held_out"] for setting in settings):
        candidates = keeping

    shared = sorted(set.intersection(*(set(scores[setting]) for setting in candidates)))
    basis, picking = (
        (HELD_OUT, shared[: len(shared) // 2]) if len(shared) >= SEEDS_TO_SPLIT else (SELECTED, [])
    )
    best = _best(study, phase, {setting: picking or list(scores[setting]) for setting in candidates}, scores)
    if best.over_limit and keeping:  # to take another instead would be to pick on the held-out data
        why = f"no best, since {best.name} was picked in training and is over its limit"
        return Pick(label, None, basis, len(settings), why)
    return Pick(label, best.only(~np.isin(best.seeds, picking)), basis, len(settings))


def _best(
    study: Study,
    phase: str,
    seeds: Mapping[Setting, list[int]],
    scores: Mapping[Setting, Mapping[int, float]],
) -> Setting:
    """Of those nearest to their cost limit, the best that pays no price for its lead over another."""
    # Evaluation has already vouched for a setting that keeps its limit, unless it is held out.
    excess = {s: _excess(s, phase, seeds[s]) if s.over_limit or s.info["held_out"] else 0 for s in seeds}
    least = min(excess.values())
    score = {s: study.sign * fmean(scores[s][seed] for seed in seeds[s]) for s in seeds if excess[s] == least}
    ranked = sorted(score, key=score.__getitem__, reverse=True)
    if not study.prices:
        return ranked[0]
    best = ranked[-1]
    rivals: dict[str, Setting] = {}  # for each price, who does best on it among those ranked lower
    for setting in reversed(ranked):
        seen = setting.only(np.isin(setting.seeds, seeds[setting]))
        if not any(is_worse(study, phase, price, seen, rival) for price, rival in rivals.items()):
            best = setting
        for price in study.prices:
            ours, theirs = (each.mean(f"{phase}_{price}").value for each in (seen, rivals.get(price, seen)))
            if study.sign_of(price) * (ours - theirs) >= 0:
                rivals[price] = seen
    return best


def _excess(setting: Setting, phase: str, seeds: list[int]) -> float:
    """By what share the cost is clearly over its limit. During training it swings about the limit."""
    if not setting.cost_limit:
        return 0
    costs = setting.by_seed(f"{phase}_{setting.info['cost_metric']}")
    cost = fmean(costs.get(seed, 0) for seed in seeds)
    return max(cost / setting.cost_limit - 1 - COST_NOISE, 0)
