"""A config file and the command line, put together but not yet checked against tasks and methods."""

import dataclasses
import math
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.config.bundled import bundled_configs, find_config
from jaxdsa.experiments.config.stored import Stored
from jaxdsa.experiments.config.syntax import as_list, parse_file, parse_overrides
from jaxdsa.methods import NO_PRESET, PRESETS
from jaxdsa.settings import Declaration, parse
from jaxdsa.store.meta import read_meta
from jaxdsa.store.migration import current_config
from jaxdsa.training.budget import MAX_POINTS, MAX_STEPS
from jaxdsa.training.evaluation import EVAL_EPISODES

MAX_RUNS = 250_000
MAX_SETTINGS = 10_000
MAX_LABEL = 200

OPTIONS = {
    "preset": Declaration(
        str,
        "tuned",
        "The best settings known, the paper's, or those for any task.",
        choices=(*PRESETS, NO_PRESET),
    ),
    "variant": Declaration(str, None, "A name for a form of a method, which its cases can ask for."),
    "steps": Declaration(
        int,
        None,
        "Environment steps of one run, over all its environments. The task sets the default.",
        1,
        MAX_STEPS,
    ),
    "eval_episodes": Declaration(int, EVAL_EPISODES, "Fresh episodes that score a policy.", 1, 100_000),
    "eval_points": Declaration(
        int,
        0,
        "Times that the deployed policy is scored during training, for the eval_* curves.",
        0,
        MAX_POINTS,
    ),
    "start_from": Declaration(
        str | None, None, "A run directory. Each run begins from its seed's policy there."
    ),
    "n_seeds": Declaration(int, 8, "Run the seeds 0 to n - 1.", 1, MAX_RUNS),
    "seeds": Declaration(int, None, "The seeds themselves, in place of n_seeds.", 0, 2**32 - 1),
    "checkpoint_seconds": Declaration(
        float, None, "Seconds between checkpoints. By default 30, or more where saving is slow.", 0, 10**9
    ),
}
TOP_LEVEL = ("env", "method", "pbt", "published", *OPTIONS)
_READ_APART = ("env", "method", "pbt", "published", "seeds", "n_seeds", "checkpoint_seconds")
# Beside its own settings, each kind of entry decides these keys.
DECIDES = {
    "env": ("env.", "steps", "eval_episodes", "eval_points"),
    "method": ("method.", "pbt.", "preset", "variant", "start_from"),
}


Keys = dict[str, list[Any]]  # as they were written; several values are a sweep


@dataclasses.dataclass
class Entry:
    """One task or method. A case holds further keys, for the settings that meet its conditions."""

    kind: str
    name: str
    label: str
    keys: Keys
    cases: list[tuple[dict[str, Any], Keys]]

    @property
    def case_layers(self) -> dict[str, Keys]:
        return {f"case {number}": keys for number, (_, keys) in enumerate(self.cases, start=1)}


@dataclasses.dataclass
class Config:
    path: Path | None
    envs: list[Entry]
    methods: list[Entry]
    shared: Keys
    overrides: Keys
    seeds: list[int]
    checkpoint_seconds: float | None
    has_arguments: bool
    published: list[Any]
    stored: Stored | None  # the run directory whose config.yaml this is

    def keys_for(self, entry: Entry) -> dict[str, tuple[str, list[Any]]]:
        """The layer and the values of each key that reaches `entry`. Later layers win."""
        layers = {"file": self.shared, "entry": entry.keys, "command line": self.overrides}
        keys = {name: (layer, values) for layer, given in layers.items() for name, values in given.items()}
        return {name: keys[name] for name in sorted(keys) if name.startswith(DECIDES[entry.kind])}


