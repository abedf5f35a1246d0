"""The diagnostics page: what learners logged as `learn_*`, with a line for each setting."""

from dataclasses import dataclass

from jaxdsa.analysis import tables
from jaxdsa.analysis.curves import LEARN, Curves
from jaxdsa.analysis.diagnostics.groups import Group, groups_of
from jaxdsa.analysis.diagnostics.meanings import MEANINGS, USERS_OWN, Meaning
from jaxdsa.analysis.diagnostics.panel import Line, draw_panel, line_of
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.study import Study


@dataclass(frozen=True)
class Panel:
    column: str
    meaning: Meaning
    png: bytes


@dataclass(frozen=True)
class Section:
    """A few settings side by side. `legend` has each one's colour, symbol, name, seeds and score."""

    title: str
    metric: str
    legend: list[tuple[str, str, str, str, str]]
    panels: list[Panel]
    notes: list[str]


def diagnose(study: Study, curves: Curves) -> list[Section]:
    groups, notes = groups_of(study, curves)
    with canvas.style():
        return [_section(study, group, curves, notes * (group is groups[0])) for group in groups]


def _section(study: Study, group: Group, curves: Curves, notes: list[str]) -> Section:
    looks = [canvas.look(index) for index in range(len(group.columns))]
    metric, several_tasks = study.info["main_metric"], len({setting.task for setting in group.columns}) > 1
    legend = []
    for setting, look in zip(group.columns, looks, strict=True):
        name, seeds, score = (cell.text for cell in tables.mean_cells(setting, "eval", [metric]).values())
        name = f"{setting.task}: {name}" if several_tasks else name
        legend.append((look["color"], canvas.SYMBOLS[look["marker"]], name, seeds, score))

    logged = {column for columns in group.columns.values() for column in columns}
    known = {LEARN + name: meaning for name, meaning in MEANINGS.items() if LEARN + name in logged}
    meanings = {
        metric: Meaning(study.with_unit(metric), "During training, exploration included.", "", "linear")
    }
    meanings |= known | {
        column: Meaning(column.removeprefix(LEARN), USERS_OWN, "") for column in sorted(logged - known.keys())
    }
    panels = []
    for column, meaning in meanings.items():
        lines: list[Line] = [
            line_of(curves, setting, column, look)
            for (setting, columns), look in zip(group.columns.items(), looks, strict=True)
            if column in (metric, *columns)
        ]
        panels.append(Panel(column, meaning, draw_panel(lines, meaning.scale)))
    return Section(group.title, metric, legend, panels, notes)
