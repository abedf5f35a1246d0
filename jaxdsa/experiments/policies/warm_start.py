"""`start_from=DIR`: finding the policy that each run begins from."""

import operator
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.policies.load import read_policies, read_trained
from jaxdsa.experiments.policies.select import facts_of, telling_apart
from jaxdsa.experiments.policies.shipped import COMMAND, trained_folder
from jaxdsa.experiments.policies.transfer import fitted, misfit
from jaxdsa.experiments.setting import Setting
from jaxdsa.settings import DataFile
from jaxdsa.store.checkpoints import Arrays, arrays_digest
from jaxdsa.store.copying import kept_policies
from jaxdsa.store.meta import Meta, WarmStart, run_id


class StartFolder(NamedTuple):
    """Where the policies of one `start_from` were found, and the runs that are used."""

    path: Path
    runs: set[str]


def attach_policies(
    name: str, settings: list[Setting], seeds: list[int], modules: UserModules
) -> StartFolder:
    """Give each setting its policies from the folder `name`, or else from a run directory's copy of them."""
    named = Path(name)
    picked = named.name if re.fullmatch(r"s[0-9a-f]{16}", named.name) else None
    original = trained_folder(DataFile.locate(named.parent if picked else named, modules.folders))
    holders = [each for each in (modules.stored and modules.stored.directory, modules.destination) if each]
    copies = [path for each in holders if (path := kept_policies(each, name)).exists()]
    resuming = modules.allowed is not None
    errors = []
    for folder in [*copies, original] if resuming else [original, *copies]:
        try:
            return _attach(folder, name, picked, settings, seeds)
        except ConfigError as error:
            errors.append(error)
    advice = f" To resume, restore {original} or {kept_policies(holders[0], name)}." if resuming else ""
    raise ConfigError(f"start_from={name}: {errors[0]}{advice}")


def _attach(
    folder: Path, name: str, picked: str | None, settings: list[Setting], seeds: list[int]
) -> StartFolder:
    meta, trained = read_trained(folder)
    if picked and picked not in meta.settings:
        raise ConfigError(f"{folder} has no setting {picked}. The column `setting` of runs.csv lists them.")
    # A shipped policy has one seed, which every run begins from.
    origins = meta.seeds[:1] * len(seeds) if COMMAND in meta.config else seeds
    arrays: dict[str, Arrays] = {}
    digests: dict[str, dict[int, str]] = {}
    for setting in settings:
        key = _counterpart(setting, meta, name, picked)
        if key not in arrays:
            arrays[key] = _read_seeds(folder, meta, trained, key, origins)
            rows = ({path: array[row] for path, array in arrays[key].items()} for row in range(len(seeds)))
            digests[key] = dict(zip(seeds, map(arrays_digest, rows), strict=True))
        if reason := misfit({path: array.shape[1:] for path, array in arrays[key].items()}, setting.job):
            raise ConfigError(
                f"The saved policy does not fit {setting.label} on {setting.record.cells.env_label}: "
                f"{reason}. Keep the sizes of the network, of the observation and of the actions."
            )
        stacked, source = fitted(arrays[key], setting.job), meta.settings[key]
        setting.starts = {
            seed: jax.tree.map(operator.itemgetter(row), stacked) for row, seed in enumerate(seeds)
        }
        steps = source.cells.steps_taken + (source.start_from.steps if source.start_from else 0)
        setting.record.start_from = WarmStart(
            folder=name, setting=key, steps=steps, digests=digests[key], seen=source.seen
        )
        if setting.record.held_out and setting.record.scores_seen_slots:
            raise ConfigError(
                f"Its policies were trained on slots that {setting.record.cells.env_label} now holds out. "
                f"Use env.held_out={min(source.seen.values()):g} or less."
            )
    return StartFolder(folder, {run_id(key, seed) for key in arrays for seed in origins})


def _counterpart(setting: Setting, meta: Meta, name: str, picked: str | None) -> str:
    """The stored setting of the same method. Of several, the one that shares most labels and swept values."""
    method = setting.record.cells.method
    records = {key: record for key, record in meta.settings.items() if picked in (None, key)}
    if not (same := {key: record for key, record in records.items() if record.cells.method == method}):
        others = ", ".join(dict.fromkeys(record.cells.method for record in records.values()))
        raise ConfigError(
            f"It has no run of {method}, only of {others:.200}. To start only some methods from it, "
            "put start_from in their entries of a config."
        )
    ours, names = facts_of(setting.record), ["env", "method", *meta.swept]
    theirs = {key: facts_of(record) for key, record in same.items()}
    shared = {key: {n for n in names if facts.get(n) == ours.get(n)} for key, facts in theirs.items()}
    distinct = {frozenset(each) for each in shared.values()}
    best = [key for key in same if not any(shared[key] < other for other in distinct)]
    if len(best) == 1:
        return best[0]
    lines = zip(best, telling_apart([same[key] for key in best], meta.swept), strict=False)
    choices = "".join(
        f"\n  {shlex.quote(f'start_from={Path(name, key)}')}  ({words})" for key, words in lines
    )
    raise ConfigError(f"{len(best):,} of its settings fit {setting.label}. Name one:{choices}")


def _read_seeds(folder: Path, meta: Meta, trained: pd.DataFrame, key: str, seeds: list[int]) -> Arrays:
    """The arrays of one setting's policies, with a row for each seed."""
    runs = trained.reindex([run_id(key, seed) for seed in seeds]).assign(place=range(len(seeds)))
    label = meta.settings[key].cells.method_label
    for seed, status in zip(seeds, runs["status"], strict=True):
        if status == "diverged":
            raise ConfigError(f"Its seed {seed} of {label} diverged. Leave that seed out.")
        if status != "ok":
            raise ConfigError(f"It has no finished run of {label} with seed {seed}. Train that seed first.")
    batches = [members for _, members in runs.groupby("batch")]
    order = np.argsort(np.concatenate([members["place"] for members in batches]))
    parts = [read_policies(folder, members) for members in batches]
    return {path: np.concatenate([part[path] for part in parts])[order] for path in parts[0]}
