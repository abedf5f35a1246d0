"""Tasks, by name."""

from typing import Any

from jaxdsa.envs.adapters import GymnasiumTask, JaxMarlTask, PettingZooTask, SmacTask
from jaxdsa.envs.grid import Island, Pass, PushBox, SecretRoom
from jaxdsa.envs.matrix import MatrixGame
from jaxdsa.envs.protocol import Entities, Env, Heard, Scene, TimeStep, View, blank_time_step
from jaxdsa.envs.smax import Smax
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.settings import build, find_class

__all__ = ["ENVS", "Entities", "Env", "Heard", "Scene", "TimeStep", "View", "blank_time_step", "make_env"]

ENVS: dict[str, type[Env]] = {
    "dsa": SpectrumAccess,
    "matrix": MatrixGame,
    "pass": Pass,
    "secret_room": SecretRoom,
    "push_box": PushBox,
    "island": Island,
    "smax": Smax,
    "jaxmarl": JaxMarlTask,
    "pettingzoo": PettingZooTask,
    "gymnasium": GymnasiumTask,
    "smac": SmacTask,
}


def make_env(name: str | type[Env], /, **settings: Any) -> Env:
    """A task with checked settings. `name` is a built-in name, `module:Class` or a class."""
    return build(find_class("task", name, ENVS, Env), getattr(name, "__name__", str(name)), settings)
