"""What the user asks for, and what a reader of any layout gives back."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdsa.traces.levels import Histogram

BLOCK_CELLS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Request:
    band: tuple[float, float] | None = None
    n_channels: int | None = None
    channel_width: float | None = None
    channels: Sequence[str] | None = None
    threshold: float | None = None
    one_means: str | None = None
    linear: bool = False
    rows: str | None = None
    columns: Sequence[str] | None = None
    header: bool | None = None
    missing: tuple[float, ...] | None = None  # None leaves the marks to be found

    @property
    def regroups(self) -> bool:
        return bool(self.band or self.n_channels or self.channel_width)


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
