"""The network that each agent runs: a body that makes features, and a head on them."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.networks.gru import GRU
from jaxdsa.networks.layers import MLP, Dense, EntityAttention, uniform


class AgentInputs(NamedTuple):
    """Arrays start with [T, ..., N]."""

    vector: Array  # the observation and the last action; with entities, the last action alone
    first: Array  # bool: the first step of an episode
    entities: Array | None = None  # [T, ..., N, M, G]
    visible: Array | None = None  # bool [T, ..., N, M]


class _Body(nn.Module):
    width: int
    layers: int
    heads: int

    @nn.compact
    def __call__(self, identity: Array, hidden: Array | None, inputs: AgentInputs) -> Array:
        x = inputs.vector
        if inputs.entities is not None and inputs.visible is not None:
            attended = EntityAttention(self.width, self.heads)(inputs.entities, inputs.visible[..., None, :])
            x = jnp.concatenate([attended[..., 0, :], x], axis=-1)
        x = nn.relu(Dense(self.width)(x) + identity)
        for _ in range(self.layers - 1):
            x = nn.relu(Dense(self.width)(x))
        return x if hidden is None else GRU()(hidden, x, inputs.first)


class AgentNetwork(nn.Module):
    """Recurrent if given a hidden state [..., N, width]; its features are then the next hidden states."""

    n_agents: int
    outputs: int
    width: int
    layers: int = 1
    head_layers: int = 0
    shared: bool = True
    id_scale: float = 0.0  # 0 for no IDs
    gain: float = 1.0
    sigma: float = 0.0
    heads: int = 1

    def setup(self) -> None:
        body: Any = _Body
        head: Any = MLP
        if not self.shared:
            own: dict = {"variable_axes": {"params": 0}, "split_rngs": {"params": True, "noise": True}}
            body = nn.vmap(body, in_axes=(0, -2, AgentInputs(-2, -1, -3, -2)), out_axes=-2, **own)  # type: ignore[arg-type]
            head = nn.vmap(head, in_axes=-2, out_axes=-2, **own)
        noise_shape = (self.n_agents,) if self.shared else ()
        self.body = body(self.width, self.layers, self.heads)
        self.output = head([self.width] * self.head_layers, self.outputs, self.gain, self.sigma, noise_shape)
        # Equal to a one-hot ID among the inputs, but with a strength of its own and no N × N product.
        shape = (self.n_agents, self.width)
        self.identity = self.param("identity", uniform(self.id_scale), shape) if self.id_scale else None

    def features(self, hidden: Array | None, inputs: AgentInputs) -> Array:
        identity = jnp.zeros((self.n_agents, 1), jnp.float32) if self.identity is None else self.identity
        return self.body(identity, hidden, inputs)

    def head(self, features: Array) -> Array:
        return self.output(features)

    def __call__(self, hidden: Array | None, inputs: AgentInputs) -> tuple[Array, Array]:
        features = self.features(hidden, inputs)
        return features, self.head(features)

    @nn.nowrap
    def favouring(self, params: Any, action: Any, amount: float) -> Any:
        """A copy of `params` with which the output for `action` is higher by `amount`, on any input."""
        params = jax.tree.map(jnp.asarray, params)
        last = params["params"]["output"][f"Dense_{self.head_layers}"]
        last["bias"] = last["bias"].at[..., action].add(amount)
        return params
