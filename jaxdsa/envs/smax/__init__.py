"""The QDN paper's twelve maps in SMAX, JaxMARL's battle simulator. It needs the extra `smax`."""

from jaxdsa.envs.smax.task import Smax

__all__ = ["Smax"]
