"""Trained runs, brought back from a run directory: their scores and their policies."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxdsa.compute.engine import by_path, without_keys
from jaxdsa.compute.job import Job, policy_template
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Policy
from jaxdsa.settings import declarations, read
from jaxdsa.store import checkpoints
from jaxdsa.store.files import DamagedFile
from jaxdsa.store.meta import Meta, read_meta
from jaxdsa.store.outcomes import read_outcomes


def read_trained(directory: Path) -> tuple[Meta, pd.DataFrame]:
    """The plan, and the scores of the runs that have a policy, indexed by run."""
    meta = read_meta(directory)
    meta.refuse_if_tabulated(directory)
    if meta.evaluates:
        raise ConfigError(f"{directory} holds no policies. Name the folder that trained them.")
    trained = read_outcomes(directory).finished.set_index("run")
    if trained.empty:
        raise ConfigError(f"{directory} has no finished run yet. Continue it with `jaxdsa resume`.")
    return meta, trained


def as_trained(job: Job, scores: dict[Any, Any]) -> Job:
    """The job with the values that population-based training chose for one run, if any."""
    names = [name for name in declarations(job.method) if pd.notna(scores.get(f"winner_{name}"))]
    values = {name: type(read(job.method, name))(scores[f"winner_{name}"]) for name in names}
    return dataclasses.replace(job, method=job.method.replace(**values)) if values else job


def stored_template(job: Job) -> Policy:
    """The shapes and types of the job's policy as it is stored, with random keys as their integers."""
    return jax.eval_shape(without_keys, policy_template(job))


def read_policies(directory: Path, runs: pd.DataFrame) -> checkpoints.Arrays:
    """The arrays of `runs`, which are rows of one batch from `read_trained`, stacked in that order."""
    try:
        arrays = checkpoints.load_policies(directory, str(runs["batch"].iloc[0]))
    except DamagedFile as error:
        raise ConfigError(f"{error}. Restore it from a copy, or train again into a new folder.") from None
    return {name: array[runs["row"].to_numpy(int)] for name, array in arrays.items()}


def load_policies(directory: Path, runs: pd.DataFrame, job: Job, label: str) -> Policy:
    """The same as stacked policies of `job`, which trained them."""
    arrays, template = read_policies(directory, runs), stored_template(job)
    needed = {name: leaf.shape for name, leaf in by_path(template).items()}
    if {name: array.shape[1:] for name, array in arrays.items()} != needed:
        raise ConfigError(
            f"The saved policies of {label} do not fit that method as it is now. "
            f"Use jaxdsa {runs['version'].iloc[0]}, which trained them."
        )
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in needed])
