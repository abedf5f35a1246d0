"""A config, checked and resolved into the settings to run."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from jaxdsa.experiments.config.idle_keys import refuse_idle_keys, refuse_repeated_values
from jaxdsa.experiments.config.paper_values import match_published
from jaxdsa.experiments.config.read import DECIDES, Config
from jaxdsa.experiments.config.sweeps import Spec, expand
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.config.write import resolved_config
from jaxdsa.experiments.policies.warm_start import StartFolder, attach_policies
from jaxdsa.experiments.setting import Setting, TaskCache, data_files, digest, identity, setting_id
from jaxdsa.settings import DataFile
from jaxdsa.store.inputs import Content, KeptCode


@dataclasses.dataclass
class Plan:
    name: str
    settings: list[Setting]
    seeds: list[int]
    swept: list[str]
    config: dict[str, Any]
    checkpoint_seconds: float | None
    module_folder: Path | None
    code: KeptCode | None
    code_contents: dict[str, Content]
    files: set[DataFile]
    start_folders: dict[str, StartFolder]  # by the value of `start_from`

    @property
    def digest(self) -> str:
        starts = [start.digests for setting in self.settings if (start := setting.record.start_from)]
        return digest([[setting.id for setting in self.settings], self.seeds, *starts])

    @property
    def default_directory(self) -> Path:
        return default_directory(self.name, self.digest)


def default_directory(name: str, digest: str) -> Path:
    return Path("runs", f"{re.sub(r'[^a-z0-9_]+', '-', name.lower())[:48].strip('-')}-{digest[:8]}")


def make_plan(config: Config, modules: UserModules) -> Plan:
    specs, settings = _distinct_settings(config, modules)
    jobs = [setting.job for setting in settings]
    swept = sorted({name for spec in specs for kind in DECIDES for name in spec.swept(kind)})
    published = match_published(config, specs, jobs)
    modules.trace(setting.job for setting in settings if setting.record.sources)

    warm: dict[str, list[Setting]] = {}
    for spec, setting, values in zip(specs, settings, published, strict=True):
        # Tracing may have shown that the user's code reads further files.
        setting.record.sources, setting.record.published = modules.hashes(setting.record.sources), values
        setting.add_cells({name: spec.values.get(name) for name in swept if name != "preset"})
        if setting.job.warm_start:
            warm.setdefault(spec.values["start_from"], []).append(setting)
    start_folders = {name: attach_policies(name, each, config.seeds, modules) for name, each in warm.items()}

    by_id: dict[str, Setting] = {}
    for spec, setting in zip(specs, settings, strict=True):
        record = setting.record
        setting.id = setting_id(identity(record))
        if setting.id in by_id and by_id[setting.id].record.cells != record.cells:
            # Equal settings under another label keep a row of their own.
            variant = [spec.values["variant"]] if "variant" in spec.values else []
            setting.id = setting_id(setting.id, *map(spec.label, DECIDES), record.cells.preset, *variant)
        by_id.setdefault(setting.id, setting)

    code, contents = modules.code({name for setting in settings for name in setting.record.sources})
    files = {file for job in jobs for file in data_files(job).values()}
    labels = [entry.label for entry in (*config.envs, *config.methods)]
    return Plan(
        name=config.path.stem if config.path else "-".join(labels),
        settings=list(by_id.values()),
        seeds=config.seeds,
        swept=swept,
        config=resolved_config(config, specs, jobs, published),
        checkpoint_seconds=config.checkpoint_seconds,
        module_folder=modules.home if code or files or warm else None,
        code=code,
        code_contents=contents,
        files=files,
        start_folders=start_folders,
    )


def _distinct_settings(config: Config, modules: UserModules) -> tuple[list[Spec], list[Setting]]:
    """The settings, and the resolved spec of each. A sweep over a key that an entry lacks gives one."""
    tasks: TaskCache = {}
    first_written: dict[str, dict[str, Any]] = {}
    every: list[Spec] = []
    distinct: dict[str, tuple[Spec, Setting]] = {}
    for written in expand(config):
        setting = Setting.from_spec(written, modules, tasks)
        every.append(spec := setting.resolve(written))
        # A task that comes up again counts once, even if a method's cases tell its spellings apart.
        task, spelling = repr((spec.label("env"), spec.keys_of("env"))), written.keys_of("env")
        if first_written.setdefault(task, spelling) == spelling:
            distinct.setdefault(repr(spec.values), (spec, setting))
    refuse_repeated_values(every)
    refuse_idle_keys(config, every)
    return [spec for spec, _ in distinct.values()], [setting for _, setting in distinct.values()]
