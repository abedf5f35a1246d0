"""Trained runs, brought back from a run directory: their scores and their policies."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxdsa.compute.engine import by_path
from jaxdsa.compute.job import Job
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
