"""Named arrays in a folder that appears whole or not at all, and is verified when it is read."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdsa.store.files import DamagedFile, partial_path, write_atomic
from jaxdsa.store.outcomes import batch_folder

Arrays = dict[str, np.ndarray]
_SPARE_BYTES = 2**20


def save_policies(directory: Path, batch: str, policies: Arrays) -> None:
    """As an Orbax checkpoint. Each array has a row per run of the batch."""
    # Orbax takes no empty array; contents.json is enough to rebuild one.
    filled = {name: array for name, array in policies.items() if array.size}
    with _whole(batch_folder(directory, batch) / "policies") as (partial, contents):
        # A write that fails inside Orbax buries the cause under tracebacks from its other threads.
        needed = sum(array.nbytes for array in filled.values()) + _SPARE_BYTES
        if shutil.disk_usage(partial.parent).free < needed:
            raise OSError(errno.ENOSPC, f"No space left for a checkpoint of {needed / 2**20:,.1f} MiB")
        try:
            if filled:
                _checkpointer().save(partial, filled)
        except ValueError as error:  # How TensorStore reports a full disk.
            raise OSError(str(error).split(" [")[0]) from error
        contents |= {name: _describe(array) for name, array in policies.items()}


def load_policies(directory: Path, batch: str) -> Arrays:
    return load_arrays(batch_folder(directory, batch) / "policies")


def save_plain(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """As a .npy file each, numbered in order. Orbax would copy all of them twice before it wrote any."""
    with _whole(path) as (partial, contents):
        partial.mkdir()
        for name, array in arrays:
            with (partial / f"{len(contents)}.npy").open("xb") as file:
                np.save(file, array, allow_pickle=False)
                file.flush()
                os.fsync(file.fileno())
            contents[name] = _describe(array)
            del array  # before the next is made


def load_arrays(path: Path) -> Arrays:
    """Plain files are mapped and not read, so that a machine with less memory can take part of them."""
    try:
        contents = json.loads((path / "contents.json").read_bytes())
        arrays = {name: np.empty(shape, dtype) for name, (dtype, shape, _) in contents.items() if 0 in shape}
        if any(path.glob("*.npy")):
            for number, (name, (dtype, _, _)) in enumerate(contents.items()):
                if name not in arrays:
                    arrays[name] = np.lib.format.open_memmap(path / f"{number}.npy", "r").view(dtype)
        elif len(arrays) < len(contents):
            arrays |= _restore(path)
        arrays = {name: np.asarray(arrays[name]) for name in contents}
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError, EOFError) as error:
        raise DamagedFile(f"{path} is missing or damaged") from error
    if {name: _describe(array) for name, array in arrays.items()} != contents:
        raise DamagedFile(f"{path} does not match its checksums")
    return arrays


def arrays_digest(arrays: Arrays) -> str:
    hashed = hashlib.sha256()
    for name in sorted(arrays):
        hashed.update(name.encode() + arrays[name].tobytes())
    return hashed.hexdigest()[:16]


def _restore(path: Path) -> Arrays:
    checkpointer = _checkpointer()
    for file in filter(Path.is_file, path.rglob("*")):
        file.open("rb").close()  # a denied permission is no damage, and Orbax would not tell them apart
    try:
        return checkpointer.restore(path.absolute())
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many types for damaged files.
        raise DamagedFile(f"{path} is missing or damaged ({error!s:.200})") from error


def _describe(array: np.ndarray) -> list[Any]:
    return [array.dtype.name, list(array.shape), zlib.crc32(array.ravel().view(np.uint8).data)]


def _checkpointer() -> Any:
    # Imported here because reading results needs neither, and training should start first.
    import jax
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


@contextlib.contextmanager
def _whole(path: Path) -> Iterator[tuple[Path, dict[str, list[Any]]]]:
    """Gives the folder to make, and contents.json to fill."""
    partial, contents = partial_path(path.absolute()), dict[str, list[Any]]()
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial, contents
        write_atomic(partial / "contents.json", json.dumps(contents).encode())
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    finally:
        for leftover in partial.parent.glob(f"{partial.name}*"):
            shutil.rmtree(leftover, ignore_errors=True)
