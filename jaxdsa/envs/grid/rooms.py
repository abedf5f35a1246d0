"""Pass and Secret-room: one agent stands on a switch so that the other can go through a door."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.grid.task import GOAL_REWARD, MOVES, Fact, GoalTask, area, cells, manhattan
from jaxdsa.settings import setting


class World(NamedTuple):
    agents: Array


class Room(NamedTuple):
    """A room right of the middle wall, by its rows. Its door spans `door_top` to `door_bottom`."""

    door_top: int
    door_bottom: int
    switch: int


class _Rooms(GoalTask):
    """The left switch opens every door, and a room's switch its own. The goal is the first room."""

    n_actions: ClassVar[int] = 4

    @property
    def rooms(self) -> list[Room]:
        raise NotImplementedError

    @property
    def partitions(self) -> list[int]:
        """The rows that are walls between the rooms."""
        return []

    @property
    def wall(self) -> int:
        return self.size // 2

    @property
    def switches(self) -> np.ndarray:
        """The left one, then each room's."""
        far = 4 * self.size // 5
        return np.array([(far, self.size // 5), *((room.switch, far) for room in self.rooms)], np.int32)

    def open_doors(self, world: World) -> Array:
        pressed = (world.agents[:, None] == self.switches).all(axis=-1).any(axis=0)
        return pressed[0] | pressed[1:]

    def begin(self, uniform: Array) -> World:
        return World(jnp.zeros((2, 2), jnp.int32))

    def advance(
        self, uniform: Array, world: World, actions: Array, time: Array
    ) -> tuple[World, Array, Array]:
        targets = jnp.clip(world.agents + jnp.asarray(MOVES)[actions], 0, self.size - 1)
        row, column = targets[:, :1], targets[:, 1]
        top, bottom, _ = np.array(self.rooms).T
        in_open_door = ((row >= top) & (row <= bottom) & self.open_doors(world)).any(axis=1)
        in_partition = (column > self.wall) & (row == np.array(self.partitions, np.int32)).any(axis=1)
        blocked = ((column == self.wall) & ~in_open_door) | in_partition
        agents = jnp.where(blocked[:, None], world.agents, targets)
        arrived = ((agents[:, 1] > self.wall) & (agents[:, 0] < min([self.size, *self.partitions]))).all()
        return World(agents), jnp.float32(GOAL_REWARD) * arrived, arrived

    def distance(self, world: World) -> Array:
        """Agent 0 lets agent 1 in, and agent 1 then does the same for agent 0."""
        (first, second), (left, right) = world.agents, self.switches[:2]
        door, inside = ((self.rooms[0].door_bottom, self.wall + step) for step in (0, 1))
        then = manhattan(left, inside) + manhattan(door, right)
        return jnp.where(
            second[1] < self.wall,
            manhattan(first, left) + manhattan(second, door) + then,
            manhattan(first, inside) + manhattan(second, right),
        )

    def facts(self) -> list[Fact]:
        return [*self.cell_facts(0, "agent 0"), *self.cell_facts(1, "agent 1")]

    def numbers(self, world: World) -> Array:
        return world.agents.ravel()

    def shapes(self, world: World) -> dict[str, Array]:
        doors = jnp.concatenate([area(top, self.wall, bottom - top + 1, 1) for top, bottom, _ in self.rooms])
        across = [area(row, self.wall + 1, 1, self.size - self.wall - 1) for row in self.partitions]
        is_open = self.open_doors(world)[:, None]
        return {
            "goal": area(0, self.wall + 1, min([self.size, *self.partitions]), self.size - self.wall - 1),
            "walls": jnp.concatenate([area(0, self.wall, self.size, 1), *across]),
            "open_doors": doors * is_open,
            "shut_doors": doors * ~is_open,
            "switches": cells(self.switches),
        }


class Pass(_Rooms):
    """Both agents must get through a door that is open only while one of them is on a switch."""

    size: int = setting(30, "Rows and columns. The default is the full size.", low=5, high=100)

    @property
    def rooms(self) -> list[Room]:
        top = 9 * self.size // 20
        # The original formula leaves no door at sizes 5, 7 and 9.
        return [Room(top, max(top, 11 * self.size // 20 - 1), self.size // 5)]


class SecretRoom(_Rooms):
    """As Pass, with three rooms of which only the top one pays."""

    size: int = setting(25, "Rows and columns. The default is the full size.", low=6, high=100)

    @property
    def rooms(self) -> list[Room]:
        return [Room(row - 1, row, row) for row in (k * self.size // 6 for k in (1, 3, 5))]

    @property
    def partitions(self) -> list[int]:
        return [self.size // 3, 2 * (self.size // 3)]
