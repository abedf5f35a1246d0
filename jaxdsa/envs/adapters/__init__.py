"""Other people's tasks."""

from jaxdsa.envs.adapters.compiled import JaxMarlTask
from jaxdsa.envs.adapters.hosted import GymnasiumTask, PettingZooTask, SmacTask

__all__ = ["GymnasiumTask", "JaxMarlTask", "PettingZooTask", "SmacTask"]
