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
    rows: Annotated[
        str | None,
        typer.Option(metavar="slots|channels", help="What a table's rows are, where it does not show."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="TIME,CHANNEL,LEVEL", help="A row is one reading, with these columns."),
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether the first row of numbers names the columns."),
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet or variable, if there are several.")
    ] = None,
    missing: Annotated[
        str | None, typer.Option(metavar="LIST|none", help="The numbers that stand for no reading.")
    ] = None,
    skip_gaps: Annotated[
        bool, typer.Option("--skip-gaps", help="Leave out the slots without any reading.")
    ] = False,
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

    Reads the files of rtl_power, hackrf_sweep and their like, and tables with a row
    for each slot, channel or reading: as text, .gz, .xlsx, .npy or .mat. Prints the
    occupancy and draws the waterfall.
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
            rows=rows,
            columns=columns,
            header=header,
            table=table,
            missing=missing,
            skip_gaps=skip_gaps,
            out=out,
        )
