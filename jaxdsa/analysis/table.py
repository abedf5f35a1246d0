"""A table as data, and its CSV, Markdown and LaTeX forms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from jaxdsa.analysis.statistics import Estimate
from jaxdsa.analysis.text import latex, markdown
from jaxdsa.store import csv_bytes

MISSING = "n/a"
# A longer table would run off the page as a float.
_ROWS_ON_A_PAGE = 36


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
    def line(texts: Iterable[str]) -> str:
        return " & ".join(texts) + r" \\"

    width = len(table.columns)
    body = []
    for task, rows in table.sections.items():
        body.append(r"\midrule")
        if len(table.sections) > 1:
            body.append(line([rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{latex(task)}}}}}"]))
        for row in rows:
            name, *texts = map(latex, row.texts(table.columns))
            numbers = ["$-$" + text[1:] if text.startswith("-") else text for text in texts]
            body.append(line([rf"\textit{{{name}}}" if row.exact else name, *numbers]))
    layout = "l" + "r" * (width - 1)
    head = [r"\toprule", line(map(latex, table.columns))]
    title = latex(table.title)
    caption = rf"\caption[{{{title}}}]{{{title}. {latex(' '.join(table.caption))}}}"
    if len(body) > _ROWS_ON_A_PAGE:
        lines = [
            r"% \usepackage{booktabs,longtable}",
            r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}",
            rf"\begin{{longtable}}{{{layout}}}",
            *[caption + r" \\", *head, r"\endfirsthead", *head, r"\midrule", r"\endhead"],
            *[*body, r"\bottomrule", r"\end{longtable}", r"\endgroup"],
        ]
    else:
        lines = [
            r"% \usepackage{booktabs,graphicx}",
            *[r"\begin{table}[tbp]", r"\centering\small", caption, r"\smallskip"],
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{layout}}}",
            *[*head, *body, r"\bottomrule", r"\end{tabular}}", r"\end{table}"],
        ]
    return "\n".join([*lines, ""]).encode()
