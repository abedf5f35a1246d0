"""The base of the access protocols, which are written for one radio and mapped over all of them."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, TimeStep
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Clock, Decision, Method, View

_PROBED_SLOTS = 1_000


class Network(NamedTuple):
    """What is fixed for a run. A protocol that uses `n_users` says so in its privileges."""

    n_channels: int
    can_idle: bool
    n_users: int

    @classmethod
    def of(cls, env: Any) -> "Network":
        return cls(env.n_channels, env.n_actions > env.n_channels, env.n_agents)

    @property
    def crowded(self) -> bool:
        return self.n_users > self.n_channels

    def send_if(self, willing: Array, channel: Array) -> Array:
        """The action of a radio that would rather wait unless `willing`. Without an idle action it sends."""
        return jnp.where(willing, channel, self.n_channels) if self.can_idle else channel


class Radio(Method):
    """A protocol that every user runs alone: no radio sees another's memory, draws or feedback."""

    def start(self, network: Network, rank: Array, horizon: int) -> Any:
        """One radio's memory before the first of `horizon` slots."""
        raise NotImplementedError

    def choose(self, network: Network, memory: Any, uniform: Array, busy: Array | None) -> tuple[Any, Array]:
        """Its memory and action, from three uniform numbers and, if it reads them, the PU flags."""
        raise NotImplementedError

    def hear(self, network: Network, memory: Any, action: Array, feedback: dict[str, Array]) -> Any:
        """Its memory after a slot, from its own entries of the extras that it reads."""
        return memory

    def begin(self, key: Array, env: Env, steps: int) -> Any:
        network, horizon = Network.of(env), steps // self.n_envs
        return jax.vmap(lambda rank: self.start(network, rank, horizon))(jnp.arange(env.n_agents))

    def draw(self, key: Array, env: Env) -> Array:
        return jax.random.uniform(key, (env.n_agents, 3))

    def act(
        self, draws: Array, env: Env, params: Any, memory: Any, view: View, clock: Clock | None
    ) -> Decision:
        network, busy = Network.of(env), view.extras.get("busy")
        if busy is not None:
            busy = jnp.broadcast_to(busy, (network.n_users, network.n_channels))
        memory, actions = jax.vmap(functools.partial(self.choose, network))(memory, draws, busy)
        return Decision(memory, jnp.where(view.alive, actions, env.n_actions - 1))

    def observe(self, env: Env, memory: Any, actions: Array, ts: TimeStep) -> Any:
        feedback = {name: ts.extras[name] for name in self.reads if name != "busy"}
        heard = jax.vmap(functools.partial(self.hear, Network.of(env)))(memory, actions, feedback)
        if (active := ts.extras.get("active")) is None:
            return heard
        # A radio that had nothing to send has learned nothing, least of all that its channel is bad.
        return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(active, new, old), heard, memory)

    def check_task(self, env: Env) -> None:
        n_channels = getattr(env, "n_channels", None)
        if n_channels not in (env.n_actions, env.n_actions - 1):
            reason = "its actions are not n_channels channels, with at most an idle action after them"
        elif env.masks_actions and _masks_actions(env):
            reason = "it masks actions, and the protocol must be free to use every channel"
        else:
            return
        raise ConfigError(
            f"{type(self).__name__} cannot run on {type(env).__name__}: {reason}. "
            "Use random, greedy or a learner."
        )


@jax.jit
def _masks_actions(env: Env) -> Array:
    """Whether any action is ever illegal in the first slots of one episode."""

    def slot(carry: tuple[Any, Array], time: Array) -> tuple[tuple[Any, Array], Array]:
        state, over = carry
        actions = (jnp.arange(env.n_agents) + time) % env.n_actions
        state, ts = env.step(jax.random.key(time + 1), state, actions)
        over |= ts.terminated | ts.truncated
        return (state, over), over | ts.action_mask.all()

    state, ts = env.reset(jax.random.key(0))
    _, free = jax.lax.scan(slot, (state, jnp.bool_(False)), jnp.arange(_PROBED_SLOTS))
    return ~(ts.action_mask.all() & free.all())
