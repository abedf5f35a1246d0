"""A recording becomes a trace file, a waterfall and a summary."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.text import printable
from jaxdsa.traces import summary
from jaxdsa.traces.containers import open_source
from jaxdsa.traces.file import Trace, save_trace
from jaxdsa.traces.frequencies import parse_band, parse_width
from jaxdsa.traces.layout import read_recording
from jaxdsa.traces.occupancy import measure
from jaxdsa.traces.outputs import is_trace, output_paths
from jaxdsa.traces.recording import Recording, Request
from jaxdsa.traces.waterfall import draw_waterfall


def convert(
    path: str | Path,
    *,
    band: str | tuple[float, float] | None = None,
    n_channels: int | None = None,
    channel_width: str | float | None = None,
    channels: str | Iterable[str | int] | None = None,
    threshold: float | None = None,
    one_means: str | None = None,
    linear: bool = False,
    rows: str | None = None,
    columns: str | Iterable[str | int] | None = None,
    header: bool | None = None,
    table: str | None = None,
    missing: str | float | Iterable[float] | None = None,
    skip_gaps: bool = False,
    out: str | Path | None = None,
) -> Trace:
    """Does what `jaxdsa trace` does, and returns the trace. Frequencies are text with a unit, or in Hz."""
    path = Path(path).expanduser()
    request = Request(
        band=None if band is None else parse_band(band),
        n_channels=n_channels,
        channel_width=None if channel_width is None else parse_width(channel_width),
        channels=None if channels is None else _words(channels),
        threshold=threshold,
        one_means=None if one_means is None else one_means.strip().lower(),
        linear=linear,
        rows=None if rows is None else rows.strip().lower(),
        columns=None if columns is None else _words(columns),
        header=header,
        missing=None if missing is None else _marks(missing),
    )
    _check(request)
    target, picture = output_paths(path, out)
    try:
        recording = _read(path, table, request)
        threshold, rule = _choose_threshold(recording, request)
        _treat_gaps(recording, skip_gaps)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None

    occupancy = measure(recording, 0.5 if threshold is None else threshold)
    trace = Trace(occupancy.busy, recording.names, recording.edges_hz, threshold, missing=occupancy.missing)
    waterfall = draw_waterfall(trace, occupancy, path.name)
    replacing = ", in place of an earlier conversion" if target.exists() or picture.exists() else ""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        save_trace(target, trace)
        picture.write_bytes(waterfall)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise ConfigError(f"Cannot write {target}: {error.strerror}. Choose a place with --out.") from None

    lines = [
        *summary.describe(recording.facts | {"Threshold": rule}, occupancy, trace.names),
        "",
        *(f"Note: {note}" for note in recording.notes),
        f"Saved {target} and {picture}{replacing}.",
        *summary.next_step(target, *trace.busy.shape),
    ]
    print(*map(printable, lines), sep="\n")
    return trace


def _words(channels: str | Iterable[str | float]) -> list[str]:
    items = channels.split(",") if isinstance(channels, str) else channels
    return [word for item in items if (word := str(item).strip())]


def _check(request: Request) -> None:
    if request.one_means not in (None, "busy", "free"):
        raise ConfigError(f"--one-means is busy or free, not {request.one_means!r}.")
    if request.threshold is not None and not math.isfinite(request.threshold):
        raise ConfigError(f"--threshold is a level in dB, not {request.threshold}.")
    if request.n_channels is not None and request.channel_width is not None:
        raise ConfigError("Give --n-channels or --channel-width, not both.")
    if request.n_channels is not None and request.n_channels < 1:
        raise ConfigError(f"--n-channels must be at least 1, not {request.n_channels}.")
    if request.rows not in (None, "slots", "channels"):
        raise ConfigError(f"--rows is slots or channels, not {request.rows!r}.")
    if request.rows and request.columns is not None:
        raise ConfigError("--columns is for a table with a row for each reading. Give it or --rows.")
    if request.channels == []:
        raise ConfigError("--channels is empty. Write it as in --channels 2,3,10-13.")


def _marks(missing: str | float | Iterable[float]) -> tuple[float, ...]:
    words = _words([missing] if isinstance(missing, int | float) else missing)
    try:
        return () if [word.lower() for word in words] == ["none"] else tuple(map(float, words))
    except ValueError:
        raise ConfigError(f"--missing takes numbers such as -128, or none, not {missing!r}.") from None


def _read(path: Path, table: str | None, request: Request) -> Recording:
    if os.path.isfile(path) and os.access(path, os.R_OK) and is_trace(path):
        raise ConfigError("It is a trace already. Give it to `jaxdsa run` as env.trace.")
    with open_source(path, table) as source:
        return read_recording(source, request)


def _treat_gaps(recording: Recording, skip: bool) -> None:
    """Counts the slots without any reading, and drops them if asked to."""
    n_gaps = 0
    for index, block in enumerate(recording.blocks):
        suspects = np.flatnonzero(np.isnan(block[:, 0]))
        gaps = suspects[np.isnan(block[suspects]).all(axis=1)]
        n_gaps += len(gaps)
        if skip:
            recording.blocks[index] = np.delete(block, gaps, axis=0)
    recording.blocks[:] = filter(len, recording.blocks)
    if not recording.blocks or (not skip and n_gaps == recording.shape[0]):
        raise ConfigError("Every reading of these channels is missing.")
    if n_gaps:
        fate = "They are left out." if skip else "They replay as busy; --skip-gaps leaves them out."
        recording.notes.append(f"Slots without any reading: {n_gaps:,}. {fate}")


def _choose_threshold(recording: Recording, request: Request) -> tuple[float | None, str]:
    """The threshold, and the line of the summary that states it."""
    if recording.histogram is None:
        return None, f"none: 1 means {request.one_means}"
    if not recording.histogram.counts.any():
        raise ConfigError("Every reading is missing." + " Levels in dB need no --linear." * request.linear)
    if not request.linear:
        recording.histogram.check_is_db(request.threshold)
    if request.threshold is not None:
        return request.threshold, f"{request.threshold:g} dB, as given; above it is busy"
    floor, margin = recording.histogram.noise_floor_and_margin()
    threshold = round(floor + margin, 1)
    return (
        threshold,
        f"{threshold:g} dB, the noise floor ({floor:g}) plus {margin:g}; --threshold sets another",
    )
