"""Measured occupancy: reading recordings, and the file that `env.trace` replays."""

from typing import Any

from jaxdsa.traces.file import Trace, load_trace, save_trace

__all__ = ["Trace", "convert", "load_trace", "save_trace"]


def __getattr__(name: str) -> Any:
    # Converting needs PyArrow and Matplotlib, which a task that only loads a trace should not wait for.
    if name != "convert":
        raise AttributeError(f"module 'jaxdsa.traces' has no attribute {name!r}")
    from jaxdsa.traces.conversion import convert

    return convert
