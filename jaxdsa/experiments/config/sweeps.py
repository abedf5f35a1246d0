"""An entry's sweeps multiplied out, each combination built into a task or a method."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from jaxdsa.envs import ENVS, Env, make_env
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.read import OPTIONS, Config, Entry, Keys, check_label
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.methods import METHODS, Method, make_method, preset_used
from jaxdsa.methods.protocol import Recipe
from jaxdsa.settings import (
    DataFile,
    Declaration,
    declarations,
    default_instance,
    file_type,
    find_class,
    parse,
    read,
    values,
)
from jaxdsa.training import population
from jaxdsa.training.population import Population, make_population


@dataclasses.dataclass
class Built:
    """A task or method, its settings as plain data, and the user's modules that it names."""

    instance: Any
    values: dict[str, Any]
    modules: list[str]
    pbt: Population | None = None

    @property
    def files(self) -> dict[str, DataFile]:
        """The files that its settings name."""
        found = {name: read(self.instance, name) for name in declarations(self.instance)}
        return {name: value for name, value in found.items() if isinstance(value, DataFile)}


@dataclasses.dataclass
class Variant:
    """`resolved` has every key that the entry decides, by its full name; `swept` names those that vary."""

    entry: Entry
    built: Built
    resolved: dict[str, Any]
    swept: list[str]
    from_preset: list[str]  # the settings that no key gave
    written: dict[str, Any]  # its keys as they were spelt, which is how cases ask for them


def build_env(name: str, given: dict[str, Any], modules: UserModules) -> Built:
    """The task with those of the `given` settings that it has."""
    sources = [modules.load(name)] if ":" in name else []
    settings, named = _applicable(find_class("task", name, ENVS, Env), {}, given, modules, sources)
    env = make_env(name, **settings)
    return Built(env, values(env) | named, sources)


def build_method(name: str, env: Env, preset: str, given: dict[str, Any], modules: UserModules) -> Built:
    """The method with those of the `given` settings that it has."""
    sources = [modules.load(name)] if ":" in name else []
    found = find_class("method", name, METHODS, Method)
    recipe = found if isinstance(found, Recipe) else Recipe(found, "")
    base = recipe.settings | recipe.presets.get(env.family, {}).get(preset_used(name, env, preset), {})
    settings, named = _applicable(recipe.cls, base, given, modules, sources)
    method = make_method(name, env, preset=preset, **settings)
    return Built(method, values(method) | named, sources)


