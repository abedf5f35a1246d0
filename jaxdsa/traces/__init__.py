"""Measured occupancy: reading recordings, and the file that `env.trace` replays."""

from jaxdsa.traces.file import Trace, load_trace, save_trace

__all__ = ["Trace", "load_trace", "save_trace"]
