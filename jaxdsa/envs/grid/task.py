"""What the grid tasks share: two agents, one reward, and one observation made of one-hots."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Entities, Env, Scene, TimeStep
from jaxdsa.keys import unrolled
from jaxdsa.settings import setting

# Up, right, down, left, stay and attack, as changes of (row, column).
MOVES = np.array([[-1, 0], [0, 1], [1, 0], [0, -1], [0, 0], [0, 0]], np.int32)
GOAL_REWARD = 1000.0
_SHAPING_PER_CELL = 10.0


class State(NamedTuple):
    world: Any  # the task's own; its `agents` are [2, 2] cells
    score: Array  # the return so far
    over: Array
    time: Array


class Fact(NamedTuple):
    """One number of the world, shown as a one-hot of `width` or, if that is 1, as a flag."""

    width: int
    entity: int  # whom it is about: 0 and 1 are the agents
    meaning: str


class GridTask(Env):
    """A subclass gives `begin`, `advance`, `facts`, `numbers` and `shapes`. Cells are (row, column)."""

    size: int = setting(10, "Rows and columns. The default is the full size.", low=5, high=100)
    horizon: int | None = setting(
        None, "Steps in an episode; by default 300, or 100 below full size.", low=1, high=100_000
    )

    n_agents: ClassVar[int] = 2
    family: ClassVar[str] = "grid"
    default_steps: ClassVar[int] = 400_000

    def begin(self, uniform: Array) -> Any:
        raise NotImplementedError

    def advance(self, uniform: Array, world: Any, actions: Array, time: Array) -> tuple[Any, Array, Array]:
        """The next world, the team's reward, and whether the episode terminates."""
        raise NotImplementedError

    def facts(self) -> list[Fact]:
        """What an observation shows, in order."""
        raise NotImplementedError

    def numbers(self, world: Any) -> Array:
        """The value of each fact."""
        raise NotImplementedError

    def shapes(self, world: Any) -> dict[str, Array]:
        """The picture: for each kind of thing, rectangles [M, 4] from `area`."""
        raise NotImplementedError

    def measure(self, state: State) -> dict[str, Array]:
        return {}

    def shaping_reward(self, before: Any, after: Any) -> Array:
        return jnp.float32(0)

    @property
    def reduced(self) -> bool:
        return self.size < type(self).size

    @property
    def episode_length(self) -> int:
        return self.horizon or (100 if self.reduced else 300)

    def cell_facts(self, entity: int, name: str) -> list[Fact]:
        return [Fact(self.size, entity, f"{name}'s {axis}") for axis in ("row", "column")]

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        zero, no = jnp.float32(0), jnp.bool_(False)
        state = State(self.begin(self.draw(key)), zero, no, jnp.int32(0))
        return state, self._time_step(state, zero, zero, no)

    def step(self, key: Array, state: State, actions: Array) -> tuple[State, TimeStep]:
        uniform = key if key.dtype == jnp.float32 else self.draw(key)
        world, reward, ends = self.advance(uniform, state.world, jnp.asarray(actions), state.time)
        shaping, time = self.shaping_reward(state.world, world), state.time + 1
        state = State(world, state.score + reward, ends | (time >= self.episode_length), time)
        return state, self._time_step(state, reward, shaping, ends)

    def _time_step(self, state: State, reward: Array, shaping: Array, terminated: Array) -> TimeStep:
        return TimeStep(
            *self.recall(self.numbers(state.world)[None]),
            reward=jnp.full(2, reward + shaping, jnp.float32),
            terminated=terminated,
            truncated=state.over & ~terminated,
            metrics={**self.measure(state), "length": state.time.astype(jnp.float32)},
            extras={"shaping": jnp.full(2, shaping, jnp.float32)},
        )

    def draw(self, key: Array) -> Array:
        return jax.random.uniform(unrolled(key), (), jnp.float32)

    def record(self, state: State, ts: TimeStep) -> Array:
        return self.numbers(state.world).astype(jnp.uint8)

    def recall(self, records: Array) -> Scene:
        parts = zip(records[-1], self.facts(), strict=True)
        seen = jnp.concatenate([n == np.arange(fact.width) + (fact.width == 1) for n, fact in parts])
        seen = seen.astype(jnp.float32)
        return Scene(jnp.stack([seen, seen]), seen, jnp.ones((2, self.n_actions), bool), jnp.ones(2, bool))

    def entities(self, scene: Scene) -> Entities:
        """The agents, then the box or the beast. Each is the part of the observation that is about it."""
        owner = np.concatenate([np.full(fact.width, fact.entity) for fact in self.facts()])
        numbers = np.arange(owner.max() + 1, dtype=np.int32)
        table = scene.global_state * (owner == numbers[:, None])
        order = np.stack([numbers, np.r_[1, 0, numbers[2:]]]).astype(np.int32)
        seen = scene.obs[:, None] * (owner == order[..., None])
        return Entities(table, jnp.ones(len(table), bool), seen, jnp.asarray(order))

    def snapshot(self, state: State) -> dict[str, Array]:
        things = {
            "floor": area(0, 0, self.size, self.size),
            **self.shapes(state.world),
            "agents": cells(state.world.agents),
        }
        drawn = {name: jnp.asarray(rectangles, jnp.int8) for name, rectangles in things.items()}
        return {**drawn, "score": state.score, "over": state.over}

    def describe_observation(self) -> list[tuple[int, str]]:
        return [(f.width, f"{f.meaning}, {'one-hot' if f.width > 1 else '0 or 1'}") for f in self.facts()]

    def describe(self) -> str:
        return f"{self.size} × {self.size} cells, up to {self.episode_length} steps"


