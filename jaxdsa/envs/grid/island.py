"""Island: treasures to collect, and a beast that only two agents together can kill."""

import itertools
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.grid.task import MOVES, Fact, GridTask, State, cells, pick_cell

_ATTACK = 5
_AGENT_ENERGY, _BEAST_ENERGY = 10, 8
_TREASURE_REWARD, _BEAST_REWARD = 10.0, 300.0


class World(NamedTuple):
    agents: Array
    energy: Array  # [2]
    beast: Array
    beast_energy: Array
    taken: Array  # bool [9]


class Island(GridTask):
    """Nine treasures pay 10 each and a wandering beast 300. The episode ends when an agent dies."""

    n_actions: ClassVar[int] = 6
    table_metrics: ClassVar[tuple[str, ...]] = ("return", "beast_killed", "treasures")
    episode_metrics: ClassVar[tuple[str, ...]] = ("beast_killed", "treasures", "length")
    units: ClassVar[dict[str, str]] = {"beast_killed": "share of episodes", "length": "steps"}

    @property
    def treasures(self) -> np.ndarray:
        lines = self.size // 5, self.size // 2, 4 * self.size // 5
        return np.array(list(itertools.product(lines, lines)), np.int32)

    def begin(self, uniform: Array) -> World:
        away = np.indices((self.size, self.size)).max(axis=0) >= 2
        return World(
            agents=jnp.zeros((2, 2), jnp.int32),
            energy=jnp.full(2, _AGENT_ENERGY, jnp.int32),
            beast=pick_cell(uniform, jnp.asarray(away)),
            beast_energy=jnp.int32(_BEAST_ENERGY),
            taken=jnp.zeros(9, bool),
        )

    def advance(
        self, uniform: Array, world: World, actions: Array, time: Array
    ) -> tuple[World, Array, Array]:
        def near(agents: Array) -> Array:
            return (jnp.abs(agents - world.beast) <= 1).all(axis=1)

        def moved(cell: Array, action: Array) -> Array:
            return jnp.clip(cell + jnp.asarray(MOVES)[action], 0, self.size - 1)

        lived = world.beast_energy > 0
        rested = jnp.minimum(world.beast_energy + (lived & (time % 5 == 0)), _BEAST_ENERGY)
        attackers = jnp.sum(near(world.agents) & (actions == _ATTACK), dtype=jnp.int32)
        beast_energy = jnp.maximum(rested - attackers**2, 0)  # 1 from one attacker, 4 from two
        lives = beast_energy > 0

        agents = moved(world.agents, actions)
        drained = near(agents) & lives
        energy = jnp.maximum(world.energy - drained * (2 - drained.all().astype(jnp.int32)), 0)
        beast = jnp.where(lives, moved(world.beast, (5 * uniform).astype(jnp.int32)), world.beast)

        found = ((agents[:, None] == self.treasures).all(axis=-1) & (energy > 0)[:, None]).any(axis=0)
        reward = _TREASURE_REWARD * jnp.sum(found & ~world.taken) + _BEAST_REWARD * (lived & ~lives)
        after = World(agents, energy, beast, beast_energy, world.taken | found)
        return after, reward.astype(jnp.float32), (energy == 0).any()

    def measure(self, state: State) -> dict[str, Array]:
        return {
            "beast_killed": (state.world.beast_energy == 0).astype(jnp.float32),
            "treasures": state.world.taken.sum(dtype=jnp.float32),
        }

    def facts(self) -> list[Fact]:
        def agent(i: int) -> list[Fact]:
            return [*self.cell_facts(i, f"agent {i}"), Fact(_AGENT_ENERGY + 1, i, f"agent {i}'s energy")]

        taken = [Fact(1, 3, f"treasure {number} is taken") for number in range(9)]
        return [*agent(0), *agent(1), *self.cell_facts(2, "the beast"), *taken, Fact(1, 2, "the beast lives")]

    def numbers(self, world: World) -> Array:
        agents = jnp.column_stack([world.agents, world.energy]).ravel()
        return jnp.concatenate([agents, world.beast, world.taken, world.beast_energy[None] > 0])

    def shapes(self, world: World) -> dict[str, Array]:
        return {
            "treasures": cells(self.treasures, ~world.taken),
            "beast": cells(world.beast, world.beast_energy > 0),
        }

    def exact_values(self) -> dict[str, dict[str, float]]:
        return (
            {"Upper bound": {"return": 9 * _TREASURE_REWARD + _BEAST_REWARD}} if type(self) is Island else {}
        )
