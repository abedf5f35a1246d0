"""Cores: what an agent remembers from one step to the next."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.networks import gru
from jaxdsa.networks.layers import Dense, uniform
from jaxdsa.networks.part import LOGGED, AgentPart, returned


class Core(AgentPart):
    """Subclass this and define `initial_carry`, and `step` for one step or `__call__` for a sequence."""

    def initial_carry(self, n_agents: int) -> Any:
        """The memory at the start of an episode, as arrays [N, ...]. Leave it out if there is none."""
        return None

    def step(self, carry: Any, features: Array) -> tuple[Any, Array]:
        """The next carry and the output [..., N, F], from features [..., N, H]."""
        raise NotImplementedError(f"{type(self).__name__} must define step or __call__.")

    def __call__(self, carry: Any, features: Array, first: Array, alive: Array) -> tuple[Any, Array]:
        """The carry after each step and the outputs, for features [T, ..., N, H].

        `first` and `alive` are bool [T, ..., N]. Where `first` holds, the step starts from the initial carry.
        """
        initial = self.initial_carry(first.shape[-1])

        def one_step(core: Core, carry: Any, inputs: tuple[Array, Array]) -> tuple[Any, tuple[Any, Array]]:
            features, first = inputs

            def cleared(start: Array, now: Array) -> Array:
                return jnp.where(first.reshape(*first.shape, *[1] * (now.ndim - first.ndim)), start, now)

            try:
                stepped = core.step(jax.tree.map(cleared, initial, carry), features)
            except (TypeError, AttributeError) as error:
                if initial is None:
                    error.add_note(f"The carry is None, since {type(self).__name__} has no initial_carry.")
                raise
            carry, output = returned(core, stepped, "carry", "output")
            return carry, (carry, output)

        lifted: dict = {"variable_axes": {LOGGED: 0}, "split_rngs": {"params": False, "noise": False}}
        return nn.scan(one_step, variable_broadcast=nn.DenyList(LOGGED), **lifted)(
            self, carry, (features, first)
        )[1]

    @property
    def recurrent(self) -> bool:
        return type(self).initial_carry is not Core.initial_carry


class FeedForward(Core):
    """No memory."""

    def __call__(self, carry: None, features: Array, first: Array, alive: Array) -> tuple[None, Array]:
        return None, features


class GRU(Core):
    """A gated recurrent unit (Cho et al. 2014)."""

    def initial_carry(self, n_agents: int) -> Array:
        return jnp.zeros((n_agents, self.hidden), jnp.float32)

    @nn.compact
    def __call__(self, carry: Array, features: Array, first: Array, alive: Array) -> tuple[Array, Array]:
        width, length, inputs = carry.shape[-1], len(features), features.shape[-1]
        weights = gru.GruWeights(
            self.param("input_kernel", uniform(inputs**-0.5), (inputs, 3 * width)),
            self.param("input_bias", nn.initializers.zeros, (3 * width,), jnp.float32),
            self.param("kernel", uniform(width**-0.5), (width, 3 * width)),
            self.param("bias", nn.initializers.zeros, (width,), jnp.float32),
        )
        keep = (~first).reshape(length, -1, 1).astype(features.dtype)
        states = gru.unroll(weights, carry.reshape(-1, width), features.reshape(length, -1, inputs), keep)
        states = states.reshape(length, *carry.shape)
        return states, states


class MinGRU(Core):
    """A GRU whose gates see only the input (Feng et al. 2024), so that no product waits for the last step.

    A third gate mixes the input back into the output.
    """

    def initial_carry(self, n_agents: int) -> Array:
        return jnp.zeros((n_agents, self.hidden), jnp.float32)

    @nn.compact
    def __call__(self, carry: Array, features: Array, first: Array, alive: Array) -> tuple[Array, Array]:
        candidate, update, output = jnp.split(Dense(3 * self.hidden)(features), 3, axis=-1)
        # Units start out remembering for 2 to 50 steps. At 2 for all, no gradient would reach a distant cue.
        update = gru.sigmoid(update - jnp.linspace(0, 4, self.hidden, dtype=jnp.float32))
        output = gru.sigmoid(output)

        def one_step(state: Array, terms: tuple[Array, Array]) -> tuple[Array, Array]:
            state = terms[0] * state + terms[1]
            return state, state

        kept = jnp.where(first[..., None], 0, 1 - update)
        _, states = jax.lax.scan(one_step, carry, (kept, update * candidate))
        return states, (1 - output) * features + output * states


CORES: dict[str, type[Core]] = {"mlp": FeedForward, "gru": GRU, "min_gru": MinGRU}
