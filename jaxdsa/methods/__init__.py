"""Methods, by name."""

from typing import Any

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.methods import access
from jaxdsa.methods import registry as learners
from jaxdsa.methods.protocol import Method, Recipe
from jaxdsa.settings import build, find_class

__all__ = ["METHODS", "PRESETS", "Method", "make_method", "preset_used"]

METHODS: dict[str, Recipe] = {**access.RECIPES, **learners.RECIPES}
PRESETS = ("tuned", "paper")


def _recipe(name: str | type[Method]) -> Recipe:
    found = find_class("method", name, METHODS, Method)
    return found if isinstance(found, Recipe) else Recipe(found, "")


def preset_used(name: str | type[Method], env: Env, preset: str) -> str:
    """`preset` if the method has it for this family of tasks, otherwise "defaults"."""
    if str(preset).lower() not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    return preset.lower() if preset.lower() in _recipe(name).presets.get(env.family, {}) else "defaults"


def make_method(name: str | type[Method], env: Env, /, preset: str = "tuned", **settings: Any) -> Method:
    """A method for `env` with checked settings. `name` is a built-in name, `module:Class` or a class."""
    recipe, label = _recipe(name), getattr(name, "__name__", str(name))
    preset_settings = recipe.presets.get(env.family, {}).get(preset_used(name, env, preset), {})
    preset_settings = {
        key: value(env) if callable(value) else value for key, value in preset_settings.items()
    }
    method = build(recipe.cls, label, settings, {**recipe.settings, **preset_settings})
    missing = [key for key in method.reads if key not in blank_time_step(env).extras]
    if missing:
        raise ConfigError(
            f"{label} needs {', '.join(map(repr, missing))} in ts.extras, which {type(env).__name__} "
            "does not supply. Choose another method or task."
        )
    method.check_given(settings)
    method.check_task(env)
    method.check_training(env)
    return method
