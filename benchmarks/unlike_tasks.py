"""Twelve small tasks that have nothing in common, each with a script that plays it well.

The learners' general defaults were tuned on TUNING, and never on REPORTING.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, random

import jaxdsa

MOVES = jnp.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])


def towards(offsets: Array) -> Array:
    """The move of MOVES that leaves least of each offset [N, 2]."""
    return jnp.square(offsets[:, None] - MOVES).sum(axis=-1).argmin(axis=-1)


def rows(n: int, *columns: Any) -> Array:
    """Observations from columns [N], [N, width], or scalars that all agents see."""
    arrays = (jnp.asarray(column, jnp.float32) for column in columns)
    return jnp.column_stack([jnp.full(n, each) if each.ndim == 0 else each for each in arrays])


class Task(jaxdsa.Env):
    """A subclass gives `begin`, `advance`, `observe` and `script`. The settings change only its units."""

    obs_scale: float = jaxdsa.setting(1.0, "Factor on observations and the state.")
    obs_offset: float = jaxdsa.setting(0.0, "Added to them.")
    pay: float = jaxdsa.setting(1.0, "Factor on rewards.")

    main_metric = "score"  # the return in the task's own units
    table_metrics = episode_metrics = ("score",)

    def begin(self, key: Array) -> Any:
        raise NotImplementedError

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple[Any, Any, Any]:
        """The next world, the rewards, and whether the episode terminates."""
        raise NotImplementedError

    def observe(self, world: Any, time: Array) -> Array:
        raise NotImplementedError

    def script(self, world: Any, time: Array) -> Array:
        raise NotImplementedError

    def legal(self, world: Any) -> Array:
        return jnp.ones((self.n_agents, self.n_actions), bool)

    def alive(self, world: Any) -> Array:
        return jnp.ones(self.n_agents, bool)

    def reset(self, key: Array) -> tuple[Any, jaxdsa.TimeStep]:
        return self._show(self.begin(key), jnp.int32(0), jnp.float32(0), 0.0, False)

    def step(self, key: Array, state: Any, actions: Array) -> tuple[Any, jaxdsa.TimeStep]:
        world, time, score = state
        world, reward, over = self.advance(key, world, actions, time)
        return self._show(world, time + 1, score + jnp.mean(reward), reward, over)

    def _show(self, world: Any, time: Array, score: Array, reward: Any, over: Any) -> tuple:
        obs, alive = self.observe(world, time) * self.obs_scale + self.obs_offset, self.alive(world)
        return (world, time, score), jaxdsa.TimeStep(
            obs=obs,
            global_state=obs.ravel(),
            action_mask=jnp.where(alive[:, None], self.legal(world), jnp.arange(self.n_actions) == 0),
            alive=alive,
            reward=jnp.full(self.n_agents, self.pay * reward, jnp.float32),
            terminated=jnp.asarray(over, bool),
            truncated=time >= self.episode_length,
            metrics={"score": score},
        )


class Navigate(Task):
    """Raw units, costs only: each robot pays its distance, in millimetres, from a goal on the map."""

    n_agents, n_actions, episode_length = 2, 5, 30

    def begin(self, key: Array) -> Any:
        return tuple(random.uniform(key, (2, 2, 2), minval=20_000, maxval=24_000))

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        place = world[0] + 250 * MOVES[actions]
        return (place, world[1]), -jnp.linalg.norm(place - world[1], axis=1), False

    def observe(self, world: Any, time: Array) -> Array:
        return rows(2, *world, 24.0)

    def script(self, world: Any, time: Array) -> Array:
        return towards((world[1] - world[0]) / 250)


class Recall(Task):
    """Memory: each agent is paid once, for naming the cue that it saw nine noisy steps earlier."""

    n_agents, n_actions, episode_length = 2, 3, 10

    def begin(self, key: Array) -> Any:
        return random.randint(key, (2,), 0, 3), jnp.zeros(2)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        return (world[0], random.normal(key, (2,))), (time == 9) * (actions == world[0]), time == 9

    def observe(self, world: Any, time: Array) -> Array:
        return rows(2, jax.nn.one_hot(world[0], 3) * (time == 0), world[1], time == 9)

    def script(self, world: Any, time: Array) -> Array:
        return world[0]


class Switches(Task):
    """Sparse: the team is paid once both agents stand on their own corner of a grid."""

    n_agents, n_actions, episode_length = 2, 5, 40

    def begin(self, key: Array) -> Any:
        return random.randint(key, (2, 2), 1, 4)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        world = jnp.clip(world + MOVES[actions], 0, 4)
        done = (world == jnp.array([[0], [4]])).all()
        return world, done * 1.0, done

    def observe(self, world: Any, time: Array) -> Array:
        return rows(2, world, world[::-1])

    def script(self, world: Any, time: Array) -> Array:
        return towards(jnp.array([[0], [4]]) - world)


class Jobs(Task):
    """Masks: of six jobs some are open, each pays its price once, and three workers see the same list."""

    n_agents, n_actions, episode_length = 3, 6, 20

    def begin(self, key: Array) -> Any:
        price, draw = random.uniform(key, (2, 6))
        return 500 * price, draw >= jnp.sort(draw)[2]

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        takers = (actions[:, None] == actions).sum(axis=1)
        return self.begin(key), world[0][actions] / takers, False

    def observe(self, world: Any, time: Array) -> Array:
        return jnp.tile(jnp.concatenate(world), (3, 1))

    def legal(self, world: Any) -> Array:
        return jnp.tile(world[1], (3, 1))

    def script(self, world: Any, time: Array) -> Array:
        return jnp.argsort(-world[0] * world[1])[:3]


class Divers(Task):
    """Deaths: treasure lies deep, air comes only at the surface, and a diver without air is gone."""

    n_agents, n_actions, episode_length = 4, 3, 100

    def begin(self, key: Array) -> Any:
        return jnp.zeros(4, jnp.int32), random.randint(key, (4,), 6, 13)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        depth = jnp.clip(world[0] + jnp.array([0, 1, -1])[actions], 0, 3)
        air = jnp.where(self.alive(world), jnp.where(depth == 0, 12, world[1] - 1), 0)
        return (depth, air), 0.01 * (depth == 3) * (air > 0), (air == 0).all()

    def observe(self, world: Any, time: Array) -> Array:
        return rows(4, 10 * world[0], 17 * world[1]) * self.alive(world)[:, None]

    def alive(self, world: Any) -> Array:
        return world[1] > 0

    def script(self, world: Any, time: Array) -> Array:
        return jnp.where(world[1] <= world[0], 2, 1) * self.alive(world)


class Guide(Task):
    """Unequal agents: one sees the goal and has three signs, and one walks along a line and sees the sign."""

    n_agents, n_actions, episode_length = 2, 5, 16

    def begin(self, key: Array) -> Any:
        goal, place = random.randint(key, (2,), 0, jnp.array([3, 9]))
        return goal, place, jnp.int32(-1)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        place = jnp.clip(world[1] + actions[1] - 2, 0, 8)
        return (world[0], place, actions[0]), -jnp.abs(place - 4.0 * world[0]), False

    def observe(self, world: Any, time: Array) -> Array:
        guide = jnp.append(jax.nn.one_hot(world[0], 3), 0)
        return jnp.stack([guide, jnp.append(150.0 * world[1], jax.nn.one_hot(world[2], 3))])

    def legal(self, world: Any) -> Array:
        return jnp.arange(5) < jnp.array([[3], [5]])

    def script(self, world: Any, time: Array) -> Array:
        aim = jnp.where(world[2] < 0, 4, 4 * world[2])
        return jnp.stack([world[0], 2 + jnp.clip(aim - world[1], -2, 2)])


class Heating(Task):
    """Raw units, costs only, long episodes: rooms in kelvin, heaters in watts, and a bill for discomfort."""

    n_agents, n_actions, episode_length = 3, 4, 200

    def begin(self, key: Array) -> Any:
        room, wish, outside = random.uniform(key, (3, 3))
        return 286 + 10 * room, 291 + 4 * wish, 270 + 10 * outside[0]

    def _warmed(self, world: Any, watts: Array) -> Array:
        return world[0] + watts / 1_000 + 0.04 * (world[2] - world[0])

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        room = self._warmed(world, 600 * actions) + 0.1 * random.normal(key, (3,))
        return (room, *world[1:]), -3e-4 * jnp.abs(room - world[1]), False

    def observe(self, world: Any, time: Array) -> Array:
        return rows(3, *world, 101_325.0)

    def script(self, world: Any, time: Array) -> Array:
        return jnp.abs(self._warmed(world, 600 * jnp.arange(4)[:, None]) - world[1]).argmin(axis=0)


class Forks(Task):
    """Memory, sparse: each agent walks down a corridor, and at its end turns as a sign at the start said."""

    n_agents, n_actions, episode_length = 2, 3, 30

    def begin(self, key: Array) -> Any:
        return jnp.zeros(2, jnp.int32), random.randint(key, (2,), 1, 3)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        place, sign = world
        turns = (place == 5) & (actions > 0)
        place = place + (((place < 5) & (actions == 0)) | turns)
        return (place, sign), 100.0 * turns * (actions == sign), (place == 6).all()

    def observe(self, world: Any, time: Array) -> Array:
        place, sign = world
        return rows(2, (place == 0) * (2 * sign - 3), place == 5, place == 6)

    def script(self, world: Any, time: Array) -> Array:
        return jnp.where(world[0] == 5, world[1], 0)


class Crossing(Task):
    """Deaths: walkers cross four lanes, see whether a car is coming in this lane and the next, or are hit."""

    n_agents, n_actions, episode_length = 5, 3, 40

    def begin(self, key: Array) -> Any:
        return jnp.zeros(5, jnp.int32), jnp.ones(5, bool), self._cars(key)

    def _cars(self, key: Array) -> Array:
        return (random.uniform(key, (5, 7)) < 0.3) & (jnp.arange(7) % 5 > 0) & (jnp.arange(7) < 5)

    def _near(self, world: Any) -> Array:
        """Cars in the lane that each action leads to."""
        lanes = jnp.clip(world[0][:, None] + jnp.array([0, 1, -1]), 0, 5)
        return jnp.take_along_axis(world[2], lanes, axis=1)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        lane = jnp.clip(world[0] + jnp.array([0, 1, -1])[actions], 0, 5)
        hit, across = world[1] & self._near(world)[jnp.arange(5), actions], world[1] & (lane == 5)
        walking = world[1] & ~hit & ~across
        return (lane, walking, self._cars(key)), 10.0 * across - 5.0 * hit, ~walking.any()

    def observe(self, world: Any, time: Array) -> Array:
        return rows(5, 3.5 * world[0], self._near(world)) * world[1][:, None]

    def alive(self, world: Any) -> Array:
        return world[1]

    def script(self, world: Any, time: Array) -> Array:
        return jnp.where(self._near(world), 0, jnp.array([2, 3, 1])).argmax(axis=1) * world[1]


class Servers(Task):
    """Eight agents, costs only: each sends its job to one of three servers, and all pay for the backlog."""

    n_agents, n_actions, episode_length = 8, 3, 50

    def begin(self, key: Array) -> Any:
        return jnp.zeros(3), random.uniform(key, (8,), minval=0, maxval=2e6)

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        served = jnp.array([1e6, 3e6, 6e6])
        backlog = jnp.clip(world[0] + world[1] @ jax.nn.one_hot(actions, 3) - served, 0, 2e7)
        return (backlog, self.begin(key)[1]), -backlog.sum() / 1e3, False

    def observe(self, world: Any, time: Array) -> Array:
        return rows(8, *world[0], world[1])

    def script(self, world: Any, time: Array) -> Array:
        return (
            jnp.array([0, 1, 1, 2, 2, 2, 2, 2]).at[0].set(jnp.where(world[0][0] + world[1][0] < 1.3e6, 0, 1))
        )


class Balance(Task):
    """A constant reward until the end: two agents push at the ends of a beam, to keep a ball on it."""

    n_agents, n_actions, episode_length = 2, 2, 150

    def begin(self, key: Array) -> Any:
        return random.uniform(key, (2,), minval=-1) * jnp.array([0.1, 0.005])

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        push = 0.004 * (actions[0] - actions[1]) + 0.002 * random.normal(key)
        speed = world[1] + 0.01 * world[0] + push
        return jnp.stack([world[0] + speed, speed]), 1.0, jnp.abs(world[0] + speed) > 0.4

    def observe(self, world: Any, time: Array) -> Array:
        return rows(2, *world)

    def script(self, world: Any, time: Array) -> Array:
        right = world[0] + 8 * world[1] > 0
        return jnp.int32(jnp.stack([~right, right]))


class Workshop(Task):
    """Unequal agents, masks: a buyer, a maker and a seller, of whom only the last brings money in."""

    n_agents, n_actions, episode_length = 3, 4, 40

    def begin(self, key: Array) -> Any:
        return jnp.int32(0), jnp.int32(0), random.uniform(key, (2,))

    def advance(self, key: Array, world: Any, actions: Array, time: Array) -> tuple:
        (parts, goods, prices), (bought, made, sold) = world, actions
        money = sold * (600 + 800 * prices[1]) - bought * (100 + 800 * prices[0])
        return (parts + bought - made, goods + made - sold, self.begin(key)[2]), money, False

    def observe(self, world: Any, time: Array) -> Array:
        parts, goods, prices = world
        return jnp.array([[100 + 800 * prices[0], parts], [parts, goods], [goods, 600 + 800 * prices[1]]])

    def legal(self, world: Any) -> Array:
        parts, goods, _ = world
        most = jnp.stack([jnp.minimum(6 - parts, 3), jnp.minimum(jnp.minimum(parts, 6 - goods), 1), goods])
        return jnp.arange(4) <= most[:, None]

    def script(self, world: Any, time: Array) -> Array:
        parts, goods, prices = world
        most = self.legal(world).sum(axis=1) - 1
        buy = jnp.where(prices[0] < 0.35, 3, parts <= 1)
        sell = jnp.where(prices[1] > 0.7, 3, goods >= 5)
        return jnp.minimum(jnp.stack([buy, 1, sell]), most)


TUNING = (Navigate, Recall, Switches, Jobs, Divers, Guide)
REPORTING = (Heating, Forks, Crossing, Servers, Balance, Workshop)


def played(task: Task, scripted: bool, episodes: int = 2_048) -> float:
    """The mean score of the script, or of uniform legal play."""

    def episode(key: Array) -> Array:
        def step(carry: tuple, key: Array) -> tuple:
            (state, ts, over, score), (ours, its) = carry, random.split(key)
            uniform = random.categorical(ours, jnp.where(ts.action_mask, 0.0, -jnp.inf))
            state, ts = task.step(its, state, task.script(*state[:2]) if scripted else uniform)
            return (state, ts, over | ts.terminated, jnp.where(over, score, state[2])), None

        first, *keys = random.split(key, task.episode_length + 1)
        return jax.lax.scan(step, (*task.reset(first), False, 0.0), jnp.stack(keys))[0][3]

    return float(jax.jit(jax.vmap(episode))(random.split(random.key(0), episodes)).mean())
