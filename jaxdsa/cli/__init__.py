"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import gc
import signal
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxdsa
from jaxdsa.cli import export, trace
from jaxdsa.cli.common import AllowImport, Directory, Trained, exit_status, exit_with, print_error
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.runner.signals import Interrupted

if TYPE_CHECKING:
    from jaxdsa.store import Results

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)

LiveTensorBoard = Annotated[
    bool, typer.Option("--tensorboard", help="Log the curves to DIR/tensorboard while the runs train.")
]
LiveWandb = Annotated[bool, typer.Option("--wandb", help="Send the curves to Weights & Biases meanwhile.")]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Share the work among the tasks of a cluster job.")
]
Coordinator = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where process 0 of several listens.")
]
NProcesses = Annotated[int | None, typer.Option(min=1, help="How many processes share the work.")]
ProcessId = Annotated[int | None, typer.Option(min=0, help="The number of this process, from 0.")]


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Train and compare multi-agent methods for dynamic spectrum access. Start with: jaxdsa run"""
    if version:
        print(f"jaxdsa {jaxdsa.__version__}")
        raise typer.Exit


@app.command()
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[CONFIG] [key=value ...]")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default under runs/, named after the plan.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan and its memory, and stop.")
    ] = False,
    tensorboard: LiveTensorBoard = False,
    wandb: LiveWandb = False,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    n_processes: NProcesses = None,
    process_id: ProcessId = None,
) -> None:
    """Run an experiment, or continue it.

    \b
    jaxdsa run
    jaxdsa run method=greedy,mappo,qdn n_seeds=32 env.p_on=0.1,0.3
    jaxdsa run my.yaml seeds=42,123 --out runs/a

    CONFIG is a YAML file, a folder of them or a bundled name. Commas sweep.
    `jaxdsa list` shows the names and keys.
    """
    with exit_status():
        _join_hosts(distributed, coordinator, n_processes, process_id)
        from jaxdsa.experiments import api

        if dry_run:
            api.dry_run(*arguments or (), out=out, tensorboard=tensorboard, wandb=wandb)
        else:
            _require_no_failure(api.run(*arguments or (), out=out, tensorboard=tensorboard, wandb=wandb))


@app.command()
def resume(
    directory: Directory,
    allow_import: AllowImport = None,
    tensorboard: LiveTensorBoard = False,
    wandb: LiveWandb = False,
    distributed: Distributed = False,
    coordinator: Coordinator = None,
    n_processes: NProcesses = None,
    process_id: ProcessId = None,
) -> None:
    """Continue an experiment where it stopped."""
    with exit_status():
        _join_hosts(distributed, coordinator, n_processes, process_id)
        from jaxdsa.experiments import api

        _require_no_failure(api.resume(directory, allow_import or (), tensorboard=tensorboard, wandb=wandb))


@app.command()
def report(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run directories, to be merged.")
    ],
    metric: Annotated[
        str | None, typer.Option(metavar="M", help="Lead with this, such as train_throughput.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Test each method against this one.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Show the share of seeds that reach this score.")
    ] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Write TensorBoard logs too.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR2", help="By default the first DIR.")] = None,
) -> None:
    """Write report.html, with tables and figures for a paper."""
    with exit_status():
        from jaxdsa.experiments import reading

        reading.report(directories, out or directories[0], metric, against, threshold, tensorboard)


@app.command()
def evaluate(
    directory: Trained,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[method=LABEL] [env.key=value ...]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR2", help="A new folder for the scores; by default under runs/.")
    ] = None,
    allow_import: AllowImport = None,
) -> None:
    """Score saved policies under other conditions.

    \b
    jaxdsa evaluate adhoc env.n_agents=200 env.n_channels=80
    jaxdsa evaluate runs/a env.p_on=0.1,0.5 --out runs/a-shifted
    jaxdsa evaluate runs/a method=vdn,mappo eval_episodes=512 --out runs/a-close
    """
    with exit_status():
        from jaxdsa.experiments.policies import rescore

        rescore.evaluate(directory, arguments or (), out, allow_import or ())


app.command()(export.export)
app.command()(trace.trace)


@app.command("list")
def list_(
    name: Annotated[
        str | None, typer.Argument(metavar="[methods | envs | configs | policies | keys | NAME]")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="As Markdown; without NAME, every setting.")
    ] = False,
) -> None:
    """Show what is built in, or the settings of one method or task."""
    with exit_status():
        from jaxdsa.experiments import catalogue

        catalogue.show(name, markdown)


def _join_hosts(
    distributed: bool, coordinator: str | None, n_processes: int | None, process_id: int | None
) -> None:
    given = [value is not None for value in (coordinator, n_processes, process_id)]
    if any(given) and not all(given) and not distributed:
        raise ConfigError(
            "--coordinator HOST:PORT, --n-processes and --process-id go together. "
            "Give all three, or --distributed to read the rest from the cluster."
        )
    if distributed or any(given):
        from jaxdsa.compute import hosts

        hosts.join(coordinator, n_processes, process_id)


def _require_no_failure(results: "Results") -> None:
    if failed := (results.runs["status"] == "failed").sum():
        exit_with(
            1,
            f"{failed:,} of {len(results.runs):,} runs failed. The same command tries them again. "
            "If you edit code that finished runs used too, give a new --out.",
        )


def main() -> None:
    def terminate(number: int, _frame: object) -> None:
        raise Interrupted(number, "Stopped.")

    def report_unraisable(event: "sys.UnraisableHookArgs") -> None:
        # After a failed read or write, which is dealt with, each of Orbax's pending ones complains of this.
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    def show_warning(message: Any, category: Any, filename: str, *place: Any) -> None:
        # A line of jaxdsa's own source tells a user of the command nothing.
        if Path(filename).is_relative_to(Path(jaxdsa.__file__).parent):
            print_error(f"Warning: {message}")
        else:
            usual(message, category, filename, *place)

    usual, warnings.showwarning = warnings.showwarning, show_warning  # type: ignore[assignment]
    signal.signal(signal.SIGTERM, terminate)
    sys.unraisablehook = report_unraisable
    # Importing and tracing make objects that stay, and searching them for garbage delays the first step.
    gc.set_threshold(200_000)
    # A console that lacks a character such as ± should not end a run.
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    app(prog_name="jaxdsa")
