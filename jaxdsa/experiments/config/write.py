"""config.yaml: a config that repeats an experiment without the help of any default or preset."""

from typing import Any

import yaml

from jaxdsa.compute.job import Job
from jaxdsa.experiments.config.read import DECIDES, TOP_LEVEL, Config, Entry
from jaxdsa.experiments.config.sweeps import Spec
from jaxdsa.experiments.config.syntax import typed
from jaxdsa.settings import declarations
from jaxdsa.store.facts import Published


def resolved_config(
    config: Config, specs: list[Spec], jobs: list[Job], published: list[list[Published]]
) -> dict[str, Any]:
    """From the resolved spec and the job of each setting."""
    envs, methods = ([_entry(e, specs, jobs) for e in entries] for entries in (config.envs, config.methods))
    resolved: dict[str, Any] = {"env": envs, "method": methods}
    for name, entries in (
        ("preset", methods),
        ("steps", envs),
        ("eval_episodes", envs),
        ("eval_points", envs),
        ("start_from", methods),
    ):
        if all(name in entry and entry[name] == entries[0][name] for entry in entries):
            resolved[name] = [entry.pop(name) for entry in entries][0]  # noqa: RUF015
    counted = config.seeds == list(range(len(config.seeds)))
    resolved |= {"n_seeds": len(config.seeds)} if counted else {"seeds": config.seeds}
    if config.checkpoint_seconds is not None:
        resolved["checkpoint_seconds"] = config.checkpoint_seconds
    rows = [
        {"source": each.source, "env": spec.label("env"), "method": spec.label("method")}
        | {name: spec.values[name] for kind in DECIDES for name in spec.swept(kind)}
        | each.means
        for spec, values in zip(specs, published, strict=True)
        for each in values
    ]
    return resolved | ({"published": rows} if rows else {})


def yaml_bytes(content: dict[str, Any]) -> bytes:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")


class _Dumper(yaml.SafeDumper):
    """Writes no aliases, and a list of plain values on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
        """YAML's rules take 1e-3 and none for text, and the reader of `env.options` does not."""
        quoted = tag.endswith(":str") and typed(value) != value
        return super().represent_scalar(tag, value, "'" if quoted else style)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, not any(isinstance(x, dict) for x in sequence))


def _entry(entry: Entry, specs: list[Spec], jobs: list[Job]) -> dict[str, Any]:
    """Sweeps and common values go in the entry. What depends on the task, preset or a part goes in cases."""
    kind = entry.kind
    own = [(spec, job) for spec, job in zip(specs, jobs, strict=True) if spec.label(kind) == entry.label]
    sweeps: dict[str, dict[str, Any]] = {}
    for spec, _ in own:
        for name in spec.swept(kind):
            sweeps.setdefault(name, {})[repr(spec.values[name])] = spec.values[name]
    fixed = [{n: _one(v) for n, v in spec.keys_of(kind).items() if n not in sweeps} for spec, _ in own]
    common = {name: v for name, v in fixed[0].items() if all(name in f and f[name] == v for f in fixed)}

    rests = [{name: value for name, value in values.items() if name not in common} for values in fixed]
    whens = [_when(entry, *each, []) for each in own]
    # A swept number can change the budget, the presets or a derived size, and must then be a condition too.
    for kinds in (["env"], ["env", kind]):
        if len({repr(pair) for pair in zip(whens, rests, strict=True)}) > len(set(map(repr, whens))):
            whens = [_when(entry, *each, kinds) for each in own]
    cases = {
        repr(when): {"when": when, **_short(entry, rest)}
        for when, rest in zip(whens, rests, strict=True)
        if rest
    }
    keys = _short(entry, common | {name: list(values.values()) for name, values in sweeps.items()})
    return {"name": entry.name, "label": entry.label, **keys} | (
        {"cases": [*cases.values()]} if cases else {}
    )


def _when(entry: Entry, spec: Spec, job: Job, every_sweep_of: list[str]) -> dict[str, Any]:
    """The swept keys that other settings depend on: the preset, replaceable parts, and cases' conditions."""
    declared = declarations(getattr(job, entry.kind))
    parts = [f"{entry.kind}.{name.lower()}" for name in declared if declared[name].parts]
    asked = [name for when, _ in entry.cases for name in when]
    names = ["env_label"] if entry.kind == "method" else []
    names += [name for kind in every_sweep_of for name in spec.swept(kind)]
    names += [name for name in spec.swept(entry.kind) if name in ("preset", *parts, *asked)]
    return {name: spec.values[name] for name in names}


def _one(value: Any) -> Any:
    """A single value as a file spells it, where the outermost list sweeps."""
    return [value] if isinstance(value, list) else value


def _short(entry: Entry, keys: dict[str, Any]) -> dict[str, Any]:
    """Drop the entry's prefix, except where a user's setting would then clash with a key of the entry."""
    clashing = [f"{entry.kind}.{name}" for name in ("name", "label", "cases", "when", *TOP_LEVEL)]
    return {name if name in clashing else name.removeprefix(f"{entry.kind}."): v for name, v in keys.items()}
