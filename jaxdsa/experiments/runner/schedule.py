"""The runs still to do, grouped by compiled shape and cut into blocks."""

import dataclasses
import warnings
from collections.abc import Collection, Hashable
from typing import NamedTuple

from jaxdsa.compute.blocks import Layout, choose_layout, refit_layout
from jaxdsa.compute.job import Job
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.sweeps import blaming
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.setting import Setting, digest
from jaxdsa.store.meta import run_id

Layouts = dict[str, dict[str, int]]  # by setting


class PlannedRun(NamedTuple):
    setting: Setting
    seed: int

    @property
    def id(self) -> str:
        return run_id(self.setting.id, self.seed)


class Block(NamedTuple):
    """Runs that train together. Without a layout, their job could not even be traced."""

    runs: list[PlannedRun]
    layout: Layout | None

    @property
    def id(self) -> str:
        return digest([run.id for run in self.runs])

    @property
    def job(self) -> Job:
        """The first run's. The others differ only in their numbers."""
        return self.runs[0].setting.job


def runs_of(blocks: list[Block]) -> list[PlannedRun]:
    return [run for block in blocks for run in block.runs]


def label_of(blocks: list[Block]) -> str:
    return ", ".join(dict.fromkeys(run.setting.label for run in runs_of(blocks)))


def by_shape(settings: list[Setting]) -> list[list[Setting]]:
    groups: dict[Hashable, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(setting.job.shape(), []).append(setting)
    return list(groups.values())


def choose_layouts(plan: Plan, finished: Collection[str], kept: Layouts, n_hosts: int) -> Layouts:
    """A layout for each setting with runs to do. One in `kept` stays if it fits this machine."""
    layouts: Layouts = {}
    for settings in by_shape(plan.settings):
        if not unfinished(settings, plan.seeds, finished):
            continue
        job, label = settings[0].job, settings[0].label
        old = next((Layout(**kept[setting.id]) for setting in settings if setting.id in kept), None)
        runs_per_host = -(-len(settings) * len(plan.seeds) // n_hosts)
        try:
            with blaming(label):
                layout = refit_layout(job, old) if old else choose_layout(job, runs_per_host)
        except ConfigError:
            raise
        except Exception:  # a fault in one method fails its own runs, when they come up, and no others
            continue
        if old and layout.side_by_side != old.side_by_side:
            warnings.warn(
                f"{label}: blocks of {old.width:,} runs do not fit this machine, so they go on in blocks of "
                f"{layout.width:,}. Rounding depends on the width, so scores can differ from an "
                "unbroken run's.",
                stacklevel=2,
            )
        layouts |= {setting.id: dataclasses.asdict(layout) for setting in settings}
    return layouts


def schedule(
    plan: Plan, finished: Collection[str], layouts: Layouts, saved: dict[str, list[str]]
) -> list[list[Block]]:
    """The blocks, in groups that share one compilation.

    Runs stay with those that they were saved with. `saved` has the runs of each block that has a state.
    """
    saved_in: dict[str, tuple[str, ...]] = {}
    for block, ids in saved.items():
        saved_in |= {run: (*saved_in.get(run, ()), block) for run in ids}
    groups = []
    for settings in by_shape(plan.settings):
        if runs := unfinished(settings, plan.seeds, finished):
            fields = layouts.get(settings[0].id)
            layout = Layout(**fields) if fields else None
            width = layout.width if layout else len(runs)
            together: dict[tuple[str, ...], list[PlannedRun]] = {}
            for run in runs:
                together.setdefault(saved_in.get(run.id, ()), []).append(run)
            parts = [each[i : i + width] for each in together.values() for i in range(0, len(each), width)]
            groups.append([Block(part, layout) for part in parts])
    return groups


def share(groups: list[list[Block]], host: int, n_hosts: int) -> list[list[Block]]:
    """One host's blocks. They are dealt out in turn, so each host gets as many of each kind."""
    shares, dealt = [], 0
    for group in groups:
        if blocks := group[(host - dealt) % n_hosts :: n_hosts]:
            shares.append(blocks)
        dealt += len(group)
    return shares


def unfinished(settings: list[Setting], seeds: list[int], finished: Collection[str]) -> list[PlannedRun]:
    runs = (PlannedRun(setting, seed) for setting in settings for seed in seeds)
    return [run for run in runs if run.id not in finished]
