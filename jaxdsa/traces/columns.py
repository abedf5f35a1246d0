"""What a column of a table holds, from its name and its first cells."""

import dataclasses
import functools
import re

import numpy as np

from jaxdsa.traces.axes import Axis, axis_of_name, axis_of_numbers, axis_of_texts
from jaxdsa.traces.cells import BLANK, NUMBER, TEXT, Rows
from jaxdsa.traces.marks import USUAL_MARKS

_POSITION = re.compile(r"(gps[ _]?)?(lat(itude)?|lon(g|gitude)?|lng|alt(itude)?)", re.IGNORECASE)
# A column of these is a channel that cannot be read, and must not pass for a column of remarks.
_NEARLY_A_NUMBER = re.compile(r"[-−(]?\d+([.,]\d+)?\s*(dbm?|[-)%]|\s-?\d+)", re.IGNORECASE)
_LARGEST_LEVEL = 1_000


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    rows: Rows
    number: int
    name: str
    is_corner: bool = False  # the one column that a header leaves unnamed, as pandas does an index

    def __str__(self) -> str:
        return self.name or f"field {self.number + 1}"

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """Those that are not blank."""
        cells = self.rows.grid(np.array([self.number]))[:, 0]
        return cells[self.rows.kinds[cells] != BLANK]

    @functools.cached_property
    def values(self) -> np.ndarray:
        return self.rows.values[self.cells[self.rows.kinds[self.cells] == NUMBER]]

    @functools.cached_property
    def texts(self) -> np.ndarray:
        return self.cells[self.rows.kinds[self.cells] == TEXT]

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """For each row a number from 0, which is the same for the same cell."""
        return self.rows.distinct(self.rows.grid(np.array([self.number]))[:, 0])[0]

    @property
    def n_distinct(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_text(self) -> bool:
        return len(self.texts) > len(self.values)

    @property
    def is_binary(self) -> bool:
        return not self.is_text and bool(np.isin(self.values, (0, 1, *USUAL_MARKS)).all())

    @property
    def is_negative(self) -> bool:
        return not self.is_text and bool((self.values < 0).any())

    @functools.cached_property
    def axis_of_cells(self) -> Axis | None:
        if self.is_text:
            return axis_of_texts([self.rows.text(cell) for cell in self.texts[:20]])
        return None if self.is_binary else axis_of_numbers(self.values)

    @property
    def axis(self) -> Axis | None:
        """Cells such as ch3 or 10:00:00 say more than a name, and a name more than bare numbers."""
        named = axis_of_name(self.name)
        if named in (None, Axis.COUNT) or (self.is_text and self.axis_of_cells):
            return self.axis_of_cells or named
        return named

    @functools.cached_property
    def is_label(self) -> bool:
        """Whether it holds times, indices, frequencies or remarks, and not readings."""
        if self.is_text:
            return not _NEARLY_A_NUMBER.fullmatch(self.rows.text(self.texts[0]))
        if _POSITION.fullmatch(self.name):
            return True
        values, steps, named = self.values, np.diff(self.values), axis_of_name(self.name)
        if self.is_negative:  # a time may start before its trigger, and a frequency be an offset
            return named is not None and len(values) > 3 and bool((steps > 0).all())
        if named:  # among channels a to z, n and t are channels
            return not self.is_binary or len(self.name) > 2 or bool((steps >= 0).all())
        if self.is_corner and len(values) and (steps > 0).all():
            return True
        if self.is_binary:
            return False
        rises = (steps >= 0).all()
        if values.min() > _LARGEST_LEVEL and (rises or values.min() >= 1e7):  # a clock may tick slowly
            return bool(rises or (steps <= 0).all())
        # A few positive levels line up by chance, so further right it takes more of them.
        least = 3 if self.number == 0 else 5
        is_even = len(values) >= least and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0)
        return bool(is_even or (rises and (steps > 0).sum() >= 2 and len(values) >= 2 * least))
