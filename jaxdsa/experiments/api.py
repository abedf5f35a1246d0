"""`run` and `resume`, as the command line and Python call them."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from jaxdsa.compute import devices, hosts
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.bundled import find_suite
from jaxdsa.experiments.config.read import read_config
from jaxdsa.experiments.config.sweeps import blaming
from jaxdsa.experiments.config.user_code import UserModules, modules_of
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.runner.execute import Execution
from jaxdsa.experiments.runner.plan import Plan, default_directory, make_plan
from jaxdsa.experiments.runner.suite import Suite
from jaxdsa.experiments.setting import digest
from jaxdsa.store import Results
from jaxdsa.store.meta import read_meta
from jaxdsa.training.numerics import standard_numerics

PathLike = str | os.PathLike[str]


def run(
    *arguments: PathLike,
    out: PathLike | None = None,
    quiet: bool = False,
    tensorboard: bool = False,
    wandb: bool = False,
) -> Results:
    """Run or continue an experiment. The arguments are those of `jaxdsa run`: [CONFIG] [key=value ...].

    Bad input raises ConfigError before anything compiles. Runs that fail get the status "failed".
    If CONFIG is a folder of configs, each runs in its own folder under `out`, and the results are merged.
    `tensorboard` and `wandb` log the curves while the runs train.
    """
    console, logs = _console(quiet), _logs(tensorboard, wandb)
    with _planned(arguments, out) as work:
        return work.run(console, logs) if isinstance(work, Suite) else Execution(*work, console, logs).run()


def dry_run(
    *arguments: PathLike, out: PathLike | None = None, tensorboard: bool = False, wandb: bool = False
) -> None:
    """Print what `run` would do. Nothing is compiled or written."""
    with _planned(arguments, out) as work:
        for plan, directory in work.members if isinstance(work, Suite) else [work]:
            Execution(plan, directory, plain_console(), _logs(tensorboard, wandb)).preview()


def resume(
    directory: PathLike,
    allow_import: Collection[str] = (),
    quiet: bool = False,
    tensorboard: bool = False,
    wandb: bool = False,
) -> Results:
    """Continue the experiment that `directory` describes. It may name only the modules in `allow_import`."""
    directory = Path(directory).expanduser()
    meta = read_meta(directory)
    meta.refuse_if_tabulated(directory)
    if meta.evaluates:
        raise ConfigError(
            f"{directory} comes from `jaxdsa evaluate`, which trains nothing. Repeat that command."
        )
    set_up()
    with standard_numerics(), modules_of(directory, meta, allow_import) as modules:
        plan = make_plan(read_config([directory / "config.yaml"]), modules)
        return Execution(plan, directory, _console(quiet), _logs(tensorboard, wandb)).run()


def set_up() -> None:
    devices.setup()
    if advice := devices.unused_accelerator():
        plain_console(stderr=True).print(advice, soft_wrap=True)


@contextlib.contextmanager
def _planned(arguments: Sequence[PathLike], out: PathLike | None) -> Iterator[Suite | tuple[Plan, Path]]:
    """A folder of configs, or one plan with its directory. The user's modules stay imported meanwhile."""
    paths = find_suite(os.fspath(arguments[0])) if arguments else []
    configs = {}
    for path in paths:
        with blaming(path.name):
            configs[path] = read_config([path, *arguments[1:]])
    first = configs[paths[0]] if paths else read_config(arguments)
    set_up()
    folders = [first.path.absolute().parent] if first.path else []
    chosen = None if out is None else Path(out).expanduser()
    original = first.stored and first.stored.meta.module_folder
    folders += [Path.cwd(), *([Path(original)] if original else [])]
    with standard_numerics(), UserModules(folders, stored=first.stored) as modules:
        if not paths:
            modules.destination = chosen
            plan = make_plan(first, modules)
            yield plan, chosen or plan.default_directory
            return
        plans = {}
        for path, config in configs.items():
            modules.destination = chosen and chosen / path.stem
            with blaming(path.name):
                plans[path.stem] = make_plan(config, modules)
        default = default_directory(folders[0].name, digest([plan.digest for plan in plans.values()]))
        yield Suite(plans, chosen or default)


def _logs(tensorboard: bool, wandb: bool) -> list[str]:
    return [name for name, wanted in (("tensorboard", tensorboard), ("wandb", wandb)) if wanted]


def _console(quiet: bool) -> Console:
    return plain_console(quiet or hosts.index() > 0)
