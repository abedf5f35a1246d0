"""Presets, as layers of settings. A later layer wins, and a layer may name settings of parts not in use.

A family of tasks has a table for each preset. Its keys are a class, which covers every subclass; a class
and a trait of the task; or a method's name. A layer may be a function of the task, and a value one of the
task and the layers below.
"""

from jaxdsa.envs import Env
from jaxdsa.methods.presets import grid, smax, spectrum
from jaxdsa.methods.presets.general import GENERAL, UNADAPTED
from jaxdsa.methods.presets.published import Preset, Table

__all__ = ["TABLES", "Preset", "fallback", "layers"]

TABLES: dict[str, dict[str, Table]] = {
    family: {"tuned": module.TUNED, "paper": module.PAPER}
    for family, module in {"dsa": spectrum, "grid": grid, "smax": smax}.items()
}


def layers(cls: type, name: str, env: Env, preset: str) -> list[Preset]:
    """Those of the class, bases first; one for each trait of the task; and the method's own."""
    return _from(TABLES.get(env.family, {}).get(preset, {}), cls, name, env)


def fallback(cls: type, name: str, env: Env, preset: str) -> list[Preset]:
    """The layers for where there are no others. `paper` never adapts, so its results stay as they are."""
    return _from(UNADAPTED if preset == "paper" else GENERAL, cls, name, env)


def _from(table: Table, cls: type, name: str, env: Env) -> list[Preset]:
    classes = cls.__mro__[::-1]
    keys = [*classes, *((base, trait) for trait in env.traits for base in classes), name]
    found = (table[key] for key in keys if key in table)
    return [layer(env) if callable(layer) else layer for layer in found]
