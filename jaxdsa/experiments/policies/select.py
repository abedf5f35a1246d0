"""One finished run of a run directory, chosen by key=value arguments."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.setting import cell
from jaxdsa.methods import METHODS
from jaxdsa.methods.learner import Learner
from jaxdsa.store.meta import Meta, SettingRecord, run_id
from jaxdsa.text import printable

_LISTED = 20


class Choice(NamedTuple):
    run: str
    seed: int
    record: SettingRecord
    note: str  # how the seed was chosen, if the user did not choose it
    changes: tuple[str, ...] = ()  # the arguments that change the task

    @property
    def setting(self) -> str:
        return self.run.rpartition("-")[0]


def choose_run(
    meta: Meta, trained: pd.DataFrame, arguments: Sequence[str], may_change: bool = False
) -> Choice:
    """The setting that the arguments leave, with the seed that they name or else its first good one.

    If the task `may_change`, an `env.*` value that none of the settings has is a change. `trained.KEY` always
    chooses.
    """
    wanted = _parse(arguments)
    settings, seeds = meta.settings, meta.seeds
    if "run" in wanted:
        run = wanted.pop("run")
        key, _, seed_text = run.rpartition("-")
        settings = {key: settings[key]} if key in settings else {}
        seeds = [seed for seed in seeds if str(seed) == seed_text]
        if not (settings and seeds):
            raise ConfigError(f"There is no run {run!r}. The column `run` of runs.csv lists them.")
    if "seed" in wanted:
        text, planned = wanted.pop("seed"), seeds
        if not (seeds := [seed for seed in planned if _means(text, seed)]):
            raise ConfigError(f"There is no seed {text!r}. Choose one of: {_some(planned)}.")
    of_task = {name: text for name, text in wanted.items() if may_change and name.startswith("env.")}
    for name, text in wanted.items():
        if name not in of_task:
            settings = narrowed(settings, name.removeprefix("trained."), text)
    changed = []
    for name, text in of_task.items():
        if fitting := _fitting(settings, name, text):
            settings = fitting
        else:
            changed.append(name)

    # Protocols have no weights, so they do not make a choice ambiguous.
    settings = {key: record for key, record in settings.items() if not _is_protocol(record)} or settings
    if len(settings) > 1:
        lines = "".join(f"\n  {line}" for line in telling_apart(list(settings.values()), meta.swept, changed))
        more = f"\n  ... and {len(settings) - _LISTED:,} more" if len(settings) > _LISTED else ""
        raise ConfigError(f"{len(settings):,} settings fit. Add one of these:{lines}{more}")
    # A change can reset other keys, so those that were given for the choice are kept too.
    changes = tuple(f"{name}={text}" for name, text in of_task.items() if changed)
    return _first_good_seed(*next(iter(settings.items())), seeds, trained)._replace(changes=changes)


def _is_protocol(record: SettingRecord) -> bool:
    row = METHODS.get(record.cells.method)
    return (row is not None and not issubclass(row.cls, Learner)) or record.evaluation_mode == "continued"


def _parse(arguments: Sequence[str]) -> dict[str, str]:
    """Nothing sweeps here, so a value is taken as typed and a label may hold any character."""
    wanted: dict[str, str] = {}
    for argument in arguments:
        name, _, text = argument.partition("=")
        name = name.strip().lower()
        name = {"seeds": "seed", "env_label": "env", "method_label": "method"}.get(name, name)
        if not name or not text:
            raise ConfigError(f"Expected key=value, such as method=mappo or seed=0, but got {argument!r}.")
        if name in wanted:
            raise ConfigError(f"{name} is given twice. Choose one run at a time.")
        wanted[name] = text
    return wanted


def facts_of(record: SettingRecord) -> dict[str, Any]:
    """What a setting can be chosen by. `env` and `method` are the labels."""
    groups = {"env": record.env, "method": record.method}
    facts = {f"{kind}.{name.lower()}": cell(v) for kind, group in groups.items() for name, v in group.items()}
    facts |= record.cells.model_dump()
    return facts | {kind: facts.pop(f"{kind}_label") for kind in groups}


def narrowed(settings: dict[str, SettingRecord], name: str, text: str) -> dict[str, SettingRecord]:
    """The settings that have this value, of which there must be one at least."""
    if fitting := _fitting(settings, name, text):
        return fitting
    facts = [facts_of(record) for record in settings.values()]
    choices = dict.fromkeys(_spelt(each.get(name)) for each in facts)
    if name not in (known := {fact for each in facts for fact in each}):
        raise unknown("key", name, {*known, "run", "seed"})
    raise ConfigError(f"No run that fits has {name}={text}. Choose one of: {_some(list(choices))}.")


def _fitting(settings: dict[str, SettingRecord], name: str, text: str) -> dict[str, SettingRecord]:
    facts = {key: facts_of(record) for key, record in settings.items()}
    if not any(name in each for each in facts.values()):
        return {}
    values = {key: each.get(name) for key, each in facts.items()}
    fitting = (
        [key for key, value in values.items() if value == text]
        or [key for key, value in values.items() if _means(text, value)]
        # A name serves for the entries that have other labels.
        or [key for key in settings if _means(text, getattr(settings[key].cells, name, values[key]))]
    )
    return {key: settings[key] for key in fitting}


def _means(text: str, value: Any) -> bool:
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(text) == value
        except ValueError:
            return False
    spellings = [_spelt(value), "null"] if value is None else [_spelt(value)]
    return text.lower().replace(" ", "") in [each.lower().replace(" ", "") for each in spellings]


def _spelt(value: Any) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _some(values: list[Any]) -> str:
    return printable(", ".join(map(str, values[:_LISTED])) + ", ..." * (len(values) > _LISTED))


def telling_apart(records: list[SettingRecord], swept: list[str], changed: Sequence[str] = ()) -> list[str]:
    """For each of the first settings, the arguments that tell it from the others."""
    facts, lines = [facts_of(record) for record in records], []
    for own in facts[:_LISTED]:
        rivals, words = facts, list[str]()
        for name in ("env", "method", *swept):
            alike = [other for other in rivals if other.get(name) == own.get(name)]
            if len(alike) < len(rivals):
                key = f"trained.{name}" if name in changed else name
                rivals, words = alike, [*words, f"{key}={_spelt(own.get(name))}"]
        lines.append(printable(shlex.join(words)))
    return lines


def _first_good_seed(key: str, record: SettingRecord, seeds: list[int], trained: pd.DataFrame) -> Choice:
    """Scores play no part: the best of many seeds would be a lucky one, whose score promises too much."""
    status = list(trained["status"].reindex([run_id(key, seed) for seed in seeds]))
    if "ok" not in status:
        label = record.cells.method_label
        subject = f"Seed {seeds[0]} of {label}" if len(seeds) == 1 else f"Every seed of {label}"
        if set(status) == {"diverged"}:
            raise ConfigError(f"{subject} diverged. Choose another run, or train with a lower lr.")
        raise ConfigError(f"{subject} is unfinished or has failed. Continue with `jaxdsa resume`.")
    seed = seeds[status.index("ok")]
    which = f"the first of {len(seeds):,}" + ("" if seed == seeds[0] else " whose status is ok")
    note = f"Took seed {seed}, {which}, whatever its score. Choose another with seed=N."
    return Choice(run_id(key, seed), seed, record, note if len(seeds) > 1 else "")
