"""All that a run carries from one update to the next."""

from typing import Any, NamedTuple

import jax
from flax import struct
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.keys import unrolled
from jaxdsa.methods.protocol import Clock, Method, Policy
from jaxdsa.training.budget import (
    steps_per_update,
)
from jaxdsa.training.evaluation import EVAL_EPISODES
from jaxdsa.training.metrics import MetricSums
from jaxdsa.training.rollout import RolloutState


class Streams(NamedTuple):
    """A run's random streams. The task's is the same for every method."""

    task: Array
    method: Array
    evaluation: Array


class TrainState(struct.PyTreeNode):
    env: Env
    method: Method
    streams: Streams
    updates_done: Array
    envs: RolloutState
    memory: Any
    learner: Any
    windows: MetricSums  # one for each point of the curve
    last_quarter: MetricSums
    broken_rule: Array
    diagnostics: MetricSums | None  # as `windows`, for what `update` logs
    evaluations: Array | None  # [eval_points, metrics]
    n_updates: int = struct.field(pytree_node=False)  # how often to call `step`
    eval_episodes: int = struct.field(pytree_node=False, default=EVAL_EPISODES)
    logged: tuple[str, ...] = struct.field(pytree_node=False, default=())

    @property
    def clock(self) -> Clock:
        stride = steps_per_update(self.method)
        return Clock(self.updates_done * stride, self.n_updates * stride)

    @property
    def played(self) -> Env:
        """What training plays. `env` is what the policy is for."""
        return self.method.training_task(self.env, self.n_updates * steps_per_update(self.method))

    @property
    def policy(self) -> Policy:
        if self.played is self.env:
            memory = jax.tree.map(lambda leaf: leaf[0], self.memory)
        else:
            memory = self.method.begin(self.streams.method, self.env, self.clock.total)
        return Policy(self.method.params(self.learner), memory)


def streams(key: Array) -> Streams:
    return Streams(*jax.random.split(unrolled(key), 3))
