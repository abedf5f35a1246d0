"""`jaxdsa.report`: results of the pure functions, stored and reported as those of `jaxdsa run` are."""

import os
from collections.abc import Mapping
from pathlib import Path

from jaxdsa.errors import ConfigError
from jaxdsa.experiments import reading
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.runner import batches
from jaxdsa.experiments.runner.directory import locked, new_meta, read_continued
from jaxdsa.experiments.runner.plan import default_directory
from jaxdsa.experiments.runner.random_play import add_random_play
from jaxdsa.experiments.setting import Setting, digest
from jaxdsa.experiments.unbatch import unbatch
from jaxdsa.store import Results
from jaxdsa.store.meta import Meta, read_meta
from jaxdsa.store.outcomes import Outcomes
from jaxdsa.store.results import merge_batches
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.result import Result


@standard_numerics()
def report(
    result: Result | Mapping[str, Result], out: str | os.PathLike[str] | None = None, quiet: bool = False
) -> Results:
    """The tables, figures and report for what `train`, `pbt` or `finish` returned, under any `vmap`.

    Give one result, or several by their labels. Settings that vary in a batch become swept columns, and
    runs with equal keys are paired. `out` is by default a new folder under runs/. An earlier `report` there
    is replaced.
    """
    labelled = unbatch(result)
    entries = [list({run.setting.id: run.setting for run in runs}.values()) for runs, _ in labelled]
    settings = [setting for entry in entries for setting in entry]
    swept = _swept(entries)
    for setting in settings:
        values = _values(setting)
        setting.add_cells({key: values.get(key) for key in swept})
    meta = new_meta(
        tabulated=True,
        config={},
        swept=swept,
        seeds=list(dict.fromkeys(run.seed for runs, _ in labelled for run in runs)),
        settings={setting.id: setting.record for setting in settings},
    )
    outcomes = Outcomes.merge(batches.outcomes_of(runs, rows, runs[0].seed) for runs, rows in labelled)
    name = "-".join(entry[0].label for entry in entries)
    directory = (
        default_directory(name, digest(outcomes.scores.to_csv())) if out is None else Path(out).expanduser()
    )

    _check_place(directory, meta)  # before the lock too, since a refusal must leave no trace
    with locked(directory):
        _check_place(directory, meta)
        meta.write(directory)
        results = merge_batches(directory, meta, outcomes)
        add_random_play(results, settings)
        reading.write_summary(results)
        reading.present(results, plain_console(quiet))
    return results


def _check_place(directory: Path, meta: Meta) -> None:
    if not (directory / "meta.json").is_file():
        read_continued(directory, meta)  # refuses a file, and a folder that holds anything
    elif not read_meta(directory).tabulated:
        raise ConfigError(f"{directory} holds the results of a jaxdsa command. Choose another `out`.")


def _values(setting: Setting) -> dict:
    record = setting.record
    groups = {"env": record.env, "method": record.method}
    named = {f"{kind}.{name.lower()}": value for kind in groups for name, value in groups[kind].items()}
    return named | {"steps": record.cells.steps, "eval_episodes": record.eval_episodes}


def _swept(entries: list[list[Setting]]) -> list[str]:
    """A label tells methods apart. Tasks of one kind have only their settings for that."""
    tasks: dict[str, list[Setting]] = {}
    for entry in entries:
        tasks.setdefault(entry[0].record.cells.env, []).extend(entry)
    of_methods = {key for entry in entries for key in _varying(entry) if key.startswith("method.")}
    of_tasks = {key for task in tasks.values() for key in _varying(task) if not key.startswith("method.")}
    return sorted(of_methods | of_tasks)


def _varying(settings: list[Setting]) -> set[str]:
    first, *others = map(_values, settings)
    return {key for other in others for key in first | other if first.get(key) != other.get(key)}
