"""Replay against a plain list of what the agents saw and did."""

import functools

import jax
import numpy as np
import pytest

from jaxdsa import make_env, make_method
from jaxdsa.methods.buffer import BatchShape
from jaxdsa.methods.parts.replay import REPLAYS
from jaxdsa.methods.protocol import Clock
from tests.probes import KEY, Counter, at, quick, rollouts

N_ENVS, ROLLOUT, ROLLOUTS, CAPACITY = 3, 4, 9, 17
WINDOW, BURN_IN, DRAWS = 3, 2, 700
ENVS = {
    "terminating": Counter(episode_length=5, end_chance=0.25),
    "dsa": make_env("dsa", n_agents=2, n_channels=4, history=3, episode_length=7, pu_sensing=True),
}
CASES = [("terminating", "uniform"), ("dsa", "uniform"), ("dsa", "prioritized")]


@functools.cache
def history(name, rule):
    """After each rollout: a list for each environment of (view, what led to it), then two sampled batches."""
    env, replay, clock = ENVS[name], REPLAYS[rule](), Clock(0, 1)
    method = make_method("random", env, n_envs=N_ENVS, rollout_length=ROLLOUT)

    def add(memory, trajectory):
        memory = replay.add(memory, trajectory, trajectory.reward)
        windows = replay.sample(KEY, env, memory, BatchShape(DRAWS, WINDOW, BURN_IN), clock)
        return memory, (trajectory, windows, replay.sample(KEY, env, memory, BatchShape(200, None, 0), clock))

    @quick
    def run():
        _, trajectories = rollouts(KEY, env, method, ROLLOUTS)
        return jax.lax.scan(add, replay.init(env, N_ENVS, CAPACITY, env.n_agents), trajectories)[1]

    played, lists, stages = jax.device_get(run()), [[] for _ in range(N_ENVS)], []
    for index in range(ROLLOUTS):
        trajectory, windows, episodes = at(played, index)
        for time, index_of_env in np.ndindex(ROLLOUT, N_ENVS):
            step = at(trajectory._replace(first_memory=None), time, index_of_env)
            if step.view.age == 0:
                lists[index_of_env].append((frozen(step.view), None))
            outcome = frozen((step.actions, step.reward, step.terminated))
            lists[index_of_env].append((frozen(step.last_successors), outcome))
        stages.append(([list(rows) for rows in lists], windows, episodes))
    assert min(map(len, lists)) > 2 * CAPACITY
    return stages


def frozen(tree):
    return b"".join(leaf.tobytes() for leaf in jax.tree.leaves(tree))


def transitions(rows, start, length):
    """(before, outcome, after) from `start` on, or None between episodes and past the end."""
    return tuple(
        (rows[index - 1][0], *rows[index][::-1]) if index < len(rows) and rows[index][1] else None
        for index in range(start + 1, start + length + 1)
    )


def sequences(batch, burn_in=0):
    """Each sampled sequence, as its burn-in views and its transitions."""
    view_leaves = jax.tree.leaves(batch.views)
    for column in range(batch.valid.shape[1]):
        views = [
            b"".join(leaf[row, column].tobytes() for leaf in view_leaves)
            for row in range(len(view_leaves[0]))
        ]
        outcomes = zip(*(leaf[:, column] for leaf in batch[1:5]), strict=True)
        yield (
            tuple(views[:burn_in]),
            tuple(
                (views[index], frozen(outcome), views[index + 1]) if valid else None
                for index, (*outcome, valid) in enumerate(outcomes, burn_in)
            ),
        )


@pytest.mark.parametrize(("name", "rule"), CASES)
def test_the_windows_are_exactly_those_that_the_ring_still_holds(name, rule):
    needed_before = BURN_IN + ENVS[name].records_per_scene - 1
    for lists, batch, _ in history(name, rule):
        expected = {}
        for rows in lists:
            oldest = len(rows) - CAPACITY + needed_before if len(rows) > CAPACITY else 0
            for start in range(oldest, len(rows) - 1):
                before = tuple(view for view, _ in rows[max(start - BURN_IN, 0) : start])
                expected.setdefault(transitions(rows, start, WINDOW), []).append(before)
        found = set(sequences(batch, BURN_IN))
        assert {steps for _, steps in found} == set(expected)
        for burn_in, steps in found:
            assert any(burn_in[BURN_IN - len(before) :] == before for before in expected[steps])


@pytest.mark.parametrize(("name", "rule"), CASES)
def test_the_episodes_are_exactly_those_whose_start_the_ring_still_holds(name, rule):
    limit = ENVS[name].episode_length
    for lists, _, batch in history(name, rule):
        expected = set()
        for rows in lists:
            for start in range(max(len(rows) - CAPACITY, 0), len(rows)):
                if rows[start][1] is None:
                    steps = transitions(rows, start, limit + 1)
                    length = steps.index(None)
                    expected.add(steps[:length] + (None,) * (limit - length))
        assert {steps for _, steps in sequences(batch)} == expected
