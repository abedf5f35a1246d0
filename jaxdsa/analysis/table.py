"""A table as data, and its CSV, Markdown and LaTeX forms."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jaxdsa.analysis.statistics import Estimate
from jaxdsa.analysis.text import latex, markdown
from jaxdsa.store import csv_bytes

MISSING = "n/a"
_LINES_ON_A_PAGE = 32  # leaves room for a long caption


@dataclass(frozen=True)
class Cell:
    """What a reader sees, and the same at full precision as CSV columns."""

    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    """The first cell is the name. A column with no cell stays empty."""

    cells: dict[str, Cell]
    exact: bool = False

    def texts(self, columns: Iterable[str]) -> list[str]:
        return [self.cells[column].text if column in self.cells else "" for column in columns]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[str]
    sections: dict[str, list[Row]]  # by condition
    caption: list[str]  # sentences

    @property
    def n_rows(self) -> int:
        return sum(map(len, self.sections.values()))


def show_number(value: float, like: float | None = None) -> str:
    """Three decimals, fewer for large numbers and more for tiny ones; `like` sets them instead."""
    if not math.isfinite(value):
        return MISSING
    size = abs(value if like is None else like)
    if size >= 1e9 or 0 < size < 1e-3:
        return f"{value:.1e}"
    return f"{value:z.{3 if size < 10 else 2 if size < 100 else 1}f}"


def show_interval(estimate: Estimate, symmetric: bool = True) -> str:
    value, low, high = estimate
    if math.isnan(low):
        return show_number(value)
    scale = max(abs(low), abs(high))
    if not symmetric:
        return f"{show_number(value, scale)} [{show_number(low, scale)}, {show_number(high, scale)}]"
    half = show_number(high - value, scale)
    # Rounding must not turn a real spread into none.
    if float(half) == 0 and high - value > 1e-6 * scale:
        half = half[:-1] + "1"
    return f"{show_number(value, scale)} ± {half}"


def to_csv(table: Table) -> bytes:
    records = [
        {"task": task} | {key: value for cell in row.cells.values() for key, value in cell.data.items()}
        for task, rows in table.sections.items()
        for row in rows
    ]
    # As objects, so that a count stays an integer in a column with empty cells.
    return csv_bytes(pd.DataFrame(records, dtype=object))


def to_markdown(table: Table) -> bytes:
    def line(texts: Iterable[str]) -> str:
        return "| " + " | ".join(texts) + " |"

    lines = [f"**{markdown(table.title)}.** {markdown(' '.join(table.caption))}", ""]
    lines += [line(["task", *map(markdown, table.columns)])]
    lines += [line([":--", ":--", *["--:"] * (len(table.columns) - 1)])]
    for task, rows in table.sections.items():
        lines += [line(map(markdown, [task, *row.texts(table.columns)])) for row in rows]
    return "\n".join([*lines, ""]).encode()


def to_latex(table: Table) -> bytes:
    """A float that shrinks to the line's width. A long table continues on further pages under one number."""
    rows = [(task, row) for task, section in table.sections.items() for row in section]
    # A task's heading and its rule take about as much room as two rows.
    size = max(1, _LINES_ON_A_PAGE * len(rows) // (len(rows) + 2 * len(table.sections)))
    title = latex(table.title)
    lines = [r"% \usepackage{booktabs,graphicx}"]
    for start in range(0, len(rows), size):
        if start:
            lines += [r"\clearpage", r"\begin{table}[p]", r"\addtocounter{table}{-1}"]
            lines += [rf"\caption[]{{{title} (continued).}}"]
        else:
            lines += [
                r"\begin{table}[tbp]",
                rf"\caption[{{{title}}}]{{{title}. {latex(' '.join(table.caption))}}}",
            ]
        lines += [
            r"\smallskip\centering\small\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(table, rows[start : start + size]),
            "}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""]).encode()


def _tabular(table: Table, rows: list[tuple[str, Row]]) -> Iterator[str]:
    width = len(table.columns)
    yield rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}"
    yield r"\toprule"
    yield " & ".join(map(latex, table.columns)) + r" \\"
    for task, section in itertools.groupby(rows, key=lambda item: item[0]):
        yield r"\midrule"
        if len(table.sections) > 1:
            yield rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{latex(task)}}}}} \\"
        for _, row in section:
            name, *texts = map(latex, row.texts(table.columns))
            numbers = ["$-$" + text[1:] if text.startswith("-") else text for text in texts]
            yield " & ".join([rf"\textit{{{name}}}" if row.exact else name, *numbers]) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}%"
