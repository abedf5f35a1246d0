"""The progress bar. It draws on a terminal or in a notebook, and writes nothing to a pipe."""

import importlib.util
import sys
from typing import Self

from rich import progress
from rich.console import Console
from rich.text import Text


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        if task.total is None:
            return Text("compiling")
        return Text(f"{task.speed:,.0f} steps/s" if task.speed else "")


class Bar:
    """One group of runs at a time, since methods differ a thousandfold in speed."""

    def __init__(self, quiet: bool) -> None:
        console = Console(stderr=True)
        widgets = console.is_jupyter and importlib.util.find_spec("ipywidgets")  # Rich draws with them there
        self.progress = progress.Progress(
            progress.TextColumn("{task.description:.40}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            _Rate(),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=quiet or not (sys.stderr.isatty() or widgets),
        )
        self.task = self.progress.add_task("", total=None)

    def __enter__(self) -> Self:
        self.progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.progress.disable:
            self.progress.stop()

    def compiling(self, description: str) -> None:
        self.progress.remove_task(self.task)
        self.task = self.progress.add_task(description, total=None)

    def training(self, steps: int) -> None:
        self.progress.update(self.task, total=steps, advance=0)

    def advance(self, steps: int) -> None:
        self.progress.advance(self.task, steps)

    def skip(self, steps: int) -> None:
        """Count steps that an earlier process took, without raising the rate."""
        if steps:
            self.progress.reset(self.task, completed=int(self.progress.tasks[0].completed) + steps)
