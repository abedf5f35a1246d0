"""The results in other tools' formats: marl-eval's JSON and TensorBoard's event files."""

import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.study import Condition, Setting, Study, group_by
from jaxdsa.analysis.text import file_stem
from jaxdsa.errors import ConfigError

# marl-eval needs a value at every step, so curves are averaged over the first of these numbers of
# windows that leaves none empty.
_WINDOWS = (20, 10, 5, 2, 1)


def marl_eval(studies: list[Study], curves: Curves) -> tuple[bytes | None, list[str]]:
    """The JSON, if any run has a curve, and a note if runs had to be left out of it."""
    environments: dict[str, Any] = {}
    names: set[str] = set()
    left_out = 0
    for study in studies:
        tasks = {c.name: task for c in study.conditions if (task := _marl_eval_task(study, c, curves))}
        # Within an environment marl-eval wants the same algorithms, runs and steps, so unlike tasks part.
        for group in group_by(tasks, lambda name, tasks=tasks: _shape(tasks[name])).values():
            taken: set[str] = set()
            environments[_key(study.env, names)] = {_key(name, taken): tasks[name] for name in group}
        exported = sum(len(runs) for task in tasks.values() for runs in task.values())
        left_out += sum(len(setting.seeds) for setting in study.settings) - exported
    if not environments:
        return None, []
    note = f"marl-eval.json leaves out {left_out:,} finished runs: it needs as many seeds for every method."
    return json.dumps(environments, separators=(",", ":"), allow_nan=False).encode(), [note] * bool(left_out)


def _key(name: str, taken: set[str]) -> str:
    """marl-eval refuses commas, and lower-cases keys, which would merge two that differ only in case."""
    key = name.replace(",", ";")
    while key.lower() in taken:
        key += "'"
    taken.add(key.lower())
    return key


def _shape(task: dict[str, Any]) -> tuple:
    runs = next(iter(task.values()))
    run = next(iter(runs.values()))
    steps = tuple(step.get("step_count") for step in run.values())
    return frozenset(task), len(runs), steps, tuple(run["absolute_metrics"])


def _marl_eval_task(study: Study, condition: Condition, curves: Curves) -> dict[str, Any]:
    settings = [setting for setting in condition.settings if len(setting.seeds)]
    if not settings:
        return {}
    series = {}
    for metric in dict.fromkeys([*study.headline, "return"]):
        found = [curve for setting in settings if (curve := curves.of(setting, metric))]
        scored = all(np.isfinite(setting.sample(f"eval_{metric}")).all() for setting in settings)
        if scored and len(found) == len(settings) and all(np.isfinite(v).any(axis=1).all() for _, v in found):
            series[metric] = found
    if not series:
        return {}
    for n_windows in _WINDOWS:
        means = {metric: [_window_means(*c, n_windows) for c in found] for metric, found in series.items()}
        if all(np.isfinite(mean).all() for found in means.values() for mean in found):
            break
    step_counts = [settings[0].row["steps"] * (window + 1) // n_windows for window in range(n_windows)]
    n_runs = min(len(setting.seeds) for setting in settings)
    taken: set[str] = set()
    return {
        _key(setting.name, taken): {
            f"seed_{setting.seeds[run]}": _marl_eval_run(
                step_counts,
                {metric: _rounded(found[index][run]) for metric, found in means.items()},
                {metric: [setting.sample(f"eval_{metric}")[run]] for metric in means},
            )
            for run in range(n_runs)
        }
        for index, setting in enumerate(settings)
    }


def _marl_eval_run(step_counts: list[int], curves: dict[str, list], final: dict[str, list]) -> dict[str, Any]:
    # zip(curve) gives 1-tuples, which become JSON lists and spare the garbage collector a million lists.
    rows = zip(step_counts, *map(zip, curves.values()), strict=True)
    names = ["step_count", *curves]
    steps = {f"step_{index}": dict(zip(names, row, strict=True)) for index, row in enumerate(rows, start=1)}
    return steps | {"absolute_metrics": final}


def _rounded(values: np.ndarray) -> list[float]:
    """To six digits of the largest, which halves the file."""
    return values.round(5 - math.floor(math.log10(np.abs(values).max() or 1))).tolist()


def _window_means(steps: np.ndarray, values: np.ndarray, n_windows: int) -> np.ndarray:
    """[seeds, points] averaged into [seeds, windows] of equal length; NaN where a window has no value."""
    window = np.maximum(np.ceil(steps / steps[-1] * n_windows - 1e-9) - 1, 0)
    member = (window[:, None] == np.arange(n_windows)).astype(float)
    present = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (np.where(present, values, 0) @ member) / (present @ member)


def tensorboard_logs(studies: list[Study], curves: Curves) -> dict[str, bytes]:
    """An event file for each run, by its path: `train/*` along the curve and `eval/*` at the end."""
    logs = {}
    tasks: set[str] = set()
    for study in studies:
        for condition in study.conditions:
            task, methods = file_stem(condition.name, tasks), set[str]()
            for setting in condition.settings:
                folder = f"tensorboard/{task}/{file_stem(setting.name, methods)}"
                for seed, events in zip(setting.seeds, _event_files(study, setting, curves), strict=True):
                    logs[f"{folder}/seed-{int(seed)}/events.out.tfevents.jaxdsa"] = events
    return logs


def _event_files(study: Study, setting: Setting, curves: Curves) -> Iterator[bytes]:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError:
        raise ConfigError("TensorBoard logs need TensorBoard: pip install tensorboard") from None

    trained = {m: curve for m in study.measured("train") if (curve := curves.of(setting, m))}
    evaluated = {f"eval/{m}": setting.sample(f"eval_{m}") for m in study.measured("eval")}
    for run in range(len(setting.seeds)):
        points: dict[int, dict[str, float]] = {}
        for metric, (steps, values) in trained.items():
            for step, value in zip(steps.tolist(), values[run].tolist(), strict=True):
                points.setdefault(step, {})[f"train/{metric}"] = value
        last = points.setdefault(setting.row["steps_taken"], {})
        last.update({tag: sample[run] for tag, sample in evaluated.items()})
        file = io.BytesIO()
        writer = RecordWriter(file)
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for step, scalars in points.items():
            event = Event(step=step)
            for tag, value in scalars.items():
                if np.isfinite(value):
                    event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
        yield file.getvalue()
