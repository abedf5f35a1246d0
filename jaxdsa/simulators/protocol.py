"""What a simulator is to a worker, and the row of floats in which it reports a step."""

from typing import Any, NamedTuple

import numpy as np

MAX_INPUTS, MAX_ACTIONS, MAX_AGENTS = 100_000, 10_000, 10_000


class Refusal(Exception):
    """The task cannot be used, for the reason in the message."""


class Sizes(NamedTuple):
    n_agents: int
    n_actions: int
    n_inputs: int
    n_state: int  # 0 if the simulator has no state, and the agents' observations stand in for one
    episode_length: int | None  # None while it is not known


class Report(NamedTuple):
    """Views into rows [..., width], of NumPy or JAX."""

    ticket: Any  # [2]: names the simulator that stands at this step
    checksum: Any  # of the scene, by which a replayed episode is recognised
    lost: Any
    terminated: Any
    truncated: Any
    won: Any
    reward: Any
    alive: Any
    action_mask: Any
    obs: Any
    state: Any


TICKET, CHECKSUM, LOST, WON, HEADER = slice(0, 2), 2, 3, 6, 7
EXACT = 2**24  # whole numbers below this survive as float32


def _shapes(sizes: Sizes) -> list[tuple[int, ...]]:
    n = sizes.n_agents
    return [(n,), (n,), (n, sizes.n_actions), (n, sizes.n_inputs), (sizes.n_state,)]


def row_width(sizes: Sizes) -> int:
    return HEADER + sum(int(np.prod(shape)) for shape in _shapes(sizes))


def split_row(row: Any, sizes: Sizes) -> Report:
    parts, start = [row[TICKET], *(row[index : index + 1] for index in range(CHECKSUM, HEADER))], HEADER
    for shape in _shapes(sizes):
        stop = start + int(np.prod(shape))
        parts.append(row[start:stop].reshape(shape))
        start = stop
    return Report(*parts)


class Simulator:
    """One episode at a time. `reset` and `step` fill in `report`, which they find all zero."""

    sizes: Sizes

    def reset(self, seed: int, report: Report) -> None:
        raise NotImplementedError

    def step(self, actions: list[int], report: Report) -> None:
        """Every action is legal by the last report."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
