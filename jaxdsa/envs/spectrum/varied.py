"""A range of spectrum tasks as one task. Each episode draws its own, and masks hide the spare sizes."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Entities, Env, Heard, Scene, TimeStep
from jaxdsa.envs.spectrum.metrics import ratio
from jaxdsa.envs.spectrum.occupancy import Replayed
from jaxdsa.envs.spectrum.part import Chance, array
from jaxdsa.envs.spectrum.traffic import Traffic
from jaxdsa.keys import unrolled
from jaxdsa.settings import setting

SHORTEST = 120  # every episode lasts a multiple of this
_USERS_A_CHANNEL = 0.2, 3.5
_BUSY = 0.1, 0.6
_SPEED, _FAST_SPEED = (0.01, 1.3), (0.5, 1.5)  # p_on + p_off
_RESTART = 3e-4, 6e-3  # a radio's chance in a slot
# Shares of the episodes.
_OWN_PUS, _FAST, _UNEVEN, _RESTARTING = 0.15, 0.4, 0.6, 0.2


class Band(NamedTuple):
    n_agents: Array
    n_channels: Array
    p_on: Array
    p_off: Array
    restart: Array


class State(NamedTuple):
    task: Any
    length: Array
    time: Array
    band: Band | None


class _Group(Traffic):
    """The first `size` users. One that restarts is away for a slot."""

    size: Any = setting(None, "", static=False)
    restart: Any = setting(None, "", static=False)

    def reset(self, env: Any, chance: Chance) -> Array:
        return jnp.arange(env.n_agents) < self.size

    def step(self, env: Any, chance: Chance, state: Array, ack: Array) -> Array:
        return self.reset(env, chance) & (chance.uniforms(env.n_agents) >= self.restart)

    def present(self, env: Any, state: Array) -> Array:
        return state


class Shuffled(Replayed):
    """In half of the episodes the channels change places, so that a policy checks what it expects of them."""

    def reset(self, env: Any, chance: Chance) -> Any:
        shuffled = chance.other(0).uniforms() < 0.5
        return super().reset(env, chance), jnp.argsort(chance.uniform * shuffled, stable=True)

    def step(self, env: Any, chance: Chance, state: Any) -> Any:
        return super().step(env, chance, state[0]), state[1]

    def busy(self, env: Any, state: Any) -> Array:
        return super().busy(env, state[0])[state[1]]


def _between(uniform: Array, low: float, high: float) -> Array:
    return low + uniform * (high - low)


def _log_between(uniform: Array, low: float, high: float) -> Array:
    return jnp.exp(_between(uniform, np.log(low), np.log(high)))


class VariedSpectrum(Env):
    """`task` has the largest sizes and the longest episode. Without `bands` only the lengths vary."""

    task: Any = setting(None, "", static=False)
    bands: bool = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "task"), name)

    @property
    def episode_step(self) -> int:
        return 1 if self.task.terminates else SHORTEST

    @property
    def safe_action(self) -> int | None:  # type: ignore[override]
        return self.task.safe_action

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        draws = jax.random.fold_in(unrolled(key), 2**20)
        uniforms = jax.random.uniform(draws, (12 + 2 * self.task.n_channels,), jnp.float32)
        most = self.task.episode_length // SHORTEST
        length = SHORTEST * _log_between(uniforms[0], 1, most + 1).astype(jnp.int32).clip(1, most)
        band = self._band(uniforms[1:]) if self.bands else None
        state, ts = self._task(band).reset(key)
        return self._shown(State(state, length, jnp.int32(0), band), ts)

    def step(self, key: Any, state: State, actions: Array) -> tuple[State, TimeStep]:
        after, ts = self._task(state.band).step(key, state.task, actions)
        return self._shown(state._replace(task=after, time=state.time + 1), ts)

    def draw(self, key: Array) -> Any:
        return self.task.draw(key)

    def _band(self, uniforms: Array) -> Band:
        task, (own_pus, fast, uneven, restarting), u = self.task, uniforms[:4], uniforms[4:11]
        crowding = _log_between(u[0], *_USERS_A_CHANNEL)
        channels = jnp.floor(_between(u[1] ** 0.6, 2, task.n_channels + 1))
        channels = jnp.minimum(channels, jnp.round(task.n_agents / crowding)).clip(1, task.n_channels)
        users = jnp.round(channels * crowding).clip(1, task.n_agents)

        speed = jnp.where(fast < _FAST, _between(u[2], *_FAST_SPEED), _log_between(u[2], *_SPEED))
        busy = _between(u[3], *_BUSY)
        own = jnp.stack([array(task.p_on).mean(), array(task.p_off).mean()])
        chain = jnp.where(own_pus < _OWN_PUS, own, speed * jnp.stack([busy, 1 - busy]))
        spread = (uneven < _UNEVEN) * _between(u[4], 0.5, 1) * jnp.stack([1, u[5] ** 2])
        factors = 1 + spread[:, None] * (2 * uniforms[11:].reshape(2, -1) - 1)
        p_on, p_off = (chain[:, None] * factors).clip(1e-3, 1)
        exists = jnp.arange(task.n_channels) < channels  # a PU never leaves the others
        restart = (restarting < _RESTARTING) * _log_between(u[6], *_RESTART)
        sizes = users.astype(jnp.int32), channels.astype(jnp.int32)
        return Band(*sizes, jnp.where(exists, p_on, 1), jnp.where(exists, p_off, 0), restart)

    def _task(self, band: Band | None) -> Any:
        if band is None:
            return self.task
        group = _Group(size=band.n_agents, restart=band.restart)
        return dataclasses.replace(self.task, p_on=band.p_on, p_off=band.p_off, traffic=group)

    def _shown(self, state: State, ts: TimeStep) -> tuple[State, TimeStep]:
        ts = ts.replace(truncated=state.time >= state.length)
        if state.band is not None:
            action, hidden = jnp.arange(self.n_actions), self.task.n_channels - state.band.n_channels
            exists = (action < state.band.n_channels) | (action == self.task.n_channels)
            busy = ts.weights["pu_hit"]
            hit, weight = ratio(ts.metrics["pu_hit"] * busy, busy - hidden)
            ts = ts.replace(
                action_mask=jnp.where(ts.alive[:, None], exists, ts.action_mask),
                metrics=ts.metrics | {"pu_hit": hit},
                weights=ts.weights | {"pu_hit": weight},
            )
        return state, ts

    def at_step(self, step: Array) -> Self:
        return dataclasses.replace(self, task=self.task.at_step(step))

    def entities(self, scene: Scene) -> Entities:
        return self.task.entities(scene)

    def heard(self, obs: Array, action_mask: Array) -> Heard:
        return self.task.heard(obs, action_mask)

    def difference_rewards(self, state: State, actions: Array) -> Array:
        return self._task(state.band).difference_rewards(state.task, actions)

    def describe(self) -> str:
        task, shortest = self.task, f"{SHORTEST} to " * (self.task.episode_length > SHORTEST)
        lengths = f"episodes of {shortest}{task.episode_length:,} slots"
        if not self.bands:
            return lengths
        sizes = f"up to {task.n_agents} users on up to {task.n_channels} channels"
        return f"{sizes}, with varied PUs and restarts, in {lengths}"
