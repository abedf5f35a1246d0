"""A task or a method, built from those of the given keys that it has, with the user's modules and files."""

from collections.abc import Iterable
from typing import Any

from jaxdsa.envs import ENVS, Env, make_env
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.methods import Method, make_method, method_class, preset_settings
from jaxdsa.settings import Declaration, declarations, file_type, find_class, with_parts

References = dict[str, str]  # `module:Class`, by the setting that names it


def build_env(name: str, given: dict[str, Any], modules: UserModules) -> tuple[Env, References]:
    if ":" in name:
        modules.load(name)
    cls = find_class("task", name, ENVS, Env)
    settings, references = _applicable(cls, {}, given, modules)
    for module in cls.named_modules(settings):
        modules.admit_task(module)
    return make_env(name, **settings), references


def build_method(
    name: str, env: Env, preset: str, given: dict[str, Any], modules: UserModules
) -> tuple[Method, References]:
    if ":" in name:
        modules.load(name)
    settings, references = _applicable(method_class(name), preset_settings(name, env, preset), given, modules)
    return make_method(name, env, preset=preset, **settings), references


def _applicable(
    cls: type, base: dict[str, Any], given: dict[str, Any], modules: UserModules
) -> tuple[dict[str, Any], References]:
    """The given settings that `cls` has with the chosen parts, and those among them that name a module."""
    references: References = {}
    declared: dict[str, Declaration] = {}
    # A part's own parts are known only once it is chosen.
    while (
        found := declarations(with_parts(cls, base | among(declared, given))[0])
    ).keys() != declared.keys():
        declared = found
        for name, value in among(declared, given).items():
            if declared[name].parts and isinstance(value, str) and ":" in value:
                modules.load(value)
                references[name] = value
    return with_open_files(found, among(found, given), modules), references


def with_open_files(
    declared: dict[str, Declaration], given: dict[str, Any], modules: UserModules
) -> dict[str, Any]:
    def opened(name: str, value: Any) -> Any:
        kind = file_type(declared[name]) if name in declared else None
        names_one = type(value) is str and value.lower() not in ("none", "null")
        return modules.open(kind, value) if kind and names_one else value

    return {name: opened(name, value) for name, value in given.items()}


def among(names: Iterable[str], given: dict[str, Any]) -> dict[str, Any]:
    """The given values of these settings. Keys are read in lower case, however a user's class spells them."""
    lowered = {name.lower(): value for name, value in given.items()}
    return {name: lowered[name.lower()] for name in names if name.lower() in lowered}
