"""From a batched result of the pure functions back to the settings and seeds that it was run with."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxdsa.compute.job import Job
from jaxdsa.envs import ENVS
from jaxdsa.envs.checker import describe_broken_rule
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.read import MAX_RUNS, MAX_SETTINGS
from jaxdsa.experiments.runner.facts import method_changes
from jaxdsa.experiments.runner.schedule import PlannedRun
from jaxdsa.experiments.setting import Setting, identity, record_of, setting_id
from jaxdsa.methods import METHODS, PRESETS, preset_used
from jaxdsa.store.meta import SettingRecord
from jaxdsa.training.budget import steps_per_update
from jaxdsa.training.numerics import key_of
from jaxdsa.training.result import Result
from jaxdsa.training.state import streams

_KNOWN_SEEDS = 2**16


def unbatch(given: Result | Mapping[str, Result]) -> list[tuple[list[PlannedRun], Result]]:
    """For each label, its runs, and its result on the host with a row for each of them."""
    results: dict[Any, Any] = dict(given) if isinstance(given, Mapping) else {None: given}
    if not results or not all(isinstance(result, Result) for result in results.values()):
        raise ConfigError(
            "report takes what train, pbt or finish returned, whole, or a dict of those by label. "
            "For a run directory, use `jaxdsa report DIR`."
        )
    if len(set(map(str, results))) < len(results) or "" in results:
        raise ConfigError("Each result needs a label of its own.")
    rows = {label: _as_rows(result) for label, result in results.items()}
    budgets = {int(steps) for result in rows.values() for steps in np.unique(result.run.steps)}
    return [_runs(label, result, budgets) for label, result in rows.items()]


def _as_rows(result: Result) -> Result:
    """With the axes of all `vmap`s as one, and without the policy, which a report does not need."""
    batch = np.shape(result.diverged)
    if not 0 < np.prod(batch) <= MAX_RUNS:
        raise ConfigError(f"A result must hold 1 to {MAX_RUNS:,} runs, and this one has the shape {batch}.")

    def rows(leaf: Any) -> np.ndarray:
        if np.shape(leaf)[: len(batch)] != batch:
            raise ConfigError("The batch's axes must come first in all of a result. Leave out_axes at 0.")
        return np.asarray(leaf).reshape(np.prod(batch, dtype=int), *np.shape(leaf)[len(batch) :])

    result = jax.tree.map(rows, result._replace(policy=None))  # type: ignore[arg-type]
    if result.broken_rule.any():
        raise ConfigError(describe_broken_rule(int(result.broken_rule.max())))
    if not result.run.steps.all():
        raise ConfigError("This result is from before the first update. Call `step` before `finish`.")
    # `finish` may have come early, and the points after it are empty.
    points = np.searchsorted(result.curve["steps"][0], result.run.steps.max()) + 1
    curve = {name: values[:, :points] for name, values in result.curve.items()}
    return result._replace(curve=curve | {"steps": np.minimum(curve["steps"], result.run.steps.max())})


def _runs(label: Any, result: Result, budgets: set[int]) -> tuple[list[PlannedRun], Result]:
    run, scores = result.run, np.stack(jax.tree.leaves((result.training, result.evaluation)), axis=1)
    # A population's winner has values of its own, which are no part of the setting.
    shared = run.method.replace(**dict.fromkeys(result.settings))
    numbers = [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves((run.env, shared, run.steps))]
    _, firsts, groups = np.unique(np.hstack(numbers), axis=0, return_index=True, return_inverse=True)
    if len(firsts) > MAX_SETTINGS:
        raise ConfigError(f"This batch has {len(firsts):,} settings, and the limit is {MAX_SETTINGS:,}.")
    jobs = [_job(result, row, budgets) for row in firsts]
    names = _names(jobs[0], label)
    groups = groups.ravel()
    settings = [_setting(job, names, scores[groups == index]) for index, job in enumerate(jobs)]

    rows: dict[tuple[int, int], int] = {}
    for row, run_key in enumerate(zip(groups.tolist(), map(_seed, run.key.tolist()), strict=True)):
        if not np.allclose(scores[rows.setdefault(run_key, row)], scores[row], equal_nan=True):
            raise ConfigError(
                f"Two runs of {names['method_label']} have the same key and settings, but other scores. The "
                "batch varies something else, such as start_from. Report its parts under separate labels."
            )
    for group, seed in rows:
        settings[group].record.seeds.append(seed)
    kept = np.array(list(rows.values()))
    return [PlannedRun(settings[group], seed) for group, seed in rows], jax.tree.map(
        lambda leaf: leaf[kept], result
    )


def _job(result: Result, row: int, budgets: set[int]) -> Job:
    def written(leaf: np.ndarray) -> Any:
        """0.001, as the user wrote it, rather than the float32 nearest to it."""
        value = leaf[row].astype(str).astype(float) if leaf.dtype.kind == "f" else leaf[row]
        return value if value.ndim else value.item()

    run = result.run
    env, method = jax.tree.map(written, (run.env, run.method))
    # Methods round one budget up to their own rollouts, and must still meet in one table.
    taken = int(run.steps[row])
    steps = min(budget for budget in budgets if budget > taken - steps_per_update(method))
    eval_points = (
        int(np.isfinite(result.curve["eval_return"][row]).sum()) if "eval_return" in result.curve else 0
    )
    return Job(env, method, steps, int(run.eval_episodes[row]), run.population, eval_points)


def _names(job: Job, label: Any) -> dict[str, str]:
    """A method does not know its name. It gets that of the built-in one, and the preset, nearest to it."""
    kind = type(job.method)
    candidates: list[Any] = [name for name, recipe in METHODS.items() if recipe.cls is kind] or [kind]

    def distance(pair: tuple[Any, str]) -> tuple[int, int, bool]:
        name, changes = pair[0], method_changes(job, *pair)
        defining = METHODS[name].settings if name in METHODS else {}
        return len(changes.keys() & defining), len(changes), name != label

    pairs = [(name, preset_used(name, job.env, preset)) for name in candidates for preset in PRESETS]
    method, preset = min(pairs, key=distance)
    env = next((name for name, cls in ENVS.items() if cls is type(job.env)), type(job.env))
    names = {"preset": preset}
    for key, name in (("env", env), ("method", method)):
        names[key] = name if isinstance(name, str) else f"{name.__module__}:{name.__qualname__}"
        names[f"{key}_label"] = name if isinstance(name, str) else name.__name__
    return names if label is None else names | {"method_label": str(label)}


def _setting(job: Job, names: dict[str, str], scores: np.ndarray) -> Setting:
    def plain(value: Any) -> Any:
        """A class from a notebook may hold what a config cannot, such as an array or a function."""
        return value.tolist() if hasattr(value, "tolist") else getattr(value, "__qualname__", repr(value))

    record = SettingRecord.model_validate(
        json.loads(json.dumps(record_of(job, **names).model_dump(), default=plain))
    )
    facts = identity(record)
    # A notebook's code cannot be hashed, so its scores keep two versions of it apart when folders are merged.
    has_own_code = any(isinstance(value, str) and ":" in value for value in facts.values())
    return Setting(setting_id(facts, names, scores.tolist() if has_own_code else None), job, record)


def _seed(task_key: list[int]) -> int:
    """N for `jax.random.key(N)`. Any other key gets a number of its own, above all that a config can name."""
    high, low = task_key
    return _known_seeds().get((high, low), 2**32 + ((high % 2**14) << 32 | low))


@functools.cache
def _known_seeds() -> dict[tuple[int, int], int]:
    task_key = jax.jit(jax.vmap(lambda seed: jax.random.key_data(streams(key_of(seed)).task)))
    keys = task_key(np.arange(_KNOWN_SEEDS, dtype=np.uint32)).tolist()
    return {(high, low): seed for seed, (high, low) in enumerate(keys)}
