"""From values as users give them to a checked task or method."""

import dataclasses
import functools
import importlib
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import jax
import numpy as np
import pydantic

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.settings.declare import Declaration, declarations, declared_by_user, fields_of, walk
from jaxdsa.settings.files import file_type
from jaxdsa.settings.options import Options

T = TypeVar("T")
_LARGEST = 1e30  # leaves become float32
_BOUNDS = {"gt": "above", "ge": "at least", "le": "at most"}


def import_object(reference: str) -> Any:
    """The object that `module:name` refers to."""
    module, _, name = reference.partition(":")
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:  # importing runs the user's code, which can raise anything
        raise ConfigError(
            f"Cannot load {reference!r} ({type(error).__name__}: {error}). "
            "Write module:Class, with module.py beside the config or in the current folder."
        ) from error


def find_class(kind: str, name: Any, known: Mapping[str, Any], base: type) -> Any:
    """The subclass of `base` meant by a built-in name in any letter case, by `module:Class` or by itself."""
    if isinstance(name, str) and ":" not in name:
        if name.strip().lower() not in known:
            raise unknown(kind, name, known)
        return known[name.strip().lower()]
    found = import_object(name) if isinstance(name, str) else name
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"The {kind} {name!r} must be a name or a subclass of {base.__name__}.")
    return found


def parse(name: str, declaration: Declaration, raw: Any) -> Any:
    """Check one value against its declaration and give it the declared type. Numbers may come as text."""
    if declaration.parts:
        first = next(iter(declaration.parts.values()))
        base = [cls for cls in first.__mro__ if cls.__module__ == first.__module__][-1]
        if isinstance(raw, base):
            return raw
        find_class(name, raw, declaration.parts, base)
        return raw.strip().lower() if isinstance(raw, str) and ":" not in raw else raw
    if declaration.type is Options:
        return Options(raw)
    value = raw.tolist() if isinstance(raw, np.ndarray | np.generic | jax.Array) else raw
    kinds = (declaration.type, *typing.get_args(declaration.type))
    if isinstance(value, str) and type(None) in kinds and value.lower() in ("none", "null"):
        value = None
    if (file := file_type(declaration)) and value is not None:
        if not isinstance(value, str | Path):
            raise ConfigError(f"{name} cannot be {raw!r:.80}: it must be the name of a file.")
        return value if isinstance(value, file) else file.open(value)
    if int in kinds or float in kinds:
        if isinstance(value, bool):
            raise ConfigError(f"{name} must be a number, not {value}.")
        if isinstance(value, str):
            try:
                value = float(value)
            except ValueError:
                if str not in kinds:
                    raise ConfigError(f"{name} cannot be {raw!r:.80}: it must be a number.") from None
    try:
        value = _adapter(declaration.type).validate_python(value)
    except pydantic.ValidationError as error:
        # Of a list given for a number or a list, the complaint about an item says more.
        reason = (
            max(error.errors(), key=lambda each: len(each["loc"]))["msg"]
            .replace("Input should be", "it must be")
            .split(",")[0]
        )
        raise ConfigError(f"{name} cannot be {raw!r:.80}: {reason}.") from None
    if declaration.choices and value is not None:
        if value.strip().lower() not in declaration.choices:
            raise unknown(name, value, declaration.choices)
        return value.strip().lower()
    numbers = [leaf for leaf in jax.tree.leaves(value) if isinstance(leaf, int | float)]
    try:
        _adapter_of_range(declaration.above, declaration.low, declaration.high).validate_python(numbers)
    except pydantic.ValidationError as error:
        broken = error.errors()[0]
        rule = "".join(f"{_BOUNDS[key]} {bound:,.10g}" for key, bound in broken.get("ctx", {}).items())
        raise ConfigError(f"{name} is {broken['input']}, but must be {rule or 'smaller'}.") from None
    return value


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    config = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return pydantic.TypeAdapter(kind, config=config)


@functools.cache
def _adapter_of_range(above: float | None, low: float | None, high: float | None) -> pydantic.TypeAdapter:
    low, high = -_LARGEST if low is None else low, _LARGEST if high is None else high
    return pydantic.TypeAdapter(list[Annotated[float, pydantic.Field(gt=above, ge=low, le=high)]])  # type: ignore[misc]


def default_instance(cls: type[T], **parts: Any) -> T:
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    for name in fields_of(cls):
        if fields[name].default is fields[name].default_factory is dataclasses.MISSING:
            raise ConfigError(f"The setting {name} of {cls.__name__} has no default. Give it one.")
    return cls(**parts)


def with_parts(cls: type[T], chosen: Mapping[str, Any]) -> tuple[T, set[tuple[str, ...]]]:
    """`cls` with the parts that `chosen` names, at any depth, and the paths of those that came ready-made."""
    built: Any = default_instance(cls)
    placed: set[tuple[str, ...]] = set()
    ready_made = set()
    # A part may bring parts of its own, and change the names of others, so look again after each.
    while entry := next((e for e in walk(built) if e.declaration.parts and e.path not in placed), None):
        placed.add(entry.path)
        if entry.name in chosen:
            choice = parse(entry.name, entry.declaration, chosen[entry.name])
            if isinstance(choice, str | type):
                choice = default_instance(
                    find_class(entry.name, choice, entry.declaration.parts or {}, object)
                )
            else:
                ready_made.add(entry.path)
            built = built.replace(**{entry.name: choice})
    return built, ready_made


def build(
    cls: type[T],
    label: str,
    given: Mapping[str, Any],
    preset: Mapping[str, Any] | None = None,
    derive: Callable[[T], T] = lambda built: built,
) -> T:
    """A checked instance of `cls`. `given` wins over `preset`, which may name parts not in use.

    `derive` fills in further settings before the check.
    """
    preset = preset or {}
    built: Any
    built, ready_made = with_parts(cls, {**preset, **given})
    declared = declarations(built)
    for name in given:
        if name not in declared:
            raise unknown(f"setting of {label}", name, declared)
    # A part that was handed over ready-made keeps its values, and a user's part the defaults that it gives.
    kept = {
        name
        for name, path, _, holder in walk(built)
        if (path[1:] and declared_by_user(type(holder), path[-1]))
        or any(path[: len(start)] == start for start in ready_made)
    }
    files = {name: each.default for name, each in declared.items() if file_type(each) and each.default}
    chosen = {**files, **{name: value for name, value in preset.items() if name not in kept}, **given}
    built = built.replace(
        **{
            name: parse(name, declared[name], value)
            for name, value in chosen.items()
            if name in declared and not declared[name].parts
        }
    ).completed(given)
    built = derive(built)
    built.check()
    return built
