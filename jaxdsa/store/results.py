"""A run directory as tables."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxdsa.store.files import csv_bytes, write_atomic
from jaxdsa.store.meta import Meta, read_meta, run_id
from jaxdsa.store.outcomes import Outcomes, read_outcomes

_COLUMNS = ["run", "env", "method", "env_label", "method_label", "preset", "seed", "steps", "steps_taken"]
_COLUMNS += ["status", "version", "setting"]


@dataclasses.dataclass(repr=False)
class Results:
    """An experiment, finished or not.

    `runs` is runs.csv, whose `setting` column is the key of `settings` and `episodes`. `swept` names the
    columns that vary between the settings of one entry. `summary` is summary.csv; `jaxdsa.load` fills it.
    """

    directory: Path
    config: dict[str, Any]
    meta: dict[str, Any]
    runs: pd.DataFrame
    swept: list[str]
    curves: pd.DataFrame
    settings: dict[str, dict[str, Any]]
    episodes: dict[str, dict[str, np.ndarray]]
    summary: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {status}" for status, n in self.runs["status"].value_counts().items())
        return f"Results({str(self.directory)!r}, {len(self.settings)} settings, runs: {counts})"


def load(directory: str | Path) -> Results:
    """Read a run directory. The CSV files are not read, so saving them from a spreadsheet does no harm."""
    directory = Path(directory)
    return _results(directory, read_meta(directory), read_outcomes(directory))


def merge_batches(directory: Path, meta: Meta, outcomes: Outcomes | None = None) -> Results:
    """Bring the tables at the top of the directory up to date with its plan and its saved batches.

    `outcomes` spares reading them again, if the caller has just done so.
    """
    outcomes = outcomes or read_outcomes(directory)
    outcomes.write(directory)
    results = _results(directory, meta, outcomes)
    # An empty cell makes floats of a column of integers; 64 should not be written as 64.0.
    swept = {name: results.runs[name].convert_dtypes() for name in results.swept}
    write_atomic(directory / "runs.csv", csv_bytes(results.runs.assign(**swept)))
    return results


def _results(directory: Path, meta: Meta, outcomes: Outcomes) -> Results:
    content = meta.model_dump()
    settings = pd.DataFrame([{"setting": key, **each["cells"]} for key, each in content["settings"].items()])
    seeds = [record.seeds or meta.seeds for record in meta.settings.values()]
    runs = settings.assign(seed=seeds).explode("seed", ignore_index=True).astype({"seed": "int64"})
    runs["run"] = list(map(run_id, runs["setting"], runs["seed"]))
    runs = runs.merge(outcomes.scores.drop(columns=["batch", "row"]), on="run", how="left")
    runs["status"] = runs["status"].fillna("pending")

    # The order must not depend on which batch finished first.
    keys = [name for name in dict.fromkeys([*meta.swept, *settings]) if name not in _COLUMNS]
    scores = sorted(set(runs) - {*_COLUMNS, *keys}, key=lambda name: (not name.startswith("train_"), name))
    return Results(
        directory=directory,
        config=meta.config,
        meta=content,
        runs=runs.reindex(columns=[*_COLUMNS, *keys, *scores]),
        swept=meta.swept,
        curves=outcomes.curves,
        settings=content["settings"],
        episodes=outcomes.episodes,
    )
