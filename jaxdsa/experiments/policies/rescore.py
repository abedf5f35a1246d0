"""`jaxdsa evaluate`: saved policies, scored under other conditions."""

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxdsa.compute.engine import by_path, evaluate_policies
from jaxdsa.compute.job import Job, policy_template
from jaxdsa.envs.checker import describe_broken_rule
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments import reading
from jaxdsa.experiments.api import set_up
from jaxdsa.experiments.config.read import MAX_RUNS, MAX_SETTINGS, OPTIONS
from jaxdsa.experiments.config.sweeps import blaming, build_env, under, with_open_files
from jaxdsa.experiments.config.syntax import parse_overrides
from jaxdsa.experiments.config.user_code import UserModules, modules_of
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.policies import load as saved
from jaxdsa.experiments.runner import batches
from jaxdsa.experiments.runner import directory as folder
from jaxdsa.experiments.runner.facts import facts_for_reports
from jaxdsa.experiments.runner.plan import Setting, cell, named_files, setting_id
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.runner.schedule import Run, by_shape
from jaxdsa.settings import declarations, parse, read
from jaxdsa.store import Results
from jaxdsa.store.meta import Meta, SettingRecord, run_id
from jaxdsa.store.outcomes import Outcomes, read_outcomes
from jaxdsa.store.results import merge_batches
from jaxdsa.training.numerics import standard_numerics

_RUNS_AT_ONCE = 64


def evaluate(
    directory: Path,
    arguments: Sequence[str],
    out: Path,
    allow_import: Collection[str] = (),
    quiet: bool = False,
) -> Results:
    source, trained = saved.read_trained(directory)
    changes = parse_overrides(arguments)
    set_up()
    with standard_numerics(), modules_of(directory, source, allow_import) as modules:
        failed = read_outcomes(directory).only_failed  # they have no policy, and their code may not build
        sound = {key: record for key, record in source.settings.items() if key not in failed}
        settings, origins = _settings(source.model_copy(update={"settings": sound}), changes, modules)
        meta = folder.new_meta(
            evaluates=str(directory),
            config={"evaluation_of": str(directory), **changes, "trained_with": source.config},
            swept=_swept(source, changes),
            seeds=source.seeds,
            settings={setting.id: setting.record for setting in settings},
        )
        folder.continued_meta(out, meta)
        parts = [
            p for group in by_shape(settings) for p in _score(group, origins, source, trained, directory)
        ]
    with folder.locked(out):
        folder.continued_meta(out, meta)
        folder.write_plan(out, meta)
        Outcomes.merge(parts).write(out)
        results = merge_batches(out, meta)
        add_random_play(results, settings)
        reading.write_summary(results)
        reading.present(results, plain_console(quiet))
    return results


def _settings(
    source: Meta, changes: dict[str, list[Any]], modules: UserModules
) -> tuple[list[Setting], dict[str, str]]:
    """Each trained setting under each combination of the changes, and the setting that each came from."""
    for name in changes:
        if not name.startswith("env.") and name != "eval_episodes":
            raise ConfigError(
                f"evaluate trains nothing, so it takes env.* and eval_episodes only, not {name}."
            )
    count = len(source.settings) * np.prod([len(values) for values in changes.values()], dtype=object)
    if count > MAX_SETTINGS or count * len(source.seeds) > MAX_RUNS:
        raise ConfigError(f"That is over the limit of {MAX_SETTINGS:,} settings and {MAX_RUNS:,} runs.")

    settings, origins = {}, {}
    # A file named now is the user's own, even if training had one of that name.
    given = UserModules([Path.cwd(), *modules.folders])
    combinations = [
        dict(zip(changes, values, strict=True)) for values in itertools.product(*changes.values())
    ]
    for (origin, record), chosen in itertools.product(source.settings.items(), combinations):
        with blaming(record.cells.method_label):
            setting = _changed(origin, record, chosen, _swept(source, changes), modules, given)
        settings[setting.id], origins[setting.id] = setting, origin
    known = {name.lower() for setting in settings.values() for name in setting.record.env}
    for name in under("env", changes).keys() - known:
        raise unknown("setting of the task", name, known)
    for name, values in changes.items():
        if len(values) > 1 and len({getattr(s.record.cells, name) for s in settings.values()} - {None}) < len(
            [value for value in values if value is not None]
        ):
            raise ConfigError(f"{name} has a repeated value. Give each value once.")
    return list(settings.values()), origins


def _swept(source: Meta, changes: dict[str, Any]) -> list[str]:
    """Where training swept a key that is now changed, the value in training gets a column of its own."""
    return sorted({*source.swept, *changes, *(f"trained.{name}" for name in changes if name in source.swept)})


