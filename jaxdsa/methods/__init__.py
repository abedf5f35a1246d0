"""Methods, by name."""

from typing import Any

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.methods import presets, sizing
from jaxdsa.methods.checker import check_network
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.protocol import Method
from jaxdsa.methods.registry import METHODS, Recipe
from jaxdsa.settings import build, declarations, declared_by_user, fields_of, find_class, with_parts

__all__ = [
    "METHODS",
    "NO_PRESET",
    "PRESETS",
    "Method",
    "make_method",
    "method_class",
    "open_sizes",
    "preset_settings",
    "preset_used",
]

PRESETS = ("tuned", "paper")
NO_PRESET = "defaults"


def _recipe(name: str | type[Method]) -> Recipe:
    found = find_class("method", name, METHODS, Method)
    return found if isinstance(found, Recipe) else Recipe(found, "")


def method_class(name: str | type[Method]) -> type[Method]:
    return _recipe(name).cls


def _layers(name: str | type[Method], env: Env, preset: str) -> list[presets.Preset]:
    if str(preset).lower() not in (*PRESETS, NO_PRESET):
        raise unknown("preset", preset, (*PRESETS, NO_PRESET))
    return presets.layers(method_class(name), str(name).strip().lower(), env, preset.lower())


def preset_used(name: str | type[Method], env: Env, preset: str) -> str:
    """`preset` if the method has it for this family of tasks, otherwise "defaults". A learner has `paper`."""
    unadapted = str(preset).lower() == "paper" and issubclass(method_class(name), Learner)
    return preset.lower() if _layers(name, env, preset) or unadapted else NO_PRESET


def _declared_by_user(cls: type[Method]) -> dict[str, Any]:
    return {name: each.default for name, each in fields_of(cls).items() if declared_by_user(cls, name)}


def _assigned_to_parts(cls: type[Method], chosen: dict[str, Any]) -> dict[str, Any]:
    """The values that a user's subclass assigns to its parts' settings, such as `epsilon_end = 0.1`."""
    assigned = {
        name: value
        for base in cls.__mro__[::-1]
        for name, value in vars(base).items()
        if not name.startswith("_")
        and name not in fields_of(cls)
        and isinstance(value, int | float | str | tuple | list)
    }
    declared = declarations(with_parts(cls, assigned | chosen)[0]) if assigned else {}
    return {name: value for name, value in assigned.items() if name in declared}


def preset_settings(name: str | type[Method], env: Env, preset: str) -> dict[str, Any]:
    """What a method's row and its preset choose. A user's subclass keeps the defaults that it declares."""
    recipe = _recipe(name)
    chosen = dict(recipe.settings)
    otherwise = presets.fallback(recipe.cls, str(name).strip().lower(), env, preset.lower())
    for layer in _layers(name, env, preset) or otherwise:
        chosen |= {key: value(env, chosen) if callable(value) else value for key, value in layer.items()}
    own = _declared_by_user(recipe.cls)
    return {key: value for key, value in chosen.items() if key not in own}


def open_sizes(name: str | type[Method], env: Env, preset: str) -> set[str]:
    """The settings that are derived from the budget, unless the user gives them."""
    if preset_used(name, env, preset) != NO_PRESET:
        return set()
    cls = method_class(name)
    return set(sizing.sizes_of(cls)) - {*preset_settings(name, env, preset), *_declared_by_user(cls)}


def make_method(name: str | type[Method], env: Env, /, preset: str = "tuned", **settings: Any) -> Method:
    """A method for `env` with checked settings. `name` is a built-in name, `module:Class` or a class."""
    cls, label = method_class(name), getattr(name, "__name__", str(name))
    layered = preset_settings(name, env, preset)
    settings = _assigned_to_parts(cls, layered | settings) | settings
    names = open_sizes(name, env, preset) - settings.keys()

    def derive(method: Method) -> Method:
        if not names:
            return method
        asked = {*settings, *_declared_by_user(cls), *_recipe(name).settings}
        if "network" not in asked and sizing.rules_out_memory(method, names):
            method = method.replace(network="mlp")
        return sizing.sized(method, env, env.default_steps, names)

    method = build(cls, label, settings, layered, derive)
    missing = [key for key in method.reads if key not in blank_time_step(env).extras]
    if missing:
        raise ConfigError(
            f"{label} needs {', '.join(map(repr, missing))} in ts.extras, which {type(env).__name__} "
            "does not supply. Choose another method or task."
        )
    method.check_given(_declared_by_user(cls) | settings)
    method.check_task(env)
    method.check_training(env)
    if isinstance(method, Learner):
        check_network(method, env)
    return method
