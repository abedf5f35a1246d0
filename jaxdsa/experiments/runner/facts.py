"""The facts that a run directory keeps of each setting for its reports."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxdsa.compute.job import Job
from jaxdsa.envs import Env
from jaxdsa.methods import METHODS, Method, open_sizes, preset_settings
from jaxdsa.methods.sizing import sized
from jaxdsa.settings import DataFile, declarations, read, values
from jaxdsa.store.facts import file_version
from jaxdsa.training.budget import steps_per_update


def facts_for_reports(
    job: Job, trained: Job | None = None, cells: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """`trained` is the job that made the policies, where they are scored again under other conditions.

    `cells` name the method and its preset. Without them, what differs from the preset is left out.
    """
    env, trained_on = job.env, (trained or job).env
    played = job.method.training_task(trained_on, job.n_updates * steps_per_update(job.method))
    limited = [env.cost_metric] if env.cost_metric and "cost" in job.method.reads else []
    return {
        "eval_episodes": job.eval_episodes,
        "exact": env.exact_values(),
        "random_play": None,  # measured after the runs, since a plan compiles nothing
        **_forms(trained_on, env.for_evaluation()),
        "trained_over": "" if played is trained_on else played.describe(),
        "held_out": env.is_held_out(trained_on),
        "task_changes": _changes(env, {}),
        **({"method_changes": method_changes(job, cells["method"], cells["preset"])} if cells else {}),
        "main_metric": env.main_metric,
        "table_metrics": list(dict.fromkeys([*env.table_metrics, *limited])),
        "units": env.units,
        "lower_is_better": env.lower_is_better,
        "prices": env.metric_prices,
        "cost_metric": env.cost_metric,
        "evaluation_mode": job.method.evaluation_mode,
        "settles": job.method.settles,
        "privileges": job.method.privileges,
    }


def _forms(trained: Env, scored: Env) -> dict[str, Any]:
    training = {"description": trained.describe()}
    if scored is trained:
        return {"trained_on": training, "scored_on": None}
    before, after = _plain(values(trained)), _plain(values(scored))
    for name in [
        name for name in before if before[name] == after.get(name) and isinstance(before[name], str)
    ]:
        old, new = read(trained, name), read(scored, name)
        if isinstance(old, DataFile) and old.digest != new.digest:
            before[name], after[name] = file_version(old, old.digest), file_version(new, new.digest)
    scoring = {"description": scored.describe(), "values": _unlike(after, before)}
    if before == after and scoring["description"] == training["description"]:
        return {"trained_on": training, "scored_on": None}
    return {"trained_on": training | {"values": _unlike(before, after)}, "scored_on": scoring}


def method_changes(job: Job, name: str | type[Method], preset: str) -> dict[str, Any]:
    """The settings of the job's method that are not those of the method `name` with this preset."""
    known = name if name in METHODS else type(job.method)
    usual = preset_settings(known, job.env, preset)
    if names := open_sizes(known, job.env, preset):
        usual |= dict(sized(job.method, job.env, job.steps, names).derived)
    changes = _changes(job.method, usual)
    searched = job.pbt.values() if job.pbt else {}
    return {key: value for key, value in changes.items() if key not in searched}


def _changes(owner: Any, preset: dict[str, Any]) -> dict[str, Any]:
    """The settings that are neither the preset's nor, where it has none, the default."""
    usual = {name: declared.default for name, declared in declarations(owner).items()} | preset
    return _unlike(_plain(values(owner)), _plain(usual))


def _unlike(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    def as_run(value: Any) -> Any:
        """Programs get 32-bit floats, and a result gives back no more digits than those have."""
        if isinstance(value, list):
            return list(map(as_run, value))
        return float(np.float32(value)) if isinstance(value, float) else value

    return {name: v for name, v in ours.items() if name not in theirs or as_run(v) != as_run(theirs[name])}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic | jax.Array) else value
