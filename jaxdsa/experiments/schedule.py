"""The runs still to do, grouped by compiled shape and cut into blocks."""

import dataclasses
from collections.abc import Collection, Hashable
from typing import NamedTuple

import jax
import optax

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.plan import Plan, Setting, digest
from jaxdsa.experiments.variants import blaming
from jaxdsa.store.meta import run_id
from jaxdsa.training.layout import Layout, choose_layout

Layouts = dict[str, dict[str, int]]  # by setting
_VERSIONS = [package.__version__ for package in (jaxdsa, jax, optax)]  # these decide what a state holds


class Run(NamedTuple):
    setting: Setting
    seed: int

    @property
    def id(self) -> str:
        return run_id(self.setting.id, self.seed)


class Block(NamedTuple):
    """Runs that train together. A saved state fits only the block with the same id."""

    id: str
    runs: list[Run]


@dataclasses.dataclass
class Group:
    """Blocks that share one compilation. Without a layout, the job could not even be traced."""

    settings: list[Setting]
    layout: Layout | None
    blocks: list[Block]

    @property
    def label(self) -> str:
        return ", ".join(dict.fromkeys(setting.record.cells.method_label for setting in self.settings))

    @property
    def n_runs(self) -> int:
        return sum(len(block.runs) for block in self.blocks)


def by_shape(settings: list[Setting]) -> list[list[Setting]]:
    groups: dict[Hashable, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(setting.job.shape(), []).append(setting)
    return list(groups.values())


def choose_layouts(plan: Plan, finished: Collection[str], kept: Layouts, n_hosts: int) -> Layouts:
    """A layout for each setting with runs to do. One in `kept` stays, since rounding depends on it."""
    layouts: Layouts = {}
    for settings in by_shape(plan.settings):
        if not _unfinished(settings, plan.seeds, finished):
            continue
        if old := next((kept[setting.id] for setting in settings if setting.id in kept), None):
            layout = Layout(**old).on(jax.local_device_count())
        else:
            runs_per_host = -(-len(settings) * len(plan.seeds) // n_hosts)
            try:
                with blaming(settings[0].record.cells.method_label):
                    layout = choose_layout(settings[0].job, runs_per_host)
            except ConfigError:
                raise
            except Exception:  # a fault in one method fails its own runs, when they come up, and no others
                continue
        layouts |= {setting.id: dataclasses.asdict(layout) for setting in settings}
    return layouts


def schedule(plan: Plan, finished: Collection[str], layouts: Layouts) -> list[Group]:
    """Blocks finish whole, so cutting up the unfinished runs gives a resume the blocks of the first start."""
    groups = []
    for settings in by_shape(plan.settings):
        if runs := _unfinished(settings, plan.seeds, finished):
            fields = layouts.get(settings[0].id)
            layout = Layout(**fields) if fields else None
            width = layout.width if layout else len(runs)
            parts = [runs[start : start + width] for start in range(0, len(runs), width)]
            blocks = [Block(digest([[run.id for run in part], fields, _VERSIONS]), part) for part in parts]
            groups.append(Group(settings, layout, blocks))
    return groups


def share(groups: list[Group], host: int, n_hosts: int) -> list[Group]:
    """One host's blocks. They are dealt out in turn, so each host gets as many of each kind."""
    shares, dealt = [], 0
    for group in groups:
        if blocks := group.blocks[(host - dealt) % n_hosts :: n_hosts]:
            shares.append(dataclasses.replace(group, blocks=blocks))
        dealt += len(group.blocks)
    return shares


def _unfinished(settings: list[Setting], seeds: list[int], finished: Collection[str]) -> list[Run]:
    runs = (Run(setting, seed) for setting in settings for seed in seeds)
    return [run for run in runs if run.id not in finished]
