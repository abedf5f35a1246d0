"""Lines of text as one flat array of cells, so that rows of any length are parsed without a Python loop."""

import csv
import dataclasses
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxdsa.errors import ConfigError

BLANK, MISSING, NUMBER, TEXT = range(4)
WHITESPACE = " "
TIME_STAMP = re.compile(r"\d+[-/.:]\d+[-/.:]\d|\d+:\d\d")

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
# C's spellings, those of Windows builds (-1.#J, -nan(ind)), and a spreadsheet's (#N/A, #DIV/0!).
_MISSING = r"^([-+]?(nan(\(\w*\))?|inf(inity)?|∞|1\.[#$].*)|#\S+[!?]|#?n/?a|<na>|null|none|-+|\?)$"
_RESPELLINGS = {",": ".", "−": "-", "true": "1", "false": "0"}
# Thousands, as a spreadsheet shows frequencies. A lone 2,405 is a decimal comma.
_GROUPED = r"^\d{{1,3}}({0}\d{{3}})+(({0}\d{{3}})({1}\d+)?|{1}\d+)$"
_GROUPINGS = {",": r"\.", r"\.": ",", "[ \u00a0\u202f']": "[.,]"}  # each with its decimal sign
_UNQUOTED_SEPARATOR = "\x1f"


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows that are not empty. Row r has the cells from starts[r] to starts[r] + lengths[r]."""

    starts: np.ndarray
    lengths: np.ndarray
    lines: np.ndarray  # each row's line in the file, from 1
    values: np.ndarray  # NaN where a cell is no number
    kinds: np.ndarray
    texts: pa.Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        return dataclasses.replace(
            self, starts=self.starts[rows], lengths=self.lengths[rows], lines=self.lines[rows]
        )

    def grid(self, columns: np.ndarray) -> np.ndarray:
        """Cell numbers, [rows, columns]. Past the end of a row they point at a blank cell."""
        return np.where(columns < self.lengths[:, None], self.starts[:, None] + columns, len(self.kinds) - 1)

    def filled_lengths(self) -> np.ndarray:
        """Lengths without the blank cells that a spreadsheet pads a row with."""
        if (self.kinds[self.starts + self.lengths - 1] != BLANK).all():
            return self.lengths
        filled = np.flatnonzero(self.kinds != BLANK)
        return filled[np.searchsorted(filled, self.starts + self.lengths) - 1] + 1 - self.starts

    def text(self, cell: int) -> str:
        return self.texts[int(cell)].as_py().strip()

    def distinct(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Numbers the different texts from 0. Returns each cell's number, and each number's first cell."""
        codes = pc.utf8_trim_whitespace(self.texts.take(cells)).dictionary_encode().indices.to_numpy()
        return codes.astype(np.int64), cells[np.unique(codes, return_index=True)[1]]

    def comments(self) -> np.ndarray:
        """Whether each row is one. #N/A is not."""
        has_sign = pc.starts_with(pc.utf8_ltrim_whitespace(self.texts.take(self.starts)), "#")
        return np.asarray(has_sign) & (self.kinds[self.starts] == TEXT)

    def label(self, cell: int) -> str:
        """The text, or a number in its plain form, so that 868,000,000.00 and 8.68e8 are one name."""
        return f"{self.values[cell]:.15g}" if self.kinds[cell] == NUMBER else self.text(cell)

    def refuse_cells(self, cells: np.ndarray, problem: str) -> None:
        """Raises for the first of `cells`, if there is one."""
        if cells.size:
            cell = cells.min()
            row = np.searchsorted(self.starts, cell, side="right") - 1
            place = f"Line {self.lines[row]}, field {cell - self.starts[row] + 1}"
            raise ConfigError(f"{place}: {self.text(cell)[:40]!r} {problem}")

    def refuse_text(self, cells: np.ndarray) -> None:
        problem = "is not a number. Correct it, or write nan for a missing reading."
        self.refuse_cells(cells[self.kinds[cells] == TEXT], problem)


def parse_rows(text: str, separator: str, first_line: int) -> Rows:
    if '"' in text:
        text, separator = _unquote(text, separator, first_line), _UNQUOTED_SEPARATOR
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    if separator == WHITESPACE:
        fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    else:
        fields = pc.split_pattern(lines, separator)
    texts = pa.concat_arrays([fields.flatten(), pa.array([""])])  # the blank cell of Rows.grid
    # A recording repeats few spellings, so each is parsed once.
    encoded = texts.dictionary_encode()
    values, kinds = (array[encoded.indices.to_numpy()] for array in _parse_cells(encoded.dictionary))
    offsets = fields.offsets.to_numpy().astype(np.int64)
    rows = Rows(offsets[:-1], np.diff(offsets), first_line + np.arange(len(lines)), values, kinds, texts)
    return rows[np.maximum.reduceat(kinds, rows.starts) != BLANK]


def _parse_cells(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    cells = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
    values = _numbers(cells)
    kinds = np.full(len(cells), NUMBER, np.uint8)
    others = np.flatnonzero(np.isnan(values))  # mostly few, and only they need the slower steps
    cells = cells.take(others)
    for separator, point in _GROUPINGS.items():
        if pc.any(is_grouped := pc.match_substring_regex(cells, _GROUPED.format(separator, point))).as_py():
            cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, separator, ""), cells)
    for old, new in _RESPELLINGS.items():
        cells = pc.replace_substring(cells, old, new)
    values[others] = _numbers(cells)
    tests = [~np.isnan(values[others]), pc.equal(cells, ""), pc.match_substring_regex(cells, _MISSING)]
    kinds[others] = np.select([np.asarray(test) for test in tests], [NUMBER, BLANK, MISSING], TEXT)
    return values, kinds


def _numbers(cells: pa.Array) -> np.ndarray:
    return np.array(pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, "nan").cast(pa.float64()))


def _unquote(text: str, separator: str, first_line: int) -> str:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = []
    try:
        for fields in reader:
            line = _UNQUOTED_SEPARATOR.join(fields)
            if line.count("\n") > 2:  # a header may wrap, but more is a stray quote that swallows readings
                raise csv.Error("a quote is not closed")
            lines.append(line.replace("\n", " ") + "\n" * line.count("\n"))
    except csv.Error as error:
        line_number = first_line + sum(line.count("\n") + 1 for line in lines)
        raise ConfigError(f"Line {line_number} cannot be read as CSV: {error}.") from None
    return "\n".join(lines)