def _applicable(
    cls: type, base: dict[str, Any], given: dict[str, Any], modules: UserModules, sources: list[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The given settings that `cls` has with the chosen parts, and those among them that name a module."""
    named = {}

    def import_parts(declared: dict[str, Declaration]) -> None:
        for name, value in _among(declared, given).items():
            if declared[name].parts and isinstance(value, str) and ":" in value:
                sources.append(modules.load(value))
                named[name] = value

    own = declarations(default_instance(cls))
    chosen = base | _among(own, given)
    import_parts(own)
    parts = {
        name: default_instance(
            find_class(name, parse(name, declaration, chosen[name]), declaration.parts, object)
        )
        for name, declaration in own.items()
        if declaration.parts and name in chosen
    }
    declared = declarations(cls(**parts))
    import_parts(declared)
    return with_open_files(declared, _among(declared, given), modules), named


def with_open_files(
    declared: dict[str, Declaration], given: dict[str, Any], modules: UserModules
) -> dict[str, Any]:
    def opened(name: str, value: Any) -> Any:
        kind = file_type(declared[name]) if name in declared else None
        names_one = type(value) is str and value.lower() not in ("none", "null")
        return modules.open(kind, value) if kind and names_one else value

    return {name: opened(name, value) for name, value in given.items()}


def _among(names: Iterable[str], given: dict[str, Any]) -> dict[str, Any]:
    """The given values of these settings. Keys are read in lower case, however a user's class spells them."""
    lowered = {name.lower(): value for name, value in given.items()}
    return {name: lowered[name.lower()] for name in names if name.lower() in lowered}


def _searched(built: Built, given: dict[str, Any]) -> Built:
    """The method as a population, if `given` has a range for any of its settings."""
    if not (ranges := _among(built.values, given)):
        return built
    pbt = make_population(built.instance, **ranges | _among(population.OPTIONS, given))
    # Members draw their own values, so the method's are no part of the run.
    fixed = {name: value for name, value in built.values.items() if name not in ranges}
    return dataclasses.replace(built, values=fixed, pbt=pbt)


def env_variants(config: Config, entry: Entry, modules: UserModules) -> list[Variant]:
    def resolve(chosen: dict[str, Any]) -> tuple[Built, dict[str, Any]]:
        built = build_env(entry.name, under("env", chosen), modules)
        return built, {
            "steps": _option("steps", chosen, built.instance.default_steps),
            "eval_episodes": _option("eval_episodes", chosen),
        }

    return _expand(config, entry, {}, resolve)


def method_variants(config: Config, entry: Entry, env: Variant, modules: UserModules) -> list[Variant]:
    def resolve(chosen: dict[str, Any]) -> tuple[Built, dict[str, Any]]:
        preset = _option("preset", chosen)
        # A searched setting counts as given, so that the method is checked with a value from its range.
        ends = {name: ends[-1] for name, ends in under("pbt", chosen).items() if ends and type(ends) is list}
        built = build_method(entry.name, env.built.instance, preset, under("method", chosen) | ends, modules)
        built = _searched(built, under("pbt", chosen))
        searching = built.pbt.values() if built.pbt else {}
        resolved = {"preset": preset} | {f"pbt.{name.lower()}": v for name, v in searching.items()}
        if "variant" in chosen:
            resolved["variant"] = check_label(chosen["variant"], "A variant")
        return built, resolved

    return _expand(config, entry, {"env_label": env.entry.label} | env.written, resolve)


def under(prefix: str, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys that start with `prefix` and a dot, without them."""
    return {name[len(prefix) + 1 :]: value for name, value in keys.items() if name.startswith(f"{prefix}.")}


def _option(name: str, chosen: dict[str, Any], default: Any = None) -> Any:
    return parse(name, OPTIONS[name], chosen.get(name, default or OPTIONS[name].default))


def _expand(config: Config, entry: Entry, context: dict[str, Any], resolve: Any) -> list[Variant]:
    keys = config.keys_for(entry)
    variants: dict[str, Variant] = {}
    place_of_value: dict[tuple[str, str], int] = {}
    for places in itertools.product(*(range(len(key.values)) for key in keys.values())):
        place = dict(zip(keys, places, strict=True))
        chosen = {name: key.values[place[name]] for name, key in keys.items()}
        from_cases = _matching_cases(entry, context | chosen, config.overrides)
        chosen |= {name: key.values[0] for name, key in from_cases.items()}
        with blaming(entry.label):
            built, resolved = resolve(chosen)
        resolved |= {f"{entry.kind}.{name.lower()}": value for name, value in built.values.items()}

        applied = {name: key for name, key in (keys | from_cases).items() if name in resolved}
        swept = [name for name, key in applied.items() if len(key.values) > 1]
        for key in applied.values():
            key.used = True
        for name in swept:
            if place_of_value.setdefault((name, repr(resolved[name])), place[name]) != place[name]:
                raise ConfigError(f"{name} has the value {resolved[name]!r} repeated. Give each value once.")
        from_preset = [name for name in built.values if f"{entry.kind}.{name.lower()}" not in applied]
        # A sweep over a setting that the entry lacks gives the same variant for each value.
        variants.setdefault(repr(resolved), Variant(entry, built, resolved, swept, from_preset, chosen))
    return list(variants.values())


def _matching_cases(entry: Entry, facts: dict[str, Any], overrides: Keys) -> Keys:
    return {
        name: key
        for when, keys in entry.cases
        if all(facts.get(condition) == value for condition, value in when.items())
        for name, key in keys.items()
        if name not in overrides
    }


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Say which entry a refusal is about."""
    try:
        yield
    except ConfigError as error:
        if label in str(error):
            raise
        raise ConfigError(f"{label}: {error}") from error.__cause__
