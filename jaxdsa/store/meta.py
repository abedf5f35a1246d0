"""meta.json: the plan of a run directory, and where and how long it ran."""

import json
from pathlib import Path
from typing import Any

import pydantic

from jaxdsa.errors import ConfigError
from jaxdsa.store.facts import ReportFacts
from jaxdsa.store.files import write_atomic
from jaxdsa.store.inputs import KeptCode
from jaxdsa.store.migration import migrate_meta

FORMAT_VERSION = 2
# Summed over every process that has worked on the directory.
TOTALS = ("compilations", "compile_seconds", "run_seconds", "evaluation_seconds", "saving_seconds")


class Cells(pydantic.BaseModel, extra="allow"):
    """The cells of runs.csv that the runs of one setting share. Swept keys come as extra fields."""

    env: str
    method: str
    env_label: str
    method_label: str
    preset: str
    steps: int
    steps_taken: int


class WarmStart(pydantic.BaseModel):
    """The policies that a setting's runs began from."""

    folder: str  # as `start_from` gave it
    setting: str  # the id of the setting that trained them
    steps: int  # spent on each, over any earlier warm starts too
    digests: dict[int, str]  # of each seed's arrays
    seen: dict[str, float]  # by the hash of each file that they were trained on, the share that was held out


class SettingRecord(ReportFacts):
    """What a reader needs to know of a setting without building its task or its method."""

    cells: Cells
    env: dict[str, Any]
    method: dict[str, Any]
    pbt: dict[str, Any] | None = None
    sources: dict[str, str] = pydantic.Field(default_factory=dict)
    files: dict[str, str] = pydantic.Field(default_factory=dict)  # hashes, by a key such as env.trace
    eval_points: int = 0
    seeds: list[int] = pydantic.Field(default_factory=list)  # its own, in a folder of `jaxdsa.report`
    start_from: WarmStart | None = None
    layout: dict[str, int] | None = None

    @property
    def seen(self) -> dict[str, float]:
        """As in WarmStart, for this setting's own policies."""
        share, earlier = self.env.get("held_out", 0), self.start_from.seen if self.start_from else {}
        return earlier | {code: min(share, earlier.get(code, 1)) for code in self.files.values()}

    @property
    def scores_seen_slots(self) -> bool:
        """Whether evaluation meets a part of a file that the policies trained on before their warm start."""
        scored, seen = self.env.get("held_out") or 1, self.start_from.seen if self.start_from else {}
        return any(seen.get(code, 1) < scored for code in self.files.values())


class Meta(pydantic.BaseModel):
    format_version: int = pydantic.Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    versions: dict[str, str]
    devices: list[str]
    compilations: int = 0
    compile_seconds: float = 0.0
    run_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    saving_seconds: float = 0.0
    evaluates: str | None = None
    tabulated: bool = False  # by `jaxdsa.report`
    module_folder: str | None = None
    code: KeptCode | None = None
    config: dict[str, Any]
    swept: list[str]
    seeds: list[int] = pydantic.Field(min_length=1)
    settings: dict[str, SettingRecord] = pydantic.Field(min_length=1)

    def refuse_if_tabulated(self, directory: Path) -> None:
        if self.tabulated:
            raise ConfigError(
                f"{directory} comes from `jaxdsa.report`, which keeps scores but no policies and no config. "
                "Use the result's `policy` in Python, or train with `jaxdsa run` into another folder."
            )

    def write(self, directory: Path) -> None:
        write_atomic(directory / "meta.json", json.dumps(self.model_dump(), indent=1).encode() + b"\n")


def run_id(setting: str, seed: int) -> str:
    return f"{setting}-{seed}"


def read_meta(directory: Path) -> Meta:
    path = directory / "meta.json"
    if not path.is_file():
        raise ConfigError(
            f"{directory} is not a run directory: it has no meta.json. Name a run's --out folder."
        )
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if not isinstance(version, int) or version <= FORMAT_VERSION:
            return Meta.model_validate(migrate_meta(content) if version == 1 else content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ConfigError(f"{path} is damaged or not from jaxdsa ({where}: {first['msg']}).") from None
    except (KeyError, TypeError, AttributeError) as error:  # from the migration
        raise ConfigError(f"{path} is damaged or not from jaxdsa ({error!r}).") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} cannot be read ({error}). Restore it from a copy.") from None
    raise ConfigError(
        f"{directory} has format version {version}, newer than the {FORMAT_VERSION} that this jaxdsa reads. "
        "Upgrade jaxdsa to open it."
    )
