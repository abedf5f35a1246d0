"""Dynamic spectrum access."""

from jaxdsa.envs.spectrum.task import SpectrumAccess

__all__ = ["SpectrumAccess"]
