"""A recording's text as blocks of rows: its separator, its empty rows and its last line."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator
from typing import TextIO

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces.cells import BLANK, MISSING, NUMBER, WHITESPACE, Rows, parse_rows

BLOCK_CHARACTERS = 1 << 21
MAX_LINE_CHARACTERS = 1 << 25  # twice rtl_power's longest row, of 2^21 bins
HEAD_ROWS = 200
# From here up a further digit would give no level in dB, so a whole number has not lost one.
_SMALLEST_UNCUT_INTEGER = 20


class Source:
    """Reads blocks of whole lines once. A reader learns the layout from `first`, or its top, `head`."""

    def __init__(self, texts: Iterator[str], separator: str | None = None, is_array: bool = False) -> None:
        self.notes: list[str] = []
        self.is_array = is_array
        self._texts, self._ahead = texts, collections.deque[str]()
        text = next(texts)
        if "\0" in text[:64] or text.startswith("PK\3\4"):
            raise ConfigError(
                "It is not text in UTF-8 or UTF-16, and its name does not end in .gz, .bz2, .xz, .xlsx, "
                ".npy, .npz or .mat. Unpack it, rename it, or save it as one of these."
            )
        self.separator = separator or _find_separator(text)
        self._next_line = 1
        self.first = self._parse(text)
        self.head = self.first[:HEAD_ROWS]
        if not (self.head.kinds == NUMBER).any() or not len(self.head):
            example = f": {_last_cell(self.head)[:40]!r} is not a number" if len(self.head) else ""
            raise ConfigError(f"It holds no readings{example}.")

    def has_rows(self, count: int) -> bool:
        while len(self.first) + sum(text.count("\n") for text in self._ahead) < count:
            if not self._look_ahead():
                return False
        return True

    def blocks(self, first_row: int, needed_cells: Callable[[Rows], int]) -> Iterator[Rows]:
        """The rows from `first_row` of the head on, less a last one that was cut off.

        `needed_cells` says how many cells a single row must have.
        """
        rows = self.first[first_row:]
        previous_line, n_empty = (rows.lines[0] - 1 if len(rows) else 0), 0
        while True:
            is_last = not self._ahead and not self._look_ahead()
            if is_last and len(rows) and self._is_cut(rows, needed_cells(rows[-1:])):
                self.notes.append(f"Dropped the last line ({rows.lines[-1]}), which looks cut off mid-write.")
                rows = rows[:-1]
            if len(rows):
                n_empty += rows.lines[-1] - previous_line - len(rows)
                previous_line = rows.lines[-1]
                yield rows
            if is_last:
                break
            rows = self._parse(self._ahead.popleft())
        if n_empty:
            self.notes.append(f"Empty rows and comments skipped between readings: {n_empty:,}.")

    def _look_ahead(self) -> bool:
        if (text := next(self._texts, None)) is not None:
            self._ahead.append(text)
        return text is not None

    def _parse(self, text: str) -> Rows:
        rows = parse_rows(text, self.separator, self._next_line)
        if "#" in text:
            is_comment = rows.comments()
            if self._next_line == 1 and len(rows):
                above = np.flatnonzero(np.maximum.reduceat(rows.kinds == NUMBER, rows.starts) & ~is_comment)
                is_comment[: above[0] if above.size else None][-3:] = False  # one may be the header
            rows = rows[~is_comment]
        self._next_line += text.count("\n")
        self._ends_in_cell = bool(len(rows)) and rows.lines[-1] == self._next_line and text[-1] != '"'
        return rows

    def _is_cut(self, rows: Rows, needed_cells: int) -> bool:
        """-71.91 cut to -7 still parses, so without a line end the last cell must look like those above."""
        if rows.lengths[-1] < needed_cells:
            return True
        if not self._ends_in_cell:
            return False
        *above, last = (rows.starts + rows.lengths - 1)[-HEAD_ROWS:]
        above = above or [max(last - 1, 0)]
        numbers = [cell for cell in above if rows.kinds[cell] == NUMBER]
        if not numbers:
            return rows.kinds[last] == BLANK and (rows.kinds[above] != BLANK).all()
        if rows.kinds[last] != NUMBER:
            return not (rows.kinds[last] == MISSING and len(rows.text(last)) >= len("nan"))
        decimals = min(_decimals(rows.text(cell)) for cell in numbers)
        if np.isin(rows.values[[*numbers, last]], (0, 1)).all():
            return False
        if decimals or _decimals(rows.text(last)):
            return _decimals(rows.text(last)) < decimals
        return abs(rows.values[last]) < _SMALLEST_UNCUT_INTEGER


def _last_cell(rows: Rows) -> str:
    return rows.text(rows.starts[-1] + rows.filled_lengths()[-1] - 1)


def _decimals(number: str) -> int:
    return len(number.replace(",", ".").partition(".")[2])


def whole_lines(file: TextIO) -> Iterator[str]:
    """Blocks of text. The last is never a mere remainder."""

    def read() -> str:
        block = file.read(BLOCK_CHARACTERS)
        rest = file.readline(MAX_LINE_CHARACTERS)
        if len(rest) == MAX_LINE_CHARACTERS:
            raise ConfigError(f"A line is longer than {MAX_LINE_CHARACTERS:,} characters, the limit.")
        return block + rest

    text = read()
    while len(following := read()) >= BLOCK_CHARACTERS and following.endswith("\n"):
        yield text
        text = following
    yield text + following


def _find_separator(text: str) -> str:
    found = itertools.islice(re.finditer(r"(?m)^(?!#\s).*\w.*$", text), HEAD_ROWS)
    lines = [re.sub(r'"[^"]*"', "q", match[0][:1000]).strip() for match in found]
    # Titles come first and a cut line last, so the lines between show the separator best.
    sample = lines[len(lines) // 2 : -1] or lines[-1:]
    for separator, pattern in {";": ";", "\t": r"[^,]\t", "|": r"\|", ",": ","}.items():
        if 2 * sum(bool(re.search(pattern, line)) for line in sample) >= max(len(sample), 1):
            return WHITESPACE if separator == "," and _has_decimal_commas(lines, sample) else separator
    return WHITESPACE


def _has_decimal_commas(lines: list[str], sample: list[str]) -> bool:
    """A spreadsheet saves one column with no separator, and -91,5 is then one level and not two."""
    worded = [line for line in lines if re.search(r"[^\W\d]", line) and "nan" not in line.lower()]
    with_comma = [word for line in sample for word in line.split() if "," in word]
    names_two_columns = bool(worded) and "," in worded[-1]
    return not names_two_columns and all(re.fullmatch(r"[-−]\d+,\d*", word) for word in with_comma)
