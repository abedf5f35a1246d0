"""The command `jaxdsa export`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxdsa
from jaxdsa.cli.common import AllowImport, Trained, exit_status


def export(
    directory: Trained,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A .onnx file or a folder; by default DIR/exports, or adhoc.onnx."),
    ] = None,
    allow_import: AllowImport = None,
) -> None:
    """Write a trained policy as ONNX, to run without JAX.

    \b
    jaxdsa export adhoc
    jaxdsa export runs/a
    jaxdsa export runs/a method=mappo env.p_on=0.1 seed=3 --out policy.onnx

    Choose the run by method, env, a swept key and seed, or by run=ID from runs.csv.
    Without a seed it takes the first whose status is ok.
    """
    with exit_status():
        jaxdsa.export(directory, *arguments or (), out=out, allow_import=allow_import or ())
