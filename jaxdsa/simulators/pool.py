"""Simulators as a pure function of a seed and the actions so far.

A request has all that is needed to play its episode again from the start. Its ticket only spares that, by
naming a simulator that stands at the last step. So a state can be saved, copied or stepped twice, and a
worker can be replaced.
"""

import atexit
import contextlib
import functools
import itertools
import json
import secrets
import threading
import warnings
from collections.abc import Iterator

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.simulators.process import Process, Task, WorkerLost
from jaxdsa.simulators.protocol import EXACT, LOST, TICKET, WON, Refusal, Sizes, row_width

# A request is a row of integers: these, and then the agents' actions in each of the episode's steps.
FIELDS = ("wanted", "age", "seed", "checksum", "ticket_high", "ticket_low")
_FEW_FAILURES, _SHARE_OF_FAILURES = 10, 0.25
_TRIES, _POOLS = 3, 2


@functools.cache
def measure(task: Task, horizon: int | None) -> Sizes:
    for tries_left in reversed(range(_TRIES)):
        with contextlib.closing(Process(task)) as process:
            process.send(["measure", horizon])
            try:
                return Sizes(*json.loads(process.receive()))
            except (Refusal, WorkerLost) as error:
                if isinstance(error, Refusal) or not tries_left:
                    raise ConfigError(f"Cannot use {task.name}: {error}") from None
    raise AssertionError


class _Seat:
    """A worker, and the episodes that stand open in it. It serves one caller at a time."""

    def __init__(self, task: Task, sizes: Sizes, callers: int) -> None:
        self.task, self.sizes, self.callers, self.width = task, sizes, callers, row_width(sizes)
        self.lock, self.tickets = threading.Lock(), itertools.count(1 + secrets.randbelow(EXACT**2 // 2))
        self.process: Process | None = None
        self.open: dict[int, int] = {}  # the slot of each ticket, oldest first
        self.free: list[int] = []
        self.slots, self.room, self.begun = itertools.count(), 0, 0
        self.failures: list[str] = []
        self.jobs: list[list] = []  # those under way, and their episodes' ages
        self.ages: list[int] = []

    def send(self, requests: np.ndarray) -> None:
        # Each caller may have episodes open for training and for evaluation. Any more were abandoned.
        self.room = max(self.room, 2 * self.callers * len(requests))
        self.process = self.process or Process(self.task)
        heads = requests[:, : len(FIELDS)].tolist()
        held = [self.open.pop(high * EXACT + low, None) for *_, high, low in heads]
        n, start, self.jobs = self.sizes.n_agents, len(FIELDS), []
        for request, (_, age, seed, checksum, *_), slot in zip(requests, heads, held, strict=True):
            if slot is None:
                self.begun += age == 0
                actions = request[start : start + age * n].reshape(-1, n).tolist()
                self.jobs.append([self._slot(), seed, actions, checksum])
            else:
                self.jobs.append([slot, None, [request[start + (age - 1) * n : start + age * n].tolist()], 0])
        self.ages = [age for _, age, *_ in heads]
        self.process.send(["play", self.width, self.jobs])

    def _slot(self) -> int:
        if not self.free and len(self.open) >= self.room:
            return self.open.pop(next(iter(self.open)))
        return self.free.pop() if self.free else next(self.slots)

    def receive(self, requests: np.ndarray) -> np.ndarray:
        assert self.process is not None
        try:
            rows = np.frombuffer(self.process.receive(), np.float32).reshape(-1, self.width).copy()
        except WorkerLost as error:
            self.forget()
            return self._after_loss(requests, error)
        self.failures += self.process.failures
        self.process.failures.clear()
        tickets = []
        for (slot, *_), age, flags in zip(self.jobs, self.ages, rows[:, LOST:WON].tolist(), strict=True):
            if any(flags) or age == self.sizes.episode_length:
                self.free.append(slot)
                tickets.append((0, 0))
            else:
                self.open[ticket := next(self.tickets)] = slot
                tickets.append(divmod(ticket, EXACT))
        rows[:, TICKET] = tickets
        return rows

    def _after_loss(self, requests: np.ndarray, error: WorkerLost) -> np.ndarray:
        """One at a time, so that only an episode that brings the worker down again is lost."""
        rows = np.zeros((len(requests), self.width), np.float32)
        if len(requests) == 1:
            self.failures.append(str(error))
            rows[:, LOST] = 1
            return rows
        for row, request in zip(rows, requests[:, None], strict=True):
            self.send(request)
            row[:] = self.receive(request)[0]
        return rows

    def forget(self) -> None:
        if self.process:
            self.process.close()
        self.process, self.open, self.free = None, {}, []


class Pool:
    def __init__(self, task: Task, sizes: Sizes, n_workers: int, callers: int) -> None:
        self.task, self.width, self.warned = task, row_width(sizes), False
        self.seats = [_Seat(task, sizes, callers) for _ in range(n_workers)]

    def play(self, requests: np.ndarray) -> np.ndarray:
        """A report for each request. A position always goes to the same worker, which holds its episode."""
        rows, wanted = np.zeros((len(requests), self.width), np.float32), np.flatnonzero(requests[:, 0])
        if not len(wanted):
            return rows
        shares = [(seat, wanted[wanted % len(self.seats) == i]) for i, seat in enumerate(self.seats)]
        with contextlib.ExitStack() as all_turns:
            turns = []
            for seat, share in shares:
                if len(share):
                    turn = all_turns.enter_context(contextlib.ExitStack())
                    turn.enter_context(_turn_at(seat))
                    seat.send(asked := requests[share])
                    turns.append((turn, seat, share, asked))
            for turn, seat, share, asked in turns:
                with turn:
                    rows[share] = seat.receive(asked)
        self._check_failures()
        return rows

    def _check_failures(self) -> None:
        n_failures = sum(len(seat.failures) for seat in self.seats)
        if not n_failures:
            return
        last = next(seat.failures[-1] for seat in self.seats if seat.failures)
        if n_failures >= max(_FEW_FAILURES, _SHARE_OF_FAILURES * sum(seat.begun for seat in self.seats)):
            for seat in self.seats:
                seat.failures, seat.begun = [], 0
            raise RuntimeError(f"{self.task.name} has failed in {n_failures} episodes. The last time: {last}")
        if not self.warned:
            self.warned = True
            warnings.warn(
                f"An episode of {self.task.name} is lost, as `lost` will count: {last}", stacklevel=1
            )

    def close(self) -> None:
        for seat in self.seats:
            with seat.lock:
                seat.forget()


@contextlib.contextmanager
def _turn_at(seat: _Seat) -> Iterator[None]:
    with seat.lock:
        try:
            yield
        except BaseException:  # such as Ctrl-C: the next caller must not get this one's answer
            seat.forget()
            raise


_pools: dict[tuple, Pool] = {}
_lock = threading.Lock()


def pool_for(task: Task, sizes: Sizes, n_workers: int, callers: int) -> Pool:
    """The workers of the latest tasks stay, so that a sweep over many leaves no crowd behind."""
    key = task, sizes, n_workers, callers
    with _lock:
        _pools[key] = _pools.pop(key) if key in _pools else Pool(*key)
        if len(_pools) > _POOLS:
            _pools.pop(next(iter(_pools))).close()
        return _pools[key]


@atexit.register
def close_pools() -> None:
    while _pools:
        _pools.popitem()[1].close()