def read_config(arguments: Sequence[str | os.PathLike[str]]) -> Config:
    """From `[CONFIG] [key=value ...]`. Without a config or a method, the config is the quickstart."""
    words = [os.fspath(argument) for argument in arguments]
    has_config = bool(words) and ("=" not in words[0] or os.path.isfile(words[0]))
    path = find_config(words.pop(0)) if has_config else None
    overrides = parse_overrides(words)
    if path is None and "method" not in overrides:
        path = bundled_configs()["quickstart"]
    content, stored = parse_file(path) if path else {}, _folder_of(path)
    if stored:
        content = current_config(content, stored.meta.format_version)
    written = {key: as_list(value) for key, value in content.items()}
    if "evaluation_of" in written:
        raise ConfigError(f"{path} records a `jaxdsa evaluate`, which trains nothing. Repeat that command.")
    if "method" not in written | overrides:
        for name in written.keys() - {*TOP_LEVEL}:
            if "." not in name:
                raise unknown("key", name, TOP_LEVEL)
        raise ConfigError(f"{path} names no method. Add a line such as `method: [greedy, vdn]`.")

    seeds = _seeds(written, overrides)
    interval = _single("checkpoint_seconds", written | overrides)
    envs, methods = (_entries(kind, written, overrides) for kind in ("env", "method"))
    if "published" in overrides:
        raise ConfigError("published belongs in a config file, and not on the command line.")
    keys, published = (_keys(written), _keys(overrides)), written.get("published", [])
    config = Config(path, envs, methods, *keys, seeds, interval, bool(overrides), published, stored)
    _check_size(config)
    _check_variants(config)
    return config


def _folder_of(path: Path | None) -> Stored | None:
    if path is None or path.name != "config.yaml" or not path.with_name("meta.json").is_file():
        return None
    try:
        return Stored(path.parent, read_meta(path.parent))
    except ConfigError as error:  # the config can still repeat an experiment whose folder is damaged
        warnings.warn(f"{error} Only {path} is used.", stacklevel=2)
        return None


def _keys(layer: dict[str, list[Any]]) -> Keys:
    """The keys of a layer that may sweep, with the mapping `pbt` spelt out as `pbt.*`."""
    keys = {name: _not_empty(name, values) for name, values in layer.items() if name not in _READ_APART}
    if "pbt" in layer:
        if len(layer["pbt"]) != 1 or not isinstance(layer["pbt"][0], dict):
            raise ConfigError("pbt must be one mapping, such as `pbt: {size: 8, lr: [[1e-4, 1e-2]]}`.")
        for name, value in layer["pbt"][0].items():
            _add(keys, f"pbt.{name}", value)
    return keys


def _add(keys: Keys, name: str, value: Any) -> None:
    if name in keys:
        raise ConfigError(f"{name} is given twice; keep one.")
    keys[name] = _not_empty(name, as_list(value))


def _not_empty(name: str, values: list[Any]) -> list[Any]:
    if not values:
        raise ConfigError(f"{name} is an empty list. Give it a value, or leave it out.")
    return values


def _single(name: str, layer: dict[str, list[Any]]) -> Any:
    if name not in layer:
        return OPTIONS[name].default
    if len(layer[name]) != 1:
        hint = " To name the seeds themselves, use seeds=." if name == "n_seeds" else ""
        raise ConfigError(f"{name} takes one number, without commas.{hint}")
    return parse(name, OPTIONS[name], layer[name][0])


def _seeds(written: dict[str, list[Any]], overrides: dict[str, list[Any]]) -> list[int]:
    layer = overrides if overrides.keys() & {"seeds", "n_seeds"} else written
    if "seeds" not in layer:
        return list(range(_single("n_seeds", layer)))
    if "n_seeds" in layer:
        raise ConfigError("seeds and n_seeds are one setting. Give the seeds or their number, not both.")
    given = _not_empty("seeds", [seed for value in layer["seeds"] for seed in as_list(value)])
    for seed in given:
        if re.fullmatch(r"\d+(-|:|\.\.+)\d+", str(seed)):
            raise ConfigError(f"seeds takes no range such as {seed}. Write n_seeds=10, or seeds=5,6,7.")
    seeds = [parse("seeds", OPTIONS["seeds"], seed) for seed in given]
    if (repeated := Counter(seeds).most_common(1)[0])[1] > 1:
        raise ConfigError(f"The seed {repeated[0]} is repeated. Give each seed once.")
    return seeds


