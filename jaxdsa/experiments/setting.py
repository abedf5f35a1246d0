"""A Setting: the runs that differ only in their seed. Every command gets its Job from one."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Self

from jaxdsa.compute.job import Job
from jaxdsa.envs import Env
from jaxdsa.envs.checker import check_env
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.build import References, among, build_env, build_method, with_open_files
from jaxdsa.experiments.config.read import OPTIONS
from jaxdsa.experiments.config.sweeps import Spec, blaming, under
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.runner.facts import facts_for_reports
from jaxdsa.methods import preset_used
from jaxdsa.methods.protocol import Policy
from jaxdsa.settings import DataFile, declarations, parse, read, values
from jaxdsa.store import migration
from jaxdsa.store.meta import Cells, SettingRecord
from jaxdsa.training import population

# By label, the task that was built last: the keys that it was built from, and what `build_env` returned.
TaskCache = dict[str, tuple[dict[str, Any], Env, References]]


@dataclasses.dataclass
class Setting:
    id: str
    job: Job
    record: SettingRecord
    starts: dict[int, Policy] = dataclasses.field(default_factory=dict)  # by seed, with `start_from`

    @classmethod
    def from_spec(cls, spec: Spec, modules: UserModules, tasks: TaskCache) -> Self:
        """Keys that neither the task nor the method has are passed over. Specs in a row share their task."""
        keys = spec.values
        with blaming(spec.label("env")):
            env, env_references = _task(spec, modules, tasks)
            steps, episodes = spec.option("steps", env.default_steps), spec.option("eval_episodes")
            points = spec.option("eval_points")
        with blaming(spec.label("method")):
            preset, search = spec.option("preset"), under("pbt", keys)
            given = under("method", keys) | _range_ends(search)
            method, references = build_method(keys["method"], env, preset, given, modules)
            ranges = among(declarations(method), search)
            options = among(population.OPTIONS, search)
            pbt = population.make_population(method, **ranges | options) if ranges else None
            job = Job(env, method, steps, episodes, pbt, points, spec.option("start_from") is not None)
            job.check()
        cells = {name: keys[name] for name in ("env", "method", "env_label", "method_label")}
        record = record_of(job, **cells, preset=preset_used(keys["method"], env, preset))
        record.env |= env_references
        record.method |= references
        named = [keys["env"], *env_references.values(), keys["method"], *references.values()]
        record.sources = modules.hashes([*_modules_in(named), *modules.loaded(env.named_modules(record.env))])
        return cls(setting_id(identity(record)), job, record)

    @classmethod
    def from_record(
        cls, key: str, record: SettingRecord, modules: UserModules, changes: dict[str, Any] | None = None
    ) -> Self:
        """The stored setting `key`, to play its policies. Its job is one run, also for a population.

        With `changes`, which are `env.*` keys and `eval_episodes`, it is a new setting with its own id.
        """
        cells = record.cells
        env, _ = build_env(cells.env, record.env, modules)
        given = record.method | _range_ends(record.pbt or {})
        method, _ = build_method(cells.method, env, "tuned", given, modules)
        trained = Job(env, method, cells.steps, record.eval_episodes)
        _require_same_code(record, trained, modules)
        if changes is None:
            _require_same_files(record, trained, {})
            return cls(key, trained, record)

        new = with_open_files(declarations(env), under("env", changes), modules.for_new_files)
        env, references = build_env(cells.env, record.env | env.retested(new), modules)
        method.check_task(env)
        episodes = changes.get("eval_episodes", record.eval_episodes)
        job = Job(env, method, cells.steps, parse("eval_episodes", OPTIONS["eval_episodes"], episodes))
        _require_same_files(record, job, changes)
        modules.trace([job])
        outside = modules.loaded(env.named_modules(values(env)))
        of_task = modules.hashes([*_modules_in([cells.env, *references.values()]), *outside])
        record = SettingRecord.model_validate(
            record.model_dump(exclude={"published", "layout", "eval_points"})
            | {"env": values(env) | references, "files": _digests(job)}
            | {"sources": modules.hashes(record.sources) | of_task}
            | facts_for_reports(job, trained)
        )
        record.held_out &= not record.scores_seen_slots
        return cls(setting_id(key, record.env, of_task | record.files, job.eval_episodes), job, record)

    @property
    def label(self) -> str:
        return self.record.cells.method_label

    def resolve(self, spec: Spec) -> Spec:
        """The spec that this setting was made from, with checked values and with every default."""

        def full_names(kind: str) -> dict[str, Any]:
            return {f"{kind}.{name.lower()}": v for name, v in (getattr(self.record, kind) or {}).items()}

        def if_given(*names: str) -> dict[str, Any]:
            with blaming(self.label):
                return {name: spec.option(name) for name in names if name in spec.values}

        of_task = (
            {"steps": self.job.steps, "eval_episodes": self.job.eval_episodes}
            | if_given("eval_points")
            | full_names("env")
        )
        of_method = (
            {"preset": spec.option("preset")}
            | full_names("pbt")
            | if_given("variant", "start_from")
            | full_names("method")
        )
        return spec.resolved(of_task | of_method)

    def add_cells(self, cells: Mapping[str, Any]) -> None:
        """Fill columns of runs.csv, such as those of the swept keys."""
        filled = {name: cell(value) for name, value in cells.items()}
        self.record.cells = Cells.model_validate(self.record.cells.model_dump() | filled)


def record_of(job: Job, **names: str) -> SettingRecord:
    """What a run directory stores of a job. `names` are env, method, env_label, method_label and preset."""
    cells = {**names, "steps": job.steps, "steps_taken": job.steps_taken}
    # Members of a population draw their own values, so the method's are no part of the run.
    searched = [name for name, *_ in job.pbt.ranges] if job.pbt else []
    return SettingRecord(
        cells=Cells.model_validate(cells),
        env=values(job.env),
        method={name: value for name, value in values(job.method).items() if name not in searched},
        pbt={name.lower(): value for name, value in job.pbt.values().items()} if job.pbt else None,
        files=_digests(job),
        eval_points=job.eval_points,
        **facts_for_reports(job, cells=cells),
    )


def identity(record: SettingRecord) -> dict[str, Any]:
    """All that, with a seed, decides a run's result. Labels and the name of the preset do not."""
    env, method = migration.without_implied(record.env, record.method)
    groups = {"env": env, "method": method, "pbt": record.pbt or {}}
    return {
        "env": record.cells.env,
        "method": record.cells.method,
        **{f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()},
        **{key: f"a file with the hash {code}" for key, code in record.files.items()},
        "steps": record.cells.steps,
        "eval_episodes": record.eval_episodes,
        # They change no weight, but a run without these curves cannot stand in for one with them.
        **({"eval_points": record.eval_points} if record.eval_points else {}),
        **({"start_from": f"the policies of {record.start_from.setting}"} if record.start_from else {}),
        **{f"the code of {module}": code for module, code in record.sources.items()},
    }


