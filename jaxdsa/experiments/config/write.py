"""config.yaml: a config that repeats an experiment without the help of any default or preset."""

from collections.abc import Sequence
from typing import Any

import yaml

from jaxdsa.experiments.config.read import TOP_LEVEL, Config, Entry
from jaxdsa.experiments.config.sweeps import Variant
from jaxdsa.settings import declarations
from jaxdsa.store.facts import Published


def resolved_config(
    config: Config, pairs: list[tuple[Variant, Variant]], published: list[list[Published]]
) -> dict[str, Any]:
    envs = [_entry(entry, [(None, env) for env, _ in pairs if env.entry is entry]) for entry in config.envs]
    methods = [_entry(entry, [pair for pair in pairs if pair[1].entry is entry]) for entry in config.methods]
    resolved: dict[str, Any] = {"env": envs, "method": methods}
    for name, entries in (("preset", methods), ("steps", envs), ("eval_episodes", envs)):
        if all(name in entry and entry[name] == entries[0][name] for entry in entries):
            resolved[name] = [entry.pop(name) for entry in entries][0]  # noqa: RUF015
    counted = config.seeds == list(range(len(config.seeds)))
    resolved |= {"n_seeds": len(config.seeds)} if counted else {"seeds": config.seeds}
    if config.checkpoint_seconds is not None:
        resolved["checkpoint_seconds"] = config.checkpoint_seconds
    rows = [
        {"source": each.source, "env": env.entry.label, "method": method.entry.label}
        | {name: part.resolved[name] for part in (env, method) for name in part.swept}
        | each.means
        for (env, method), values in zip(pairs, published, strict=True)
        for each in values
    ]
    return resolved | ({"published": rows} if rows else {})


def yaml_bytes(content: dict[str, Any]) -> bytes:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")


class _Dumper(yaml.SafeDumper):
    """Writes no aliases, and a list of plain values on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, not any(isinstance(x, dict) for x in sequence))


def _entry(entry: Entry, variants: Sequence[tuple[Variant | None, Variant]]) -> dict[str, Any]:
    """Sweeps and common values go in the entry. What depends on the task, preset or a part goes in cases."""
    sweeps: dict[str, dict[str, Any]] = {}
    for _, variant in variants:
        for name in variant.swept:
            sweeps.setdefault(name, {})[repr(variant.resolved[name])] = variant.resolved[name]
    fixed = [
        {name: _one(v) for name, v in each.resolved.items() if name not in sweeps} for _, each in variants
    ]
    common = {name: v for name, v in fixed[0].items() if all(name in f and f[name] == v for f in fixed)}

    rests = [{name: value for name, value in values.items() if name not in common} for values in fixed]
    whens = [_when(env, variant, every_sweep=False) for env, variant in variants]
    # A swept number of the task can change its budget or its presets, and must then be a condition too.
    if len({repr(pair) for pair in zip(whens, rests, strict=True)}) > len(set(map(repr, whens))):
        whens = [_when(env, variant, every_sweep=True) for env, variant in variants]
    cases = {
        repr(when): {"when": when, **_short(entry, rest)}
        for when, rest in zip(whens, rests, strict=True)
        if rest
    }
    keys = _short(entry, common | {name: list(values.values()) for name, values in sweeps.items()})
    return {"name": entry.name, "label": entry.label, **keys} | (
        {"cases": [*cases.values()]} if cases else {}
    )


def _when(env: Variant | None, variant: Variant, every_sweep: bool) -> dict[str, Any]:
    task = env or variant
    of_task = {name: task.resolved[name] for name in task.swept} if every_sweep else {}
    own = {name: variant.resolved[name] for name in _swept_choices(variant)}
    return ({"env_label": env.entry.label} if env else {}) | of_task | own


def _swept_choices(variant: Variant) -> list[str]:
    """The swept keys that other settings depend on: the preset, replaceable parts, and cases' conditions."""
    declared = declarations(variant.built.instance)
    parts = [f"{variant.entry.kind}.{name.lower()}" for name in declared if declared[name].parts]
    asked = [name for when, _ in variant.entry.cases for name in when]
    return [name for name in variant.swept if name in ("preset", *parts, *asked)]


def _one(value: Any) -> Any:
    """A single value as a file spells it, where the outermost list sweeps."""
    return [value] if isinstance(value, list) else value


def _short(entry: Entry, keys: dict[str, Any]) -> dict[str, Any]:
    """Drop the entry's prefix, except where a user's setting would then clash with a key of the entry."""
    clashing = [f"{entry.kind}.{name}" for name in ("name", "label", "cases", "when", *TOP_LEVEL)]
    return {name if name in clashing else name.removeprefix(f"{entry.kind}."): v for name, v in keys.items()}
