"""How a setting is declared and checked.

A task or method is a frozen pytree whose fields are its settings. Floats are leaves, so `vmap` batches
them; everything else is static and fixes the compiled program. A field made with `part` holds a replaceable
object, such as a mixer, whose own settings count as its owner's.
"""

import dataclasses
import functools
import importlib
import inspect
import os
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import numpy as np
import pydantic

from jaxdsa.errors import ConfigError, unknown

T = TypeVar("T")
_LARGEST = 1e30  # leaves become float32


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
    static: bool = True
    parts: Mapping[str, Any] | None = None


class DataFile(str):
    """The type of a setting that names a file. It is that name, and equal only if the contents are too."""

    digest: str
    path: Path

    def read(self, path: Path) -> str:
        """Keep what is needed of the file, and return a hash of it."""
        raise NotImplementedError

    def identity(self) -> tuple:
        return (self.digest,)

    @staticmethod
    def locate(name: str | Path, folders: Sequence[Path]) -> Path:
        """In the first of `folders` that has it, or else in the current one."""
        path = Path(name).expanduser()
        return next((folder / path for folder in folders if os.path.exists(folder / path)), path)

    @classmethod
    def open(cls, name: str | Path, path: Path | None = None) -> Self:
        opened, path = cls(name), path or cls.locate(name, ())
        opened.path, opened.digest = path.absolute(), opened.read(path)
        return opened

    # Compiled programs are cached by their static settings, and must not outlive the file's content.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataFile) and (str(self), self.identity()) == (str(other), other.identity())

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.identity())


def file_type(declaration: Declaration) -> type[DataFile] | None:
    kinds = (declaration.type, *typing.get_args(declaration.type))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, DataFile)), None)


def setting(
    default: Any,
    doc: str,
    *,
    low: float | None = None,
    high: float | None = None,
    above: float | None = None,
    choices: tuple[str, ...] | None = None,
    static: bool | None = None,
) -> Any:
    """Declare a field with its default, meaning and range. It is a leaf if its default is a float."""
    static = not isinstance(default, float) if static is None else static
    declaration = Declaration(Any, default, doc, low, high, above, choices, static)
    return dataclasses.field(default=default, metadata={"setting": declaration})


