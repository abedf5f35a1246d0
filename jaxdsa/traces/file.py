"""The file that `jaxdsa trace` writes and `env.trace` replays: a NumPy .npz with no pickle in it."""

import dataclasses
import math
import shlex
import uuid
import zipfile
import zlib
from pathlib import Path

import numpy as np

from jaxdsa.errors import ConfigError

VERSION = 1
VERSION_KEY = "jaxdsa_trace_version"
MAX_CHANNELS = 4_096
MAX_CELLS = 500_000_000
MAX_NAME_LENGTH = 200
_MAX_DESCRIPTION_BYTES = 4 * MAX_CHANNELS * MAX_NAME_LENGTH  # NumPy spends 4 bytes on a character
# What zipfile and NumPy raise on bytes that they did not write.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError, OSError)


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    busy: np.ndarray  # bool [slots, channels]: a primary user is present, or the reading is missing
    names: tuple[str, ...] = ()  # one for each channel, or none
    edges_hz: np.ndarray | None = None  # float64 [channels, 2], from a sweep file
    threshold: float | None = None  # levels above it were busy; None for a table of 0 and 1
    n_missing: int = 0  # cells of `busy` that are True for want of a reading
    missing: np.ndarray | None = None  # bool like `busy`: which cells those are; None if none or not known

    def __post_init__(self) -> None:
        if self.busy.dtype != bool or self.busy.ndim != 2 or not self.busy.size:
            raise ConfigError(
                f"busy must be a bool array of slots by channels, not {self.busy.dtype} {self.busy.shape}."
            )
        check_size(*self.busy.shape)
        n_channels = self.busy.shape[1]
        if len(self.names) not in (0, n_channels) or any(len(n) > MAX_NAME_LENGTH for n in self.names):
            raise ConfigError(f"Give {n_channels} names of at most {MAX_NAME_LENGTH} characters, or none.")
        if self.edges_hz is not None and self.edges_hz.shape != (n_channels, 2):
            raise ConfigError(f"edges_hz must have the shape ({n_channels}, 2), not {self.edges_hz.shape}.")
        if (missing := self.missing) is not None:
            is_alike = missing.dtype == bool and missing.shape == self.busy.shape
            if not is_alike or (np.packbits(missing) & ~np.packbits(self.busy)).any():
                raise ConfigError("missing must be a bool array like busy, and busy True wherever it is.")
            object.__setattr__(self, "n_missing", int(np.count_nonzero(missing)))


def check_size(n_slots: int, n_channels: int) -> None:
    if n_channels > MAX_CHANNELS:
        raise ConfigError(
            f"A trace holds at most {MAX_CHANNELS:,} channels, not {n_channels:,}. Pick some with --channels."
        )
    if n_slots * n_channels > MAX_CELLS:
        raise ConfigError(
            f"A trace holds at most {MAX_CELLS:,} cells (slots times channels). "
            "Choose fewer channels, or split the recording."
        )


def save_trace(path: str | Path, trace: Trace) -> None:
    """The file appears whole or not at all, and equal traces give equal bytes."""
    arrays = {
        VERSION_KEY: np.int64(VERSION),
        "busy": np.ascontiguousarray(trace.busy),
        "names": np.array(trace.names, dtype=str),
        "edges_hz": np.empty((0, 2)) if trace.edges_hz is None else trace.edges_hz.astype(np.float64),
        "threshold": np.float64(np.nan if trace.threshold is None else trace.threshold),
        "n_missing": np.int64(trace.n_missing),
    }
    if trace.missing is not None:
        arrays["missing_bits"] = np.packbits(trace.missing)
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        # np.savez_compressed has no level, and at its own a noisy recording is slower to save than to read.
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # the user's name, not the partial's
    finally:
        partial.unlink(missing_ok=True)


def load_trace(path: str | Path) -> Trace:
    path = Path(path)
    try:
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
    except OSError as error:
        raise ConfigError(f"Cannot read the trace {path}: {error.strerror}.") from None
    if not is_archive:
        raise ConfigError(
            f"{path} is not a trace file. Convert a recording first: jaxdsa trace {shlex.quote(str(path))}"
        )
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_trace(archive)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise ConfigError(
            f"The trace {path} is damaged ({error}). Convert the recording again with `jaxdsa trace`."
        ) from None


def _read_trace(archive: zipfile.ZipFile) -> Trace:
    if f"{VERSION_KEY}.npy" not in archive.namelist():
        raise ConfigError(
            "This archive is not a trace. Write one with `jaxdsa trace` or jaxdsa.traces.save_trace."
        )
    version = int(_read_array(archive, VERSION_KEY).item())
    if version > VERSION:
        raise ConfigError(
            f"Its format is version {version}, and this jaxdsa reads up to {VERSION}. Upgrade jaxdsa."
        )
    edges = _read_array(archive, "edges_hz").astype(np.float64)
    threshold = float(_read_array(archive, "threshold").item())
    busy, missing = _read_array(archive, "busy", MAX_CELLS), None
    if "missing_bits.npy" in archive.namelist():
        bits = _read_array(archive, "missing_bits", MAX_CELLS // 8)
        missing = np.unpackbits(bits)[: busy.size].view(bool).reshape(busy.shape)
    return Trace(
        busy=busy,
        names=tuple(map(str, _read_array(archive, "names"))),
        edges_hz=edges if edges.size else None,
        threshold=None if math.isnan(threshold) else threshold,
        n_missing=int(_read_array(archive, "n_missing").item()),
        missing=missing,
    )


def _read_array(archive: zipfile.ZipFile, name: str, max_bytes: int = _MAX_DESCRIPTION_BYTES) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        # The header states the size, so a small file cannot unpack into all of the memory.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * max(dtype.itemsize, 1) > max_bytes:
            raise ConfigError(
                f"Its array {name!r} of shape {shape} is past the limit of {max_bytes:,} bytes."
            )
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
