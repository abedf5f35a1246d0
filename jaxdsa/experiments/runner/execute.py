"""A plan carried out in a run directory, by one host or by several."""

import contextlib
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from rich.console import Console

from jaxdsa.compute import hosts
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.runner.directory import keep_ids, locked, new_meta, read_continued, write_plan
from jaxdsa.experiments.runner.live import LiveLogs
from jaxdsa.experiments.runner.loggers import open_loggers
from jaxdsa.experiments.runner.overview import describe_plan, describe_totals
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.runner.progress import Bar
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.runner.schedule import Block, Layouts, by_shape, choose_layouts, schedule, share
from jaxdsa.experiments.runner.signals import Interrupted, deferred_signals
from jaxdsa.experiments.runner.worker import SaveError, Worker
from jaxdsa.store import Results, migration, states
from jaxdsa.store.copying import copy_runs
from jaxdsa.store.meta import TOTALS, read_meta, run_id
from jaxdsa.store.outcomes import FINISHED
from jaxdsa.store.results import merge_batches


class Execution:
    """Every host trains its own blocks. The first also holds the lock and writes tables and report."""

    def __init__(
        self,
        plan: Plan,
        directory: Path,
        console: Console,
        logs: Sequence[str] = (),
        siblings: Sequence[Path] = (),
    ) -> None:
        """`logs` may name "tensorboard" and "wandb".

        `siblings` are the folders of a suite. Runs that they have finished are copied, not repeated.
        """
        self.plan, self.directory, self.console, self.siblings = plan, directory, console, siblings
        self.logs, self.loggers = logs, open_loggers(logs, directory, plan.swept)

    def inspect(self) -> None:
        """Find what is done, and lay out the rest. Nothing is written.

        Raises ConfigError if the directory holds other results or a run cannot fit in memory.
        """
        plan, directory = self.plan, self.directory
        self.meta = new_meta(
            module_folder=plan.module_folder and str(plan.module_folder),
            code=plan.code,
            config=plan.config,
            swept=plan.swept,
            seeds=plan.seeds,
            settings={setting.id: setting.record for setting in plan.settings},
        )
        self.old_meta, self.outcomes = read_continued(directory, self.meta)
        self.finished = set(self.outcomes.finished["run"])
        self.saved: dict[str, list[str]] = {}  # the runs of each block in training
        kept: Layouts = {}
        if old := self.old_meta:
            self.meta = self.meta.model_copy(update={name: getattr(old, name) for name in TOTALS})
            shapes = [[setting.id for setting in settings] for settings in by_shape(plan.settings)]
            self.saved = migration.unnamed_blocks(directory, old, shapes, self.finished)
            self.saved |= states.saved_blocks(directory)
            tried = set(self.outcomes.scores["run"])
            for key in old.settings.keys() & self.meta.settings.keys():
                layout = self.meta.settings[key].layout = old.settings[key].layout
                self.meta.settings[key].random_play = old.settings[key].random_play
                # A width chosen for four seeds must not bind the thousand added once those are done.
                if layout and any(run_id(key, seed) not in tried for seed in old.seeds):
                    kept[key] = layout
        self.layouts = choose_layouts(plan, self.finished, kept, hosts.count())
        for key, layout in self.layouts.items():
            self.meta.settings[key].layout = layout

    def preview(self) -> None:
        keep_ids(self.plan, self.directory)
        self.inspect()
        groups = schedule(self.plan, self.finished, self.layouts, self.saved)
        self._describe(groups, with_memory=True)

    def _describe(self, groups: list[list[Block]], with_memory: bool) -> None:
        names = [logger.name for logger in self.loggers]
        self.console.print(
            describe_plan(self.plan, groups, self.directory, with_memory, names), soft_wrap=True
        )

    def run(self) -> Results:
        if len(set(map(str, hosts.on_each(lambda: [self.plan.digest, jax.local_device_count()])))) > 1:
            raise ConfigError("The hosts differ. Give each the same command, modules and number of devices.")
        keep_ids(self.plan, self.directory)
        with contextlib.ExitStack() as held, deferred_signals() as self.stop:
            finished, layouts, saved = hosts.on_first(lambda: self._open(held))
            groups = schedule(self.plan, set(finished), layouts, saved)
            self._describe(groups, with_memory=False)
            try:
                signal_number = self._work_together(groups)
            except hosts.HostLost as lost:
                raise hosts.HostLost(f"{lost} {self._stopped}") from None
            except OSError as error:
                raise SaveError(
                    f"Cannot write to {self.directory}: {error}\nEvery run that was saved is intact. "
                    f"Make room, then continue with:\n  {self.resume_command}"
                ) from error
        if signal_number := signal_number or self.stop.signal_number:
            raise Interrupted(signal_number, self._stopped)
        from jaxdsa.experiments import reading

        return self.results if hosts.index() == 0 else reading.load(self.directory)

    @property
    def resume_command(self) -> str:
        if self.siblings:
            return "the same command"
        modules = dict.fromkeys(
            module
            for setting in self.plan.settings
            for module in (*setting.record.sources, *setting.job.env.named_modules(setting.record.env))
        )
        allowed = [word for module in modules for word in ("--allow-import", module)]
        return shlex.join(
            ["jaxdsa", "resume", str(self.directory), *allowed, *(f"--{name}" for name in self.logs)]
        )

    @property
    def _stopped(self) -> str:
        return f"Stopped, and saved. Continue with:\n  {self.resume_command}"

    def _open(self, held: contextlib.ExitStack) -> tuple[list[str], Layouts, dict[str, list[str]]]:
        directory = self.directory
        self.inspect()  # before the lock, since a refusal must leave no trace
        held.enter_context(locked(directory))
        if (directory / "meta.json").exists() and read_meta(directory) != self.old_meta:
            self.inspect()  # another process has worked here meanwhile
        for block in self.saved.keys() - states.saved_blocks(directory).keys():
            states.name_runs(directory, block, self.saved[block])
        write_plan(directory, self.meta, self.plan)
        left = {run_id(key, seed) for key in self.meta.settings for seed in self.meta.seeds} - self.finished
        copied: set[str] = set()
        for sibling in self.siblings:
            copied |= copy_runs(sibling, directory, left - copied)
        states.drop_leftovers(directory, left - copied)
        merge_batches(directory, self.meta, None if copied else self.outcomes)
        del self.outcomes  # the curves can be large
        return list(self.finished | copied), self.layouts, self.saved

    def _work_together(self, groups: list[list[Block]]) -> int:
        """Returns the signal that stopped any of the hosts, or 0."""
        try:
            with hosts.stopping_together(self.stop):
                reports = hosts.on_each(lambda: self._work(share(groups, hosts.index(), hosts.count())))
        except hosts.HostLost as lost:
            if hosts.index() == 0:
                self._close([totals for totals, _ in lost.results], interrupted=True)
            raise
        signal_number = max(number for _, number in reports)
        hosts.on_first(lambda: self._close([totals for totals, _ in reports], bool(signal_number)))
        return signal_number

    def _work(self, groups: list[list[Block]]) -> tuple[dict[str, float], int]:
        with Bar(self.console.quiet) as bar:
            worker = Worker(
                self.directory, self.plan, self.stop, bar, LiveLogs(self.plan, self.loggers), self._publish
            )
            worker.run(groups)
        return worker.totals, self.stop.signal_number

    def _publish(self, totals: dict[str, float]) -> Any:
        if hosts.index() == 0:
            meta = self.meta.model_copy(
                update={name: getattr(self.meta, name) + totals[name] for name in TOTALS}
            )
            meta.write(self.directory)
            self.results = merge_batches(self.directory, meta)

    def _close(self, totals_by_host: list[dict[str, float]], interrupted: bool) -> None:
        # Imported late: SciPy and Matplotlib would delay the first step by seconds.
        from jaxdsa.experiments import reading

        totals = {name: sum(each.get(name, 0) for each in totals_by_host) for name in (*TOTALS, "steps")}
        self._publish(totals)
        if not interrupted:  # a lost host may still be at work
            runs = self.results.runs
            states.drop_leftovers(self.directory, set(runs["run"][~runs["status"].isin(FINISHED)]))
            add_random_play(self.results, self.plan.settings)
        reading.write_summary(self.results)
        if totals["steps"]:
            self.console.print(describe_totals(totals), soft_wrap=True)
        if not interrupted:
            reading.present(self.results, self.console)
