"""Tasks that are stepped on the host, in worker processes, from inside the compiled program."""

import dataclasses
import functools
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.adapters.outside import OutsideTask, require, with_one_legal
from jaxdsa.envs.protocol import TimeStep
from jaxdsa.errors import ConfigError
from jaxdsa.machine import cores
from jaxdsa.settings import NOT_A_SETTING, setting
from jaxdsa.simulators import pool
from jaxdsa.simulators.process import Task
from jaxdsa.simulators.protocol import LOST, Sizes, row_width, split_row

THREADS_A_CORE = 4  # the most devices that step such a task


class Episode(NamedTuple):
    """All that is needed to play it again, and the simulator's last report."""

    seed: Array
    actions: Array  # int32 [episode_length, N]
    age: Array
    over: Array
    earned: Array
    row: Array


class HostedTask(OutsideTask):
    timeout: float = setting(
        60.0, "Seconds after which a reset or a step counts as hung.", above=0, high=86_400, static=True
    )
    folder: str | None = dataclasses.field(default=None, metadata=NOT_A_SETTING, repr=False)

    kind: ClassVar[str]
    on_host: ClassVar[bool] = True
    table_metrics: ClassVar[tuple[str, ...]] = (*OutsideTask.table_metrics, "lost")
    episode_metrics: ClassVar[tuple[str, ...]] = (*OutsideTask.episode_metrics, "lost")
    lower_is_better: ClassVar[tuple[str, ...]] = ("lost",)
    units: ClassVar[dict[str, str]] = OutsideTask.units | {"lost": "share of episodes"}

    @property
    def name(self) -> str:
        return getattr(self, "task", None) or ""

    @property
    def _task(self) -> Task:
        return Task(self.kind, self.name, self.options.text, self.timeout, self.folder)

    @property
    def sizes(self) -> Sizes:
        return pool.measure(self._task, self.horizon)

    @property
    def n_agents(self) -> int:
        return self.sizes.n_agents

    @property
    def n_actions(self) -> int:
        return self.sizes.n_actions

    @property
    def episode_length(self) -> int:
        return self.sizes.episode_length or 0

    def completed(self, given: Mapping[str, Any]) -> Self:
        """Workers find a module where this process has, or else installed, or else in the current folder."""
        folder = None
        for name in self.named_modules(given):
            package = name.partition(".")[0]
            if file := getattr(sys.modules.get(name), "__file__", None):
                folder = str(Path(file).parents[name.count(".") + (Path(file).stem == "__init__")])
            elif package.isidentifier() and importlib.util.find_spec(package) is None:
                folder = os.getcwd()
        return dataclasses.replace(self, folder=folder)

    def check(self) -> None:
        _ = self.sizes

    def describe(self) -> str:
        return self.describe_sizes(self.name)

    def reset(self, key: Array) -> tuple[Episode, TimeStep]:
        return self.reset_if(key, True)

    def reset_if(self, key: Array, wanted: Array | bool) -> tuple[Episode, TimeStep]:
        episode = Episode(
            seed=jax.random.randint(key, (), 0, 2**31 - 1, jnp.int32),
            actions=jnp.zeros((self.episode_length, self.n_agents), jnp.int32),
            age=jnp.int32(0),
            over=~jnp.asarray(wanted),
            earned=jnp.float32(0),
            row=jnp.zeros(row_width(self.sizes), jnp.float32),
        )
        # If the reset fails, the first step finds that the episode cannot be played again, and ends it.
        return self._time_step(episode._replace(row=self._ask(episode)), jnp.bool_(False))

    def step(self, key: Array, state: Episode, actions: Array) -> tuple[Episode, TimeStep]:
        """Evaluation plays on after an episode's end. Such steps never reach the simulator."""
        age = jnp.minimum(state.age + 1, self.episode_length)
        state = state._replace(actions=state.actions.at[age - 1].set(actions), age=age)
        row = self._ask(state)
        lost = row[LOST] > 0
        # A lost episode is cut off by a step that repeats the last, so it teaches no false end or reward.
        state = state._replace(row=jnp.where(lost | state.over, state.row, row))
        return self._time_step(state, lost)

    def _ask(self, episode: Episode) -> Array:
        report = split_row(episode.row, self.sizes)
        head = jnp.hstack([~episode.over, episode.age, episode.seed], dtype=jnp.int32)
        held = jnp.concatenate([report.checksum, report.ticket]).astype(jnp.int32)
        play = functools.partial(_play, self._task, self.sizes, self.max_side_by_side)
        answer = jax.ShapeDtypeStruct(episode.row.shape, jnp.float32)
        request = jnp.concatenate([head, held, episode.actions.ravel()])
        return jax.pure_callback(play, answer, request, vmap_method="expand_dims")

    def _time_step(self, episode: Episode, lost: Array) -> tuple[Episode, TimeStep]:
        report = split_row(episode.row, self.sizes)
        terminated = report.terminated[0] > 0
        truncated = ~terminated & ((report.truncated[0] > 0) | lost | (episode.age == self.episode_length))
        earned = episode.earned + report.reward.sum()
        metrics = {"team_return": earned, "length": jnp.float32(episode.age), "win_rate": report.won[0]}
        metrics = {name: value for name, value in metrics.items() if name in self.episode_metrics}
        return episode._replace(over=episode.over | terminated | truncated, earned=earned), TimeStep(
            obs=report.obs,
            global_state=report.state if report.state.size else report.obs.ravel(),
            action_mask=with_one_legal(report.action_mask > 0),
            alive=report.alive > 0,
            reward=report.reward,
            terminated=terminated,
            truncated=truncated,
            metrics=metrics | {"lost": jnp.float32(lost)},
            weights=dict.fromkeys(("return", *metrics), jnp.float32(~lost)),
        )


