"""The plan as printed before a run, with what makes a slip visible, and the totals printed after it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxdsa.compute import hosts
from jaxdsa.compute.blocks import block_bytes
from jaxdsa.experiments.runner.live import logged_runs
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.runner.schedule import Block, label_of, runs_of
from jaxdsa.store.facts import spell

_MOST_LINES = 24


def describe_plan(
    plan: Plan, groups: list[list[Block]], directory: Path, with_memory: bool, loggers: Sequence[str] = ()
) -> str:
    """Working out memory traces each shape again, so only a dry run waits for it."""
    n_runs = len(plan.settings) * len(plan.seeds)
    finished = n_runs - sum(len(runs_of(group)) for group in groups)
    runs = f"{_count(n_runs, 'run')}: {_count(len(plan.settings), 'setting')} × {_seeds(plan.seeds)}"
    devices = Counter(device.device_kind for device in jax.devices())
    where = ", ".join(_count(n, f"{kind} device") for kind, n in devices.items())
    code = [path for path, content in plan.code_contents.items() if content.data is not None]
    copies = [*sorted(map(str, plan.files)), *code, *(f"policies of {name}" for name in plan.start_folders)]
    logged = f"{len(logged_runs(plan)):,} of {_count(n_runs, 'run')}"
    sections = {
        "Runs": [runs + (f"; {finished:,} already finished" if finished else "")],
        "Tasks": _first(_tasks(plan)),
        "Methods": _first(_changed_methods(plan)),
        "Start": _first(_starts(plan)),
        "Sweeps": [f"{name} = {', '.join(_swept_values(plan, name)):.200}" for name in plan.swept],
        "Work": [f"{_count(len(groups), 'compilation')} on {where}"],
        "": [_group(group, with_memory) for group in groups[:_MOST_LINES]] + _more(groups),
        "Copies": [f"{', '.join(copies):.200}"] if copies else [],
        "Logs": [f"{' and '.join(loggers)}, for {logged}"] if loggers else [],
        "Output": [str(directory)],
        "Hosts": [f"{hosts.count()}, which share the work"] if hosts.count() > 1 else [],
    }
    return "\n".join(
        f"{'' if number else title:8}{line}"
        for title, lines in sections.items()
        for number, line in enumerate(lines)
    )


def describe_totals(totals: dict[str, float]) -> str:
    rate = totals["steps"] / totals["run_seconds"]
    return (
        f"Trained {totals['steps']:,.0f} steps in {totals['run_seconds']:,.1f} s ({rate:,.0f} steps/s). "
        f"Compiling took {totals['compile_seconds']:,.1f} s, evaluating "
        f"{totals['evaluation_seconds']:,.1f} s and saving {totals['saving_seconds']:,.1f} s."
    )


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _more(items: list) -> list[str]:
    return [f"and {len(items) - _MOST_LINES:,} more"] if len(items) > _MOST_LINES else []


def _first(lines: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    return distinct[:_MOST_LINES] + _more(distinct)


def _seeds(seeds: list[int]) -> str:
    if len(seeds) == 1:
        hint = f"; for {seeds[0]} seeds write n_seeds={seeds[0]}" if 1 < seeds[0] <= 10_000 else ""
        return f"1 seed (seed {seeds[0]}{hint})"
    if seeds == list(range(len(seeds))):
        return f"{len(seeds):,} seeds (0 to {seeds[-1]})"
    return f"{len(seeds):,} seeds ({', '.join(map(str, seeds[:8]))}{', ...' if seeds[8:] else ''})"


def _tasks(plan: Plan) -> Iterator[str]:
    for setting in plan.settings:
        cells = setting.record.cells.model_dump()
        swept = [
            f"{key[4:]}={cells[key]}" for key in plan.swept if key[:4] == "env." and cells[key] is not None
        ]
        record = setting.record
        parts = [record.trained_on.description, spell(_unswept(plan, "env", record.task_changes))]
        if scored := record.scored_on:
            parts.append(", ".join(filter(None, [f"scored on {scored.description}", spell(scored.values)])))
        yield f"{' '.join([cells['env_label'], *swept])}: {'; '.join(filter(None, parts))}"


def _changed_methods(plan: Plan) -> Iterator[str]:
    for record in (setting.record for setting in plan.settings):
        if changes := _unswept(plan, "method", record.method_changes or {}):
            variant = getattr(record.cells, "variant", None)
            name = record.cells.method_label + (f" variant={variant}" if variant else "")
            yield f"{name} ({record.cells.preset}): {spell(changes)}"


def _starts(plan: Plan) -> Iterator[str]:
    for setting in plan.settings:
        if start := setting.record.start_from:
            yield f"{setting.label}: {start.folder}, setting {start.setting}, of {start.steps:,} steps"


def _unswept(plan: Plan, kind: str, changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if f"{kind}.{name.lower()}" not in plan.swept}


def _swept_values(plan: Plan, name: str) -> list[str]:
    values = (getattr(setting.record.cells, name) for setting in plan.settings)
    return list(dict.fromkeys(str(value) for value in values if value is not None))


def _group(group: list[Block], with_memory: bool) -> str:
    job, layout, runs = group[0].job, group[0].layout, runs_of(group)
    presets = "/".join(dict.fromkeys(run.setting.record.cells.preset for run in runs))
    text = f"{label_of(group):.60} ({presets}): {_count(len(runs), 'run')} of {job.steps_taken:,} steps"
    if job.pbt:
        text += f" (populations of {job.pbt.size:,})"
    if layout is None:
        return f"{text}, which will fail: its code raises an error"
    text += f", in {_count(len(group), 'block')} of {layout.width:,}"
    return f"{text}; memory {block_bytes(job, layout) / 2**20:,.1f} MiB" if with_memory else text
