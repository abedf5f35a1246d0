"""Declaring settings, and reading and replacing them by their flat names."""

import collections
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar, dataclass_transform

import jax
import numpy as np

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.settings.files import DataFile
from jaxdsa.settings.options import Options

T = TypeVar("T")
NOT_A_SETTING = {"setting": None}  # the metadata of a field that its owner fills in


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What is known about one setting. `low` and `high` are allowed values; `above` is not."""

    type: Any = Any
    default: Any = None
    doc: str = ""
    low: float | None = None
    high: float | None = None
    above: float | None = None
    choices: tuple[str, ...] | None = None
    static: bool | None = True  # None leaves it to the default's type and to the class
    parts: Mapping[str, Any] | None = None
    share: bool = False  # a value up to 1 is a share, although larger ones are allowed


def setting(
    default: Any,
    doc: str,
    *,
    low: float | None = None,
    high: float | None = None,
    above: float | None = None,
    choices: tuple[str, ...] | None = None,
    static: bool | None = None,
    share: bool = False,
) -> Any:
    """Declare a field with its default, meaning and range. It is a leaf if its default is a float."""
    declaration = Declaration(Any, default, doc, low, high, above, choices, static, share=share)
    return dataclasses.field(default=default, metadata={"setting": declaration})


def part(default: str | type, doc: str, parts: Mapping[str, Any]) -> Any:
    """Declare a field that holds an instance of one of `parts`, or of a user's class with the same base."""
    if not (isinstance(default, type) or (isinstance(default, str) and default in parts)):
        raise ConfigError(
            f"A part's default must be a class or one of {', '.join(parts)}, and not {default!r:.80}."
        )
    declaration = Declaration(str, default, doc, choices=tuple(parts), static=False, parts=parts)
    factory = parts[default] if isinstance(default, str) else default
    return dataclasses.field(default_factory=factory, metadata={"setting": declaration})


def redeclare(cls: type) -> None:
    """Let a plain assignment change an inherited setting's default, keeping its meaning and range."""
    inherited = getattr(cls, "__dataclass_fields__", {})
    for name, value in list(vars(cls).items()):
        if name not in inherited or isinstance(value, dataclasses.Field | property):
            continue
        metadata = inherited[name].metadata
        if (declared := metadata.get("setting")) and declared.parts:
            setattr(cls, name, part(value, declared.doc, declared.parts))
        else:
            setattr(cls, name, dataclasses.field(default=value, metadata=metadata))
        cls.__annotations__ = {name: inherited[name].type, **inspect.get_annotations(cls)}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Base of tasks, methods and their parts. Each subclass becomes a frozen dataclass and a pytree."""

    def __init_subclass__(cls) -> None:
        redeclare(cls)
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        leaves = [name for name, field in fields_of(cls).items() if not field.static]
        static = [field.name for field in dataclasses.fields(cls) if field.name not in leaves]  # type: ignore[arg-type]
        parts = [name for name, field in fields_of(cls).items() if field.parts]

        def flatten(owner: Any) -> tuple[list, tuple]:
            children, modules = {name: getattr(owner, name) for name in leaves}, {}
            for name in parts:
                if _is_module(children[name]):
                    modules[name], children[name] = _split_module(children[name])
            keyed = [(jax.tree_util.GetAttrKey(name), child) for name, child in children.items()]
            return keyed, (cls, tuple(modules.items()), *(getattr(owner, name) for name in static))

        def unflatten(fixed: Any, children: Any) -> Any:
            fields = dict(zip([*static, *leaves], [*fixed[2:], *children], strict=True))
            return cls(**fields | {name: _join_module(module, fields[name]) for name, module in fixed[1]})

        # Under `register_dataclass`, two classes with the same fields have equal structures, and one can
        # be given the other's compiled program.
        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, for settings of its parts too. Nothing is checked, so tracers work."""
        fields = {field.name: field for field in walk(self)}
        result = self
        for name, value in changes.items():
            if name not in fields:
                raise unknown("setting", name, fields)
            if (parts := fields[name].declaration.parts) and isinstance(value, str):
                if value not in parts:
                    raise unknown(name, value, parts)
                value = parts[value]()
            result = _replaced(result, fields[name].path, value)
        return result

    def completed(self, given: Mapping[str, Any]) -> Self:
        """With the settings that follow from others, unless they are among those `given`."""
        return self

    def check(self) -> None:
        """Raise ConfigError if the settings, each valid alone, do not go together."""


def _replaced(owner: Any, path: tuple[str, ...], value: Any) -> Any:
    inner = _replaced(getattr(owner, path[0]), path[1:], value) if path[1:] else value
    return dataclasses.replace(owner, **{path[0]: inner})


def _is_module(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, Settings | type)