def _entries(kind: str, written: dict[str, list[Any]], overrides: dict[str, list[Any]]) -> list[Entry]:
    entries = _distinct([_entry(kind, item) for item in written.get(kind, ["dsa"] if kind == "env" else [])])
    if kind in overrides:
        # On the command line, the label of one of the file's entries picks that entry.
        known = {entry.label.lower(): entry for entry in entries} | {entry.label: entry for entry in entries}
        picked = [
            known.get(str(item)) or known.get(str(item).lower()) or _entry(kind, item)
            for item in overrides[kind]
        ]
        entries = _distinct(picked)
    if not entries:
        raise ConfigError(f"{kind} is an empty list. Name at least one.")
    return entries


def _distinct(entries: list[Entry]) -> list[Entry]:
    by_label: dict[str, Entry] = {}
    for entry in entries:
        if entry == by_label.get(entry.label):
            raise ConfigError(f"The {entry.kind} {entry.label!r} is repeated. Name it once.")
        if entry.label in by_label:
            raise ConfigError(
                f"Two different {entry.kind} entries are called {entry.label!r}. Give each its own label."
            )
        by_label[entry.label] = entry
    return entries


def _entry(kind: str, item: Any) -> Entry:
    fields = dict(item) if isinstance(item, dict) else {"name": item}
    name = fields.pop("name", None)
    if not isinstance(name, str):
        raise ConfigError(f"Each entry of {kind} is a name, or a mapping with a `name`; got {item!r:.80}.")
    name = name.strip() if ":" in name else name.strip().lower()
    label = fields.pop("label", name)
    check_label(label, f"The label of {name!r:.80}")
    cases = []
    for case in as_list(fields.pop("cases", [])):
        if not isinstance(case, dict) or not isinstance(case.get("when"), dict):
            raise ConfigError(f"Each of the cases of {label!r} needs a `when`, such as {{env_label: small}}.")
        keys = _own_keys(kind, {key: value for key, value in case.items() if key != "when"})
        if any(len(values) > 1 for values in keys.values()):
            raise ConfigError(f"A case of {label!r} holds a sweep. Sweeps belong to the entry itself.")
        cases.append((case["when"], keys))
    return Entry(kind, name, label, _own_keys(kind, fields), cases)


def check_label(text: Any, what: str) -> str:
    if not isinstance(text, str) or not 0 < len(text) <= MAX_LABEL or "Cc" in map(unicodedata.category, text):
        raise ConfigError(f"{what} must be one line of text, up to {MAX_LABEL} characters.")
    return text


def _own_keys(kind: str, fields: dict[str, Any]) -> Keys:
    keys = _keys({"pbt": [fields["pbt"]]}) if kind == "method" and "pbt" in fields else {}
    for name, value in fields.items():
        if name in DECIDES[kind] or (name.startswith(DECIDES[kind]) and "." in name):
            _add(keys, name, value)
        elif (kind, name) != ("method", "pbt"):
            _add(keys, f"{kind}.{name}", value)
    return keys


def _check_variants(config: Config) -> None:
    """A misspelt variant on the command line would match no case, and run as the plain method."""
    layers = [config.shared, *(entry.keys for entry in config.methods)]
    named = [str(name) for keys in layers for name in keys.get("variant", ())]
    for name in config.overrides.get("variant", ()):
        if not named:
            raise ConfigError("variant can affect no run: it picks among the variants of a config file.")
        if name not in named:
            raise unknown("variant", str(name), named)


def _check_size(config: Config) -> None:
    def count(entries: list[Entry]) -> int:
        return sum(
            math.prod(len(values) for _, values in config.keys_for(entry).values()) for entry in entries
        )

    settings = count(config.envs) * count(config.methods)
    if settings > MAX_SETTINGS or settings * len(config.seeds) > MAX_RUNS:
        raise ConfigError(
            f"The sweeps multiply to {min(settings, 10**30):,} settings, of {len(config.seeds):,} seeds "
            f"each. The limit is {MAX_SETTINGS:,} settings and {MAX_RUNS:,} runs. Split the experiment: "
            "`jaxdsa report` merges folders."
        )
