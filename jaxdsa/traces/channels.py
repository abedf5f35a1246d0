"""The bins of a sweep file, cut to a band and merged into channels."""

import math

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.file import MAX_CHANNELS, check_size
from jaxdsa.traces.frequencies import megahertz
from jaxdsa.traces.picking import pick
from jaxdsa.traces.recording import BLOCK_CELLS, Recording, Request
from jaxdsa.traces.sweeps import Sweeps

_ROUNDING_HZ = 1e-3  # a bin centred on an edge belongs to the channel above, however the sum rounded


def into_channels(sweeps: Sweeps, request: Request) -> Recording:
    if request.one_means:
        raise ConfigError("--one-means is for tables of 0 and 1. This is a sweep file, with levels in dB.")
    notes = list(sweeps.notes)
    low, high = _band(sweeps, request.band, notes)
    if request.n_channels or request.channel_width:
        edges = _equal_channels(low, high, request, len(sweeps.centres_hz), notes)
        spans = np.searchsorted(sweeps.centres_hz, edges - _ROUNDING_HZ)
    else:
        spans, edges = _bins_as_channels(sweeps, low, high, request, notes)
    picked = pick(request.channels, [str(number) for number in range(len(spans))])
    spans, edges = spans[picked], edges[picked]
    if (empty := spans[:, 0] == spans[:, 1]).any():
        raise ConfigError(
            f"No bin is centred in the channel from {megahertz(*edges[empty.argmax()])}. "
            f"Bins are {megahertz(sweeps.widths_hz.max())} wide: choose wider channels, or another band."
        )
    n_sweeps, n_bins = sweeps.levels.shape
    check_size(n_sweeps, len(spans))

    step = max(BLOCK_CELLS // n_bins, 1)
    blocks = [_mean_power(sweeps.levels[start : start + step], spans) for start in range(0, n_sweeps, step)]
    facts = {
        "Sweeps": f"{n_sweeps:,}",
        "Bins": f"{n_bins:,} of {megahertz(np.median(sweeps.widths_hz))}",
        "Band": megahertz(low, high) + (f", of {megahertz(*sweeps.band_hz)}" if request.band else ""),
        "Channels": _describe(spans),
    }
    names = tuple(megahertz(centre) for centre in edges.mean(axis=1))
    return Recording(blocks, names, edges, sweeps.histogram, facts, notes)


def _band(sweeps: Sweeps, wanted: tuple[float, float] | None, notes: list[str]) -> tuple[float, float]:
    if wanted is None:
        return sweeps.band_hz
    band = max(wanted[0], sweeps.band_hz[0]), min(wanted[1], sweeps.band_hz[1])
    if np.diff(np.searchsorted(sweeps.centres_hz, np.array(band) - _ROUNDING_HZ))[0] <= 0:
        raise ConfigError(
            f"No bin is centred in the band {megahertz(*wanted)}. It covers {megahertz(*sweeps.band_hz)}, "
            f"in bins of {megahertz(sweeps.widths_hz.max())}."
        )
    if band != wanted:
        notes.append(f"The band {megahertz(*wanted)} was cut to what the recording covers.")
    return band


def _equal_channels(low: float, high: float, request: Request, n_bins: int, notes: list[str]) -> np.ndarray:
    """Their edges, [channels, 2]."""
    width = request.channel_width or (high - low) / (request.n_channels or 1)
    count = request.n_channels or math.floor((high - low + _ROUNDING_HZ) / width)
    if not 1 <= count <= n_bins:
        raise ConfigError(
            f"That makes {count:,} channels from {megahertz(low, high)}, and the file has {n_bins:,} bins. "
            "Choose another number or width."
        )
    cuts = low + width * np.arange(count + 1)
    if high - cuts[-1] > _ROUNDING_HZ:
        notes.append(f"Left out {megahertz(cuts[-1], high)}, which is less than a channel.")
    return np.column_stack([cuts[:-1], cuts[1:]])


def _bins_as_channels(
    sweeps: Sweeps, low: float, high: float, request: Request, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's first bin and the one after its last, and its edges."""
    if request.channels and len(request.channels) == 1 and (word := request.channels[0]).isdecimal():
        raise ConfigError(
            f"Write --n-channels {word} for {word} equal channels, or --channels {word}-{word} for that bin."
        )
    first, end = np.searchsorted(sweeps.centres_hz, np.array([low, high]) - _ROUNDING_HZ)
    size = 1 if request.channels else math.ceil((end - first) / MAX_CHANNELS)
    if size > 1:
        notes.append(
            f"Merged every {size:,} bins, as a trace holds at most {MAX_CHANNELS:,} channels. "
            "--band, --n-channels and --channel-width choose otherwise."
        )
    starts = np.arange(first, end, size)
    ends = np.minimum(starts + size, end)
    lower, upper = sweeps.centres_hz - sweeps.widths_hz / 2, sweeps.centres_hz + sweeps.widths_hz / 2
    return np.column_stack([starts, ends]), np.column_stack([lower[starts], upper[ends - 1]])


def _mean_power(levels: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Averages power and not dB. A missing bin might have held a signal, so its channel is missing too."""
    sizes = spans[:, 1] - spans[:, 0]
    if (sizes == 1).all():
        return levels[:, spans[:, 0]]
    with np.errstate(over="ignore"):
        power = np.pad(10 ** (levels.astype(np.float64) / 10), ((0, 0), (0, 1)))  # reduceat indexes each end
        sums = np.add.reduceat(power, spans.ravel(), axis=1)[:, ::2]
    return (10 * np.log10(sums / sizes)).astype(np.float32)


def _describe(spans: np.ndarray) -> str:
    sizes = spans[:, 1] - spans[:, 0]
    if sizes.max() == 1:
        return f"{len(spans):,}, one for each bin"
    bins = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
    return f"{len(spans):,}, each the mean power of {bins} bins"
