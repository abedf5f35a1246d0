"""Levels become busy or free, with the counts that the summary and the waterfall need."""

import dataclasses
import math

import numpy as np

from jaxdsa.traces.recording import Recording

MAX_PICTURE_ROWS = 600


@dataclasses.dataclass(frozen=True)
class Occupancy:
    busy: np.ndarray  # [slots, channels], True also where a reading is missing
    missing: np.ndarray | None  # the same shape; None if no reading is
    transitions: np.ndarray  # [from, to, channels] with free as 0, between successive readings
    # The rest is summed over stretches of slots, [stretches, channels].
    n_busy: np.ndarray
    n_free: np.ndarray
    n_missing: np.ndarray
    level_sums: np.ndarray


def measure(recording: Recording, threshold: float) -> Occupancy:
    """Empties the recording's blocks, which are the largest thing in memory."""
    n_slots, n_channels = recording.shape
    n_stretches = min(n_slots, MAX_PICTURE_ROWS)
    busy = np.empty((n_slots, n_channels), bool)
    gaps = []  # a block's slots and its missing cells, as bits while the blocks still take up memory
    transitions = np.zeros((2, 2, n_channels), np.int64)
    sums = np.zeros((4, n_stretches, n_channels))
    previous = np.zeros((2, 1, n_channels), bool)
    start = 0
    recording.blocks.reverse()
    while recording.blocks:
        block = recording.blocks.pop()
        levels = block.astype(np.float32)
        # In float32 like the levels, so that one equal to the threshold is not above it.
        states = np.stack([levels <= np.float32(threshold), levels > np.float32(threshold)])
        is_free, is_busy = states
        busy[start : start + len(block)] = ~is_free

        before = np.concatenate([previous, states[:, :-1]], axis=1)
        transitions += (before[:, None] & states[None]).sum(axis=2, dtype=np.int32)
        previous = states[:, -1:]

        stretch = np.arange(start, start + len(block)) * n_stretches // n_slots
        firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
        is_missing = np.isnan(levels)
        if is_missing.any():
            gaps.append((slice(start, start + len(block)), np.packbits(is_missing)))
        for total, part in zip(
            sums, (is_busy, is_free, is_missing, np.where(is_missing, 0, levels)), strict=True
        ):
            total[stretch[firsts]] += np.add.reduceat(part, firsts, dtype=np.float64)
        start += len(block)
    missing = np.zeros_like(busy) if gaps else np.empty(0)
    for slots, bits in gaps:
        missing[slots] = np.unpackbits(bits, count=busy[slots].size).reshape(-1, n_channels)
    return Occupancy(busy, missing if gaps else None, transitions, *sums)


def fit_chain(transitions: np.ndarray) -> tuple[float, float]:
    """Maximum-likelihood p_on and p_off from counts [from, to]; NaN for a state that was never seen."""
    (stay_free, turn_on), (turn_off, stay_busy) = transitions.tolist()
    return share(turn_on, stay_free), share(turn_off, stay_busy)


def share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest else math.nan
