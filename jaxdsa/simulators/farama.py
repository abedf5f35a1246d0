"""PettingZoo's parallel environments and Gymnasium's, which describe their agents by the same spaces."""

import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from jaxdsa.simulators.protocol import Refusal, Report, Simulator, Sizes

_MASK = "action_mask"


class Agent:
    """One agent's spaces, as a flat observation and actions that count from 0."""

    def __init__(self, name: Any, observations: spaces.Space, actions: spaces.Space) -> None:
        parts = observations.spaces if isinstance(observations, spaces.Dict) else {}
        self.actions, self.masked = actions, _MASK in parts
        if self.masked:
            observations = spaces.Dict({key: each for key, each in parts.items() if key != _MASK})
        if not observations.is_np_flattenable:
            raise Refusal(f"{name} observes {observations!r:.80}, which has no fixed size.")
        self.observations, self.n_inputs = observations, spaces.flatdim(observations)
        self.plain = isinstance(observations, spaces.Box)
        if isinstance(actions, spaces.Discrete):
            self.choices: tuple[int, ...] = (int(actions.n),)
        elif isinstance(actions, spaces.MultiDiscrete):
            self.choices = tuple(actions.nvec.ravel().tolist())
        elif isinstance(actions, spaces.MultiBinary):
            self.choices = (2,) * math.prod(actions.shape)
        else:
            kind = "a continuous action space" if isinstance(actions, spaces.Box) else "the action space"
            raise Refusal(
                f"{name} has {kind} {actions!r:.80}. Every learner here chooses among a finite number of "
                "actions. Use the task's discrete form, if it has one."
            )
        self.n_actions = math.prod(self.choices)

    def action(self, number: int) -> Any:
        space: Any = self.actions
        if len(space.shape) == 0:
            return int(space.start) + number
        digits = np.reshape(np.unravel_index(number, self.choices), space.shape)
        return (digits + getattr(space, "start", 0)).astype(space.dtype)

    def show(self, index: int, observation: Any, mask: Any, report: Report) -> None:
        """`mask` is the one in its info, if any."""
        flat = np.ravel(observation) if self.plain else spaces.flatten(self.observations, observation)
        report.obs[index, : self.n_inputs] = flat
        mask = observation[_MASK] if self.masked else mask
        if isinstance(mask, tuple) and len(self.choices) > 1:  # one for each part of the action
            mask = math.prod(np.ix_(*mask)).ravel()  # type: ignore[union-attr]
        report.action_mask[index, : self.n_actions] = 1 if mask is None else mask
        report.alive[index] = 1


def _sizes(agents: Sequence[Agent], n_state: int, limit: Any) -> Sizes:
    most = (max(getattr(agent, name) for agent in agents) for name in ("n_actions", "n_inputs"))
    return Sizes(len(agents), *most, n_state, limit)  # type: ignore[call-arg]


def _stated_limit(env: Any, *names: str) -> int | None:
    limits = (getattr(env, name, None) for name in names)
    return next((int(limit) for limit in limits if isinstance(limit, int | np.integer) and limit > 0), None)


class PettingZoo(Simulator):
    def __init__(self, task: str, options: Mapping[str, Any]) -> None:
        module = importlib.import_module(task)
        if not hasattr(module, "parallel_env"):
            raise Refusal(f"{task} has no parallel_env. Agents here act at the same time, and not in turns.")
        self.env = env = module.parallel_env(**options)
        env.reset(seed=0)  # some tasks have no agents and no state before that
        self.names = list(env.possible_agents)
        self.agents = [
            Agent(name, env.observation_space(name), env.action_space(name)) for name in self.names
        ]
        try:
            n_state = np.size(env.state())
        except (NotImplementedError, AttributeError):
            n_state = 0
        limit = _stated_limit(getattr(env, "unwrapped", env), "max_cycles", "max_steps")
        self.sizes = _sizes(self.agents, n_state, limit)

    def reset(self, seed: int, report: Report) -> None:
        observations, infos = self.env.reset(seed=seed)
        self._show(observations, infos, set(self.env.agents), report)

    def step(self, actions: list[int], report: Report) -> None:
        acting = zip(self.names, self.agents, actions, strict=True)
        chosen = {name: agent.action(action) for name, agent, action in acting if name in self.present}
        observations, rewards, terminations, truncations, infos = self.env.step(chosen)
        report.reward[:] = [rewards.get(name, 0) for name in self.names]
        ended = {name for name, flag in terminations.items() if flag}
        cut = {name for name, flag in truncations.items() if flag} - ended
        present = set(self.env.agents) - ended - cut
        if not present:  # learners bootstrap from the last observations of those whose time ran out
            report.truncated[0], report.terminated[0] = bool(cut), not cut
        self._show(observations, infos, present or cut, report)

    def _show(self, observations: Mapping, infos: Mapping, present: set, report: Report) -> None:
        self.present = present
        for index, (name, agent) in enumerate(zip(self.names, self.agents, strict=True)):
            if name in present and name in observations:
                agent.show(index, observations[name], infos.get(name, {}).get(_MASK), report)
        if self.sizes.n_state:
            report.state[:] = np.ravel(self.env.state())

    def close(self) -> None:
        self.env.close()


class Gymnasium(Simulator):
    """A tuple of action spaces is a team, and any other space one agent."""

    def __init__(self, task: str, options: Mapping[str, Any]) -> None:
        # The checker would refuse a list of rewards.
        self.env = env = gymnasium.make(task, **{"disable_env_checker": True, **options})
        self.team = isinstance(env.action_space, spaces.Tuple)
        seen: Any = env.observation_space
        actions: Any = env.action_space if self.team else [env.action_space]
        self.own_views = self.team and isinstance(seen, spaces.Tuple) and len(seen) == len(actions)
        views = seen if self.own_views else [seen] * len(actions)
        self.agents = [Agent(f"Agent {i}", *each) for i, each in enumerate(zip(views, actions, strict=True))]
        # A task that counts its own steps, as Foraging and the warehouse do, reports the limit as an end.
        self.own_limit = _stated_limit(env.unwrapped, "_max_episode_steps", "max_episode_steps", "max_steps")
        limits = self.own_limit, _stated_limit(env.spec, "max_episode_steps")
        self.sizes = _sizes(self.agents, 0, min(filter(None, limits), default=None))

    def reset(self, seed: int, report: Report) -> None:
        self.age = 0
        observation, info = self.env.reset(seed=seed)
        self._show(observation, info, report)

    def step(self, actions: list[int], report: Report) -> None:
        chosen = tuple(agent.action(action) for agent, action in zip(self.agents, actions, strict=True))
        observation, reward, terminated, truncated, info = self.env.step(chosen if self.team else chosen[0])
        self.age += 1
        report.reward[:] = reward
        terminated, truncated = _of_all(terminated), _of_all(truncated)
        if terminated and not truncated and self.age == self.own_limit:
            terminated, truncated = False, True
        report.terminated[0], report.truncated[0] = terminated, truncated and not terminated
        self._show(observation, info, report)

    def _show(self, observation: Any, info: Mapping, report: Report) -> None:
        masks = info.get(_MASK) if isinstance(info, Mapping) else None
        for index, agent in enumerate(self.agents):
            mask = masks[index] if self.team and masks is not None else masks
            agent.show(index, observation[index] if self.own_views else observation, mask, report)

    def close(self) -> None:
        self.env.close()


def _of_all(flags: Any) -> bool:
    return flags if isinstance(flags, bool) else bool(np.all(flags))
