"""Stands in for SMAC. It keeps that interface's rules, and writes down each one that a caller breaks."""

from pathlib import Path

import numpy as np

LIMIT = 6


class StarCraft2Env:
    """Two units. Action 6 hurts the enemy, 2 kills the unit, and 3 crashes the game."""

    def __init__(self, map_name, seed, log, crashes=False):
        self.n_agents, self.log, self.crashes = {"2m": 2}[map_name], Path(log), crashes
        self.rng, self.episodes, self.running, self.divisor = np.random.default_rng(seed), 0, False, 0

    def note(self, text):
        with self.log.open("a") as file:
            file.write(f"{text}\n")

    def get_env_info(self):
        return {"n_agents": 2, "n_actions": 7, "obs_shape": 2, "state_shape": 4, "episode_limit": LIMIT}

    def reset(self):
        if self.episodes == 0:
            self.note("broken: a second game" if self.running else "launch")
            self.running, self.divisor = True, self.divisor + 14
        self.time, self.enemy, self.alive, self.over = 0, 4, np.ones(2, bool), False
        return self.get_obs(), self.get_state()

    def step(self, actions):
        legal = self.get_avail_actions()
        if self.over or not all(type(a) is int and row[a] for a, row in zip(actions, legal, strict=True)):
            self.note(f"broken: {actions} played")
            raise AssertionError
        if self.crashes and 3 in actions:
            self.over = True
            return 0, True, {}
        damage = min(actions.count(6), self.enemy)
        self.time, self.enemy = self.time + 1, self.enemy - damage
        self.alive &= np.array(actions) != 2
        won = bool(self.enemy == 0 and self.alive.any())
        self.over = self.enemy == 0 or not self.alive.any() or self.time == LIMIT
        self.episodes += self.over
        info = {"battle_won": won, "dead_allies": int((~self.alive).sum()), "dead_enemies": self.enemy == 0}
        return 20 * (damage + 10 * won) / self.divisor, self.over, info

    def get_obs(self):
        return [np.array([self.enemy, self.time], np.float32) * alive for alive in self.alive]

    def get_state(self):
        return np.array([self.enemy, self.time, *self.alive], np.float32)

    def get_avail_actions(self):
        return [[int(not alive), *[int(alive)] * 6] for alive in self.alive]

    def close(self):
        if self.running:
            self.note("close")
