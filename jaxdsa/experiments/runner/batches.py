"""Between the arrays that training returns and the batches that a run directory stores."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jaxdsa
from jaxdsa.compute.engine import by_path
from jaxdsa.experiments.runner.schedule import PlannedRun
from jaxdsa.experiments.setting import digest
from jaxdsa.store import checkpoints
from jaxdsa.store.outcomes import Outcomes, batch_folder
from jaxdsa.training.result import Result

Arrays = dict[str, np.ndarray]


def save_finished(directory: Path, runs: list[PlannedRun], result: Result, pictured_seed: int) -> None:
    checkpoints.save_policies(directory, _batch(runs), by_path(result.policy))
    outcomes_of(runs, result, pictured_seed).write(batch_folder(directory, _batch(runs)))


def outcomes_of(runs: list[PlannedRun], result: Result, pictured_seed: int) -> Outcomes:
    """`result` has a row for each run."""
    scores = score_table(
        runs,
        np.where(result.diverged, "diverged", "ok"),
        train=result.training,
        eval=result.evaluation,
        winner=result.settings,
    )
    points = result.curve["steps"].shape[1]
    curves = {
        "run": scores["run"].repeat(points).array,
        "steps": result.curve["steps"].ravel().astype("int64"),
    }
    curves |= {name: values.ravel() for name, values in result.curve.items() if name != "steps"}
    return Outcomes(scores, pd.DataFrame(curves), episodes(runs, result.episode, pictured_seed))


def save_failed(directory: Path, runs: list[PlannedRun]) -> None:
    Outcomes(score_table(runs, "failed")).write(batch_folder(directory, _batch(runs)))


def score_table(runs: list[PlannedRun], status: Any, **metrics: dict[str, Any]) -> pd.DataFrame:
    columns = {"run": [run.id for run in runs], "status": status, "version": jaxdsa.__version__}
    columns |= {"batch": _batch(runs), "row": range(len(runs))}
    for prefix, group in metrics.items():
        columns |= {f"{prefix}_{name}": np.asarray(values, "float64") for name, values in group.items()}
    return pd.DataFrame(columns)


def episodes(runs: list[PlannedRun], episode: dict[str, Any], seed: int) -> dict[str, Arrays]:
    return {
        run.setting.id: {name: np.asarray(values[row]) for name, values in episode.items()}
        for row, run in enumerate(runs)
        if run.seed == seed
    }


def _batch(runs: list[PlannedRun]) -> str:
    return f"batch-{digest([run.id for run in runs])}"
