"""Dynamic spectrum access, and the parts that it is composed of."""

from jaxdsa.envs.spectrum.occupancy import Occupancy
from jaxdsa.envs.spectrum.propagation import Propagation
from jaxdsa.envs.spectrum.rewards import Reward
from jaxdsa.envs.spectrum.sensing import Sensing
from jaxdsa.envs.spectrum.task import SpectrumAccess
from jaxdsa.envs.spectrum.traffic import Traffic

__all__ = ["Occupancy", "Propagation", "Reward", "Sensing", "SpectrumAccess", "Traffic"]
