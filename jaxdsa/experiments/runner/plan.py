"""A config, checked and resolved into the settings to run."""

import dataclasses
import difflib
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from jaxdsa.compute.job import Job
from jaxdsa.envs.checker import check_env
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.config.paper_values import match_published
from jaxdsa.experiments.config.read import TOP_LEVEL, Config, Key
from jaxdsa.experiments.config.sweeps import Built, Variant, blaming, env_variants, method_variants, under
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.config.write import resolved_config
from jaxdsa.experiments.runner.facts import facts_for_reports
from jaxdsa.methods import preset_used
from jaxdsa.settings import DataFile
from jaxdsa.store.inputs import Content, KeptCode
from jaxdsa.store.meta import Cells, SettingRecord
from jaxdsa.training import population


@dataclasses.dataclass
class Setting:
    """The runs that differ only in their seed."""

    id: str
    job: Job
    record: SettingRecord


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

    @property
    def digest(self) -> str:
        return digest([[setting.id for setting in self.settings], self.seeds])

    @property
    def default_directory(self) -> Path:
        return default_directory(self.name, self.digest)


def default_directory(name: str, digest: str) -> Path:
    return Path("runs", f"{re.sub(r'[^a-z0-9_]+', '-', name.lower())[:48].strip('-')}-{digest[:8]}")


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def identity(record: SettingRecord) -> dict[str, Any]:
    """All that, with a seed, decides a run's result. Labels and the name of the preset do not."""
    # Without queues `delay_over` decides nothing, and a release that lacked it gave the run this id.
    idle = "delay_over" if record.env.get("arrival_rate", True) is None else None
    env = {name: value for name, value in record.env.items() if name != idle}
    groups = {"env": env, "method": record.method, "pbt": record.pbt or {}}
    return {
        "env": record.cells.env,
        "method": record.cells.method,
        **{f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()},
        **{key: f"a file with the hash {code}" for key, code in record.files.items()},
        "steps": record.cells.steps,
        "eval_episodes": record.eval_episodes,
        **{f"the code of {module}": code for module, code in record.sources.items()},
    }


def setting_id(*facts: Any) -> str:
    # The letter keeps a spreadsheet from reading an id such as 12e34 as a number.
    return f"s{digest(facts)}"


def make_plan(config: Config, modules: UserModules) -> Plan:
    envs = [variant for entry in config.envs for variant in env_variants(config, entry, modules)]
    _check_users_tasks(envs)
    pairs = [
        (env, method)
        for env in envs
        for entry in config.methods
        for method in method_variants(config, entry, env, modules)
    ]
    _refuse_idle_keys(config, pairs)
    swept = sorted({name for pair in pairs for variant in pair for name in variant.swept})

    published = match_published(config, pairs)

    jobs = [_job(env, method) for env, method in pairs]
    named = [[*env.built.modules, *method.built.modules] for env, method in pairs]
    modules.trace(job for job, names in zip(jobs, named, strict=True) if names)

    settings: dict[str, Setting] = {}
    for (env, method), job, names, values in zip(pairs, jobs, named, published, strict=True):
        record = _record(env, method, job, swept, modules.hashes(names))
        record.published = values
        key = setting_id(identity(record))
        if key in settings and settings[key].record.cells != record.cells:
            # Equal settings under another label keep a row of their own.
            names = [method.resolved["variant"]] if "variant" in method.resolved else []
            key = setting_id(key, env.entry.label, method.entry.label, record.cells.preset, *names)
        settings.setdefault(key, Setting(key, job, record))

    code, contents = modules.code({name for names in named for name in names})
    files = {file for pair in pairs for variant in pair for file in variant.built.files.values()}
    labels = [entry.label for entry in (*config.envs, *config.methods)]
    return Plan(
        name=config.path.stem if config.path else "-".join(labels),
        settings=list(settings.values()),
        seeds=config.seeds,
        swept=swept,
        config=resolved_config(config, pairs, published),
        checkpoint_seconds=config.checkpoint_seconds,
        module_folder=modules.home if code or files else None,
        code=code,
        code_contents=contents,
        files=files,
    )


