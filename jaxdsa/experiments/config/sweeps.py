"""A config multiplied out: one Spec for each combination of task, method and swept values."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.read import DECIDES, OPTIONS, Config, Entry, check_label
from jaxdsa.settings import parse


class Origin(NamedTuple):
    layer: str  # "default" (a preset too), "file", "entry", "case N" or "command line"
    position: int | None = None  # of the value in its sweep, if the key is swept


DEFAULT = Origin("default")


@dataclasses.dataclass
class Spec:
    """The keys of one setting by their full names, such as `env.p_on`, and where each was given.

    `env` and `method` hold the entries' names, and `env_label` and `method_label` their labels.
    """

    values: dict[str, Any]
    origins: dict[str, Origin]

    def label(self, kind: str) -> str:
        return self.values[f"{kind}_label"]

    def keys_of(self, kind: str) -> dict[str, Any]:
        """Those that the entry of this kind, "env" or "method", decides."""
        return {name: value for name, value in self.values.items() if name.startswith(DECIDES[kind])}

    def swept(self, kind: str) -> list[str]:
        return sorted(name for name in self.keys_of(kind) if self.origin(name).position is not None)

    def origin(self, name: str) -> Origin:
        return self.origins.get(name, DEFAULT)

    def option(self, name: str, default: Any = None) -> Any:
        """The checked value of one of the OPTIONS."""
        if name == "variant":
            return check_label(self.values[name], "A variant")
        return parse(name, OPTIONS[name], self.values.get(name, default or OPTIONS[name].default))

    def resolved(self, values: dict[str, Any]) -> "Spec":
        """With these keys in place of those that were written. A key that no setting took is gone."""
        names = {name: self.values[name] for name in ("env", "env_label", "method", "method_label")}
        return Spec(names | values, {name: self.origin(name) for name in values})


def expand(config: Config) -> Iterator[Spec]:
    """The values are as they were written, so nothing is checked against a task or a method yet."""
    for env in config.envs:
        for task in _sweep(config, env, Spec({}, {})):
            for method in config.methods:
                yield from _sweep(config, method, task)


def _sweep(config: Config, entry: Entry, base: Spec) -> Iterator[Spec]:
    """`base` with each combination of the keys that reach `entry`, and with the cases that then hold."""
    keys = config.keys_for(entry)
    for positions in itertools.product(*(range(len(values)) for _, values in keys.values())):
        chosen = base.values | {entry.kind: entry.name, f"{entry.kind}_label": entry.label}
        origins = dict(base.origins)
        for (name, (layer, values)), position in zip(keys.items(), positions, strict=True):
            chosen[name], origins[name] = values[position], Origin(layer, position if values[1:] else None)
        holding = [all(chosen.get(key) == value for key, value in when.items()) for when, _ in entry.cases]
        for layer, case in itertools.compress(entry.case_layers.items(), holding):
            for name in (name for name in case if name not in config.overrides):
                chosen[name], origins[name] = case[name][0], Origin(layer)
        yield Spec(chosen, origins)


def under(prefix: str, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys that start with `prefix` and a dot, without them."""
    return {name[len(prefix) + 1 :]: value for name, value in keys.items() if name.startswith(f"{prefix}.")}


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Say which entry a refusal is about."""
    try:
        yield
    except ConfigError as error:
        if label in str(error):
            raise
        raise ConfigError(f"{label}: {error}") from error.__cause__
