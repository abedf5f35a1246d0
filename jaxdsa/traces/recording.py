"""What the user asks for, and what a reader of either format gives back."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdsa.traces.levels import Histogram


@dataclasses.dataclass(frozen=True)
class Request:
    band: tuple[float, float] | None
    n_channels: int | None
    channel_width: float | None
    channels: Sequence[str] | None
    threshold: float | None
    one_means: str | None
    linear: bool


@dataclasses.dataclass(frozen=True)
class Recording:
    blocks: list[np.ndarray]  # [slots, channels] each, with NaN for a missing reading
    names: tuple[str, ...]
    edges_hz: np.ndarray | None
    histogram: Histogram | None  # None for a table of 0 and 1, where 1 now means busy
    facts: dict[str, str]  # the first lines of the summary
    notes: list[str]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(map(len, self.blocks)), len(self.names)
