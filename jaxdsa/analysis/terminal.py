"""Tables for a terminal or a pipe. Names wrap and columns move to a second table; numbers stay whole."""

import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import rich.table
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.text import Text

from jaxdsa.analysis.captions import listing
from jaxdsa.analysis.comparison import comparison_table, find_baseline
from jaxdsa.analysis.folder import DIAGNOSTICS
from jaxdsa.analysis.published import published_tables
from jaxdsa.analysis.random_score import MARK
from jaxdsa.analysis.selection import can_pick
from jaxdsa.analysis.study import split_settings, studies
from jaxdsa.analysis.table import Row, Table
from jaxdsa.analysis.tables import best_table, headline_table
from jaxdsa.store import Results
from jaxdsa.text import printable

MAX_ROWS = 80
_GAP = 2
_NAME_WIDTH = 21  # names may wrap at this width to make room for another column
_NARROW = 13


def terminal_table(results: Results, metric: str | None = None, against: str | None = None) -> Group:
    """The headline table of each kind of task, and with `against` the tests."""
    found = studies(results, metric)
    baseline = None if against is None else find_baseline(found, against)
    tables = []
    for study in found:
        table = headline_table(study)
        if table.n_rows > MAX_ROWS and can_pick(study):
            table = best_table(study)
            # Few columns, so that "selected" stays beside the score that it qualifies.
            table = replace(table, columns=["method", "seeds", study.metric, *study.companions, "score"])
            table.caption.append(f"summary.csv has all {len(study.settings):,} settings.")
        tables.append(table)
        tables += [_briefly(published, table) for published in published_tables(study)[:1]]
        if baseline is not None:
            tables.append(_tests_only(comparison_table(study, baseline), table))
    return Group(*(_Printed(_starred(_shortened(table))) for table in tables))


def where_to_look(results: Results, out: Path) -> list[str]:
    """A line on each kind of failure among the settings, and one on what in the report in `out` shows why."""
    settings = split_settings(results)
    several_tasks = len({setting.task for setting in settings}) > 1
    failures = {
        "No better than Random": [setting for setting in settings if setting.no_better_than_random],
        "Diverged": [setting for setting in settings if setting.statuses["diverged"]],
    }
    lines = [
        f"{failure}: {listing(f'{s.name} on {s.task}' if several_tasks else s.name for s in group)}."
        for failure, group in failures.items()
        if group
    ]
    if lines:
        trained = Path(results.meta.get("evaluates") or out)
        if (trained / DIAGNOSTICS).is_file():
            lines.append(f"To see why, open the learners' diagnostics: {trained / DIAGNOSTICS}")
        elif trained == out or trained.is_dir():  # a policy that comes with jaxdsa has no report
            lines.append(f"To see why, start with the learning curves in {trained / 'report.html'}")
    return list(map(printable, lines))


def _tests_only(tests: Table, above: Table) -> Table:
    """Without the means, the baselines' own rows and the sentences that the table above has."""
    sections = {
        task: [row for row in rows if "verdict" in row.cells and row.cells["verdict"].text != "baseline"]
        for task, rows in tests.sections.items()
    }
    columns = ["method", *tests.columns[tests.columns.index("difference") :]]
    return _briefly(replace(tests, columns=columns, sections=sections), above)


def _briefly(table: Table, above: Table) -> Table:
    return replace(table, caption=[sentence for sentence in table.caption if sentence not in above.caption])


def _shortened(table: Table) -> Table:
    """The first conditions, each with its exact values, up to about MAX_ROWS."""
    sections: dict[str, list[Row]] = {}
    room = MAX_ROWS
    for task, rows in table.sections.items():
        if sections and len(rows) > room:
            break
        sections[task] = [row for index, row in enumerate(rows) if index < room or row.exact]
        room -= len(rows)
    short = replace(table, sections=sections)
    if short.n_rows == table.n_rows:
        return table
    note = f"The first {short.n_rows} of {table.n_rows:,} rows; report.html has them all."
    return replace(short, caption=[note, *table.caption])


def _starred(table: Table) -> Table:
    """With a star for the mark, whose words would take several lines of the narrow first column."""

    def starred(row: Row) -> Row:
        name = row.cells["method"]
        if not name.data.get("no_better_than_random"):
            return row
        return Row(row.cells | {"method": replace(name, text=name.text.replace(f" ({MARK})", "*", 1))})

    return replace(
        table,
        sections={task: list(map(starred, rows)) for task, rows in table.sections.items()},
        caption=["*" * text.lower().startswith(MARK.lower()) + text for text in table.caption],
    )


@dataclass(frozen=True)
class _Printed:
    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def plain(text: str) -> str:
            text = printable(text)
            if options.ascii_only:
                return text.replace("±", "+-").encode("ascii", "backslashreplace").decode()
            return text

        def lines(row: Row, column: str) -> list[str]:
            text = plain(row.texts([column])[0])
            if column not in ("seeds", "score"):
                return [text]
            # "30 (1 diverged, 1 pending)" takes a line for each part.
            return text.replace(" (", "\n(").replace(", ", ",\n").split("\n")

        table = self.table
        rows = [row for section in table.sections.values() for row in section]
        widths = {
            column: max(
                map(cell_len, [plain(column), *(line for row in rows for line in lines(row, column))])
            )
            for column in table.columns
        }
        yield Text()
        yield Text(plain(table.title), style="bold")
        words = (word for row in rows for word in plain(row.texts(table.columns[:1])[0]).split())
        longest = max(map(cell_len, words), default=0)
        # Narrower names are better than a second table, as long as no word is cut.
        tries = [_fit(widths, options.max_width, least) for least in (_NAME_WIDTH, max(longest, _NARROW))]
        parts = min(tries, key=len)
        for index, part in enumerate(parts):
            if index:
                yield Text()
            yield _grid(part, [([plain(column) for column in part], "bold")])
            yield Text("-" * (sum(part.values()) + _GAP * (len(part) - 1)), style="dim")
            for task, section in table.sections.items():
                if len(table.sections) > 1 or not table.title.startswith(f"{task}:"):
                    yield Text(plain(task), style="bold")
                shown = [row for row in section if any(row.texts(list(part)[1:])) or not index]
                texts = [(["\n".join(lines(r, c)) for c in part], "italic" if r.exact else "") for r in shown]
                yield _grid(part, texts)
        yield Text(plain(" ".join(table.caption)), style="dim")


def _fit(widths: dict[str, int], room: int, least: int) -> list[dict[str, int]]:
    """Splits the columns into tables that fit, each starting with the name."""
    (name, name_width), *columns = widths.items()
    parts: list[dict[str, int]] = []

    def left(part: dict[str, int]) -> int:
        return room - sum(part.values()) - _GAP * len(part)

    for column, width in columns:
        if not parts or left(parts[-1]) - width - _GAP < min(name_width, least):
            parts.append({})
        parts[-1][column] = width
    return [{name: max(1, min(name_width, left(part))), **part} for part in parts]


def _grid(widths: dict[str, int], rows: list[tuple[list[str], str]]) -> rich.table.Table:
    grid = rich.table.Table.grid()
    for index, width in enumerate(widths.values()):
        grid.add_column(
            width=width + _GAP * bool(index), justify="right" if index else "left", overflow="fold"
        )
    room = next(iter(widths.values()))
    for (name, *texts), style in rows:
        # Indented, the rest of a name is not taken for another row.
        name = textwrap.fill(name, max(room, 3), subsequent_indent="  ", break_on_hyphens=False)
        grid.add_row(*map(Text, [name, *texts]), style=style)
    return grid
