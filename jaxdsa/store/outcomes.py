"""What finished runs produced. Each batch saves its own, and the top of the directory holds their merger."""

import dataclasses
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxdsa.errors import ConfigError
from jaxdsa.store.files import DamagedFile, folders_in, write_atomic

FINISHED = ("ok", "diverged")
_FILES = {"scores": "scores.parquet", "curves": "curves.parquet", "episodes": "episodes.npz"}
# What the libraries raise on bytes that they did not write. Arrow reports a bad checksum as OSError.
_DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


def _no_rows(**types: str) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in types.items()})


@dataclasses.dataclass
class Outcomes:
    """`scores` has a row per run: run, status, version, its batch and its row there, then its metrics."""

    scores: pd.DataFrame = dataclasses.field(
        default_factory=lambda: _no_rows(run="str", status="str", version="str", batch="str", row="int64")
    )
    curves: pd.DataFrame = dataclasses.field(default_factory=lambda: _no_rows(run="str", steps="int64"))
    episodes: dict[str, dict[str, np.ndarray]] = dataclasses.field(default_factory=dict)

    @property
    def finished(self) -> pd.DataFrame:
        return self.scores[self.scores["status"].isin(FINISHED)]

    @property
    def only_failed(self) -> set[str]:
        """The settings that have a failed run and no finished one."""
        failed, finished = (
            {run.rpartition("-")[0] for run in scores["run"]} for scores in (self.scores, self.finished)
        )
        return failed - finished

    def write(self, folder: Path) -> None:
        arrays: dict[str, Any] = {
            f"{key}/{name}": x for key, episode in self.episodes.items() for name, x in episode.items()
        }
        episodes = io.BytesIO()
        np.savez_compressed(episodes, **arrays)
        write_atomic(folder / _FILES["episodes"], episodes.getvalue())
        # Scores go last: a run counts as finished once it is among them.
        for name in ("curves", "scores"):
            table = getattr(self, name).to_parquet(index=False, write_page_checksum=True)
            write_atomic(folder / _FILES[name], table)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """Each run once, from the first part in which it finished."""
        parts = [part for part in parts if len(part.scores)]
        if not parts:
            return cls()
        scores = pd.concat([part.scores for part in parts], keys=range(len(parts)), names=["part", None])
        finished_first = np.argsort(~scores["status"].isin(FINISHED).to_numpy(), kind="stable")
        scores = scores.iloc[finished_first].drop_duplicates("run")
        # An interrupted `write` leaves curves of runs that have no score beside them.
        curves = [
            parts[index].curves[parts[index].curves["run"].isin(kept["run"])]
            for index, kept in scores.groupby("part")
        ]
        episodes = {key: episode for part in reversed(parts) for key, episode in part.episodes.items()}
        return cls(scores.reset_index(drop=True), pd.concat(curves, ignore_index=True), episodes)


def batch_folder(directory: Path, batch: str) -> Path:
    return directory / "checkpoints" / batch


def _read(folder: Path) -> tuple[Outcomes, dict[str, Exception]]:
    """What can be read in one folder, and the fault of each file that is missing or damaged.

    Any other failure, such as a denied permission, is raised: the file may be whole.
    """
    found, faults = Outcomes(), dict[str, Exception]()
    for name, file in _FILES.items():
        try:
            content = io.BytesIO((folder / file).read_bytes())
        except FileNotFoundError:
            faults[name] = FileNotFoundError(f"{folder / file} is missing")
            continue
        try:
            setattr(found, name, _episodes(content) if name == "episodes" else _table(content, name))
        except _DAMAGE as error:
            faults[name] = DamagedFile(f"{folder / file} is damaged ({error!s:.200})")
    return found, faults


def _table(content: io.BytesIO, name: str) -> pd.DataFrame:
    table = pd.read_parquet(content, page_checksum_verification=True)
    if lacking := [column for column in getattr(Outcomes(), name) if column not in table]:
        raise ValueError(f"it has no column {lacking[0]!r}")
    return table


def _episodes(content: io.BytesIO) -> dict[str, dict[str, np.ndarray]]:
    episodes: dict[str, dict[str, np.ndarray]] = {}
    with np.lib.npyio.NpzFile(content, allow_pickle=False) as arrays:
        for path, array in arrays.items():
            setting, name = path.split("/", 1)
            episodes.setdefault(setting, {})[name] = array
    return episodes


def read_batch(folder: Path) -> Outcomes:
    """A batch counts only if it is whole. Its runs can be trained again, so a fault is no error."""
    outcomes, faults = _read(folder)
    if not faults:
        return outcomes
    if not isinstance(faults.get("scores"), FileNotFoundError):  # otherwise a kill cut its saving short
        warnings.warn(f"{next(iter(faults.values()))}, so that batch is passed over.", stacklevel=2)
    return Outcomes()


def read_outcomes(directory: Path) -> Outcomes:
    """The merged outcomes, with those of the batches saved since the last merger."""
    merged, faults = _read(directory)
    known = set() if faults else set(merged.finished["batch"])
    folders = folders_in(directory / "checkpoints", "batch-")
    batches = [read_batch(path) for path in folders if path.name not in known]
    if not faults:
        return Outcomes.merge([merged, *batches])
    saved = Outcomes.merge(batches)
    if "scores" in faults:
        _require_scores(directory, merged, saved, faults)
        return saved
    lost = ~merged.finished["run"].isin(saved.finished["run"])
    for fault in faults.values() if lost.any() else ():
        if isinstance(fault, DamagedFile):
            raise ConfigError(f"{fault}. Restore it from a copy, or delete it to go on with the scores.")
        warnings.warn(f"{fault}, so {lost.sum():,} runs have scores but lack its content.", stacklevel=2)
    return Outcomes.merge([saved, merged])


def _require_scores(directory: Path, rest: Outcomes, saved: Outcomes, faults: dict[str, Exception]) -> None:
    """Without scores.parquet, the batches must hold every run of which the other files show a sign."""
    runs = set(saved.finished["run"])
    covered = set(rest.curves["run"]) <= runs and rest.episodes.keys() <= saved.episodes.keys()
    # runs.csv is first written after the scores, so a folder without either was stopped as it began.
    had_scores = isinstance(faults["scores"], DamagedFile) or (directory / "runs.csv").exists()
    no_sign = len(faults) == len(_FILES) and not runs
    if had_scores and (no_sign or not covered):
        raise ConfigError(
            f"{faults['scores']}, and checkpoints/ does not hold all of its runs. "
            "Restore it from a copy, or train again into another folder."
        )
