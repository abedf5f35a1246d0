"""Taking hold of an output folder without ever overwriting other results."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

import jaxdsa
from jaxdsa.compute import hosts
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.write import yaml_bytes
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.setting import identity
from jaxdsa.settings import declarations
from jaxdsa.store import copying, inputs, write_atomic
from jaxdsa.store.meta import Meta, SettingRecord, read_meta
from jaxdsa.store.migration import PLAIN_LEARNER
from jaxdsa.store.outcomes import Outcomes, read_outcomes

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_ELSEWHERE = "Nothing was changed. Choose another folder with --out."


def new_meta(**plan: Any) -> Meta:
    versions = {"jaxdsa": jaxdsa.__version__, "python": platform.python_version()}
    versions |= {package: importlib.metadata.version(package) for package in _PACKAGES}
    devices = [device.device_kind for device in jax.local_devices()] * hosts.count()
    return Meta(versions=versions, devices=devices, **plan)


def keep_ids(plan: Plan, directory: Path) -> None:
    """Give settings their ids in `directory`, which may predate a key at its default."""
    if not (directory / "meta.json").is_file():
        return
    planned = {setting.id for setting in plan.settings}
    old = {key: record for key, record in read_meta(directory).settings.items() if key not in planned}
    known = {key: identity(record) for key, record in old.items()}
    for setting in plan.settings if old else ():
        owners = {"env": setting.job.env, "method": setting.job.method}
        defaults = {
            f"{kind}.{n}": d.default for kind, o in owners.items() for n, d in declarations(o).items()
        }
        defaults |= {f"method.{name}": value for name, value in PLAIN_LEARNER.items()}
        now, labels = identity(setting.record), _labels(setting.record)
        changed = {key for key in now if key not in defaults or now[key] != defaults[key]}
        same = [key for key, then in known.items() if changed <= then.keys() and then.items() <= now.items()]
        if same:
            setting.id = max(same, key=lambda key: _labels(old[key]) == labels)
            del known[setting.id]


def _labels(record: SettingRecord) -> tuple:
    cells = record.cells
    return cells.env_label, cells.method_label, cells.preset, getattr(cells, "variant", None)


def read_continued(directory: Path, planned: Meta) -> tuple[Meta | None, Outcomes]:
    """What `directory` holds, if anything. It is refused unless `planned` has its runs too.

    Settings that only ever failed may go, since mending them changes them.
    """
    if directory.exists() and not directory.is_dir():
        raise ConfigError(f"{directory} is a file. {_ELSEWHERE}")
    if not (directory / "meta.json").exists():
        # A start that was killed before it wrote meta.json left this plan's config.yaml.
        config = directory / "config.yaml"
        begun = config.is_file() and config.read_bytes() == yaml_bytes(planned.config)
        for path in sorted(directory.glob("[!.]*")):
            if not (begun and path.name in ("config.yaml", "inputs")):
                raise ConfigError(f"{directory} holds other files, such as {path.name!r}. {_ELSEWHERE}")
        return None, Outcomes()

    old = read_meta(directory)
    old.refuse_if_tabulated(directory)
    if bool(old.evaluates) != bool(planned.evaluates):
        command = "evaluate" if old.evaluates else "run"
        raise ConfigError(f"{directory} holds other results: those of `jaxdsa {command}`. {_ELSEWHERE}")
    outcomes = read_outcomes(directory)
    kept = old.settings.keys() - outcomes.only_failed
    for key, record in old.settings.items():
        if key in kept and key not in planned.settings:
            raise ConfigError(
                f"{directory} holds other results: {_difference(record, planned)}. {_ELSEWHERE}"
            )
        if key in kept and (seed := _other_start(record, planned.settings[key])) is not None:
            raise ConfigError(
                f"{directory} holds other results: its seed {seed} of {record.cells.method_label!r} "
                f"began from other weights than start_from now has. {_ELSEWHERE}"
            )
    if kept and (dropped := sorted(set(old.seeds) - set(planned.seeds))):
        raise ConfigError(
            f"{directory} holds other results: its seed {dropped[0]} is not in this plan. {_ELSEWHERE}"
        )
    return old, outcomes


def _other_start(old: SettingRecord, new: SettingRecord) -> int | None:
    """The first seed whose starting weights differ, as they may if their setting was trained again."""
    then, now = (record.start_from.digests if record.start_from else {} for record in (old, new))
    return next((seed for seed in then if now.get(seed, then[seed]) != then[seed]), None)


def _difference(record: SettingRecord, planned: Meta) -> str:
    """The first key in which `record` differs from the planned setting that is most like it."""
    old = identity(record)

    def differences(new: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(key, new.get(key)) for key in old | new if old.get(key) != new.get(key)]

    def distance(found: list[tuple[str, Any]]) -> tuple[int, int]:
        return sum(key in ("env", "method") for key, _ in found), len(found)

    nearest = min((differences(identity(other)) for other in planned.settings.values()), key=distance)
    runs = f"its runs of {record.cells.method_label!r}"
    if not nearest:
        return f"{runs} on {record.cells.env_label!r} are not in this plan"
    key, value = nearest[0]
    if key.startswith("the code of"):
        return f"{key} has changed since {runs}"
    absent = 0 if key == "eval_points" else None
    then, now = (absent if each is None else each for each in (old.get(key), value))
    return f"{runs} have {key}={then!r}, where this plan has {now!r}"


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """The operating system releases this lock when its process dies, so a crash blocks nothing."""
    lock = filelock.FileLock(directory / ".lock", blocking=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise ConfigError(
            f"{directory} is in use by another process. Wait for it, or use another --out."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"Cannot write to {directory}: {error.strerror}. Choose another folder with --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def write_plan(directory: Path, meta: Meta, plan: Plan | None = None) -> None:
    """With `plan`, the folder gets copies of the user's code and files, and of the policies to start from."""
    # In this order, a folder that has a meta.json can always be resumed.
    write_atomic(directory / "config.yaml", yaml_bytes(meta.config))
    if plan and plan.code:
        inputs.keep_code(directory, plan.code, plan.code_contents)
    for file in plan.files if plan else ():
        inputs.keep_file(directory, file, file.digest, file.path)
    starts = plan.start_folders if plan else {}
    for name, found in starts.items():
        copying.keep_policies(directory, name, *found)
    meta.write(directory)
    inputs.drop_other_code(directory, meta.code)
    copying.drop_other_policies(directory, starts)
