"""What the layouts of a table share: the checks on its rows, and the way from its columns to channels."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import TEXT, Rows
from jaxdsa.traces.channels import into_channels
from jaxdsa.traces.file import MAX_CHANNELS, check_size
from jaxdsa.traces.frequencies import frequencies_of
from jaxdsa.traces.picking import pick
from jaxdsa.traces.readings import Readings
from jaxdsa.traces.recording import BLOCK_CELLS, Recording, Request
from jaxdsa.traces.sweeps import Sweeps

SUMMARY = re.compile(r"(grand )?(total|sum|summe|average|avg|mean|median|min|max|count)s?:?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Channels:
    """All that a table has, and what the user wants of them."""

    labels: Sequence[str]
    request: Request
    title: str = ""  # of the labels, which may hold their unit

    def are_regrouped(self) -> bool:
        """Whether they are bins, to be cut and merged like those of a sweep file."""
        request = self.request
        if not request.regroups and (len(self.labels) <= MAX_CHANNELS or request.channels):
            return False
        can = not request.one_means and frequencies_of(self.labels, self.title, any_unit=True) is not None
        if request.regroups and not can:
            raise ConfigError(
                "--band, --n-channels and --channel-width are for sweep files, and for tables of levels "
                "that give frequencies. Pick this table's channels with --channels."
            )
        return can

    def kept(self) -> list[int]:
        kept = pick(None if self.are_regrouped() else self.request.channels, self.labels)
        if not self.are_regrouped():
            check_size(1, len(kept))
        return kept

    def recording(
        self, blocks: list[np.ndarray], readings: Readings, layout: str, notes: list[str]
    ) -> Recording:
        """From blocks of the kept channels."""
        if not blocks:
            raise ConfigError("It holds no complete row.")
        notes = notes + readings.blank_marks(blocks)
        is_regrouped = self.are_regrouped()
        hertz = frequencies_of(self.labels, self.title, any_unit=is_regrouped)
        if is_regrouped:
            assert hertz is not None and readings.histogram is not None
            order, widths = np.argsort(hertz), _widths(hertz)
            for index, block in enumerate(blocks):
                blocks[index] = block[:, order]
            band = (hertz.min(), hertz.max() + widths[order[-1]])  # as in a row of rtl_power
            bins = Sweeps(
                np.concatenate(blocks), hertz[order], widths[order], band, readings.histogram, notes
            )
            recording = into_channels(bins, self.request)
            return dataclasses.replace(recording, facts={"Layout": layout} | recording.facts)

        kept, n_slots = self.kept(), sum(map(len, blocks))
        check_size(n_slots, len(kept))
        names, edges = [self.labels[position] for position in kept], None
        if hertz is not None and len(hertz) > 1:
            edges = (hertz[:, None] + _widths(hertz)[:, None] * [-0.5, 0.5])[kept]
        of_all = f" of {len(self.labels):,}" * (len(kept) < len(self.labels))
        facts = {"Layout": layout, "Slots": f"{n_slots:,}", "Channels": f"{len(kept):,}{of_all}"}
        return Recording(blocks, tuple(names), edges, readings.histogram, facts, notes)


def in_blocks(table: np.ndarray) -> list[np.ndarray]:
    step = max(BLOCK_CELLS // table.shape[1], 1)
    return [table[start : start + step] for start in range(0, len(table), step)]


def check_rows(rows: Rows, needed: int, width: int, labels: Sequence[int]) -> None:
    wrong = (rows.lengths < needed) | (rows.filled_lengths() > width)
    if wrong.any():
        row = wrong.argmax()
        raise ConfigError(
            f"Line {rows.lines[row]} has {rows.lengths[row]} fields, and the rows around it {width}. "
            "Repair or delete the line."
        )
    # Totals stand at the foot of a table, and their figures would pass for readings.
    cells = rows[-10:].grid(np.array(labels, int))
    totals = [cell for cell in cells[rows.kinds[cells] == TEXT] if SUMMARY.fullmatch(rows.text(cell))]
    rows.refuse_cells(np.array(totals), "marks a row that is no reading. Delete the row.")


def left_out(columns: Sequence[object]) -> str:
    return f"; left out: {', '.join(map(str, columns[:10]))}" if columns else ""


def _widths(hertz: np.ndarray) -> np.ndarray:
    """A table gives only centres, so each channel is as wide as their usual spacing."""
    return np.full(len(hertz), np.median(np.diff(np.sort(hertz))) if len(hertz) > 1 else 1.0)
