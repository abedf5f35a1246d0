"""The diagnostics page: what learners logged as `learn_*`, with a line for each setting."""

from dataclasses import dataclass

from jaxdsa.analysis import tables
from jaxdsa.analysis.curves import LEARN, Curves
from jaxdsa.analysis.diagnostics.groups import Group, groups_of
from jaxdsa.analysis.diagnostics.meanings import MEANINGS, USERS_OWN, Meaning
from jaxdsa.analysis.diagnostics.panel import draw_panel, line_of
from jaxdsa.analysis.diagnostics.summaries import SUMMARIES, summarised
from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.study import Study


@dataclass(frozen=True)
class Panel:
    column: str
    meaning: Meaning
    png: bytes


@dataclass(frozen=True)
class Section:
    """A few settings side by side. The legend has a row for each: its colour, its symbol and its cells."""

    title: str
    headings: list[str]
    legend: list[tuple[str, str, list[str]]]
    panels: list[Panel]
    notes: list[str]


def diagnose(study: Study, curves: Curves) -> list[Section]:
    groups, notes = groups_of(study, curves)
    with canvas.style():
        return [_section(study, group, curves, notes * (group is groups[0])) for group in groups]


def _section(study: Study, group: Group, curves: Curves, notes: list[str]) -> Section:
    metric, looks = (
        study.info["main_metric"],
        {s: canvas.look(index) for index, s in enumerate(group.columns)},
    )
    rows = {s: [cell.text for cell in tables.mean_cells(s, "eval", [metric]).values()] for s in looks}
    if len({setting.task for setting in rows}) > 1:
        rows = {setting: [f"{setting.task}: {name}", *rest] for setting, (name, *rest) in rows.items()}
    headings, panels = ["method", "seeds", f"{metric} in evaluation"], []
    for column, meaning in _meanings(study, set().union(*group.columns.values())).items():
        having = [setting for setting in looks if column in (metric, *group.columns[setting])]
        lines = {setting: line_of(curves, setting, column, looks[setting]) for setting in having}
        panels.append(Panel(column, meaning, draw_panel(list(lines.values()), meaning.scale)))
        for heading, summary in SUMMARIES.get(column, {}).items():
            headings.append(heading)
            for setting, row in rows.items():
                row.append(summarised(lines.get(setting), summary))
    legend = [(look["color"], canvas.SYMBOLS[look["marker"]], rows[s]) for s, look in looks.items()]
    return Section(group.title, headings, legend, panels, notes)


def _meanings(study: Study, logged: set[str]) -> dict[str, Meaning]:
    """By column: the score, the built-in diagnostics, and then the user's own."""
    metric = study.info["main_metric"]
    score = Meaning(study.with_unit(metric), "During training, exploration included.", "", "linear")
    known = {LEARN + name: meaning for name, meaning in MEANINGS.items() if LEARN + name in logged}
    own = {name: Meaning(name.removeprefix(LEARN), USERS_OWN, "") for name in sorted(logged - known.keys())}
    return {metric: score} | known | own