def _changed(
    origin: str,
    record: SettingRecord,
    chosen: dict[str, Any],
    swept: list[str],
    modules: UserModules,
    given: UserModules,
) -> Setting:
    cells = record.cells.model_dump()
    old_env = build_env(cells["env"], record.env, modules)
    changes = with_open_files(declarations(old_env.instance), under("env", chosen), given)
    env = build_env(cells["env"], record.env | old_env.instance.retested(changes), modules)
    method = saved.saved_method(record, old_env.instance, modules)
    method.instance.check_task(env.instance)
    files = named_files(env, method)
    saved.require_same_files(record, {key: code for key, code in files.items() if key not in chosen})
    episodes = parse(
        "eval_episodes", OPTIONS["eval_episodes"], chosen.get("eval_episodes", record.eval_episodes)
    )
    job = Job(env.instance, method.instance, cells["steps"], episodes)
    trained = Job(old_env.instance, method.instance, cells["steps"], episodes)
    saved.require_same_code(record, trained, modules)
    _check_shapes(trained, job, chosen)
    modules.trace([job])
    sources = modules.hashes([*env.modules, *method.modules])
    _check_effect(job, chosen)

    resolved = {f"env.{name.lower()}": value for name, value in env.values.items()} | {
        "eval_episodes": episodes
    }
    cells |= {name: cells[name.removeprefix("trained.")] for name in swept if name.startswith("trained.")}
    cells |= {name: cell(resolved.get(name)) for name in chosen}
    update = {"cells": cells, "env": env.values, "sources": sources, "layout": None}
    changed = SettingRecord.model_validate(
        record.model_dump(exclude={"published"}) | update | {"files": files} | facts_for_reports(job, trained)
    )
    return Setting(
        setting_id(origin, env.values, modules.hashes(env.modules) | files, episodes), job, changed
    )


def _check_shapes(trained: Job, changed: Job, chosen: dict[str, Any]) -> None:
    have, need = (by_path(policy_template(job)) for job in (trained, changed))
    for name in have | need:
        shapes = [getattr(arrays.get(name), "shape", None) for arrays in (have, need)]
        if shapes[0] != shapes[1]:
            change = " ".join(f"{key}={value}" for key, value in chosen.items())
            raise ConfigError(
                f"The saved policy does not fit {change}: its {name} has the shape {shapes[0]}, and that "
                f"task needs {shapes[1]}. Change only what keeps the numbers of agents, actions and inputs."
            )


def _check_effect(job: Job, chosen: dict[str, Any]) -> None:
    """Policies meet the task as it stood at the end, when a schedule may have replaced a value."""
    final = job.env.at_step(jnp.int32(job.steps_taken))
    for name, declared in declarations(job.env).items():
        if f"env.{name.lower()}" in chosen and not declared.static and not declared.parts:
            given, in_force = read(job.env, name), read(final, name)
            if given is not None and not np.allclose(given, in_force):
                raise ConfigError(
                    f"env.{name}={given} would have no effect: during training the task changes it to "
                    f"{np.asarray(in_force)!s}. Switch that change off too, or set the value it changes to."
                )


def _score(
    settings: list[Setting], origins: dict[str, str], source: Meta, trained: pd.DataFrame, directory: Path
) -> Iterator[Outcomes]:
    """Evaluate the settings of one shape, a saved batch at a time."""
    runs = [Run(setting, seed) for setting in settings for seed in source.seeds]
    rows = trained.reindex([run_id(origins[run.setting.id], run.seed) for run in runs]).assign(new=runs)
    template, label = policy_template(settings[0].job), settings[0].record.cells.method_label
    for _, members in rows.groupby("batch"):
        stacked = saved.load_policies(directory, members, template, label)
        for start in range(0, len(members), _RUNS_AT_ONCE):
            span = slice(start, start + _RUNS_AT_ONCE)
            part, policies = members[span], jax.tree.map(operator.itemgetter(span), stacked)
            runs = list(part["new"])
            jobs = [saved.as_trained(row["new"].setting.job, row) for row in part.to_dict("records")]
            scores, episode, broken = evaluate_policies(jobs, [run.seed for run in runs], policies)
            if broken.any():
                raise ConfigError(f"{label}: {describe_broken_rule(int(broken.max()))}")
            status = np.where(np.isfinite(scores["return"]), part["status"], "diverged")
            table = batches.score_table(runs, status, eval=scores)
            yield Outcomes(table, episodes=batches.episodes(runs, episode, source.seeds[0]))
