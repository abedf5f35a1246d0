"""A run without its seed, as pure functions that serve single runs and populations alike."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.methods.sizing import for_budget
from jaxdsa.settings import as_arrays
from jaxdsa.training import budget, cost_limit, loop, population, result
from jaxdsa.training.evaluation import EVAL_EPISODES, Evaluation, play_all
from jaxdsa.training.numerics import key_of
from jaxdsa.training.population import Population

# Jitted, so that sizing a job and compiling it share one trace.
_init = jax.jit(loop.init, static_argnums=(3, 4, 5))
_init_population = jax.jit(population.init, static_argnums=(3, 4, 5, 6))
_step, _step_population = jax.jit(loop.step), jax.jit(population.step)


@dataclasses.dataclass(frozen=True)
class Job:
    env: Env
    method: Method
    steps: int
    eval_episodes: int = EVAL_EPISODES
    pbt: Population | None = None
    eval_points: int = 0
    warm_start: bool = False  # each run is given a policy to start from

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", for_budget(self.method, self.env, self.steps))

    @property
    def n_updates(self) -> int:
        return budget.count_updates(self.method, self.steps)

    @property
    def steps_taken(self) -> int:
        """By all members, if the job is a population."""
        return self.n_updates * budget.steps_per_update(self.method) * (self.pbt.size if self.pbt else 1)

    @property
    def choosing_steps(self) -> int:
        """Played after training, to pick a population's winner and to make it keep a cost limit."""
        ranking = self.pbt.size * self.pbt.episodes if self.pbt else 0
        limiting = (
            0 if self.method.deployed_cost_limit is None else cost_limit.EPISODES * (1 + cost_limit.HALVINGS)
        )
        return (ranking + limiting) * self.env.episode_length

    def check(self) -> None:
        """Raise ConfigError if the budget does not suit the method, the task or the population."""
        self.env.check_budget(self.n_updates * budget.steps_per_update(self.method))
        if self.method.n_envs * self.env.episode_length > budget.MAX_STEPS:
            raise ConfigError(
                f"n_envs × episode_length is over the limit of {budget.MAX_STEPS:,}. Lower one."
            )
        budget.evaluated_points(self.n_updates, self.eval_points)
        if self.pbt:
            self.pbt.check_budget(self.n_updates)

    @functools.cached_property
    def numbers(self) -> tuple[Env, Method]:
        """The task and the method, with arrays as leaves."""
        return as_arrays((self.env, self.method))

    def shape(self) -> Hashable:
        """Jobs of equal shape differ only in their numbers, and share a compiled program."""
        leaves, structure = jax.tree.flatten(self.numbers)
        types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        return (
            structure,
            types,
            self.n_updates,
            self.eval_episodes,
            self.pbt,
            self.eval_points,
            self.warm_start,
        )

    def init(self, seed: Array, numbers: tuple[Env, Method], start_from: Policy | None = None) -> Any:
        options = self.eval_episodes, self.eval_points, start_from
        if self.pbt:
            return _init_population(key_of(seed), *numbers, self.steps, self.pbt, *options)
        return _init(key_of(seed), *numbers, self.steps, *options)

    def blank_state(self) -> Any:
        """The shapes and types of a run's state. Nothing is computed."""
        return jax.eval_shape(self.init, np.uint32(0), self.numbers, self.blank_start())

    def blank_start(self) -> Policy | None:
        return policy_template(self) if self.warm_start else None

    def step(self, state: Any) -> Any:
        return _step_population(state) if self.pbt else _step(state)

    def conclude(self, state: Any) -> tuple[result.Result, Evaluation]:
        return (population if self.pbt else result).conclude(state, self.eval_episodes)

    def curves(self, state: Any) -> dict[str, Array]:
        return (population if self.pbt else result).curves(state)

    def trace(self) -> None:
        """Run all of the job's Python code, and compute nothing."""
        jax.eval_shape(lambda state: play_all(self.conclude(self.step(state))[1]), self.blank_state())


def policy_template(job: Job) -> Policy:
    """The shapes and types of the job's policy."""
    return jax.eval_shape(
        lambda state: state.policy, dataclasses.replace(job, pbt=None, warm_start=False).blank_state()
    )
