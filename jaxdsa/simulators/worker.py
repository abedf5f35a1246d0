"""A worker process: it holds simulators, and steps them as the messages on its socket ask.

It gets JSON: first its task, then lists of jobs. Each of its own messages starts with a byte for its kind.
"""

import contextlib
import importlib
import json
import random
import sys
import time
import traceback
import zlib
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from jaxdsa.simulators import protocol
from jaxdsa.simulators.protocol import CHECKSUM, HEADER, LOST, Refusal, Simulator, Sizes, row_width, split_row

ALIVE, FAILED, REFUSED, ANSWER = b".", b"!", b"-", b"="
_KINDS = {"pettingzoo": "farama:PettingZoo", "gymnasium": "farama:Gymnasium", "smac": "starcraft:Smac"}
_TRIAL_EPISODES, _TRIAL_STEPS, _LONGEST_TRIAL, _USUAL_LIMIT = 8, 2_000, 10_000, 1_000


class Player:
    """A simulator, with its latest report."""

    def __init__(self, simulator: Simulator, beat: Callable[[], None]) -> None:
        self.simulator, self.beat = simulator, beat
        self.row = np.zeros(row_width(simulator.sizes), np.float32)
        self.report = split_row(self.row, simulator.sizes)

    def call(self, function: Callable, argument: Any) -> None:
        self.row[:] = 0
        function(argument, self.report)
        self.row[CHECKSUM] = zlib.crc32(self.row[HEADER:].data) % protocol.EXACT
        self.beat()

    def play(self, seed: int | None, actions: list[list[int]], checksum: int) -> bool:
        """With a seed, from the start; False if the steps before the last do not lead where they once did."""
        if seed is not None:
            # For the tasks that draw from these, and not from a generator of their own.
            random.seed(seed)
            np.random.seed(seed)
            self.call(self.simulator.reset, seed)
        for number, joint in enumerate(actions, start=1):
            if seed is not None and not self._can_repeat(joint, checksum if number == len(actions) else None):
                return False
            self.call(self.simulator.step, joint)
        return True

    def _can_repeat(self, joint: list[int], checksum: int | None) -> bool:
        mask = self.report.action_mask
        legal = (mask[range(len(joint)), joint] > 0) | ~mask.any(axis=1)
        return legal.all() and not self.is_over and checksum in (None, self.row[CHECKSUM])

    @property
    def is_over(self) -> bool:
        return bool(self.report.terminated[0] or self.report.truncated[0])


def episode_length(player: Player) -> int:
    """The step at which the task cuts its episodes off, as random play and its own attributes show it."""
    stated, rng, ends = (
        player.simulator.sizes.episode_length,
        np.random.default_rng(0),
        list[tuple[int, bool]](),
    )
    if stated and stated > _LONGEST_TRIAL:
        return stated
    while len(ends) < _TRIAL_EPISODES and (len(ends) < 2 or sum(age for age, _ in ends) < _TRIAL_STEPS):
        player.play(len(ends), [], 0)
        age = 0
        while not player.is_over:
            if age == _LONGEST_TRIAL:
                raise Refusal(f"An episode did not end in {age:,} steps. Set env.horizon, to cut it off.")
            mask = player.report.action_mask
            player.play(None, [(mask * (1 + rng.random(mask.shape))).argmax(axis=1).tolist()], 0)
            age += 1
        ends.append((age, bool(player.report.truncated[0])))
        if stated and ends[-1] == (stated, True):
            return stated
    longest, cuts = max(age for age, _ in ends), [age for age, cut in ends if cut]
    if len(cuts) > 1 and set(cuts) == {longest}:
        return longest
    return stated if stated and stated >= longest else max(_USUAL_LIMIT, 2 * longest)


class Worker:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.players, self.last_beat = connection, dict[int, Player](), time.monotonic()
        self.task = json.loads(connection.recv_bytes())
        sys.path[:] = self.task["path"]

    def beat(self) -> None:
        """The time limit is for one call of a simulator, however many a message asks for."""
        if (now := time.monotonic()) > self.last_beat + self.task["timeout"] / 10:
            self.connection.send_bytes(ALIVE)
            self.last_beat = now

    def player(self, slot: int) -> Player:
        if slot not in self.players:
            module, name = _KINDS[self.task["kind"]].split(":")
            cls = getattr(importlib.import_module(f"jaxdsa.simulators.{module}"), name)
            self.players[slot] = Player(cls(self.task["name"], json.loads(self.task["options"])), self.beat)
            if len(self.players) == 1:  # the imports are done, and with them the time allowed for starting
                self.connection.send_bytes(ALIVE)
        return self.players[slot]

    def measure(self, horizon: int | None) -> bytes:
        try:
            sizes = self.player(0).simulator.sizes
            _check_limits(sizes)
            # A game is too dear to play only to learn what it states.
            if not horizon and self.task["kind"] != "smac":
                horizon = episode_length(self.player(0))
        except Refusal as refusal:
            return REFUSED + str(refusal).encode()
        except Exception as error:  # the task's code can raise anything
            return REFUSED + f"{type(error).__name__}: {error}".encode()
        return ANSWER + json.dumps(sizes._replace(episode_length=horizon or sizes.episode_length)).encode()

    def play(self, width: int, jobs: list[list]) -> bytes:
        rows = np.zeros((len(jobs), width), np.float32)
        for row, (slot, *job) in zip(rows, jobs, strict=True):
            try:
                player = self.player(slot)
                if not player.play(*job):
                    row[LOST] = 1
                    continue
                if not np.isfinite(player.row).all():
                    raise ValueError("The task gave an observation, a state or a reward that is not finite.")
                row[:] = player.row
            except Exception:
                self.connection.send_bytes(FAILED + traceback.format_exc().encode())
                self.close(slot)
                row[LOST] = 1
        return ANSWER + rows.tobytes()

    def close(self, slot: int) -> None:
        with contextlib.suppress(Exception):  # it may be broken, or never have been built
            self.players.pop(slot).simulator.close()

    def serve(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):  # its owner has gone
            while True:
                verb, *arguments = json.loads(self.connection.recv_bytes())
                self.last_beat = time.monotonic()
                self.connection.send_bytes((self.play if verb == "play" else self.measure)(*arguments))
        for slot in list(self.players):
            self.close(slot)


def _check_limits(sizes: Sizes) -> None:
    for what, size, most in (
        ("agents", sizes.n_agents, protocol.MAX_AGENTS),
        ("actions for an agent", sizes.n_actions, protocol.MAX_ACTIONS),
        ("numbers in an observation or the state", max(sizes.n_inputs, sizes.n_state), protocol.MAX_INPUTS),
    ):
        if size > most:
            raise Refusal(f"It has {size:,} {what}, and the limit is {most:,}.")


if __name__ == "__main__":
    Worker(Connection(int(sys.argv[1]))).serve()
