"""`run` and `resume`, as the command line and Python call them."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from rich.console import Console

from jaxdsa.errors import ConfigError
from jaxdsa.experiments import hosts
from jaxdsa.experiments.bundled import find_suite
from jaxdsa.experiments.config import read_config
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.execution import Execution, preview
from jaxdsa.experiments.plan import Plan, default_directory, digest, make_plan
from jaxdsa.experiments.suite import Suite
from jaxdsa.experiments.user_modules import UserModules, modules_of
from jaxdsa.experiments.variants import blaming
from jaxdsa.store import Results
from jaxdsa.store.meta import read_meta
from jaxdsa.training import devices

PathLike = str | os.PathLike[str]


def run(*arguments: PathLike, out: PathLike | None = None, quiet: bool = False) -> Results:
    """Run or continue an experiment. The arguments are those of `jaxdsa run`: [CONFIG] [key=value ...].

    Bad input raises ConfigError before anything compiles. Runs that fail get the status "failed".
    If CONFIG is a folder of configs, each runs in its own folder under `out`, and the results are merged.
    """
    if suite := _suite(arguments, out):
        return suite.run(_console(quiet))
    return Execution(*_plan(arguments, out), _console(quiet)).run()


def dry_run(*arguments: PathLike, out: PathLike | None = None) -> None:
    """Print what `run` would do. Nothing is compiled or written."""
    suite = _suite(arguments, out)
    for plan, directory in suite.members if suite else [_plan(arguments, out)]:
        preview(plan, directory, plain_console())


def resume(directory: PathLike, allow_import: Collection[str] = (), quiet: bool = False) -> Results:
    """Continue the experiment that `directory` describes. It may name only the modules in `allow_import`."""
    directory = Path(directory).expanduser()
    meta = read_meta(directory)
    if meta.evaluates:
        raise ConfigError(
            f"{directory} comes from `jaxdsa evaluate`, which trains nothing. Repeat that command."
        )
    set_up()
    modules = modules_of(directory, meta, allow_import)
    plan = make_plan(read_config([directory / "config.yaml"]), modules)
    return Execution(plan, directory, _console(quiet)).run()


def set_up() -> None:
    devices.setup()
    if advice := devices.unused_accelerator():
        plain_console(stderr=True).print(advice, soft_wrap=True)


def _plan(arguments: Sequence[PathLike], out: PathLike | None) -> tuple[Plan, Path]:
    config = read_config(arguments)
    set_up()
    folders = [config.path.absolute().parent] if config.path else []
    plan = make_plan(config, UserModules([*folders, Path.cwd()]))
    return plan, plan.default_directory if out is None else Path(out).expanduser()


def _suite(arguments: Sequence[PathLike], out: PathLike | None) -> Suite | None:
    paths = find_suite(os.fspath(arguments[0])) if arguments else []
    if not paths:
        return None
    plans = {}
    for path in paths:
        with blaming(path.name):
            plans[path.stem], _ = _plan([path, *arguments[1:]], None)
    name = paths[0].absolute().parent.name
    default = default_directory(name, digest([plan.digest for plan in plans.values()]))
    return Suite(plans, default if out is None else Path(out).expanduser())


def _console(quiet: bool) -> Console:
    return plain_console(quiet or hosts.index() > 0)
