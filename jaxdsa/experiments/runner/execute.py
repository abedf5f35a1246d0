"""A plan carried out in a run directory, by one host or by several."""

import contextlib
import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from rich.console import Console

from jaxdsa.errors import ConfigError
from jaxdsa.experiments import hosts
from jaxdsa.experiments.runner import directory as folder
from jaxdsa.experiments.runner.overview import describe_plan, describe_totals
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.runner.progress import Bar
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.runner.schedule import Layouts, by_shape, choose_layouts, schedule, share, unfinished
from jaxdsa.experiments.runner.signals import Interrupted, deferred_signals
from jaxdsa.experiments.runner.worker import SaveError, Worker
from jaxdsa.store import Results, migration, states
from jaxdsa.store.copying import copy_runs
from jaxdsa.store.meta import TOTALS, Meta, run_id
from jaxdsa.store.outcomes import FINISHED, read_outcomes
from jaxdsa.store.results import merge_batches


@dataclasses.dataclass
class Survey:
    """Where a plan stands in a directory, and the meta.json that the directory is to get."""

    meta: Meta
    finished: set[str]
    layouts: Layouts
    saved: dict[str, list[str]]  # the runs of each block in training


def survey(plan: Plan, directory: Path, known_layouts: Layouts | None = None) -> Survey:
    """Changes nothing. Raises ConfigError if the directory holds other results or a run cannot fit."""
    meta = folder.new_meta(
        module_folder=plan.module_folder and str(plan.module_folder),
        code=plan.code,
        config=plan.config,
        swept=plan.swept,
        seeds=plan.seeds,
        settings={setting.id: setting.record for setting in plan.settings},
    )
    meta.devices = [device.device_kind for device in jax.local_devices()] * hosts.count()
    finished: set[str] = set()
    saved: dict[str, list[str]] = {}
    kept = dict(known_layouts or {})
    if old := folder.continued_meta(directory, meta):
        outcomes = read_outcomes(directory)
        finished, tried = set(outcomes.finished["run"]), set(outcomes.scores["run"])
        meta = meta.model_copy(update={name: getattr(old, name) for name in TOTALS})
        saved = _blocks_of_format_1(plan, directory, old, finished) | states.saved_blocks(directory)
        for key in old.settings.keys() & meta.settings.keys():
            record = old.settings[key]
            meta.settings[key].layout = record.layout
            meta.settings[key].random_play = record.random_play
            # A width chosen for four seeds must not bind the thousand added once those are done.
            if record.layout and any(run_id(key, seed) not in tried for seed in old.seeds):
                kept[key] = record.layout
    layouts = choose_layouts(plan, finished, kept, hosts.count())
    for key, layout in layouts.items():
        meta.settings[key].layout = layout
    return Survey(meta, finished, layouts, saved)


def _blocks_of_format_1(plan: Plan, directory: Path, old: Meta, finished: set[str]) -> dict[str, list[str]]:
    if old.format_version > 1:
        return {}
    planned, blocks = {setting.id: setting for setting in plan.settings}, dict[str, list[str]]()
    for settings in by_shape([planned[key] for key in old.settings if key in planned]):
        if layout := old.settings[settings[0].id].layout:
            runs = [run.id for run in unfinished(settings, old.seeds, finished)]
            blocks |= migration.blocks_of(runs, layout, old.versions)
    return {block: runs for block, runs in blocks.items() if states.has_state(directory, block)}


def preview(plan: Plan, directory: Path, console: Console) -> None:
    folder.keep_ids(plan, directory)
    found = survey(plan, directory)
    groups = schedule(plan, found.finished, found.layouts, found.saved)
    console.print(describe_plan(plan, groups, directory, with_memory=True), soft_wrap=True)


class Execution:
    """Every host trains its own blocks. The first also holds the lock and writes tables and report."""

    def __init__(self, plan: Plan, directory: Path, console: Console, siblings: Sequence[Path] = ()) -> None:
        """`siblings` are the folders of a suite. Runs that they have finished are copied, not repeated."""
        self.plan, self.directory, self.console, self.siblings = plan, directory, console, siblings

    def run(self) -> Results:
        if len(set(map(str, hosts.on_each(lambda: [self.plan.digest, jax.local_device_count()])))) > 1:
            raise ConfigError("The hosts differ. Give each the same command, modules and number of devices.")
        folder.keep_ids(self.plan, self.directory)
        with contextlib.ExitStack() as held, deferred_signals() as self.stop:
            finished, layouts, saved = hosts.on_first(lambda: self._open(held))
            groups = schedule(self.plan, set(finished), layouts, saved)
            self.console.print(
                describe_plan(self.plan, groups, self.directory, with_memory=False), soft_wrap=True
            )
            if hosts.count() > 1:
                self.console.print(f"{'Hosts':8}{hosts.count()}, which share the work")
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
        modules = dict.fromkeys(module for setting in self.plan.settings for module in setting.record.sources)
        allowed = [word for module in modules for word in ("--allow-import", module)]
        return shlex.join(["jaxdsa", "resume", str(self.directory), *allowed])

    @property
    def _stopped(self) -> str:
        return f"Stopped, and saved. Continue with:\n  {self.resume_command}"

    def _open(self, held: contextlib.ExitStack) -> tuple[list[str], Layouts, dict[str, list[str]]]:
        # A refusal must leave no trace, so the survey comes before the lock, and again once that is held.
        first = survey(self.plan, self.directory)
        held.enter_context(folder.locked(self.directory))
        found = survey(self.plan, self.directory, first.layouts)
        self.meta = found.meta
        for block in found.saved.keys() - states.saved_blocks(self.directory).keys():
            states.name_runs(self.directory, block, found.saved[block])
        folder.write_plan(self.directory, self.meta, self.plan)
        planned = {run_id(key, seed) for key in self.meta.settings for seed in self.meta.seeds}
        for sibling in self.siblings:
            found.finished |= copy_runs(sibling, self.directory, planned - found.finished)
        states.drop_leftovers(self.directory, planned - found.finished)
        merge_batches(self.directory, self.meta)
        return list(found.finished), found.layouts, found.saved

    def _work_together(self, groups: list) -> int:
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

    def _work(self, groups: list) -> tuple[dict[str, float], int]:
        with Bar(self.console.quiet) as bar:
            worker = Worker(self.directory, self.plan, self.stop, bar, self._publish)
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