def part(default: str, doc: str, parts: Mapping[str, Any]) -> Any:
    """Declare a field that holds an instance of one of `parts`, or of a user's class with the same base."""
    static = not issubclass(parts[default], Settings)
    declaration = Declaration(str, default, doc, choices=tuple(parts), static=static, parts=parts)
    return dataclasses.field(default_factory=parts[default], metadata={"setting": declaration})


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
        fields = _fields(cls)
        leaves = [name for name, field in fields.items() if not field.static]
        static = [name for name, field in fields.items() if field.static]

        def flatten(owner: Any) -> tuple[list, tuple]:
            keyed = [(jax.tree_util.GetAttrKey(name), getattr(owner, name)) for name in leaves]
            return keyed, (cls, *(getattr(owner, name) for name in static))

        def unflatten(fixed: Any, children: Any) -> Any:
            return cls(**dict(zip([*static, *leaves], [*fixed[1:], *children], strict=True)))

        # Under `register_dataclass`, two classes with the same fields have equal structures, and one can
        # be given the other's compiled program.
        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, for settings of its parts too. Nothing is checked, so tracers work."""
        paths = {name: path for name, path, _ in _walk(self)}
        result: Any = self
        for name, value in changes.items():
            if name not in paths:
                raise unknown("setting", name, paths)
            *owner, field = paths[name]
            if owner:
                value = dataclasses.replace(getattr(result, owner[0]), **{field: value})
            result = dataclasses.replace(result, **{paths[name][0]: value})
        return result

    def completed(self, given: Mapping[str, Any]) -> Self:
        """With the settings that follow from others, unless they are among those `given`."""
        return self

    def check(self) -> None:
        """Raise ConfigError if the settings, each valid alone, do not go together."""


def _read_fields(cls: type) -> dict[str, Declaration]:
    found = {}
    for field in dataclasses.fields(cls):
        if field.name in ("parent", "name") and not issubclass(cls, Settings):
            continue  # Flax adds these to every module
        plain = Declaration(default=field.default, static=not isinstance(field.default, float))
        declared = field.metadata.get("setting", plain)
        if not declared.parts:
            static = declared.static or not issubclass(cls, Settings)
            declared = dataclasses.replace(declared, type=field.type, default=field.default, static=static)
        found[field.name] = declared
    return found


_fields: Callable[[type], dict[str, Declaration]] = functools.cache(_read_fields)


def _walk(owner: Any) -> Iterator[tuple[str, tuple[str, ...], Declaration]]:
    """The public name, attribute path and declaration of each setting."""
    own = _fields(type(owner))
    for name, declaration in own.items():
        yield name, (name,), declaration
        if declaration.parts:
            for inner, inner_declaration in _fields(type(getattr(owner, name))).items():
                yield (f"{name}_{inner}" if inner in own else inner), (name, inner), inner_declaration


def declarations(owner: Any) -> dict[str, Declaration]:
    """Every setting of a task or method, those of its parts included."""
    return {name: declaration for name, _, declaration in _walk(owner)}


def read(owner: Any, name: str) -> Any:
    """The value of one setting, wherever it lives."""
    return functools.reduce(getattr, next(path for found, path, _ in _walk(owner) if found == name), owner)


def values(owner: Any) -> dict[str, Any]:
    """Every setting as plain data, from which `build` makes an equal object."""

    def plain(value: Any, parts: Mapping[str, Any] | None) -> Any:
        if parts:
            names = {cls: name for name, cls in parts.items()}
            return names.get(type(value), f"{type(value).__module__}:{type(value).__qualname__}")
        if isinstance(value, DataFile):
            return str(value)
        return [plain(item, None) for item in value] if isinstance(value, tuple) else value

    return {
        name: plain(functools.reduce(getattr, path, owner), declaration.parts)
        for name, path, declaration in _walk(owner)
    }


def as_arrays(owner: T) -> T:
    """With each number as a 32-bit array, also where JAX is set to 64 bits."""

    def narrowed(leaf: Any) -> Any:
        array = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
        return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))

    return jax.tree.map(narrowed, owner)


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
        default = declaration.parts[declaration.default]
        base = [cls for cls in default.__mro__ if cls.__module__ == default.__module__][-1]
        if isinstance(raw, base):
            return raw
        find_class(name, raw, declaration.parts, base)
        return raw.strip().lower() if isinstance(raw, str) and ":" not in raw else raw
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
    for leaf in jax.tree.leaves(value):
        if isinstance(leaf, int | float):
            _check_range(name, declaration, leaf)
    return value


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    config = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return pydantic.TypeAdapter(kind, config=config)


def _check_range(name: str, declaration: Declaration, value: float) -> None:
    low = -_LARGEST if declaration.low is None else declaration.low
    high = _LARGEST if declaration.high is None else declaration.high
    if declaration.above is not None and value <= declaration.above:
        raise ConfigError(f"{name} is {value}, but must be above {declaration.above:g}.")
    if value < low:
        raise ConfigError(f"{name} is {value}, but must be at least {low:,.10g}.")
    if value > high:
        raise ConfigError(f"{name} is {value}, but must be at most {high:,.10g}.")


def _users_own(cls: type, field: str) -> bool:
    declaring = next(base for base in cls.__mro__ if field in inspect.get_annotations(base))
    return not declaring.__module__.startswith("jaxdsa.")


def default_instance(cls: type[T], **parts: Any) -> T:
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    for name in _fields(cls):
        if fields[name].default is fields[name].default_factory is dataclasses.MISSING:
            raise ConfigError(f"The setting {name} of {cls.__name__} has no default. Give it one.")
    return cls(**parts)


def build(cls: type[T], label: str, given: Mapping[str, Any], preset: Mapping[str, Any] | None = None) -> T:
    """A checked instance of `cls`. `given` wins over `preset`, which may name parts not in use."""
    preset = dict(preset or {})
    parts, part_values = {}, {}
    for name, declaration in _fields(cls).items():
        if declaration.parts:
            choice = parse(name, declaration, given.get(name, preset.get(name, declaration.default)))
            if isinstance(choice, str | type):
                parts[name] = default_instance(find_class(name, choice, declaration.parts, object))
            else:
                parts[name] = part_values[name] = choice
    built: Any = default_instance(cls, **parts)
    declared = declarations(built)
    for name in given:
        if name not in declared:
            raise unknown(f"setting of {label}", name, declared)
    # A part that was handed over ready-made keeps its values, and a user's part the defaults that it gives.
    kept = {
        name
        for name, (first, *inner), _ in _walk(built)
        if first in part_values or (inner and _users_own(type(parts[first]), inner[0]))
    }
    files = {name: each.default for name, each in declared.items() if file_type(each) and each.default}
    chosen = {**files, **{name: value for name, value in preset.items() if name not in kept}, **given}
    built = built.replace(
        **{
            name: parse(name, declared[name], value)
            for name, value in chosen.items()
            if name in declared and name not in parts
        }
    ).completed(given)
    built.check()
    return built
