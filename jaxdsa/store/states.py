"""checkpoints/state-*: blocks in training. Each names its runs, so a block of any width can go on."""

import json
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdsa.store.checkpoints import Arrays, load_arrays, save_plain
from jaxdsa.store.files import PARTIAL, DamagedFile, folders_in, write_atomic

_PREFIX = "state-"


class SavedState(NamedTuple):
    block: str
    updates: int
    arrays: Arrays
    rows: list[int]  # of the runs that were asked for


def save_state(
    directory: Path, block: str, runs: Sequence[str], updates: int, arrays: Iterable[tuple[str, np.ndarray]]
) -> None:
    """The state before it stays, in case this one is damaged later."""
    folder = _folder(directory, block)
    name_runs(directory, block, runs)
    save_plain(folder / str(updates), arrays)
    earlier = [path for done, path in _saved(folder) if done < updates]
    for done, path in _saved(folder):
        if done != updates and path not in earlier[:1]:
            shutil.rmtree(path)


def name_runs(directory: Path, block: str, runs: Sequence[str]) -> None:
    write_atomic(_folder(directory, block) / "runs.json", json.dumps(list(runs)).encode())


def has_state(directory: Path, block: str) -> bool:
    return bool(_saved(_folder(directory, block)))


def saved_blocks(directory: Path) -> dict[str, list[str]]:
    """The runs of each block that has a state."""
    blocks = {}
    for folder in folders_in(directory / "checkpoints", _PREFIX):
        try:
            blocks[folder.name.removeprefix(_PREFIX)] = [
                *map(str, json.loads((folder / "runs.json").read_bytes()))
            ]
        except FileNotFoundError:  # its first saving was cut short, or it is being removed
            continue
        except (ValueError, TypeError):
            warnings.warn(f"{folder / 'runs.json'} is damaged, so that block starts again.", stacklevel=2)
    return blocks


def load_state(directory: Path, runs: Sequence[str]) -> SavedState | None:
    """The latest intact state that holds all these runs, if there is one."""
    holding = {block: saved for block, saved in saved_blocks(directory).items() if set(runs) <= set(saved)}
    found = [(done, path, block) for block in holding for done, path in _saved(_folder(directory, block))]
    for done, path, block in sorted(found, reverse=True):
        try:
            row_of = {run: row for row, run in enumerate(holding[block])}
            return SavedState(block, done, load_arrays(path), [row_of[run] for run in runs])
        except DamagedFile as error:
            warnings.warn(f"{error}. Its runs go on from an earlier state, or start again.", stacklevel=2)
    return None


def drop_state(directory: Path, block: str) -> None:
    shutil.rmtree(_folder(directory, block), ignore_errors=True)


def drop_leftovers(directory: Path, unfinished: Collection[str]) -> None:
    """Remove half-written files, and states that hold no unfinished run. No host may be at work."""
    needed = {
        _folder(directory, block)
        for block, runs in saved_blocks(directory).items()
        if any(run in unfinished for run in runs)
    }
    for path in [*({*folders_in(directory / "checkpoints", _PREFIX)} - needed), *_partial_files(directory)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _partial_files(directory: Path) -> Iterator[Path]:
    for parent in ("", "figures/", "tables/", "checkpoints/*/", "inputs/**/"):
        yield from directory.glob(f"{parent}.*{PARTIAL}*")


def _folder(directory: Path, block: str) -> Path:
    return directory / "checkpoints" / f"{_PREFIX}{block}"


def _saved(folder: Path) -> list[tuple[int, Path]]:
    """By updates done, the latest first."""
    return sorted(
        ((int(path.name), path) for path in folders_in(folder) if path.name.isdecimal()), reverse=True
    )
