"""Push-box: a box that moves only when both agents push it the same way."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.grid.task import GOAL_REWARD, MOVES, Fact, GoalTask, area, cells, manhattan, pick_cell

_MARGIN = 4  # a new box lies in rows and columns 4 to size - 4


class World(NamedTuple):
    agents: Array
    box: Array


class PushBox(GoalTask):
    """Both agents push a box to the edge of the grid. At full size without shaping, a new one follows."""

    size: int = 15

    n_actions: ClassVar[int] = 5

    @property
    def one_box(self) -> bool:
        return self.reduced or self.shaping

    def new_box(self, uniform: Array, agents: Array) -> Array:
        grid = np.indices((self.size, self.size)).transpose(1, 2, 0)
        inner = ((grid >= _MARGIN) & (grid <= self.size - _MARGIN)).all(axis=-1)
        return pick_cell(uniform, inner & (grid != agents[:, None, None]).any(axis=-1).all(axis=0))

    def begin(self, uniform: Array) -> World:
        agents = jnp.ones((2, 2), jnp.int32)
        centre = jnp.full(2, self.size // 2, jnp.int32)
        return World(agents, centre if self.one_box else self.new_box(uniform, agents))

    def advance(
        self, uniform: Array, world: World, actions: Array, time: Array
    ) -> tuple[World, Array, Array]:
        moves = jnp.asarray(MOVES)[actions]
        targets = jnp.clip(world.agents + moves, 1, self.size - 2)
        pushed = (actions[0] == actions[1]) & (targets == world.box).all()
        box = world.box + pushed * moves[0]
        agents = jnp.where((targets == box).all(axis=1, keepdims=True), world.agents, targets)
        scored = ((box == 0) | (box == self.size - 1)).any()
        if not self.one_box:
            box = jnp.where(scored, self.new_box(uniform, agents), box)
        return World(agents, box), jnp.float32(GOAL_REWARD) * scored, scored & self.one_box

    def distance(self, world: World) -> Array:
        """The agents get above the box and push it down."""
        return manhattan(world.agents, world.box + MOVES[0]).sum() + 3 * (self.size - 1 - world.box[0])

    def facts(self) -> list[Fact]:
        return [
            *self.cell_facts(0, "agent 0"),
            *self.cell_facts(1, "agent 1"),
            *self.cell_facts(2, "the box"),
        ]

    def numbers(self, world: World) -> Array:
        return jnp.concatenate([world.agents.ravel(), world.box])

    def shapes(self, world: World) -> dict[str, Array]:
        n = self.size
        edges = [area(0, 0, 1, n), area(n - 1, 0, 1, n), area(0, 0, n, 1), area(0, n - 1, n, 1)]
        return {"goal": jnp.concatenate(edges), "box": cells(world.box)}
