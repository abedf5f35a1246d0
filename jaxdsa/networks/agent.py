"""The network that each agent runs: an encoder, dense layers that add the agent's ID, a core and a head."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.networks.cores import Core, FeedForward
from jaxdsa.networks.encoders import Encoder
from jaxdsa.networks.heads import DenseHead, Head, Rule
from jaxdsa.networks.layers import Dense, uniform
from jaxdsa.networks.moments import STATISTICS, Moments, measurements, normalized
from jaxdsa.networks.part import LOGGED, returned


@dataclasses.dataclass(frozen=True)
class NetworkSpec:
    n_agents: int
    n_actions: int
    hidden: int
    encoder: Encoder = dataclasses.field(default_factory=Encoder)
    core: Core = dataclasses.field(default_factory=FeedForward)
    head: Head = dataclasses.field(default_factory=DenseHead)
    layers: int = 1
    head_layers: int = 0
    layer_norm: bool = False
    shared: bool = True
    id_scale: float = 0.0  # 0 for no IDs
    gain: float = 1.0  # of the output layer's initial weights
    sigma: float = 0.0  # of the head's noise

    def sized(self, part: Any, **options: Any) -> Any:
        """A copy of one of the three parts that knows these sizes."""
        return part.clone(spec=self, **options)


class AgentInputs(NamedTuple):
    """Arrays start with [T, ..., N]."""

    observed: Any  # what the encoder's `inputs` gave, or its `remember`
    first: Array  # bool: the first step of an episode
    alive: Array
    last_action: Array | None = None  # one-hot


class _Body(nn.Module):
    spec: NetworkSpec

    @nn.compact
    def __call__(self, identity: Array, carry: Any, inputs: AgentInputs) -> tuple[Any, Array]:
        spec, agents = self.spec, inputs.first.shape
        x = spec.sized(spec.encoder, parent=self)(inputs.observed)
        _require_vectors(spec.encoder, x, agents)
        if inputs.last_action is not None:
            x = jnp.concatenate([x, inputs.last_action], axis=-1)
        for layer in range(spec.layers):
            x = Dense(spec.hidden)(x) if layer else Dense(spec.hidden)(x) + identity
            x = nn.relu(nn.LayerNorm(epsilon=1e-3)(x) if spec.layer_norm else x)
        core = spec.sized(spec.core, parent=self)
        carries, x = returned(core, core(carry, x, inputs.first, inputs.alive), "carries", "features")
        _require_vectors(spec.core, x, agents)
        if jax.tree.map(jnp.shape, carries) != jax.tree.map(lambda leaf: (len(x), *leaf.shape), carry):
            raise ConfigError(
                f"{type(spec.core).__name__} must return the carry after each step: the arrays that "
                "initial_carry gives, with axes [T, ...] in front."
            )
        return carries, x


def _require_vectors(part: Any, output: Any, agents: tuple[int, ...]) -> None:
    if getattr(output, "shape", ())[:-1] != agents:
        raise ConfigError(
            f"{type(part).__name__} must give one vector for each agent and step, [T, ..., N, width]. "
            f"For [T, ..., N] = {list(agents)} it gave {jax.tree.map(jnp.shape, output)}."
        )


class AgentNetwork(nn.Module):
    """All agents' networks. Without shared weights each part runs once for each agent, and sees only it."""

    spec: NetworkSpec

    def setup(self) -> None:
        spec = self.spec
        self.body, self.output = _Body(spec), spec.sized(spec.head)
        # Equal to a one-hot ID among the inputs, but with a strength of its own and no N × N product.
        shape = (spec.n_agents, spec.hidden)
        self.identity = self.param("identity", uniform(spec.id_scale), shape) if spec.id_scale else None

    def features(self, carry: Any, inputs: AgentInputs) -> tuple[Any, Array]:
        """The carry after each step and the features [T, ..., N, F], from the carry [..., N, ...] before."""
        identity = jnp.zeros((self.spec.n_agents, 1), jnp.float32) if self.identity is None else self.identity
        if moments := self.variables.get(STATISTICS):
            inputs = inputs._replace(observed=normalized(inputs.observed, dict(moments)))
        if self.spec.shared:
            return self.body(identity, carry, inputs)
        axis = inputs.first.ndim - 1
        return _each_agent(self.body, (identity, carry, inputs), (0, axis - 1, axis), axis)

    def scores(self, features: Array, actions: Array, observed: Any = None) -> Array:
        """[..., N, A], where the others play `actions`. A head may read `observed`, of the same steps."""
        return self._head(features, actions if self.spec.head.joint else None, observed)

    def choose(self, features: Array, mask: Array, rule: Rule, observed: Any = None) -> tuple[Array, Array]:
        """The actions that `rule` leads to, and the scores where the others play those."""
        if self.spec.head.joint:
            actions = self.output.select(features, mask, rule)
            return actions, self._head(features, actions, observed)
        # Once, so that a noisy head chooses by the scores that it gives.
        scores = self._head(features, None, observed)
        return rule(scores, mask), scores

    def _head(self, features: Array, actions: Array | None, observed: Any) -> Array:
        arguments = features, actions, *[observed] * self.spec.head.reads_inputs
        if self.spec.shared:
            scores = self.output(*arguments)
        else:
            axis = features.ndim - 2
            scores = _each_agent(self.output, arguments, (axis,) * len(arguments), axis)
        if jnp.shape(scores) != (*features.shape[:-1], self.spec.n_actions):
            raise ConfigError(f"{type(self.spec.head).__name__} must give scores [..., N, n_actions].")
        return scores

    def __call__(self, carry: Any, inputs: AgentInputs, actions: Array) -> tuple[Any, Array, Array]:
        """The carries, features and scores along a sequence in which the agents played `actions`."""
        carries, features = self.features(carry, inputs)
        return carries, features, self.scores(features, actions, inputs.observed)

    @nn.nowrap
    def initial_carry(self, *batch: int) -> Any:
        spec = self.spec
        try:
            carry = spec.sized(spec.core).initial_carry(spec.n_agents)
        except AssertionError as error:  # Flax's, which has no message
            raise ConfigError(
                f"{type(spec.core).__name__}.initial_carry cannot make layers. Use jnp.zeros."
            ) from error
        if any(jnp.shape(leaf)[:1] != (spec.n_agents,) for leaf in jax.tree.leaves(carry)):
            raise ConfigError(f"{type(spec.core).__name__}.initial_carry must give arrays [n_agents, ...].")
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*batch, *leaf.shape)), carry)

    @nn.nowrap
    def with_blank_statistics(self, params: Any, inputs: AgentInputs) -> Any:
        """`params` with moments by which `features` normalises what the encoder gets."""
        if not self.spec.encoder.normalized:
            return params
        # Moments of its own hide what is constant for an agent, so only one that knows its ID can have them.
        rows = self.spec.n_agents if self._identified else 1
        counted, agents = self._counted(inputs).ndim, inputs.alive.ndim
        blank = {
            name: Moments.blank(rows, *[1] * (counted - agents), *leaf.shape[counted:])
            for name, leaf in measurements(inputs.observed).items()
        }
        return params | {STATISTICS: blank}

    @nn.nowrap
    def with_statistics_of(self, params: Any, inputs: AgentInputs) -> Any:
        """`params` with these inputs added to their moments, if they have any."""
        if STATISTICS not in params:
            return params
        counted = self._counted(inputs)
        moments = {
            name: params[STATISTICS][name].including(leaf, _followed_by_axes(counted, leaf.ndim))
            for name, leaf in measurements(inputs.observed).items()
        }
        return params | {STATISTICS: moments}

    @nn.nowrap
    def _counted(self, inputs: AgentInputs) -> Array:
        rows = self.spec.encoder.real_rows(inputs.observed)
        return inputs.alive if rows is None else inputs.alive[..., None] & rows

    @property
    def _identified(self) -> bool:
        return bool(self.spec.id_scale) or not self.spec.shared

    @nn.nowrap
    def with_raised_score(self, params: Any, action: int, amount: float) -> Any:
        """`params` with the score of `action` raised by `amount`, or None if the head cannot do that."""
        head = self.spec.sized(self.spec.head).with_raised_score(
            params["params"].get("output"), action, amount
        )
        return None if head is None else params | {"params": params["params"] | {"output": head}}

    @nn.nowrap
    def of_agent(self, params: Any, index: Array) -> tuple["AgentNetwork", Any]:
        """The network and weights of a team of one, with this agent's ID and any weights of its own."""

        def own(leaf: Array) -> Array:
            # Not clipped, so that an exported model refuses an index past the team.
            return (
                jnp.asarray(leaf).at[index[None]].get(mode="promise_in_bounds", wrap_negative_indices=False)
            )

        weights = {
            name: jax.tree.map(own, tree) if name == "identity" or not self.spec.shared else tree
            for name, tree in params["params"].items()
        }
        if STATISTICS in params and self._identified:
            params = params | {STATISTICS: jax.tree.map(own, params[STATISTICS])}
        return self.clone(spec=dataclasses.replace(self.spec, n_agents=1)), params | {"params": weights}


def _followed_by_axes(mask: Array, ndim: int) -> Array:
    return mask.reshape(*mask.shape, *[1] * (ndim - mask.ndim))


def _each_agent(module: nn.Module, arguments: tuple, in_axes: tuple[int, ...], out_axis: int) -> Any:
    """`module(*arguments)` with each agent's own weights, on an axis of agents that holds only that agent."""

    def alone(module: nn.Module, *arguments: Any) -> Any:
        expanded = (
            jax.tree.map(lambda leaf, axis=axis: jnp.expand_dims(leaf, axis), argument)
            for argument, axis in zip(arguments, in_axes, strict=True)
        )
        return jax.tree.map(lambda leaf: leaf.squeeze(out_axis), module(*expanded))

    own: dict = {"variable_axes": {"params": 0, LOGGED: 0}, "split_rngs": {"params": True, "noise": True}}
    return nn.vmap(alone, in_axes=in_axes, out_axes=out_axis, **own)(module, *arguments)
