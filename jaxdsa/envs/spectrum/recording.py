"""A trace as the value of a setting: a file's name, which carries the file's content."""

import copy
import hashlib
from pathlib import Path

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.settings import DataFile
from jaxdsa.traces import load_trace

MAX_MISSING_SHARE = 0.5  # a missing reading replays as busy, so past this a score is mostly of the gaps


class Recording(DataFile):
    packed: np.ndarray  # the PU flags [slots, channels], eight to a byte, as a constant of the program
    n_channels: int
    n_missing: int
    gaps: np.ndarray | None  # each slot's cells without a reading, if the file says where they are
    for_scoring = False

    def read(self, path: Path) -> str:
        trace = load_trace(path)
        busy, self.n_missing = trace.busy, trace.n_missing
        self.gaps = None if trace.missing is None else trace.missing.sum(axis=1, dtype=np.uint16)
        self.packed, self.n_channels = np.packbits(busy, axis=1), busy.shape[1]
        return hashlib.sha256(f"{busy.shape}".encode() + self.packed.tobytes()).hexdigest()[:16]

    def identity(self) -> tuple:
        return self.digest, self.for_scoring

    def scoring(self) -> "Recording":
        other = copy.copy(self)
        other.for_scoring = True
        return other

    def stretch(self, held_out: float) -> range:
        """The slots in use. The last are held out for scoring; if none are, both uses get all."""
        length = len(self.packed)
        cut = length - int(held_out * length)
        return range(cut, length) if self.for_scoring and held_out else range(cut)

    def flags(self, slots: range) -> np.ndarray:
        return np.unpackbits(self.packed[slots.start : slots.stop], axis=1, count=self.n_channels).view(bool)

    def missing_share(self, slots: range) -> float:
        """Of the cells in `slots`. If the file has only their number, it is the whole file's share."""
        if self.gaps is None:
            return self.n_missing / (len(self.packed) * self.n_channels)
        return float(self.gaps[slots.start : slots.stop].mean()) / self.n_channels

    def check_length(self, held_out: float, episode_length: int) -> None:
        """Each stretch needs an episode of slots, and of readings."""
        self._check_slots(held_out, episode_length)
        if self.gaps is None:
            return
        for use, slots in (
            ("training", self.stretch(held_out)),
            ("evaluation", self.scoring().stretch(held_out)),
        ):
            n_read = np.count_nonzero(self.gaps[slots.start : slots.stop] < self.n_channels)
            if (share := self.missing_share(slots)) > MAX_MISSING_SHARE or n_read < episode_length:
                raise ConfigError(
                    f"The trace {self} has too few readings for {use}: in slots {slots.start:,} to "
                    f"{slots.stop - 1:,}, {share:.0%} are missing, and {n_read:,} slots have any. At most "
                    f"{MAX_MISSING_SHARE:.0%} may be missing, and an episode needs {episode_length:,} slots. "
                    "Convert the recording again: `jaxdsa trace --skip-gaps` leaves out empty slots, and "
                    "--channels dead channels."
                )

    def _check_slots(self, held_out: float, episode_length: int) -> None:
        trained, scored = (len(each.stretch(held_out)) for each in (self, self.scoring()))
        if min(trained, scored) >= episode_length:
            return
        needs = (
            f"separate stretches: training would get {trained:,} and evaluation {scored:,}, and each needs"
            if held_out
            else "training, which needs"
        )
        raise ConfigError(
            f"The trace {self} is too short ({len(self.packed):,} slot{'s' * (len(self.packed) > 1)}) for "
            f"{needs} an episode of {episode_length:,}. Record for longer, or lower episode_length."
        )