def _split_module(module: Any) -> tuple[Any, dict[str, Any]]:
    """A Flax module is no pytree. This gives it without its leaves, and those by name."""
    blanks, leaves = {}, {}
    for name, declared in fields_of(type(module)).items():
        if not declared.static:
            value = getattr(module, name)
            nested = declared.parts and _is_module(value)  # JAX's placeholder for a leaf is a dataclass too
            blanks[name], leaves[name] = _split_module(value) if nested else (None, value)
    return dataclasses.replace(module, **blanks) if blanks else module, leaves


def _join_module(module: Any, leaves: dict[str, Any]) -> Any:
    if not isinstance(leaves, dict) or not leaves:  # JAX also unflattens with placeholders
        return module
    blanks = {name: getattr(module, name) for name in leaves}
    joined = {
        name: leaves[name] if b is None else _join_module(b, leaves[name]) for name, b in blanks.items()
    }
    return dataclasses.replace(module, **joined)


def _read_fields(cls: type) -> dict[str, Declaration]:
    found = {}
    for field in dataclasses.fields(cls):
        if field.name in ("parent", "name") and not issubclass(cls, Settings):
            continue  # Flax adds these to every module
        declared = field.metadata.get("setting", Declaration(default=field.default, static=None))
        if declared is None:
            continue
        if declared.static is None:
            traced = isinstance(declared.default, float) and getattr(cls, "traces_floats", True)
            declared = dataclasses.replace(declared, static=not traced)
        if not declared.parts:
            declared = dataclasses.replace(declared, type=field.type, default=field.default)
        found[field.name] = declared
    return found


fields_of: Callable[[type], dict[str, Declaration]] = functools.cache(_read_fields)


def declared_by_user(cls: type, field: str) -> bool:
    declaring = next(base for base in cls.__mro__ if field in inspect.get_annotations(base))
    return _is_users(declaring)


def has_users_code(owner: Any) -> bool:
    """Whether a task or method, or any of its parts, is of a class from outside jaxdsa."""
    parts = (getattr(owner, name) for name, declared in fields_of(type(owner)).items() if declared.parts)
    return _is_users(type(owner)) or any(map(has_users_code, parts))


def _is_users(cls: type) -> bool:
    return not cls.__module__.startswith("jaxdsa.")


class SettingField(NamedTuple):
    """One setting of a task or method."""

    name: str  # as users write it
    path: tuple[str, ...]
    declaration: Declaration
    holder: Any  # the task, method or part whose field it is


def _nested(holder: Any, path: tuple[str, ...] = ()) -> Iterator[SettingField]:
    for name, declaration in fields_of(type(holder)).items():
        yield SettingField(name, (*path, name), declaration, holder)
        if declaration.parts:
            yield from _nested(getattr(holder, name), (*path, name))


def walk(owner: Any) -> list[SettingField]:
    """Every setting, to any depth. One that shares its name is called by its path, as in `mixer_hidden`.

    The owner's own keep their names, and so does the only built-in one, since presets use those.
    """
    entries = list(_nested(owner))
    counts = collections.Counter(entry.name for entry in entries)

    def precedence(entry: SettingField) -> tuple[bool, bool]:
        return len(entry.path) > 1, declared_by_user(type(entry.holder), entry.name)

    def keeps_name(entry: SettingField) -> bool:
        rivals = (other for other in entries if other.name == entry.name and other is not entry)
        return counts[entry.name] == 1 or all(precedence(entry) < precedence(other) for other in rivals)

    return [entry if keeps_name(entry) else entry._replace(name="_".join(entry.path)) for entry in entries]


def declarations(owner: Any) -> dict[str, Declaration]:
    """Every setting of a task or method, those of its parts included."""
    return {entry.name: entry.declaration for entry in walk(owner)}


def read(owner: Any, name: str) -> Any:
    """The value of one setting, wherever it lives."""
    return next(getattr(entry.holder, entry.path[-1]) for entry in walk(owner) if entry.name == name)


def values(owner: Any) -> dict[str, Any]:
    """Every setting as plain data, from which `build` makes an equal object."""

    def plain(value: Any, parts: Mapping[str, Any] | None) -> Any:
        if parts:
            names = {cls: name for name, cls in parts.items()}
            return names.get(type(value), f"{type(value).__module__}:{type(value).__qualname__}")
        if isinstance(value, DataFile):
            return str(value)
        if isinstance(value, Options):
            return dict(value)
        return [plain(item, None) for item in value] if isinstance(value, tuple) else value

    return {name: plain(getattr(holder, path[-1]), each.parts) for name, path, each, holder in walk(owner)}


def as_arrays(owner: T) -> T:
    """With each number as a 32-bit array, also where JAX is set to 64 bits."""

    def narrowed(leaf: Any) -> Any:
        array = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
        return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))

    return jax.tree.map(narrowed, owner)
