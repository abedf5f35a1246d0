"""Trains one host's blocks in chunks, with progress, checkpoints and signals between the chunks."""

import contextlib
import math
import sys
import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdsa.compute.blocks import choose_layout
from jaxdsa.compute.engine import Engine
from jaxdsa.envs.checker import describe_broken_rule
from jaxdsa.experiments.runner import batches
from jaxdsa.experiments.runner.live import LiveLogs
from jaxdsa.experiments.runner.plan import Plan
from jaxdsa.experiments.runner.progress import Bar
from jaxdsa.experiments.runner.schedule import Block, PlannedRun, label_of, runs_of
from jaxdsa.experiments.runner.signals import StopRequest
from jaxdsa.store import states
from jaxdsa.store.migration import migrate_state
from jaxdsa.training.budget import steps_per_update
from jaxdsa.training.result import Result

CHUNK_SECONDS = 2.0  # each call allocates its working memory anew, so short chunks lose time
CHECKPOINT_SECONDS = 30.0
# Each of the three kinds of saving waits this many times its own cost, which keeps their sum under 5%.
PATIENCE = 75
_LONG_CHOICE_STEPS = 10**7  # choosing the policy to deploy cannot pause, so a long choice is saved before


class SaveError(OSError):
    """The run directory could not be written."""


class _Stopped(Exception):
    """A signal ended the work on a block, whose state is saved."""


class Pace:
    """When a kind of saving is due: after PATIENCE times its last cost, within the given bounds."""

    def __init__(self, soonest: float, latest: float) -> None:
        self.soonest, self.latest, self.cost = soonest, latest, 0.0
        self.restart()

    def restart(self) -> None:
        self.since = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self.since >= min(max(PATIENCE * self.cost, self.soonest), self.latest)


