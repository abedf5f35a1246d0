"""A folder of configs as one command. Each is an experiment with its own run directory and report."""

import dataclasses
from pathlib import Path

from rich.console import Console

from jaxdsa.compute import hosts
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.runner.directory import keep_ids
from jaxdsa.experiments.runner.execute import Execution
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.store import Results


@dataclasses.dataclass
class Suite:
    plans: dict[str, Plan]
    directory: Path

    def __post_init__(self) -> None:
        if self.directory.is_file() or (self.directory / "meta.json").exists():
            raise ConfigError(
                f"{self.directory} is a file or one experiment. Choose another folder with --out."
            )

    @property
    def members(self) -> list[tuple[Plan, Path]]:
        return [(plan, self.directory / name) for name, plan in self.plans.items()]

    def run(self, console: Console, logs: list[str]) -> Results:
        for plan, directory in self.members:
            keep_ids(plan, directory)
        hosts.on_first(lambda: self._check(console))
        folders, parts = [directory for _, directory in self.members], []
        for number, (plan, directory) in enumerate(self.members, start=1):
            console.print(f"\nExperiment {number} of {len(folders)}: {directory.name!r}", soft_wrap=True)
            parts.append(Execution(plan, directory, console, logs, siblings=folders).run())

        # Imported late: SciPy and Matplotlib would delay the first step by seconds.
        from jaxdsa.analysis import summarise
        from jaxdsa.analysis.merge import merge

        merged = merge(parts)
        return dataclasses.replace(merged, directory=self.directory, summary=summarise(merged))

    def _check(self, console: Console) -> None:
        """A refusal of the last experiment should not come hours after the start."""
        for plan, directory in self.members:
            Execution(plan, directory, console).inspect()
