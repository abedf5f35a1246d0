"""Small tasks whose answers are known, and tools that keep compilation short."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxdsa
from jaxdsa import Env, TimeStep, make_method, setting
from jaxdsa.methods import METHODS
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.protocol import View
from jaxdsa.settings import declarations
from tests.conftest import QUICK_COMPILE

# Those that run on any task.
LEARNERS = [name for name, recipe in METHODS.items() if issubclass(recipe.cls, Learner) and name != "adhoc"]
KEY = jax.random.key(0)

quick = functools.partial(jax.jit, compiler_options=QUICK_COMPILE)  # also where XLA_FLAGS is the user's


def random_like(shapes, seed=0, scale=1.0):
    """Normal numbers in the given shapes. NumPy's need no compiling."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: scale * rng.standard_normal(leaf.shape, np.float32), shapes)


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def trained(key, env, method, steps):
    """The whole training state, which `train` does not return."""
    state = jaxdsa.init(key, env, method, steps)
    return jax.lax.scan(lambda state, _: (jaxdsa.step(state), None), state, length=state.n_updates)[0]


def rollouts(key, env, method, count):
    """The state before each of `count` updates, and the trajectory that the update was given."""

    def step(state, _):
        played = jaxdsa.collect(state)
        return jaxdsa.learn(*played), (state, played[1])

    state = jaxdsa.init(key, env, method, count * method.n_envs * method.rollout_length)
    return jax.lax.scan(step, state, length=count)[1]


def joined(per_rollout):
    """Arrays [rollouts, T, ...] as one sequence."""
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), per_rollout)


def at(tree, *index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def plain(name, env, **settings):
    """With the declared defaults, in the task's own units: `paper` has no more for a task of the tests'."""
    return make_method(name, env, "paper", **settings)


def in_task_units(method, learner, values):
    units = learner.statistics.rewards
    return units.level(method.gamma) + values * jnp.where(units.gain > 0, 1 / units.gain, 0)


def method_with(name, env, preset="tuned", **settings):
    """The method with those of `settings` that it has."""
    declared = declarations(make_method(name, env, preset))
    return make_method(name, env, preset, **{key: settings[key] for key in settings.keys() & declared.keys()})


class Tables(NamedTuple):
    """A chain of states, whose course no action changes."""

    starts: jax.Array  # [2], equally likely
    successor: jax.Array  # [S]
    ends: jax.Array  # [S]: a step from here terminates
    shown: jax.Array  # [S]: the state that the agents take this one for
    legal: jax.Array  # [S, A]
    pay: jax.Array  # [S, N, A]


class Probe(Env):
    """Every probe is this task with other numbers, so one compiled program trains on them all."""

    tables: Tables = setting(None, "The probe.", static=False)

    n_agents, n_actions, n_states, episode_length = 2, 3, 8, 5

    def reset(self, key):
        state = self.tables.starts[jax.random.bernoulli(key).astype(int)]
        return (state, jnp.int32(0)), self.time_step(state, jnp.int32(0))

    def step(self, key, state, actions):
        (state, time), tables = state, self.tables
        ts = self.time_step(tables.successor[state], time + 1).replace(
            reward=tables.pay[state, jnp.arange(2), actions],
            terminated=tables.ends[state],
            metrics={"illegal": jnp.mean(~tables.legal[state, actions], dtype=jnp.float32)},
        )
        return (tables.successor[state], time + 1), ts

    def time_step(self, state, time):
        return TimeStep(
            obs=jnp.tile(jax.nn.one_hot(self.tables.shown[state], self.n_states), (2, 1)),
            global_state=jax.nn.one_hot(state, self.n_states),
            action_mask=jnp.tile(self.tables.legal[state], (2, 1)),
            alive=jnp.ones(2, bool),
            reward=jnp.zeros(2),
            terminated=jnp.bool_(False),
            truncated=time >= self.episode_length,
            metrics={"illegal": jnp.float32(0)},
        )

    def opening(self):
        """Views [2, 2]: the first two steps after each start."""

        def view(state, time):
            ts = self.time_step(state, time)
            return View(ts.obs, ts.global_state, ts.action_mask, ts.alive, jnp.full(2, -1), time, {})

        states = jnp.stack([self.tables.starts, self.tables.successor[self.tables.starts]])
        return jax.vmap(jax.vmap(view, (0, None)))(states, jnp.arange(2))


def probe(pay, starts=(0, 0), successor=None, ends=(), shown=None, legal=None):
    """Unless the dicts say otherwise, a state leads to itself, is seen as itself, allows all and pays 0."""

    def table(default, changes):
        for state, value in (changes or {}).items():
            default[state] = value
        return default

    states = np.arange(Probe.n_states, dtype=np.int32)
    tables = Tables(
        np.array(starts, np.int32),
        table(states.copy(), successor),
        np.isin(states, ends),
        table(states.copy(), shown),
        table(np.ones((len(states), 3), bool), legal),
        table(np.zeros((len(states), 2, 3), np.float32), pay),
    )
    return Probe(tables=jax.device_put(tables))


PROBES = {
    "terminated": probe({0: 1}, ends=[0]),
    "observed_sign": probe({0: 1, 1: -1}, starts=(0, 1), ends=[0, 1]),
    "two_states": probe({1: 1}, successor={0: 1, 1: 2}, ends=[1]),
    "truncated": probe({0: 1}),
    "last_observation": probe({1: 1}, successor={0: 1}),
    "own_index": probe({0: np.eye(2, 3)}, ends=[0]),
    # States 1 and 2 look alike, so the agents do learn that action 0 pays best. Only state 2 allows it.
    "masked": probe(
        {1: (2, 1, 0), 2: (2, 1, 0)},
        starts=(0, 2),
        successor={0: 1},
        ends=[1, 2],
        shown={2: 1},
        legal={1: (False, True, True)},
    ),
    # The start tells which action will pay three steps later. From then on the two courses look alike.
    "memory": probe(
        {6: (1, 0, 0), 7: (0, 1, 0)},
        starts=(0, 1),
        successor={state: state + 2 for state in range(6)},
        ends=[6, 7],
        shown={3: 2, 5: 4, 7: 6},
    ),
}


class Counter(Env):
    """Shows (a random tag of the episode, steps played, agent), and pays 1 + the agent's action."""

    episode_length: int = setting(3, "The time limit.")
    end_chance: float = setting(0.0, "Chance that a step terminates.")

    n_agents, n_actions = 2, 4

    def reset(self, key):
        state = jax.random.uniform(key), jnp.int32(0)
        return state, self._time_step(state, jnp.zeros(2), jnp.bool_(False))

    def step(self, key, state, actions):
        state = state[0], state[1] + 1
        return state, self._time_step(state, 1.0 + actions, jax.random.uniform(key) < self.end_chance)

    def _time_step(self, state, reward, terminated):
        seen = jnp.array([state[0], state[1]])
        return TimeStep(
            obs=jnp.column_stack([jnp.tile(seen, (2, 1)), jnp.arange(2)]),
            global_state=seen,
            action_mask=jnp.tile(jnp.arange(4) != state[1] % 4, (2, 1)),
            alive=jnp.ones(2, bool),
            reward=reward.astype(jnp.float32),
            terminated=terminated,
            truncated=state[1] >= self.episode_length,
            metrics={"time": jnp.float32(state[1])},
        )
