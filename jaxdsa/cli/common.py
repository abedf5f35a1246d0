"""What the commands share: some arguments, and how an error becomes an exit status."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.runner.signals import Interrupted
from jaxdsa.text import printable

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")]
Trained = Annotated[
    Path,
    typer.Argument(metavar="DIR", help="A run directory, or adhoc for the policy that comes with jaxdsa."),
]
AllowImport = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE", help="Import this module of yours, which DIR names. Repeatable."),
]


@contextlib.contextmanager
def exit_status() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        exit_with(2, f"Error: {error}")
    except Interrupted as stop:
        exit_with(128 + stop.signal_number, str(stop))
    except KeyboardInterrupt:
        exit_with(128 + signal.SIGINT, "Stopped.")
    except BrokenPipeError:
        raise  # as in `jaxdsa list | head`; Typer ends quietly
    except OSError as error:
        exit_with(1, f"Error: {error}")


def exit_with(status: int, message: str) -> NoReturn:
    print_error(message)
    raise typer.Exit(status)


def print_error(message: str) -> None:
    # A message may quote a stranger's file, and control characters would act on the terminal.
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
