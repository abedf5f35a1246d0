"""Published means beside ours, in training and in evaluation."""

import math

from jaxdsa.analysis import captions
from jaxdsa.analysis.statistics import Estimate
from jaxdsa.analysis.study import PHASES, Setting, Study
from jaxdsa.analysis.table import MISSING, Cell, Row, Table, show_number
from jaxdsa.analysis.tables import MEANS, estimate_cell, identity_cells, title

_PHASES = ("train", "eval")


def published_tables(study: Study) -> list[Table]:
    """A table for each metric that has published values, the reported one first."""
    found = [name for setting in study.settings for each in _published(setting) for name in each["means"]]
    metrics = sorted(dict.fromkeys(found), key=lambda name: name != study.metric)
    return [_table(study, metric) for metric in metrics]


def verdict(published: float, ours: Estimate) -> str:
    if math.isnan(ours.low):
        return MISSING
    return "inside" if ours.low <= published <= ours.high else "outside"


def _published(setting: Setting) -> list[dict]:
    return setting.info.get("published", [])


def _table(study: Study, metric: str) -> Table:
    companions = study.companions if metric == study.metric else []
    sections = {}
    for condition in study.conditions:
        rows = [
            _row(setting, each["source"], metric, each["means"][metric], companions)
            for setting in condition.settings
            for each in _published(setting)
            if metric in each["means"]
        ]
        if rows:
            sections[condition.name] = rows
    columns = ["method", "seeds", "source", "published"]
    columns += [name for phase in _PHASES for name in (PHASES[phase], f"in {phase}")]
    caption = [
        MEANS,
        "The published mean is inside or outside our interval; its own error is not counted.",
        "Training is the last quarter of a run, exploration included.",
        *(f"{name} is from evaluation." for name in companions),
        *captions.units(study, [metric]),
        *captions.protocol(study, "eval"),
    ]
    heading = title(study, f"published {metric}")
    return Table(f"published-{metric}", heading, [*columns, *companions], sections, caption)


def _row(setting: Setting, source: str, metric: str, published: float, companions: list[str]) -> Row:
    cells = identity_cells(setting)
    cells["source"] = Cell(source, {"source": source})
    cells["published"] = Cell(show_number(published), {f"published_{metric}": published})
    for phase in _PHASES:
        ours = setting.mean(column := f"{phase}_{metric}")
        cells[PHASES[phase]] = estimate_cell(ours, column)
        cells[f"in {phase}"] = Cell(verdict(published, ours), {f"{phase}_verdict": verdict(published, ours)})
    for name in companions:
        cells[name] = estimate_cell(setting.mean(f"eval_{name}"), f"eval_{name}")
    return Row(cells)
