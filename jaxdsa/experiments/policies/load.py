"""Trained runs, brought back from a run directory: their task, their method and their policies."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxdsa.compute.engine import by_path
from jaxdsa.compute.job import Job
from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.sweeps import Built, build_method
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.methods.protocol import Policy
from jaxdsa.settings import declarations, read
from jaxdsa.store import checkpoints
from jaxdsa.store.files import DamagedFile
from jaxdsa.store.meta import Meta, SettingRecord, read_meta
from jaxdsa.store.outcomes import read_outcomes


def read_trained(directory: Path) -> tuple[Meta, pd.DataFrame]:
    """The plan, and the scores of the runs that have a policy, indexed by run."""
    meta = read_meta(directory)
    if meta.evaluates:
        raise ConfigError(f"{directory} holds no policies. Name the folder that trained them.")
    trained = read_outcomes(directory).finished.set_index("run")
    if trained.empty:
        raise ConfigError(f"{directory} has no finished run yet. Continue it with `jaxdsa resume`.")
    return meta, trained


def saved_method(record: SettingRecord, env: Env, modules: UserModules) -> Built:
    # A searched setting has no saved value, and the preset's may not go with the others.
    ends = {name: ends[-1] for name, ends in (record.pbt or {}).items() if isinstance(ends, list)}
    return build_method(record.cells.method, env, "tuned", record.method | ends, modules)


def require_same_code(record: SettingRecord, job: Job, modules: UserModules) -> None:
    modules.trace([job])
    for module, code in modules.hashes([modules.load(name) for name in record.sources]).items():
        if record.sources[module] != code:
            raise ConfigError(
                f"The code of {module} has changed since training, and this folder is from a jaxdsa that "
                "kept no copy. Restore it, or train again."
            )


def require_same_files(record: SettingRecord, files: dict[str, str]) -> None:
    for key, code in files.items():
        if record.files.get(key) != code:
            raise ConfigError(f"The file that {key} names has changed since training. Restore it.")


def as_trained(job: Job, scores: dict[Any, Any]) -> Job:
    """The job with the values that population-based training chose for one run, if any."""
    names = [name for name in declarations(job.method) if pd.notna(scores.get(f"winner_{name}"))]
    values = {name: type(read(job.method, name))(scores[f"winner_{name}"]) for name in names}
    return dataclasses.replace(job, method=job.method.replace(**values)) if values else job


def load_policies(directory: Path, runs: pd.DataFrame, template: Policy, label: str) -> Policy:
    """The policies of `runs`, which are rows of one batch from `read_trained`, stacked in that order."""
    try:
        arrays = checkpoints.load_policies(directory, str(runs["batch"].iloc[0]))
    except DamagedFile as error:
        raise ConfigError(f"{error}. Restore it from a copy, or train again into a new folder.") from None
    needed = {name: leaf.shape for name, leaf in by_path(template).items()}
    if {name: array.shape[1:] for name, array in arrays.items()} != needed:
        raise ConfigError(
            f"The saved policies of {label} do not fit that method as it is now. "
            f"Use jaxdsa {runs['version'].iloc[0]}, which trained them."
        )
    rows = runs["row"].to_numpy(int)
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name][rows] for name in needed])
