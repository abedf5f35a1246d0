"""An encoder and a head whose weights are the same for every channel, and so fit any number of them."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, Heard, View
from jaxdsa.errors import ConfigError
from jaxdsa.networks import channel_memory
from jaxdsa.networks.channel_memory import N_CHANNEL_FEATURES, N_LANDMARKS, ChannelMemory, Recalled
from jaxdsa.networks.encoders import Encoder
from jaxdsa.networks.heads import Head
from jaxdsa.settings import setting

_STEEPNESS = 3.0  # a settled radio needs logits far apart, which small steps would take long to reach


class ChannelEncoder(Encoder):
    """A memory of each channel. The vector holds the radio's own record and that of its landmark channels."""

    normalized: ClassVar[bool] = False  # its numbers are shares and logarithms of counts already

    def inputs(self, env: Env, view: View) -> Heard:
        return env.heard(view.obs, view.action_mask)

    def initial_memory(self, n_agents: int) -> ChannelMemory:
        return ChannelMemory.initial(n_agents, self.n_actions)

    def remember(self, memory: ChannelMemory, inputs: Heard) -> tuple[ChannelMemory, Recalled]:
        memory = memory.after(inputs)
        return memory, channel_memory.recall(memory, inputs)

    @nn.compact
    def __call__(self, inputs: Recalled) -> Array:
        x = inputs.radio
        for name, width, values in zip(
            ("sensing", "queue"), channel_memory.OPTIONAL_WIDTHS, inputs.optional, strict=True
        ):
            # Always there and at first 0, so that a policy trained without them runs with them, unchanged.
            kernel = self.param(name, nn.initializers.zeros, (width, x.shape[-1]), jnp.float32)
            x = x if values is None else x + values @ kernel
        if self.spec.head.reads_inputs:
            return x
        # Any other head can tell the channels apart only by their place in the vector.
        last = jax.nn.one_hot(inputs.landmarks[..., 0], self.n_actions, dtype=jnp.float32)
        return jnp.concatenate([x, *inputs.channels, last], axis=-1)


class PerChannelHead(Head):
    """The radio's features say how much each of a channel's numbers counts, for all channels alike.

    The channels that are no landmark share a total weight of 1. So the chance of trying one of them is the
    same among 8 channels and 80, and their numbers only decide which.
    """

    known_band: bool = setting(
        False, "Also learn which channels are good and which follows which. The weights then fit one K."
    )

    reads_inputs: ClassVar[bool] = True

    def check(self) -> None:
        if not isinstance(self.spec.encoder, ChannelEncoder):
            raise ConfigError("head=per_channel scores what encoder=channels remembers. Set that too.")

    @nn.compact
    def __call__(self, features: Array, actions: Array | None, inputs: Recalled) -> Array:  # type: ignore[override]
        weights = _STEEPNESS * self.output_layers(features, N_LANDMARKS + 1 + N_CHANNEL_FEATURES)
        # As matrices, the sums of the backward pass are eight times as quick on a CPU.
        arrays = weights, inputs.landmarks, inputs.following[..., None], inputs.legal, *inputs.channels
        weights, landmarks, following, other, *channels = (x.reshape(-1, x.shape[-1]) for x in arrays)
        index = jnp.arange(other.shape[-1], dtype=jnp.int32)
        flags = [landmarks[:, number, None] == index for number in range(N_LANDMARKS)]
        columns = *flags, following == index, *channels
        scores = sum(weights[:, number, None] * column for number, column in enumerate(columns))
        if self.known_band:
            shape = 1 + self.n_actions, self.n_actions
            band = _STEEPNESS * self.param("band", nn.initializers.zeros, shape, jnp.float32)
            acked = flags[0] & (inputs.tenure.dry.reshape(-1, 1) == 0)
            scores += band[0] + _STEEPNESS * acked.astype(jnp.float32) @ band[1:]
        for flag in flags:
            other &= ~flag
        total = jax.nn.logsumexp(jnp.where(other, scores, -1e9), axis=-1, keepdims=True)
        return (scores - jnp.where(other, total, 0)).reshape(inputs.legal.shape)

    def with_raised_score(self, params: Any, action: int, amount: float) -> Any:
        """The safe action is to idle, which is the parking place and so the last landmark."""
        return self.with_raised_output(params, N_LANDMARKS - 1, amount / _STEEPNESS)
