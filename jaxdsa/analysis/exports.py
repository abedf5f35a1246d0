"""The results in other tools' formats: marl-eval's JSON and TensorBoard's event files."""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.study import Condition, Setting, Study, group_by
from jaxdsa.analysis.text import file_stem
from jaxdsa.errors import ConfigError

# marl-eval needs a value at every step, so curves are averaged over the first of these numbers of
# windows that leaves none empty.
_WINDOWS = (20, 10, 5, 2, 1)


@dataclass(frozen=True)
class _Task:
    """A condition's finished settings, and for each metric their curves as [seeds, windows]."""

    name: str
    settings: list[Setting]
    step_counts: tuple[int, ...]
    curves: dict[str, list[np.ndarray]]

    @property
    def shape(self) -> tuple:
        return frozenset(setting.name for setting in self.settings), self.step_counts, tuple(self.curves)


def marl_eval(studies: list[Study], curves: Curves) -> tuple[bytes | None, list[str]]:
    """The JSON, if any run has a curve, and notes on the runs that it leaves out or does not pair."""
    environments: dict[str, Any] = {}
    names: set[str] = set()
    left_out, unpaired = sum(len(setting.seeds) for study in studies for setting in study.settings), False
    for study in studies:
        tasks = [task for condition in study.conditions if (task := _task(study, condition, curves))]
        # Within an environment marl-eval wants the same algorithms, steps and names of runs.
        for group in group_by(tasks, lambda task: task.shape).values():
            seeds = [set(setting.seeds.tolist()) for task in group for setting in task.settings]
            shared, n_runs = sorted(set.intersection(*seeds)), min(map(len, seeds))
            taken: set[str] = set()
            environments[_key(study.env, names)] = {
                _key(task.name, taken): _algorithms(task, shared, n_runs) for task in group
            }
            left_out -= n_runs * len(seeds)
            unpaired |= len(shared) < n_runs
    if not environments:
        return None, []
    notes = [
        f"marl-eval.json leaves out {left_out:,} finished runs: it needs as many curves of every method."
    ] * bool(left_out)
    notes += [
        "In marl-eval.json, a run named unpaired_N has a seed that not every method finished."
    ] * unpaired
    return json.dumps(environments, separators=(",", ":"), allow_nan=False).encode(), notes


def _key(name: str, taken: set[str]) -> str:
    """marl-eval refuses commas, and lower-cases keys, which would merge two that differ only in case."""
    key = name.replace(",", ";")
    while key.lower() in taken:
        key += "'"
    taken.add(key.lower())
    return key


def _task(study: Study, condition: Condition, curves: Curves) -> _Task | None:
    settings = [setting for setting in condition.settings if len(setting.seeds)]
    if not settings:
        return None
    series = {}
    for metric in dict.fromkeys([*study.headline, "return"]):
        found = [curve for setting in settings if (curve := curves.of(setting, metric))]
        scored = all(np.isfinite(setting.sample(f"eval_{metric}")).all() for setting in settings)
        if scored and len(found) == len(settings) and all(np.isfinite(v).any(axis=1).all() for _, v in found):
            series[metric] = found
    if not series:
        return None
    for n_windows in _WINDOWS:
        means = {metric: [_window_means(*c, n_windows) for c in found] for metric, found in series.items()}
        if all(np.isfinite(mean).all() for found in means.values() for mean in found):
            break
    step_counts = tuple(settings[0].row["steps"] * (window + 1) // n_windows for window in range(n_windows))
    return _Task(condition.name, settings, step_counts, means)


def _algorithms(task: _Task, shared: list[int], n_runs: int) -> dict[str, Any]:
    """`n_runs` of each setting. Only the seeds that all settings share go by their own names."""
    names = [f"seed_{seed}" for seed in shared] + [f"unpaired_{n + 1}" for n in range(n_runs - len(shared))]
    algorithms, taken = {}, set[str]()
    for index, setting in enumerate(task.settings):
        runs = np.argsort(~np.isin(setting.seeds, shared), kind="stable")[:n_runs]
        algorithms[_key(setting.name, taken)] = {
            name: _marl_eval_run(
                task.step_counts,
                {metric: _rounded(found[index][run]) for metric, found in task.curves.items()},
                {metric: [setting.sample(f"eval_{metric}")[run]] for metric in task.curves},
            )
            for name, run in zip(names, runs, strict=True)
        }
    return algorithms


def _marl_eval_run(step_counts: tuple, curves: dict[str, list], final: dict[str, list]) -> dict[str, Any]:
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
    """An event file for each run, by its path: `train/*` and `learn/*` along the curve, and `eval/*`."""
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
    columns = {f"train/{metric}": metric for metric in study.measured("train")}
    columns |= {f"eval/{metric}": f"eval_{metric}" for metric in study.measured("eval")}
    columns |= {name.replace("_", "/", 1): name for name in sorted(curves.diagnostics(setting))}
    along = {tag: curve for tag, column in columns.items() if (curve := curves.of(setting, column))}
    evaluated = {f"eval/{m}": setting.sample(f"eval_{m}") for m in study.measured("eval")}
    for run in range(len(setting.seeds)):
        points: dict[int, dict[str, float]] = {}
        for tag, (steps, values) in along.items():
            for step, value in zip(steps.tolist(), values[run].tolist(), strict=True):
                points.setdefault(step, {})[tag] = value
        last = points.setdefault(setting.row["steps_taken"], {})
        last.update({tag: sample[run] for tag, sample in evaluated.items()})
        yield event_records(points)


def event_records(points: dict[int, dict[str, float]], header: bool = True, wall_time: float = 0) -> bytes:
    """Scalars by step and tag, as an event file or, without the header, as more of one."""
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError:
        raise ConfigError("TensorBoard logs need TensorBoard: pip install tensorboard") from None

    file = io.BytesIO()
    writer = RecordWriter(file)
    if header:
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for step, scalars in points.items():
        event = Event(step=step, wall_time=wall_time or None)
        for tag, value in scalars.items():
            if np.isfinite(value):
                event.summary.value.add(tag=tag, simple_value=value)
        writer.write(event.SerializeToString())
    return file.getvalue()