def _check_users_tasks(envs: list[Variant]) -> None:
    """A task that breaks the protocol could train without complaint. An entry's first variant is tried."""
    for variant in {id(variant.entry): variant for variant in envs[::-1] if variant.built.modules}.values():
        try:
            check_env(variant.built.instance, episodes=2)
        except AssertionError as error:
            raise ConfigError(f"{variant.entry.label}: {error}") from None


def _job(env: Variant, method: Variant) -> Job:
    steps, episodes = env.resolved["steps"], env.resolved["eval_episodes"]
    job = Job(env.built.instance, method.built.instance, steps, episodes, method.built.pbt)
    with blaming(method.entry.label):
        job.check()
    return job


def _record(
    env: Variant, method: Variant, job: Job, swept: list[str], sources: dict[str, str]
) -> SettingRecord:
    resolved = env.resolved | method.resolved
    cells = {name: cell(resolved.get(name)) for name in swept} | {
        "env": env.entry.name,
        "method": method.entry.name,
        "env_label": env.entry.label,
        "method_label": method.entry.label,
        "preset": preset_used(method.entry.name, job.env, resolved["preset"]),
        "steps": job.steps,
        "steps_taken": job.steps_taken,
    }
    return SettingRecord(
        cells=Cells.model_validate(cells),
        env=env.built.values,
        method=method.built.values,
        pbt=under("pbt", resolved) or None,
        sources=sources,
        files=named_files(env.built, method.built),
        **facts_for_reports(job, cells=cells),
    )


def named_files(env: Built, method: Built) -> dict[str, str]:
    parts = {"env": env, "method": method}
    return {
        f"{kind}.{name}": file.digest for kind, built in parts.items() for name, file in built.files.items()
    }


def cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _refuse_idle_keys(config: Config, pairs: list[tuple[Variant, Variant]]) -> None:
    variants = [variant for pair in pairs for variant in pair]

    def refuse_if_idle(key: Key, reached: list[Variant]) -> None:
        if not key.used and (key.name not in config.overrides or key is config.overrides[key.name]):
            raise _idle(key.name, reached)

    for key in (*config.overrides.values(), *config.shared.values()):
        refuse_if_idle(key, variants)
    for entry in (*config.envs, *config.methods):
        own = [variant for variant in variants if variant.entry is entry]
        # The command line may select only some of the variants that the cases were written for.
        cases = [] if config.has_arguments else [key for _, keys in entry.cases for key in keys.values()]
        for key in (*entry.keys.values(), *cases):
            refuse_if_idle(key, own)

    # Otherwise runs.csv would name a preset of which nothing was used.
    fixed = all(not method.from_preset for _, method in pairs)
    if fixed and "preset" in config.overrides:
        raise ConfigError(f"preset can affect no run: {config.path} fixes every setting of its methods.")


def _idle(name: str, variants: list[Variant]) -> ConfigError:
    known = {key for variant in variants for key in variant.resolved}
    if name in known:
        return ConfigError(
            f"{name} can affect no run: it is overridden, or its case never applies. Remove it."
        )
    kind, _, short = name.rpartition(".")
    if kind == "method" and f"pbt.{short}" in known:
        return ConfigError(f"{name} can affect no run, since pbt.{short} searches it. Remove one of them.")
    if kind == "pbt":
        if short in population.OPTIONS:
            return ConfigError(f"{name} needs a setting to search, such as pbt.lr=[1e-4,1e-2].")
        error = unknown("setting", short, [*population.OPTIONS, *under("method", dict.fromkeys(known))])
        return ConfigError(f"{name} can affect no run. {error}")
    by_short_name = {key.rpartition(".")[2]: key for key in (*sorted(known), *TOP_LEVEL)}
    if kind in ("env", "method") and short not in by_short_name:
        labels = dict.fromkeys(variant.entry.label for variant in variants if variant.entry.kind == kind)
        error = unknown("setting", short, under(kind, dict.fromkeys(known)))
        return ConfigError(f"{name} can affect no run of {', '.join(labels):.200}. {error}")
    if nearest := difflib.get_close_matches(short, by_short_name, n=1):
        return ConfigError(f"Unknown key {name!r}. Did you mean '{by_short_name[nearest[0]]}'?")
    return unknown("key", name, [*TOP_LEVEL, "env.*", "method.*", "pbt.*"])
