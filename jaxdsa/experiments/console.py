"""Where the commands print."""

from rich.console import Console


def plain_console(quiet: bool = False, stderr: bool = False) -> Console:
    """A console that takes no part of a label or path for markup."""
    return Console(quiet=quiet, stderr=stderr, markup=False, emoji=False, highlight=False)