def _play(task: Task, sizes: Sizes, most: int | None, requests: Any) -> np.ndarray:
    """Each device calls this from a thread of its own. A task that limits its episodes has only one."""
    requests = np.asarray(requests)
    workers = pool.pool_for(task, sizes, _cores(), 1 if most else THREADS_A_CORE * _cores())
    return workers.play(requests.reshape(-1, requests.shape[-1])).reshape(*requests.shape[:-1], -1)


_cores = functools.cache(cores)


class PettingZooTask(HostedTask):
    """A PettingZoo parallel environment, stepped in worker processes."""

    task: str | None = setting(None, "A module with parallel_env, such as mpe2.simple_spread_v4.")

    kind: ClassVar[str] = "pettingzoo"

    @classmethod
    def named_modules(cls, settings: Mapping[str, Any]) -> tuple[str, ...]:
        return (str(settings["task"]),) if settings.get("task") else ()

    def check(self) -> None:
        if not self.task:
            raise ConfigError("env=pettingzoo needs a module, as in env.task=mpe2.simple_spread_v4.")
        require("pettingzoo", "pettingzoo")
        super().check()


class GymnasiumTask(HostedTask):
    """A Gymnasium environment with a tuple of agents, or with one, stepped in worker processes."""

    task: str | None = setting(None, "Its id, as in lbforaging:Foraging-8x8-2p-2f-coop-v3.")

    kind: ClassVar[str] = "gymnasium"

    @classmethod
    def named_modules(cls, settings: Mapping[str, Any]) -> tuple[str, ...]:
        module, colon, _ = str(settings.get("task")).partition(":")
        return (module,) if colon else ()

    def check(self) -> None:
        if not self.task:
            raise ConfigError(
                "env=gymnasium needs an id, as in env.task=lbforaging:Foraging-8x8-2p-2f-coop-v3."
            )
        require("gymnasium", "gymnasium")
        super().check()


class SmacTask(HostedTask):
    """StarCraft II through SMAC, stepped in worker processes. It needs the game."""

    map: str = setting("2s3z", "One of SMAC's maps.")
    timeout = 300.0  # a reset may have to launch the game

    kind: ClassVar[str] = "smac"
    default_steps: ClassVar[int] = 2_000_000
    main_metric: ClassVar[str] = "win_rate"
    table_metrics: ClassVar[tuple[str, ...]] = ("win_rate", "return", "lost")
    episode_metrics: ClassVar[tuple[str, ...]] = ("win_rate", "length", "lost")
    units: ClassVar[dict[str, str]] = {"length": "steps", "lost": "share of episodes"}
    max_side_by_side: ClassVar[int | None] = 4

    @property
    def name(self) -> str:
        return self.map

    def describe(self) -> str:
        return self.describe_sizes(f"SMAC {self.map}")
