"""The tables of a study: means, robust statistics, and the best setting of each method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxdsa.analysis import captions, selection
from jaxdsa.analysis.random_score import MARK
from jaxdsa.analysis.statistics import RESAMPLES, SEEDS_TO_BOOTSTRAP, Estimate, iqm_intervals
from jaxdsa.analysis.study import PHASES, Condition, Setting, Study
from jaxdsa.analysis.table import MISSING, Cell, Row, Table, show_interval, show_number

MEANS = "Mean ± 95% t interval over seeds."
# With no threshold given, a seed succeeds if it comes this close to the task's known solution.
_SOLUTION, _NEAR = "Best fixed assignment", 0.95


def means_table(study: Study, phase: str, metrics: Sequence[str], name: str) -> Table:
    sections = {
        c.name: [Row(mean_cells(s, phase, metrics)) for s in c.settings] + exact_rows(c, phase, metrics)
        for c in study.conditions
    }
    caption = [MEANS, *captions.units(study, metrics), *captions.protocol(study, phase)]
    return Table(name, title(study, PHASES[phase]), ["method", "seeds", *metrics], sections, caption)


def headline_table(study: Study) -> Table:
    table = means_table(study, study.phase, study.headline, PHASES[study.phase])
    if selection.has_choice(study) and study.measured("eval") and not selection.can_pick(study):
        table.caption.append("No best setting is picked, since there are no scores from training to pick on.")
    return table


def further_tables(study: Study) -> list[Table]:
    """The means that the headline table leaves out: the other phase, and the other metrics."""
    tables = []
    for phase, name in PHASES.items():
        measured = study.measured(phase)
        if measured and phase != study.phase:
            tables.append(means_table(study, phase, study.headline, name))
        if others := [metric for metric in measured if metric not in study.headline]:
            table = means_table(study, phase, others, f"{name}-other-metrics")
            tables.append(replace(table, title=f"{table.title}, other metrics"))
    return tables


def robust_table(study: Study, threshold: float | None) -> Table:
    metrics = [study.metric, *study.companions]
    iqms = iter(iqm_intervals([s.sample(f"{study.phase}_{m}") for s in study.settings for m in metrics]))
    sections, has_threshold = {}, False
    for condition in study.conditions:
        level = _default_threshold(study, condition) if threshold is None else threshold
        has_threshold |= level is not None
        rows = []
        for setting in condition.settings:
            cells = identity_cells(setting)
            for metric in metrics:
                cells[metric] = estimate_cell(next(iqms), f"{study.phase}_{metric}", "iqm")
            rows.append(Row(cells if level is None else cells | _reach_cells(study, setting, level)))
        sections[condition.name] = rows + exact_rows(condition, study.phase, metrics, "iqm")
    columns = ["method", "seeds", *metrics]
    caption = [f"Interquartile mean [95% percentile bootstrap interval, {RESAMPLES:,} resamples] over seeds."]
    if any(1 < len(setting.seeds) < SEEDS_TO_BOOTSTRAP for setting in study.settings):
        caption.append(f"Below {SEEDS_TO_BOOTSTRAP} seeds it is widened to the trimmed mean's t interval.")
    if has_threshold:
        columns += ["threshold", "reached"]
        side = "at least" if study.sign > 0 else "at most"
        default = f", {_NEAR:.0%} of the {_SOLUTION.lower()}" if threshold is None else ""
        caption.append(f"Reached: seeds whose {study.metric} is {side} the threshold{default}.")
        caption.append("A diverged seed counts as a miss.")
    caption += [*captions.units(study, metrics), *captions.protocol(study, study.phase)]
    return Table("robust", title(study, "interquartile means"), columns, sections, caption)


def _default_threshold(study: Study, condition: Condition) -> float | None:
    solution = condition.exact_values(study.phase, study.metric).get(_SOLUTION)
    return _NEAR * solution if solution and study.metric == study.info["main_metric"] else None


def _reach_cells(study: Study, setting: Setting, level: float) -> dict[str, Cell]:
    sample = setting.sample(study.column)
    reached = int(np.sum(study.sign * sample >= study.sign * level))
    finished = int(np.isfinite(sample).sum()) + setting.statuses["diverged"]
    share = reached / finished if finished else np.nan
    text = f"{reached}/{finished} ({share:.0%})" if finished else MISSING
    return {
        "threshold": Cell(show_number(level), {"threshold": level}),
        "reached": Cell(text, {"reached": reached, "reached_share": share}),
    }


def best_table(study: Study) -> Table:
    sections, bases = {}, set()
    for condition in study.conditions:
        rows = []
        for pick in selection.best_settings(study, condition):
            bases.add(pick.basis)
            if pick.setting is None:
                name = Cell(f"{pick.label}: {pick.why_none}", {"method": pick.label})
                rows.append(Row({"method": name}))
                continue
            basis = f"{pick.basis}, best of {pick.n_settings}" if pick.n_settings > 1 else pick.basis
            cell = Cell(basis, {"score": pick.basis, "settings_tried": pick.n_settings})
            rows.append(Row(mean_cells(pick.setting, study.phase, study.headline) | {"score": cell}))
        sections[condition.name] = rows + exact_rows(condition, study.phase, study.headline)
    meanings = {
        selection.HELD_OUT: f"picked by {study.metric} on the first half of the seeds, scored on the rest",
        selection.SELECTED: "too few seeds to split, so picked and scored on all, which flatters it",
    }
    caption = [
        MEANS,
        *(f"{basis.capitalize()}: {text}." for basis, text in meanings.items() if basis in bases),
    ]
    caption += picking_rules(study)
    caption += [*captions.units(study, study.headline), *captions.protocol(study, study.phase)]
    columns = ["method", "seeds", *study.headline, "score"]
    return Table("best", title(study, "best setting of each method"), columns, sections, caption)


def picking_rules(study: Study) -> list[str]:
    rules = {
        "Where evaluation is held out, a setting is picked by its scores in training alone.": (
            selection.picking_phase(study, study.settings) != study.phase
        ),
        "A setting with a diverged run is never picked.": any(s.statuses["diverged"] for s in study.settings),
        "A setting that is over its limit is best only if all are.": any(
            s.over_limit for s in study.settings
        ),
        f"A lead that costs {captions.either(study.prices)} does not count.": bool(study.prices),
    }
    return [rule for rule, applies in rules.items() if applies]


def title(study: Study, subject: str) -> str:
    return f"{study.conditions[0].name if len(study.conditions) == 1 else study.env}: {subject}"


def identity_cells(setting: Setting) -> dict[str, Cell]:
    n, statuses = len(setting.seeds), setting.statuses
    missing = captions.not_ok(statuses)
    mark = {"over_limit": setting.over_limit} if setting.cost_limit else {}
    if setting.no_better_than_random is not None:
        mark["no_better_than_random"] = setting.no_better_than_random
    name = setting.marked(setting.name) + f" ({MARK})" * bool(setting.no_better_than_random)
    return {
        "method": Cell(name, {"method": setting.label, **setting.values, **mark}),
        "seeds": Cell(
            f"{n} ({missing})" if missing else str(n),
            {"seeds": n, "seeds_not_ok": statuses.total() - statuses["ok"]},
        ),
    }


def mean_cells(setting: Setting, phase: str, metrics: Sequence[str]) -> dict[str, Cell]:
    cells = identity_cells(setting)
    for metric in metrics:
        column = f"{phase}_{metric}"
        cells[metric] = estimate_cell(setting.mean(column), column)
    return cells


def estimate_cell(estimate: Estimate, column: str, kind: str = "mean") -> Cell:
    data = dict(zip((f"{column}_{kind}", f"{column}_low", f"{column}_high"), estimate, strict=True))
    return Cell(show_interval(estimate, symmetric=kind == "mean"), data)


def exact_rows(condition: Condition, phase: str, metrics: Sequence[str], kind: str = "mean") -> list[Row]:
    rows = []
    for name, values in condition.exact(phase).items():
        known = [metric for metric in metrics if metric in values]
        if known:
            identity = {"method": name, "exact": True, **condition.settings[0].task_values}
            cells = {m: Cell(show_number(values[m]), {f"{phase}_{m}_{kind}": values[m]}) for m in known}
            rows.append(Row({"method": Cell(name, identity), "seeds": Cell("exact"), **cells}, exact=True))
    return rows
