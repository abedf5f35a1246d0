"""The four grid tasks of the QDN paper, with the rules of Wang et al. 2020 (EITI)."""

from jaxdsa.envs.grid.island import Island
from jaxdsa.envs.grid.push_box import PushBox
from jaxdsa.envs.grid.rooms import Pass, SecretRoom

__all__ = ["Island", "Pass", "PushBox", "SecretRoom"]
