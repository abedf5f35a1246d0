"""What finished runs produced. Each batch saves its own, and the top of the directory holds their merger."""

import dataclasses
import io
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxdsa.store.files import write_atomic

FINISHED = ("ok", "diverged")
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

    def write(self, folder: Path) -> None:
        arrays = {f"{key}/{name}": x for key, episode in self.episodes.items() for name, x in episode.items()}
        episodes = io.BytesIO()
        np.savez_compressed(episodes, allow_pickle=False, **arrays)
        write_atomic(folder / "episodes.npz", episodes.getvalue())
        # Scores go last: a run counts as finished once it is among them.
        for name, table in (("curves", self.curves), ("scores", self.scores)):
            write_atomic(folder / f"{name}.parquet", table.to_parquet(index=False, write_page_checksum=True))

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The outcomes in one folder, or none if they are missing or damaged."""
        try:
            scores, curves = (
                pd.read_parquet(folder / f"{name}.parquet", page_checksum_verification=True)
                for name in ("scores", "curves")
            )
            episodes: dict[str, dict[str, np.ndarray]] = {}
            with np.load(folder / "episodes.npz", allow_pickle=False) as arrays:
                for path, array in arrays.items():
                    setting, name = path.split("/", 1)
                    episodes.setdefault(setting, {})[name] = array
        except _DAMAGE:
            return cls()
        empty = cls()
        complete = set(empty.scores) <= set(scores) and set(empty.curves) <= set(curves)
        return cls(scores, curves, episodes) if complete else empty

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


def read_outcomes(directory: Path) -> Outcomes:
    """The merged outcomes, with those of the batches saved since the last merger."""
    merged = Outcomes.read(directory)
    known = set(merged.finished["batch"])
    batches = sorted(directory.glob("checkpoints/batch-*"))
    return Outcomes.merge([merged, *(Outcomes.read(path) for path in batches if path.name not in known)])
