"""Any task as a PettingZoo parallel environment, so that other libraries can train on it."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Env, TimeStep, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.settings import as_arrays

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This wrapper needs PettingZoo: pip install pettingzoo") from error

_LAST_STEP = 2**31 - 1


@jax.jit
def _reset(env: Env, step: Array, bits: Array) -> tuple[Any, TimeStep]:
    return env.at_step(step).reset(jax.random.wrap_key_data(bits, impl="threefry2x32"))


@jax.jit
def _step(env: Env, step: Array, bits: Array, state: Any, actions: Array) -> tuple[Any, TimeStep]:
    return env.at_step(step).step(jax.random.wrap_key_data(bits, impl="threefry2x32"), state, actions)


class PettingZooEnv(ParallelEnv):
    """With `team_reward`, every agent is paid the team's mean in place of its own reward.

    A dead agent stays among `agents` until the episode ends. Were it removed, it would miss the rewards
    that the task goes on paying it, and dying for the team would never pay.
    """

    render_mode = None

    def __init__(self, env: Env, team_reward: bool = False) -> None:
        if not isinstance(env, Env):
            raise ConfigError(f"PettingZooEnv takes a task, such as jaxdsa.make_env('dsa'), not {env!r}.")
        self.task, self.team_reward = env, team_reward
        self.metadata = {"name": f"jaxdsa_{type(env).__name__}", "render_modes": []}
        self.possible_agents = [f"agent_{index}" for index in range(env.n_agents)]
        self.agents: list[str] = []
        blank = blank_time_step(env)
        self.observation_spaces = {agent: _box(blank.obs.shape[1:]) for agent in self.possible_agents}
        self.action_spaces: dict[str, spaces.Space] = {
            agent: spaces.Discrete(env.n_actions) for agent in self.possible_agents
        }
        self.state_space = _box(blank.global_state.shape)

        self._numbers = jax.device_put(as_arrays(env))
        self._random = np.random.default_rng()
        self._steps, self._earned = 0, 0.0
        self._state: Any = None
        self._ts: Any = None

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """A seed starts a new run: it fixes all later episodes, and rewinds a task that changes over time."""
        if seed is not None:
            self._random, self._steps = np.random.default_rng(seed), 0
        self._advance(_reset)
        self.agents, self._earned = list(self.possible_agents), 0.0
        return self._observations(), self._infos(np.zeros(len(self.agents), bool))

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise ConfigError("No episode is under way. Call reset() first.")
        chosen, mask = self._joint_action(actions), self._ts.action_mask
        # Tasks need not define what a masked action does, and libraries that ignore masks do choose one.
        illegal = ~mask[np.arange(len(chosen)), chosen]
        self._advance(_step, self._state, np.where(illegal, mask.argmax(axis=1), chosen).astype(np.int32))
        ts = self._ts
        self._steps = min(self._steps + 1, _LAST_STEP)
        self._earned += float(np.mean(ts.reward - ts.extras.get("shaping", 0.0)))

        rewards = np.full_like(ts.reward, ts.reward.mean()) if self.team_reward else ts.reward
        # Libraries bootstrap through a truncation, so a termination on the last step must hide it.
        terminated, truncated = bool(ts.terminated), bool(ts.truncated and not ts.terminated)
        if terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict(zip(self.possible_agents, rewards.tolist(), strict=True)),
            dict.fromkeys(self.possible_agents, terminated),
            dict.fromkeys(self.possible_agents, truncated),
            self._infos(illegal),
        )

    def state(self) -> np.ndarray:
        if self._ts is None:
            raise ConfigError("There is no state yet. Call reset() first.")
        return np.array(self._ts.global_state)

    def _advance(self, function: Any, *arguments: Any) -> None:
        bits = self._random.integers(2**32, size=2, dtype=np.uint32)
        self._state, ts = function(self._numbers, np.int32(self._steps), bits, *arguments)
        self._ts = jax.tree.map(np.asarray, ts)

    def _joint_action(self, actions: Mapping[str, Any]) -> np.ndarray:
        """A dead agent may be left out, and then plays its legal action."""
        if strangers := [agent for agent in actions if agent not in self.action_spaces]:
            raise ConfigError(f"There is no agent {strangers[0]!r}. They are agent_0 to {self.agents[-1]}.")
        chosen = self._ts.action_mask.argmax(axis=1)
        for index, agent in enumerate(self.possible_agents):
            given = actions.get(agent)
            if given is None and not self._ts.alive[index]:
                continue
            action = np.asarray(given)
            if action.size != 1 or action.dtype.kind not in "iu" or not 0 <= action < self.task.n_actions:
                raise ConfigError(
                    f"{agent} needs an integer action from 0 to {self.task.n_actions - 1}, not {given!r}."
                )
            chosen[index] = action.item()
        return chosen

    def _observations(self) -> dict[str, np.ndarray]:
        return dict(zip(self.possible_agents, np.array(self._ts.obs), strict=True))

    def _infos(self, illegal: np.ndarray) -> dict[str, dict[str, Any]]:
        """Flat, and with the same keys in every step, since some libraries stack infos into arrays."""
        ts = self._ts
        own = {
            "action_mask": ts.action_mask.astype(np.int8),
            "alive": ts.alive.tolist(),
            "illegal_action": illegal.tolist(),
        }
        metrics = {f"metric_{name}" if name in own else name: float(x) for name, x in ts.metrics.items()}
        return {
            agent: {**metrics, "return": self._earned, **{name: rows[index] for name, rows in own.items()}}
            for index, agent in enumerate(self.possible_agents)
        }


def _box(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)
