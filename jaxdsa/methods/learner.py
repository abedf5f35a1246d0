"""What the Q-learner and the actor-critic learner share: the agent network, the reward and the optimiser."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdsa.envs import Entities, Env, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Clock, Method, View
from jaxdsa.networks.agent import AgentInputs, AgentNetwork
from jaxdsa.networks.layers import apply
from jaxdsa.settings import setting

MANY_ROWS = 256
_NEED_A_DISCOUNT = ("td_lambda", "n_step", "double_q", "target_period", "target_rate")


class Learner(Method):
    lr: float = setting(1e-3, "Learning rate.", low=0)
    lr_decay: float = setting(0.0, "Share of the learning rate lost, linearly, over the run.", low=0, high=1)
    optimizer: str = setting("adam", "RMSProp has PyMARL's constants.", choices=("adam", "rmsprop"))
    max_grad_norm: float = setting(10.0, "Gradients are scaled down to this norm.", above=0)
    gamma: float = setting(0.99, "Discount.", low=0, high=1)
    reward: str = setting(
        "team", "Each agent's own reward, the team's mean, or their sum.", choices=("own", "team", "sum")
    )
    reward_scale: float = setting(1.0, "Factor on the reward that is learned from.", above=0)
    network: str = setting("mlp", "gru adds a recurrent layer after the dense ones.", choices=("mlp", "gru"))
    hidden: int = setting(64, "Width of the agent network.", low=1, high=8_192)
    layers: int = setting(1, "Dense layers of the agent network's body.", low=1, high=16)
    head_layers: int = setting(0, "Hidden layers between the body and the output.", low=0, high=16)
    shared: bool = setting(True, "All agents use one set of weights.")
    agent_id: bool = setting(True, "Tell each agent its index.")
    id_scale: float = setting(
        1.0, "Initial strength of the ID; a one-hot input has 1/√inputs.", above=0, static=True
    )
    last_action: bool = setting(False, "Add each agent's previous action to its observation.")

    @property
    def privileges(self) -> tuple[str, ...]:
        return ("its own ID",) if self.agent_id or not self.shared else ()

    @property
    def min_steps(self) -> int:
        return self.n_envs * self.rollout_length

    def check_given(self, names: Collection[str]) -> None:
        idle = [name for name in _NEED_A_DISCOUNT if name in names]
        if idle and self.gamma == 0 and "gamma" not in names:
            raise ConfigError(
                f"{idle[0]} can have no effect while gamma is 0, as it is in this preset. "
                "Set gamma too, such as gamma=0.5."
            )

    def agents(self, env: Env) -> AgentNetwork:
        return AgentNetwork(
            n_agents=env.n_agents,
            outputs=env.n_actions,
            width=self.hidden,
            layers=self.layers,
            head_layers=self.head_layers,
            shared=self.shared,
            id_scale=self.id_scale if self.agent_id else 0.0,
        )

    def inputs(self, env: Env, view: View) -> AgentInputs:
        """All that the agents see, for views with any batch axes."""
        vector = view.obs
        if self.last_action:
            previous = jax.nn.one_hot(view.last_action, env.n_actions, dtype=vector.dtype)
            vector = jnp.concatenate([vector, previous], axis=-1)
        return AgentInputs(vector, jnp.broadcast_to(view.age[..., None] == 0, view.alive.shape))

    def blank_hidden(self, env: Env, *batch: int) -> Array | None:
        return jnp.zeros((*batch, env.n_agents, self.hidden), jnp.float32) if self.network == "gru" else None

    def last_hidden(self, features: Array) -> Array | None:
        return features[-1] if self.network == "gru" else None

    def begin(self, key: Array, env: Env, steps: int) -> Array | None:
        return self.blank_hidden(env)

    def think(
        self, env: Env, params: Any, hidden: Array | None, view: View, noise: Array | None = None
    ) -> tuple[Array | None, Array]:
        """One step of the agent network: the next hidden state and the outputs [N, A]."""
        inputs = self.inputs(env, jax.tree.map(lambda leaf: leaf[None], view))
        features, outputs = apply(self.agents(env), params, hidden, inputs, noise=noise)
        return self.last_hidden(features), outputs[0]

    def learning_reward(self, rewards: Array) -> Array:
        """[..., N] if each agent has its own, otherwise [..., 1]."""
        if self.reward != "own":
            rewards = (jnp.mean if self.reward == "team" else jnp.sum)(rewards, axis=-1, keepdims=True)
        return self.reward_scale * rewards

    @property
    def direction(self) -> optax.GradientTransformation:
        """The optimiser without its learning rate. It works on one flat vector, which takes fewer kernels."""
        if self.optimizer == "adam":
            scale = optax.scale_by_adam(eps=1e-8)
        else:
            scale = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False)
        return optax.flatten(optax.chain(optax.clip_by_global_norm(self.max_grad_norm), scale))

    def descend(self, params: Any, optimizer: Any, gradient: Any, lr: float, clock: Clock) -> tuple[Any, Any]:
        """The weights and the optimiser's state after one gradient step."""
        rate = lr * (1 - self.lr_decay * clock.progress(lag=self.n_envs * self.rollout_length))
        steps, optimizer = self.direction.update(gradient, optimizer)
        return jax.tree.map(lambda weight, step: weight - rate * step, params, steps), optimizer


def in_turn_if_large(function: Callable, rows: int) -> Callable:
    """Under `vmap` on a CPU, let runs take turns at a function whose matrix products have many `rows`.

    Side by side they would gain nothing, and each would need its own working memory.
    """
    if rows < MANY_ROWS or jax.default_backend() != "cpu":
        return function
    return jax.custom_batching.sequential_vmap(jax.jit(function))


def blank_view(env: Env) -> View:
    """A view [1, 1, ...] of zeros, for sizing networks."""
    ts = jax.tree.map(lambda leaf: jnp.zeros((1, 1, *leaf.shape), leaf.dtype), blank_time_step(env))
    actions, age = jnp.zeros(ts.alive.shape, jnp.int32), jnp.zeros((1, 1), jnp.int32)
    return View(ts.obs, ts.global_state, ts.action_mask, ts.alive, actions, age, {})


def entities_of(env: Env, view: View) -> Entities:
    """The task's entity view, for views with any batch axes."""
    mapped: Any = env.entities
    for _ in view.age.shape:
        mapped = jax.vmap(mapped)
    return mapped(view.scene)


def during(sequence: Any, start: int | None, stop: int | None = None) -> Any:
    """A slice in time of every array in `sequence`."""
    return jax.tree.map(lambda leaf: leaf[start:stop], sequence)
