"""Which settings a figure shows when there are too many to show all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from jaxdsa.analysis import selection
from jaxdsa.analysis.study import Condition, Setting, Study, group_by, show_name
from jaxdsa.analysis.tables import picking_rules

MAX_PANELS = 9
# Past this many lines a method is represented by its best setting; past MAX_METHODS, methods are left out.
MAX_LINES = 8
MAX_METHODS = 32

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    """For each panel, the settings to draw by the name in the legend, and what was left out."""

    panels: list[tuple[Condition, dict[str, Setting]]]
    notes: list[str]

    @property
    def labels(self) -> dict[str, str]:
        return {name: setting.label for _, lines in self.panels for name, setting in lines.items()}

    def title(self, setting: Setting) -> str:
        return setting.marked(f"{setting.task}: {setting.name}" if len(self.panels) > 1 else setting.name)


def leading_view(study: Study, max_lines: int) -> View:
    measured = [c for c in study.conditions if any(study.column in s.scores for s in c.settings)]
    conditions, notes = spread(measured, MAX_PANELS, "tasks")
    panels = [{s.marked(s.name): s for s in condition.settings} for condition in conditions]
    if len({name for lines in panels for name in lines}) > max_lines and selection.can_pick(study):
        panels = [_best_lines(study, condition) for condition in conditions]
        notes.append(
            "A method with several settings is shown at its best one in each task: on seeds that did not "
            "pick it (held out), or with too few seeds on those that did (selected)."
        )
        notes += picking_rules(study)
    names = list(dict.fromkeys(name for lines in panels for name in lines))
    shown, left_out = spread(names, MAX_METHODS, "methods")
    panels = [{n: s for n, s in lines.items() if n in shown and study.column in s.scores} for lines in panels]
    return View([pair for pair in zip(conditions, panels, strict=True) if pair[1]], notes + left_out)


def variant_view(study: Study) -> View:
    def title(setting: Setting) -> str:
        name = show_name(setting.label, {k: v for k, v in setting.method_values.items() if k != "variant"})
        return name if len(study.conditions) == 1 else f"{name}, {setting.task}"

    named = [s for s in study.settings if "variant" in s.values and study.column in s.scores]
    groups, notes = spread(list(group_by(named, title).items()), MAX_PANELS, "methods")
    shown, left_out = spread(list(group_by(named, lambda s: s.values["variant"])), MAX_METHODS, "variants")
    panels = [
        (
            Condition(name, group),
            {s.marked(s.values["variant"]): s for s in group if s.values["variant"] in shown},
        )
        for name, group in groups
    ]
    return View(panels, notes + left_out)


def _best_lines(study: Study, condition: Condition) -> dict[str, Setting]:
    lines = {}
    for pick in selection.best_settings(study, condition):
        if pick.setting is not None:
            name = pick.setting.marked(pick.setting.name if len(study.conditions) == 1 else pick.label)
            lines[f"{name} (best, {pick.basis})" if pick.n_settings > 1 else name] = pick.setting
    return lines


def spread(items: Sequence[T], limit: int, noun: str) -> tuple[list[T], list[str]]:
    """At most `limit` items, evenly spaced so that scores play no part, and the note that says so."""
    if len(items) <= limit:
        return list(items), []
    kept = [items[round(index)] for index in np.linspace(0, len(items) - 1, limit)]
    return kept, [f"Shown: {limit} of {len(items):,} {noun}, evenly spaced. The tables have them all."]
