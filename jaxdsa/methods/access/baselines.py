"""The two baselines of every comparison. They run on any task."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, TimeStep
from jaxdsa.methods.protocol import Clock, Decision, Method, View
from jaxdsa.methods.sampling import masked, sample
from jaxdsa.settings import setting


class Random(Method):
    """Every agent picks uniformly among its legal actions."""

    avoid_pus: bool = setting(False, "Sense the primary users, and pick among the channels that are free.")

    @property
    def reads(self) -> tuple[str, ...]:
        return ("busy",) if self.avoid_pus else ()

    @property
    def privileges(self) -> tuple[str, ...]:
        return ("the PUs of the coming slot",) if self.avoid_pus else ()

    @property
    def evaluation_mode(self) -> str:
        return "sampled"

    def draw(self, key: Array, env: Env) -> Array:
        return jax.random.uniform(key, (env.n_agents,))

    def act(
        self, draws: Array, env: Env, params: Any, memory: None, view: View, clock: Clock | None
    ) -> Decision:
        candidates = view.action_mask
        if self.avoid_pus:
            busy = view.extras["busy"]
            free = candidates & ~jnp.pad(jnp.atleast_2d(busy), ((0, 0), (0, env.n_actions - busy.shape[-1])))
            candidates = jnp.where(free.any(axis=-1, keepdims=True), free, candidates)
        return Decision(None, sample(draws, candidates.astype(jnp.float32)))


class Greedy(Method):
    """Every agent keeps a moving average of its own reward for each action, and mostly plays the best."""

    alpha: float = setting(0.1, "Weight of the newest reward in the average.", above=0, high=1)
    epsilon: float = setting(0.1, "Chance of a uniform choice, also when deployed.", low=0, high=1)

    def begin(self, key: Array, env: Env, steps: int) -> Array:
        return jnp.zeros((env.n_agents, env.n_actions))

    def draw(self, key: Array, env: Env) -> Array:
        return jax.random.uniform(key, (2, env.n_agents))

    def act(
        self, draws: Array, env: Env, params: Any, memory: Array, view: View, clock: Clock | None
    ) -> Decision:
        averages = masked(memory, view.action_mask)
        best = averages == averages.max(axis=-1, keepdims=True)
        candidates = jnp.where(draws[0, :, None] < self.epsilon, view.action_mask, best)
        return Decision(memory, sample(draws[1], candidates.astype(jnp.float32)))

    def observe(self, env: Env, memory: Array, actions: Array, ts: TimeStep) -> Array:
        tried = jax.nn.one_hot(jnp.where(ts.extras.get("active", True), actions, -1), env.n_actions)
        return memory + self.alpha * tried * (ts.reward[:, None] - memory)
