"""The error for bad input. Kept apart from `settings` so that using it does not import JAX."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with status 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> ConfigError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.55)
    fix = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return ConfigError(f"Unknown {kind} {name!r}. {fix}")
