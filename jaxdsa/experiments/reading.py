"""Opening run directories and reporting on them. Nothing here imports JAX or a user's module."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from jaxdsa import analysis, store
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.console import plain_console
from jaxdsa.store import Results, csv_bytes, write_atomic


def load(directory: str | os.PathLike[str]) -> Results:
    """Open a run directory, finished or not. None of its content is executed."""
    results = store.load(Path(directory))
    results.summary = analysis.summarise(results)
    return results


def write_summary(results: Results) -> None:
    results.summary = analysis.summarise(results)
    write_atomic(results.directory / "summary.csv", csv_bytes(results.summary))


def present(results: Results, console: Console) -> None:
    """The end of a command that made results: the table on the terminal, and the report on disk."""
    console.print(analysis.terminal_table(results))
    analysis.write_report([results], results.directory)
    _point_to_report(results, results.directory, console)


def _point_to_report(results: Results, out: Path, console: Console) -> None:
    for line in (*analysis.where_to_look(results, out), f"Report: {out / 'report.html'}"):
        console.print(line, soft_wrap=True)


def report(
    directories: Sequence[Path],
    out: Path,
    metric: str | None,
    against: str | None,
    threshold: float | None,
    tensorboard: bool,
) -> None:
    parts = [store.load(directory) for directory in directories]
    try:
        merged = analysis.write_report(parts, out, metric, against, threshold, tensorboard)
    except PermissionError as error:
        raise ConfigError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder with --out."
        ) from None
    console = plain_console()
    console.print(analysis.terminal_table(merged, metric, against))
    _point_to_report(merged, out, console)
