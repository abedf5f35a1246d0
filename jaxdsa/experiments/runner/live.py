"""Handing the new points of the curves to TensorBoard and W&B, between the chunks of training."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.runner.schedule import PlannedRun
from jaxdsa.training.result import Result

# A chart of more runs is of no use, and each costs files and time.
MAX_RUNS, MAX_SEEDS = 64, 8

Curves = dict[str, np.ndarray]  # [runs, points]
Points = dict[int, dict[str, float]]  # by step and tag


class Logger(Protocol):
    name: str

    def last_step(self, run: PlannedRun) -> int:
        """Of the points that any process has written for this run; 0 if there is none."""

    def write(self, run: PlannedRun, points: Points) -> None: ...

    def close(self) -> None:
        """End the logs that are open. Others may follow."""


def logged_runs(plan: Plan) -> list[PlannedRun]:
    """The first seeds of each setting."""
    n_seeds = min(max(MAX_RUNS // len(plan.settings), 1), MAX_SEEDS)
    return [PlannedRun(each, seed) for each in plan.settings[:MAX_RUNS] for seed in plan.seeds[:n_seeds]]


class LiveLogs:
    """A logger that fails is dropped with a warning, and training goes on."""

    def __init__(self, plan: Plan, loggers: Sequence[Logger]) -> None:
        self.loggers, self.logged = list(loggers), {run.id for run in logged_runs(plan)}

    def update(self, runs: list[PlannedRun], step: int, curves: Callable[[], Curves]) -> None:
        """Write the points up to `step`. The curves are fetched only if some are wanted."""
        fetched = None
        for logger in list(self.loggers):
            with self._guarded(logger):
                for row, run in enumerate(runs):
                    if run.id in self.logged:
                        fetched = fetched or curves()
                        if points := _points(fetched, row, logger.last_step(run), step):
                            logger.write(run, points)

    def finish(self, runs: list[PlannedRun], result: Result) -> None:
        """Write the rest, with the final evaluation at the last point."""
        steps = result.curve["steps"]
        curves = {name: np.asarray(curve) for name, curve in result.curve.items()}
        for name, scores in result.evaluation.items():
            curves.setdefault(f"eval_{name}", np.where(steps == steps[:, -1:], scores[:, None], np.nan))
        self.update(runs, int(steps.max()), lambda: curves)

    def close(self) -> None:
        for logger in list(self.loggers):
            with self._guarded(logger):
                logger.close()

    @contextlib.contextmanager
    def _guarded(self, logger: Logger) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # of a full disk, a lost connection or another package
            self.loggers.remove(logger)
            with contextlib.suppress(Exception):  # the first error says more
                logger.close()
            warnings.warn(f"Logging to {logger.name} has stopped: {error!r}. Training goes on.", stacklevel=3)


def _points(curves: Curves, row: int, after: int, until: int) -> Points:
    """The measured values of one run at the steps in (after, until]."""
    steps = curves["steps"][row]
    columns = {_tag(name): values[row] for name, values in curves.items() if name != "steps"}
    return {
        int(steps[at]): {tag: float(values[at]) for tag, values in columns.items() if np.isfinite(values[at])}
        for at in np.flatnonzero((steps > after) & (steps <= until))
    }


def _tag(column: str) -> str:
    group, _, name = column.partition("_")
    return f"{group}/{name}" if group in ("learn", "eval") else f"train/{column}"