class Worker:
    """`publish` is told the totals so far, now and then, once new results are on disk."""

    def __init__(
        self,
        directory: Path,
        plan: Plan,
        stop: StopRequest,
        bar: Bar,
        logs: LiveLogs,
        publish: Callable[[dict[str, float]], Any],
    ) -> None:
        self.directory, self.plan, self.stop, self.bar, self.publish = directory, plan, stop, bar, publish
        self.logs = logs
        self.totals: dict[str, float] = defaultdict(int)
        chosen = plan.checkpoint_seconds
        self.state_pace = Pace(CHECKPOINT_SECONDS, math.inf) if chosen is None else Pace(chosen, chosen)
        self.batch_pace = Pace(0, self.state_pace.soonest)
        self.publish_pace = Pace(0, math.inf)
        self.unsaved: list[
            tuple[Block, list[PlannedRun], Result]
        ] = []  # each with the runs that did not fail
        self.errors_shown: set[str] = set()
        self.chunk = 1

    def run(self, groups: list[list[Block]]) -> None:
        for number, group in enumerate(groups, start=1):
            if self.stop:
                return
            self.bar.compiling(f"{number}/{len(groups)} {label_of(group)}")
            with self._failing(group):
                job = group[0].job
                engine = Engine(job, group[0].layout or choose_layout(job, 1))
                self.totals["compilations"] += 1
                self.totals["compile_seconds"] += engine.compile_seconds
                self._run_group(engine, group)

    def _run_group(self, engine: Engine, group: list[Block]) -> None:
        self.bar.training(len(runs_of(group)) * group[0].job.steps_taken)
        self.chunk = 1
        for block in group:
            if not self.stop:
                with self._failing([block]), contextlib.suppress(_Stopped), contextlib.closing(self.logs):
                    self._train(engine, block)
        self._save_batch()

    def _train(self, engine: Engine, block: Block) -> None:
        job, ids = block.job, [run.id for run in block.runs]
        stride = len(block.runs) * job.steps_taken // job.n_updates
        done, state = self._take_up(engine, block)
        on_disk = done
        self.bar.skip(done * stride)
        self.state_pace.restart()

        def pause(save: bool = False) -> None:
            nonlocal on_disk
            stopping = bool(self.stop)
            if done > on_disk and (save or stopping or self.state_pace.due):
                self._save_batch()
                with self._saving(self.state_pace):
                    states.save_state(self.directory, block.id, ids, done, engine.to_host(state))
                on_disk = done
            if stopping:
                raise _Stopped

        def curves() -> dict[str, np.ndarray]:
            return engine.curves(state)

        while done < job.n_updates:
            count = min(self.chunk, job.n_updates - done)
            state = self._advance(engine, state, count)
            done += count
            self.totals["steps"] += count * stride
            self.bar.advance(count * stride)
            if self.batch_pace.due:
                self._save_batch()
            if done < job.n_updates:  # the last point waits for the final evaluation
                self.logs.update(block.runs, done * steps_per_update(job.method), curves)
                pause()

        if job.choosing_steps * len(block.runs) > _LONG_CHOICE_STEPS:
            pause(save=True)
        with self._timing("evaluation_seconds"):
            result = engine.finish(state, pause)
        broken = result.broken_rule[: len(block.runs)]
        for number in np.unique(broken[broken > 0]):
            runs = [block.runs[row] for row in np.flatnonzero(broken == number)]
            self._fail(runs, f"Runs of {label_of([block])} failed. {describe_broken_rule(number)}")
        sound = np.flatnonzero(broken == 0)
        if sound.size:
            runs = [block.runs[row] for row in sound]
            result = jax.tree.map(lambda leaf: leaf[sound], result)
            self.unsaved.append((block, runs, result))
            self.logs.finish(runs, result)

    def _take_up(self, engine: Engine, block: Block) -> tuple[int, Any]:
        """The updates done, and the state to go on from."""
        if saved := states.load_state(self.directory, [run.id for run in block.runs]):
            arrays = migrate_state(saved.arrays, engine.blank_arrays)
            if engine.fits(arrays):
                return saved.updates, engine.from_host(arrays, saved.rows)
            warnings.warn(
                f"{label_of([block])}: a saved state is another version's, so its runs start again.",
                stacklevel=2,
            )
            states.drop_state(self.directory, saved.block)
        jobs, seeds = [run.setting.job for run in block.runs], [run.seed for run in block.runs]
        starts = [run.setting.starts.get(run.seed) for run in block.runs]
        with self._timing("run_seconds"):
            return 0, engine.start(jobs, seeds, jax.tree.map(lambda *rows: np.stack(rows), *starts))

    def _advance(self, engine: Engine, state: Any, count: int) -> Any:
        """Take `count` updates, and size the next chunk by how long they took."""
        started = time.perf_counter()
        state = engine.advance(state, count)
        seconds = time.perf_counter() - started
        self.totals["run_seconds"] += seconds
        aim = min(CHUNK_SECONDS, self.state_pace.soonest)
        self.chunk = max(1, min(8 * self.chunk, int(count * aim / seconds)))
        return state

    def _save_batch(self) -> None:
        """Quick blocks are saved several at a time, since a save costs the same however little it holds."""
        if not self.unsaved:
            return
        blocks, finished, results = zip(*self.unsaved, strict=True)
        self.unsaved = []
        with self._saving(self.batch_pace):
            runs = [run for each in finished for run in each]
            result = jax.tree.map(lambda *leaves: np.concatenate(leaves), *results)
            batches.save_finished(self.directory, runs, result, self.plan.seeds[0])
            for block in blocks:
                states.drop_state(self.directory, block.id)
        if self.publish_pace.due:
            with self._saving(self.publish_pace):
                self.publish(self.totals)

    @contextlib.contextmanager
    def _failing(self, blocks: list[Block]) -> Iterator[None]:
        """An error marks these blocks as failed, and the experiment goes on."""
        try:
            yield
        except SaveError:
            raise
        except Exception as error:
            self._fail(
                runs_of(blocks), f"Runs of {label_of(blocks)} failed:\n{traceback.format_exc()}", str(error)
            )

    def _fail(self, runs: list[PlannedRun], message: str, cause: str | None = None) -> None:
        """Each cause is shown once."""
        if (cause or message) not in self.errors_shown:
            self.errors_shown.add(cause or message)
            print(message, file=sys.stderr)
        with self._saving(Pace(0, 0)):
            batches.save_failed(self.directory, runs)

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.totals[name] += time.perf_counter() - started

    @contextlib.contextmanager
    def _saving(self, pace: Pace) -> Iterator[None]:
        pace.restart()
        try:
            yield
        except OSError as error:
            raise SaveError(str(error)) from error
        pace.cost = time.monotonic() - pace.since
        self.totals["saving_seconds"] += pace.cost
        pace.restart()
