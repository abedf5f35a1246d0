"""A Bernoulli task, and a way to watch a protocol slot by slot."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxdsa import Env, TimeStep, make_method, setting
from jaxdsa.training.rollout import play, reset_env

PROTOCOLS = [
    "s_aloha",
    "p_csma",
    "musical_chairs",
    "sic_mmab",
    "mctopm",
    "selfish_ucb",
    "tdma",
    "hold_and_probe",
]


class Bernoulli(Env):
    """Each arm pays 1 with its own chance, and colliding players earn nothing."""

    n_agents: int = setting(2, "Players.")
    means: tuple[float, ...] = setting((0.1, 0.5, 0.9), "The arms.")
    episode_length = 100

    @property
    def n_channels(self):
        return len(self.means)

    n_actions = n_channels

    def draw(self, key):
        return jax.random.uniform(key, (self.n_channels,))

    def reset(self, key):
        return None, self._time_step(jnp.zeros(self.n_agents), jnp.zeros(self.n_agents, bool))

    def step(self, uniform, state, actions):
        uniform = uniform if uniform.shape else self.draw(uniform)
        offered = (uniform < jnp.array(self.means))[actions].astype(jnp.float32)
        return None, self._time_step(offered, (actions == actions[:, None]).sum(axis=1) > 1)

    def _time_step(self, offered, collided):
        n, rate = self.n_agents, offered * ~collided
        return TimeStep(
            obs=jnp.zeros((n, 1)),
            global_state=jnp.zeros(1),
            action_mask=jnp.ones((n, self.n_actions), bool),
            alive=jnp.ones(n, bool),
            reward=rate,
            terminated=jnp.bool_(False),
            truncated=jnp.bool_(False),
            extras={"ack": ~collided, "collided": collided, "rate": rate, "offered": offered},
        )


class Log(NamedTuple):
    """Arrays start with [runs, slots]."""

    actions: np.ndarray
    reward: np.ndarray
    metrics: dict
    memory: Any

    @property
    def alone(self):
        return (self.actions[..., None] == self.actions[..., None, :]).sum(-1) == 1


def watch(name, env, slots, runs=4, memory=False, **settings):
    """Play one unbroken episode a run. `memory` keeps the method's memory after each slot."""
    method = make_method(name, env, **settings)
    return jax.device_get(_watch(env, method, _chance(env, method, runs, slots), memory))


def _chance(env, method, runs, slots):
    """Uniform numbers in the shapes that the task and the method draw. NumPy's need no compiling."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: (env.draw(key), method.draw(key, env)), jax.random.key(0))

    def drawn(leaf):
        if leaf.dtype != np.float32:  # a key, which only further spectrum models use
            return jax.random.wrap_key_data(np.zeros((runs, slots, 2), np.uint32))
        return rng.random((runs, slots, *leaf.shape), np.float32)

    return jax.tree.map(drawn, shapes)


@functools.partial(jax.jit, static_argnums=3)
def _watch(env, method, chance, keep_memory):
    def slot(carry, chance):
        decision, lane, outcome = play(chance, env, method, None, *carry, None)
        metrics = {name: outcome.metrics.get(name) for name in ("throughput", "pu_collision")}
        kept = decision.memory if keep_memory else None
        return (decision.memory, lane), Log(decision.actions, outcome.reward, metrics, kept)

    def run(chance):
        start = method.begin(key, env, len(chance[1])), reset_env(key, env, method)
        return jax.lax.scan(slot, start, chance)[1]

    key = jax.random.key(0, impl="rbg")
    return jax.vmap(run)(chance)
