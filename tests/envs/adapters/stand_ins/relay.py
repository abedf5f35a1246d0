"""A PettingZoo task and a Gymnasium task with every feature that the adapters must handle."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Relay(ParallelEnv):
    """Each agent is paid for naming its cue. `short` has two actions, which count from 5, and leaves early.

    If `long` plays action 3 in the third step, the task does what `fault` says.
    """

    metadata = {"name": "relay"}
    possible_agents = ["long", "short"]

    def __init__(self, Steps=6, fault=None, continuous=False, seeded=True, log=None):
        self.steps, self.fault, self.continuous, self.seeded, self.log = Steps, fault, continuous, seeded, log

    def observation_space(self, agent):
        if agent == "short":
            return spaces.Discrete(2)
        return spaces.Dict({"observation": spaces.Box(0, 1e4, (2, 2)), "action_mask": spaces.MultiBinary(4)})

    def action_space(self, agent):
        if self.continuous:
            return spaces.Box(-1, 1)
        return spaces.Discrete(2, start=5) if agent == "short" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed if self.seeded else None), 0
        self.agents = list(self.possible_agents)
        return self.observe(), {}

    def observe(self):
        self.cues, tag = self.rng.integers(2, size=2), self.rng.random()
        seen = np.array([[1_000 * self.cues[0], self.time], [tag, 7]], np.float32)
        mask = np.array([1, 1, 0, self.time == 2 and self.fault is not None], np.int8)
        both = {"long": {"observation": seen, "action_mask": mask}, "short": self.cues[1]}
        return {agent: both[agent] for agent in self.agents}

    def step(self, actions):
        assert (
            actions.keys() == set(self.agents) and actions["long"] != 2 and actions.get("short", 5) in (5, 6)
        )
        if self.log:
            with Path(self.log).open("a") as file:
                file.write(".")
        if actions["long"] == 3:
            {"die": lambda: os._exit(3), "hang": lambda: time.sleep(600), "raise": lambda: 1 / 0}[
                self.fault
            ]()
        right = {"long": self.cues[0], "short": 5 + self.cues[1]}
        rewards = {agent: float(action == right[agent]) for agent, action in actions.items()}
        self.time += 1
        ended = {agent: agent == "short" and self.time == 4 for agent in actions}
        cut = dict.fromkeys(actions, self.time == self.steps)
        observations = self.observe()
        self.agents = [agent for agent in actions if not ended[agent] and not cut[agent]]
        return observations, rewards, ended, cut, {}

    def state(self):
        return np.array([*self.cues, self.time])


parallel_env = Relay


class Pair(gymnasium.Env):
    """Counts its own steps, and reports the limit as a termination. Two 1s from agent 0 do terminate."""

    action_space = spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.Discrete(3)])
    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,)), spaces.Box(0, 9, (2,))])
    _max_episode_steps = 5

    def reset(self, seed=None, options=None):
        self.time = 0
        return (np.zeros(1), np.zeros(2)), {}

    def step(self, actions):
        self.time += 1
        over = self.time == 5 or bool(actions[0].all())
        return (np.full(1, self.time), 1.0 * actions[0]), [1, actions[1]], over, False, {}


gymnasium.register("Pair-v0", Pair)
