"""`jaxdsa evaluate`: saved policies, scored under other conditions."""

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxdsa.compute.devices import device_memory
from jaxdsa.compute.engine import by_path, evaluate_policies
from jaxdsa.compute.job import Job
from jaxdsa.compute.memory import size_of
from jaxdsa.envs.checker import describe_broken_rule
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments import reading
from jaxdsa.experiments.api import set_up
from jaxdsa.experiments.config.read import MAX_RUNS, MAX_SETTINGS
from jaxdsa.experiments.config.sweeps import blaming, under
from jaxdsa.experiments.config.syntax import parse_overrides
from jaxdsa.experiments.config.user_code import UserModules, modules_of
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.policies.load import as_trained, load_policies, read_trained, stored_template
from jaxdsa.experiments.policies.select import narrowed
from jaxdsa.experiments.policies.shipped import trained_folder
from jaxdsa.experiments.policies.transfer import changed_setting, fitted
from jaxdsa.experiments.runner import batches
from jaxdsa.experiments.runner.directory import locked, new_meta, read_continued, write_plan
from jaxdsa.experiments.runner.plan import default_directory
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.runner.schedule import PlannedRun, by_shape
from jaxdsa.experiments.setting import Setting, digest
from jaxdsa.store import Results
from jaxdsa.store.meta import Meta, SettingRecord, run_id
from jaxdsa.store.outcomes import Outcomes, read_outcomes
from jaxdsa.store.results import merge_batches
from jaxdsa.training.evaluation import SIDE_BY_SIDE
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.rollout import reset_env

_RUNS_AT_ONCE, _BYTES_AT_ONCE = 64, 2**28
_COPIES = 8  # of an episode's state, counting the network's and the task's intermediate arrays


def evaluate(
    name: Path,
    arguments: Sequence[str],
    out: Path | None = None,
    allow_import: Collection[str] = (),
    quiet: bool = False,
) -> Results:
    directory = trained_folder(name)
    source, trained = read_trained(directory)
    given = parse_overrides(arguments)
    changes = {key: values for key, values in given.items() if key != "method"}
    sound = _chosen(directory, source, given.get("method"))
    set_up()
    with standard_numerics(), modules_of(directory, source, allow_import) as modules:
        settings, origins = _settings(source.model_copy(update={"settings": sound}), changes, modules)
        meta = new_meta(
            evaluates=str(name),
            config={"evaluation_of": str(name), **given, "trained_with": source.config},
            swept=_swept(source, changes),
            seeds=source.seeds,
            settings={setting.id: setting.record for setting in settings},
        )
        plan = digest([str(name), list(meta.settings), meta.seeds])
        out = out or default_directory(f"evaluate-{directory.resolve().name}", plan)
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


def _chosen(directory: Path, source: Meta, labels: list[Any] | None) -> dict[str, SettingRecord]:
    """The settings of these methods. Those that only failed have no policy, and their code may not build."""
    outcomes = read_outcomes(directory)
    finished = {run.rpartition("-")[0] for run in outcomes.finished["run"]}
    wanted = set() if labels else set(source.settings)
    for label in labels or ():
        keys = narrowed(source.settings, "method", str(label)).keys()
        if finished.isdisjoint(keys):
            raise ConfigError(f"No run of {label} has finished. Continue with `jaxdsa resume`.")
        wanted |= keys
    wanted -= outcomes.only_failed
    return {key: record for key, record in source.settings.items() if key in wanted}


def _settings(
    source: Meta, changes: dict[str, list[Any]], modules: UserModules
) -> tuple[list[Setting], dict[str, Setting]]:
    """Each trained setting under each combination of the changes, and the setting that each came from."""
    for name in changes:
        if not name.startswith("env.") and name != "eval_episodes":
            raise ConfigError(
                f"evaluate trains nothing, so it takes method, env.* and eval_episodes only, not {name}."
            )
    count = len(source.settings) * np.prod([len(values) for values in changes.values()], dtype=object)
    if count > MAX_SETTINGS or count * len(source.seeds) > MAX_RUNS:
        raise ConfigError(f"That is over the limit of {MAX_SETTINGS:,} settings and {MAX_RUNS:,} runs.")

    settings, origins = {}, {}
    combinations = [
        dict(zip(changes, values, strict=True)) for values in itertools.product(*changes.values())
    ]
    for key, record in source.settings.items():
        with blaming(record.cells.method_label):
            origin = Setting.from_record(key, record, modules)
            for chosen in combinations:
                setting = _changed(origin, chosen, _swept(source, changes), modules)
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


def _changed(trained: Setting, chosen: dict[str, Any], swept: list[str], modules: UserModules) -> Setting:
    setting = changed_setting(trained, chosen, modules)
    now = {f"env.{name.lower()}": value for name, value in setting.record.env.items()}
    now["eval_episodes"] = setting.job.eval_episodes
    then = {f"trained.{name}": value for name, value in trained.record.cells}
    setting.add_cells({name: then[name] for name in swept if name in then} | {n: now.get(n) for n in chosen})
    return setting


def _runs_at_once(job: Job) -> int:
    """Fewer on a large task. A power of two, so that it divides the usual numbers of seeds."""
    state = jax.eval_shape(lambda: reset_env(jax.random.key(0), job.env, job.method))
    policy, episodes = stored_template(job), min(job.eval_episodes, SIDE_BY_SIDE)
    needed = size_of(policy.params) + _COPIES * episodes * size_of((state, policy.memory))
    if needed > device_memory():
        raise ConfigError(
            f"Scoring one run needs about {needed / 2**30:,.1f} GiB, and this machine has "
            f"{device_memory() / 2**30:,.1f}. Lower the task's sizes, or set eval_episodes=1."
        )
    return min(_RUNS_AT_ONCE, 2 ** (max(_BYTES_AT_ONCE // needed, 1).bit_length() - 1))


def _score(
    settings: list[Setting], origins: dict[str, Setting], source: Meta, trained: pd.DataFrame, directory: Path
) -> Iterator[Outcomes]:
    """Evaluate the settings of one shape, a saved batch at a time."""
    runs = [PlannedRun(setting, seed) for setting in settings for seed in source.seeds]
    rows = trained.reindex([run_id(origins[run.setting.id].id, run.seed) for run in runs]).assign(new=runs)
    label, at_once = settings[0].label, _runs_at_once(settings[0].job)
    for _, members in rows.groupby("batch"):
        origin = origins[members["new"].iloc[0].setting.id]
        stacked = fitted(by_path(load_policies(directory, members, origin.job, label)), settings[0].job)
        for start in range(0, len(members), at_once):
            span = slice(start, start + at_once)
            part, policies = members[span], jax.tree.map(operator.itemgetter(span), stacked)
            runs = list(part["new"])
            jobs = [as_trained(row["new"].setting.job, row) for row in part.to_dict("records")]
            scores, episode, broken = evaluate_policies(jobs, [run.seed for run in runs], policies)
            if broken.any():
                raise ConfigError(f"{label}: {describe_broken_rule(int(broken.max()))}")
            status = np.where(np.isfinite(scores["return"]), part["status"], "diverged")
            table = batches.score_table(runs, status, eval=scores)
            yield Outcomes(table, episodes=batches.episodes(runs, episode, source.seeds[0]))
