"""Which settings the diagnostics page shows, and which of them share their panels."""

from typing import NamedTuple

from jaxdsa.analysis.captions import listing
from jaxdsa.analysis.curves import LEARN, Curves
from jaxdsa.analysis.figures.view import MAX_LINES, spread
from jaxdsa.analysis.study import Setting, Study, group_by

MAX_SETTINGS = 32
# The losses of Q-learners and of actor-critics have nothing in common, so they get separate panels.
_FAMILIES = (f"{LEARN}td_error", f"{LEARN}approx_kl")


class Group(NamedTuple):
    columns: dict[Setting, set[str]]  # what each setting logs

    @property
    def title(self) -> str:
        return f"{listing(s.label for s in self.columns)} on {listing(s.task for s in self.columns)}"


def groups_of(study: Study, curves: Curves) -> tuple[list[Group], list[str]]:
    """Groups of up to MAX_LINES, which keep a method's sweep on one task together, and notes on the rest."""
    logged = _logged(study, curves)
    shown, notes = _shown([setting for setting in logged if logged[setting]])
    groups: list[list[Setting]] = []
    for family in group_by(shown, lambda s: tuple(name in logged[s] for name in _FAMILIES)).values():
        groups.append([])
        for sweep in group_by(family, lambda s: (s.task, s.label)).values():
            for start in range(0, len(sweep), MAX_LINES):
                part = sweep[start : start + MAX_LINES]
                if len(groups[-1]) + len(part) > MAX_LINES:
                    groups.append([])
                groups[-1] += part
    return [Group({setting: logged[setting] for setting in group}) for group in groups], notes


def _logged(study: Study, curves: Curves) -> dict[Setting, set[str]]:
    """A column is empty for the methods that do not log it, but also for runs that broke at once."""
    found = {setting: curves.diagnostics(setting) for setting in study.settings}
    for method in group_by(study.settings, lambda s: s.label).values():
        usual = set().union(*(found[setting] for setting in method))
        for setting in method:
            if curves.recorded(setting.diverged_runs) and not len(setting.runs):
                found[setting] = usual or {f"{LEARN}loss"}.intersection(curves.names)
    return found


def _shown(settings: list[Setting]) -> tuple[list[Setting], list[str]]:
    """Unlike a figure of results, this page is about the failures, beside something to compare them with."""
    if len(settings) <= MAX_SETTINGS:
        return settings, []
    kinds = group_by(settings, lambda s: bool(s.statuses["diverged"] or s.no_better_than_random))
    failing, healthy = kinds.get(True, []), kinds.get(False, [])
    n_failing = min(len(failing), max(MAX_SETTINGS // 2, MAX_SETTINGS - len(healthy)))
    kept = {*spread(failing, n_failing, "")[0], *spread(healthy, MAX_SETTINGS - n_failing, "")[0]}
    note = (
        f"Shown: {n_failing} of the {len(failing):,} settings that diverged or are no better than Random, "
        f"and {len(kept) - n_failing} of the {len(healthy):,} others, evenly spaced. curves.parquet has all."
    )
    return [setting for setting in settings if setting in kept], [note]
