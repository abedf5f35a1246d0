"""Critics for the actor-critic learner."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.networks.layers import MLP, Dense, uniform
from jaxdsa.networks.part import Part
from jaxdsa.settings import setting


class CriticInputs(NamedTuple):
    """Every array starts with the same batch axes."""

    state: Array  # [..., S]
    obs: Array | None  # [..., N, D] if rewards are per agent
    features: Array  # [..., N, H], from the network that the critic's `body` names
    joint_action: Array  # one-hot [..., N, A]
    own_action: Array  # one-hot [..., N, A]: agent i's is valued while the others keep to `joint_action`


class Critic(Part):
    """Subclass this and define `__call__`. Fields with defaults become settings of the method."""

    critic_hidden: tuple[int, ...] = setting((64, 64), "Widths of the critic's hidden layers.")

    traces_floats: ClassVar[bool] = False
    # Whose features it reads: those of an agent network of its "own", the "actor"'s, or none.
    body: ClassVar[str | None] = None
    values_actions: ClassVar[bool] = False  # estimates Q in place of V

    def __call__(self, inputs: CriticInputs) -> Array:
        """A value for each agent [..., N], or one for all [..., 1]."""
        raise NotImplementedError

    def check(self) -> None:
        widths = self.critic_hidden
        if not all(1 <= width <= 8_192 for width in widths) or not (widths or self.body):
            raise ConfigError(
                f"critic_hidden={list(widths)} must list widths of 1 to 8,192, such as [64, 64]."
            )

    @property
    def own_network(self) -> bool:
        return self.body == "own"


class Local(Critic):
    """V from the agent's own history, through a network of its own."""

    critic_hidden: tuple[int, ...] = setting((), "Widths of the critic's layers after the agent network's.")

    body: ClassVar[str | None] = "own"

    @nn.compact
    def __call__(self, inputs: CriticInputs) -> Array:
        return MLP(self.critic_hidden, 1)(inputs.features)[..., 0]


class OnActor(Local):
    """V as a second head on the actor's features."""

    body: ClassVar[str | None] = "actor"


def _per_agent_value(module: Critic, first_layer: Array) -> Array:
    """The remaining layers, ending in N outputs of which agent i reads the i-th."""
    x = nn.relu(first_layer)
    for width in module.critic_hidden[1:]:
        x = nn.relu(Dense(width)(x))
    weights = module.param("output", uniform(x.shape[-1] ** -0.5), x.shape[-2:])
    return jnp.sum(x * weights, axis=-1) + module.param(
        "bias", nn.initializers.zeros, x.shape[-2:-1], x.dtype
    )


class Central(Critic):
    """V from the global state, and from the agent's observation and ID if rewards are per agent."""

    @nn.compact
    def __call__(self, inputs: CriticInputs) -> Array:
        if inputs.obs is None:
            return MLP(self.critic_hidden, 1)(inputs.state)
        width = self.critic_hidden[0]
        identity = self.param("identity", uniform(1.0), (inputs.obs.shape[-2], width))
        own = Dense(width, use_bias=False)(inputs.obs) + identity
        return _per_agent_value(self, Dense(width)(inputs.state)[..., None, :] + own)


class OwnAction(Critic):
    """Q from the global state and the agent's own action, so the others' actions are averaged out."""

    values_actions: ClassVar[bool] = True

    @nn.compact
    def __call__(self, inputs: CriticInputs) -> Array:
        width = self.critic_hidden[0]
        own = Dense(width, use_bias=False)(inputs.own_action)
        return _per_agent_value(self, Dense(width)(inputs.state)[..., None, :] + own)


class JointAction(Critic):
    """Q from the global state and the joint action."""

    values_actions: ClassVar[bool] = True

    @nn.compact
    def __call__(self, inputs: CriticInputs) -> Array:
        width, (n, a) = self.critic_hidden[0], inputs.joint_action.shape[-2:]
        kernel = self.param("action_kernel", uniform(n**-0.5), (n, a, width))
        played = Dense(width)(inputs.state) + jnp.einsum("...na,naw->...w", inputs.joint_action, kernel)
        # The first layer is linear, so changing one agent's action changes one term of it.
        change = jnp.einsum("...na,naw->...nw", inputs.own_action - inputs.joint_action, kernel)
        return _per_agent_value(self, played[..., None, :] + change)


CRITICS: dict[str, type[Critic]] = {
    "local": Local,
    "on_actor": OnActor,
    "central": Central,
    "own_action": OwnAction,
    "joint_action": JointAction,
}
