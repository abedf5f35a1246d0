"""`jaxdsa trace`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxdsa.cli.common import exit_status


def trace(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A sweep file, or a table of 0/1 or dBm.")],
    band: Annotated[
        str | None, typer.Option(metavar="LOW-HIGH", help="Keep this part of a sweep, such as 88-108MHz.")
    ] = None,
    n_channels: Annotated[
        int | None, typer.Option(metavar="N", help="Split the band into N equal channels.")
    ] = None,
    channel_width: Annotated[
        str | None,
        typer.Option(metavar="WIDTH", help="Split it into channels of this width, such as 200kHz."),
    ] = None,
    channels: Annotated[
        str | None, typer.Option(metavar="LIST", help="Keep these, by name or number, such as 2,3,10-13.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Above this is busy. By default 6 to 10 dB over the noise floor."),
    ] = None,
    one_means: Annotated[
        str | None, typer.Option(metavar="busy|free", help="What 1 means. A table of 0/1 needs it.")
    ] = None,
    linear: Annotated[bool, typer.Option("--linear", help="The file holds linear power, not dB.")] = False,
    out: Annotated[
        str | None,
        typer.Option(metavar="NAME.npz", help="A file or a folder. By default FILE's name, in this folder."),
    ] = None,
) -> None:
    """Turn a spectrum recording into a trace to train on.

    \b
    jaxdsa trace scan.csv
    jaxdsa trace scan.csv --band 2400-2480MHz --n-channels 16 --threshold -70
    jaxdsa trace table.csv --one-means free --channels 2,3,10-13

    Reads the CSV of rtl_power, soapy_power and hackrf_sweep, and plain tables with
    a column for each channel. Prints the occupancy and draws the waterfall.
    """
    with exit_status():
        from jaxdsa.traces.conversion import convert

        convert(
            file,
            band=band,
            n_channels=n_channels,
            channel_width=channel_width,
            channels=channels,
            threshold=threshold,
            one_means=one_means,
            linear=linear,
            out=out,
        )