def setting_id(*facts: Any) -> str:
    # The letter keeps a spreadsheet from reading an id such as 12e34 as a number.
    return f"s{digest(facts)}"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def data_files(job: Job) -> dict[str, DataFile]:
    """The files that the job's settings name, by a key such as env.trace."""
    owners = {"env": job.env, "method": job.method}
    found = {f"{kind}.{n}": read(owner, n) for kind, owner in owners.items() for n in declarations(owner)}
    return {key: value for key, value in found.items() if isinstance(value, DataFile)}


def _digests(job: Job) -> dict[str, str]:
    return {key: file.digest for key, file in data_files(job).items()}


def _task(spec: Spec, modules: UserModules, tasks: TaskCache) -> tuple[Env, References]:
    label, name, given = spec.label("env"), spec.values["env"], under("env", spec.values)
    if label not in tasks or tasks[label][0] != given:
        env, references = build_env(name, given, modules)
        # A user's task that breaks the protocol could train without complaint. One try serves an entry.
        if (":" in name or references) and not (label in tasks and (":" in name or tasks[label][2])):
            try:
                check_env(env, episodes=2)
            except AssertionError as error:
                raise ConfigError(f"{label}: {error}") from None
        tasks[label] = given, env, references
    return tasks[label][1:]


def _range_ends(search: dict[str, Any]) -> dict[str, Any]:
    """A value from the range of each searched setting, since the preset's may not go with the others."""
    return {name: ends[-1] for name, ends in search.items() if ends and isinstance(ends, list)}


def _modules_in(names: list[str]) -> list[str]:
    return [name.partition(":")[0] for name in names if ":" in name]


def _require_same_code(record: SettingRecord, job: Job, modules: UserModules) -> None:
    modules.trace([job])
    for module, code in modules.hashes([modules.load(name) for name in record.sources]).items():
        if record.sources[module] != code:
            raise ConfigError(
                f"The code of {module} has changed since training, and this folder is from a jaxdsa that "
                "kept no copy. Restore it, or train again."
            )


def _require_same_files(record: SettingRecord, job: Job, changes: dict[str, Any]) -> None:
    for key, code in _digests(job).items():
        if key not in changes and record.files.get(key) != code:
            raise ConfigError(f"The file that {key} names has changed since training. Restore it.")
