"""Policies and training state under checkpoints/, written by Orbax and verified when read."""

import errno
import json
import shutil
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdsa.store.files import PARTIAL, partial_path, write_atomic
from jaxdsa.store.outcomes import batch_folder

Arrays = dict[str, np.ndarray]
_SPARE_BYTES = 2**20


class DamagedCheckpoint(Exception):
    """A checkpoint is missing, or is not what was saved."""


def save_policies(directory: Path, batch: str, policies: Arrays) -> None:
    """Each array has a row per run of the batch."""
    _save(batch_folder(directory, batch) / "policies", policies)


def load_policies(directory: Path, batch: str) -> Arrays:
    return _load(batch_folder(directory, batch) / "policies")


def save_state(directory: Path, block: str, updates: int, leaves: list[np.ndarray]) -> None:
    """Save a block in training. The state before it stays, in case this one is damaged later."""
    folder = _state_folder(directory, block)
    _save(folder / str(updates), {str(index): leaf for index, leaf in enumerate(leaves)})
    for old in _newest_first(folder)[2:]:
        shutil.rmtree(old)


def load_state(directory: Path, block: str) -> tuple[int, list[np.ndarray]] | None:
    """The updates done and the leaves of the newest intact state of a block, if there is one."""
    for path in _newest_first(_state_folder(directory, block)):
        try:
            return int(path.name), list(_load(path).values())
        except DamagedCheckpoint:
            shutil.rmtree(path)
    return None


def drop_state(directory: Path, block: str) -> None:
    shutil.rmtree(_state_folder(directory, block), ignore_errors=True)


def drop_leftovers(directory: Path, unfinished_blocks: Collection[str]) -> None:
    """Remove what a killed process left: half-written files, and states that no block will take up."""
    stale = {*directory.glob("checkpoints/state-*")} - {
        _state_folder(directory, b) for b in unfinished_blocks
    }
    for path in [*stale, *_partial_files(directory)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _partial_files(directory: Path) -> Iterator[Path]:
    for parent in ("", "figures/", "tables/", "checkpoints/*/"):
        yield from directory.glob(f"{parent}.*{PARTIAL}*")


def _state_folder(directory: Path, block: str) -> Path:
    return directory / "checkpoints" / f"state-{block}"


def _newest_first(folder: Path) -> list[Path]:
    states = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(states, key=lambda path: -int(path.name))


def _describe(arrays: Arrays) -> dict[str, list[Any]]:
    return {name: [x.dtype.name, list(x.shape), zlib.crc32(x.tobytes())] for name, x in arrays.items()}


def _checkpointer() -> Any:
    # Imported here because reading results needs neither, and training should start first.
    import jax
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _save(path: Path, arrays: Arrays) -> None:
    partial = partial_path(path.absolute())
    # Orbax takes no empty array; contents.json is enough to rebuild one.
    filled = {name: array for name, array in arrays.items() if array.size}
    # A write that fails inside Orbax buries the cause under tracebacks from its other threads.
    partial.parent.mkdir(parents=True, exist_ok=True)
    needed = sum(array.nbytes for array in filled.values()) + _SPARE_BYTES
    if shutil.disk_usage(partial.parent).free < needed:
        raise OSError(errno.ENOSPC, f"No space left for a checkpoint of {needed / 2**20:,.1f} MiB")
    try:
        if filled:
            _checkpointer().save(partial, filled)
        write_atomic(partial / "contents.json", json.dumps(_describe(arrays)).encode())
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    except ValueError as error:  # How TensorStore reports a full disk.
        raise OSError(str(error).split(" [")[0]) from error
    finally:
        for leftover in partial.parent.glob(f"{partial.name}*"):
            shutil.rmtree(leftover, ignore_errors=True)


def _load(path: Path) -> Arrays:
    try:
        contents = json.loads((path / "contents.json").read_bytes())
        arrays = {name: np.empty(shape, dtype) for name, (dtype, shape, _) in contents.items() if 0 in shape}
        if len(arrays) < len(contents):
            arrays |= _checkpointer().restore(path.absolute())
        arrays = {name: np.asarray(arrays[name]) for name in contents}
    except Exception as error:  # Orbax and TensorStore raise many types for damaged files.
        raise DamagedCheckpoint(f"{path} is missing or damaged") from error
    if _describe(arrays) != contents:
        raise DamagedCheckpoint(f"{path} does not match its checksums")
    return arrays