class GoalTask(GridTask):
    """A task that pays for a goal alone, and can be shaped by a distance to it."""

    shaping: bool = setting(False, "Add 10 for each cell of progress to the reward, and not to `return`.")

    main_metric: ClassVar[str] = "success"
    table_metrics: ClassVar[tuple[str, ...]] = ("success", "return", "length")
    episode_metrics: ClassVar[tuple[str, ...]] = ("success", "length")
    lower_is_better: ClassVar[tuple[str, ...]] = ("length",)
    units: ClassVar[dict[str, str]] = {"success": "share of episodes", "length": "steps"}

    def distance(self, world: Any) -> Array:
        raise NotImplementedError

    def measure(self, state: State) -> dict[str, Array]:
        return {"success": (state.score > 0).astype(jnp.float32)}

    def shaping_reward(self, before: Any, after: Any) -> Array:
        if not self.shaping:
            return jnp.float32(0)
        return _SHAPING_PER_CELL * (self.distance(before) - self.distance(after)).astype(jnp.float32)

    def describe(self) -> str:
        return f"{super().describe()}, {'shaped' if self.shaping else 'sparse'} reward"


def manhattan(a: Any, b: Any) -> Array:
    return jnp.abs(jnp.asarray(a, jnp.int32) - jnp.asarray(b, jnp.int32)).sum(axis=-1, dtype=jnp.int32)


def pick_cell(uniform: Array, allowed: Array) -> Array:
    """A uniformly drawn cell among those where the grid `allowed` holds."""
    count = jnp.cumsum(allowed.ravel(), dtype=jnp.int32)
    index = jnp.sum(count <= (uniform * count[-1]).astype(jnp.int32), dtype=jnp.int32)
    return jnp.stack(jnp.divmod(index, len(allowed)))


def area(row: int, column: int, height: int, width: int) -> Array:
    return jnp.array([[row, column, height, width]])


def cells(places: Any, shown: Any = True) -> Array:
    """A rectangle for each cell [M, 2]. One that is not shown has no extent."""
    places = jnp.asarray(places).reshape(-1, 2)
    return jnp.concatenate([places, jnp.ones_like(places) * jnp.asarray(shown).reshape(-1, 1)], axis=1)
