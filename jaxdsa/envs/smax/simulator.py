"""JaxMARL's simulator for a map, imported and built on first use."""

import contextlib
import functools
import importlib.util
import io
import sys
from collections.abc import Iterator
from typing import Any

import jax

from jaxdsa.errors import ConfigError


def require_jaxmarl() -> None:
    if importlib.util.find_spec("jaxmarl") is None:
        raise ConfigError('env=smax needs JaxMARL. In the jaxdsa folder, run: pip install ".[smax]"')


@functools.cache
def simulator(name: str) -> Any:
    """One for each map, since its methods are compiled for the instance."""
    require_jaxmarl()
    with importing_jaxmarl():
        from jaxdsa.envs.smax.combat import against_script

        return against_script(name)


@contextlib.contextmanager
def importing_jaxmarl() -> Iterator[None]:
    """Importing JaxMARL prints, and swaps both streams for the originals, which would mute a notebook."""
    before = {name: getattr(sys, name) for name in ("stdout", "__stdout__", "stderr")}
    vars(sys).update(stdout=io.StringIO(), __stdout__=io.StringIO())
    try:
        # The import makes arrays, and the first use may come while a function is traced.
        with jax.ensure_compile_time_eval():
            yield
    finally:
        vars(sys).update(before)
