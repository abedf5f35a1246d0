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
from jaxdsa.experiments.config.read import MAX_RUNS, MAX_SETTINGS
from jaxdsa.experiments.config.sweeps import blaming, under
from jaxdsa.experiments.config.syntax import parse_overrides
from jaxdsa.experiments.config.user_code import UserModules, modules_of
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.policies.load import as_trained, load_policies, read_trained
from jaxdsa.experiments.runner import batches
from jaxdsa.experiments.runner.directory import locked, new_meta, read_continued, write_plan
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.runner.schedule import Run, by_shape
from jaxdsa.experiments.setting import Setting
from jaxdsa.settings import declarations, read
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
    source, trained = read_trained(directory)
    changes = parse_overrides(arguments)
    set_up()
    with standard_numerics(), modules_of(directory, source, allow_import) as modules:
        failed = read_outcomes(directory).only_failed  # they have no policy, and their code may not build
        sound = {key: record for key, record in source.settings.items() if key not in failed}
        settings, origins = _settings(source.model_copy(update={"settings": sound}), changes, modules)
        meta = new_meta(
            evaluates=str(directory),
            config={"evaluation_of": str(directory), **changes, "trained_with": source.config},
            swept=_swept(source, changes),
            seeds=source.seeds,
            settings={setting.id: setting.record for setting in settings},
        )
        read_continued(out, meta)
        parts = [
            p for group in by_shape(settings) for p in _score(group, origins, source, trained, directory)
        ]
    with locked(out):
        read_continued(out, meta)
        write_plan(out, meta)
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
    combinations = [
        dict(zip(changes, values, strict=True)) for values in itertools.product(*changes.values())
    ]
    for (origin, record), chosen in itertools.product(source.settings.items(), combinations):
        with blaming(record.cells.method_label):
            setting = _changed(origin, record, chosen, _swept(source, changes), modules)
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
    origin: str, record: SettingRecord, chosen: dict[str, Any], swept: list[str], modules: UserModules
) -> Setting:
    setting = Setting.from_record(origin, record, modules, chosen)
    _check_shapes(Setting.from_record(origin, record, modules).job, setting.job, chosen)
    _check_effect(setting.job, chosen)
    now = {f"env.{name.lower()}": value for name, value in setting.record.env.items()}
    now["eval_episodes"] = setting.job.eval_episodes
    then = {f"trained.{name}": value for name, value in record.cells}
    setting.add_cells({name: then[name] for name in swept if name in then} | {n: now.get(n) for n in chosen})
    return setting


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
        stacked = load_policies(directory, members, template, label)
        for start in range(0, len(members), _RUNS_AT_ONCE):
            span = slice(start, start + _RUNS_AT_ONCE)
            part, policies = members[span], jax.tree.map(operator.itemgetter(span), stacked)
            runs = list(part["new"])
            jobs = [as_trained(row["new"].setting.job, row) for row in part.to_dict("records")]
            scores, episode, broken = evaluate_policies(jobs, [run.seed for run in runs], policies)
            if broken.any():
                raise ConfigError(f"{label}: {describe_broken_rule(int(broken.max()))}")
            status = np.where(np.isfinite(scores["return"]), part["status"], "diverged")
            table = batches.score_table(runs, status, eval=scores)
            yield Outcomes(table, episodes=batches.episodes(runs, episode, source.seeds[0]))
