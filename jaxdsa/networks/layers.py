"""Dense layers, with or without learned noise, and attention over entities.

Weights start uniform in ±1/√inputs, as in PyMARL. No initialiser is orthogonal: a batched QR factorisation
can hang on a CPU with JAX 0.10.
"""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def uniform(bound: float) -> Callable[..., Array]:
    return lambda key, shape: jax.random.uniform(key, shape, jnp.float32, -bound, bound)


def noisy_part(x: Array, kernel_scale: Array, bias_scale: Array, noise_in: Array, noise_out: Array) -> Array:
    """What factorised Gaussian noise adds to a dense layer (Fortunato et al. 2018, Eqs. 10 and 11)."""
    noise_in, noise_out = (jnp.sign(noise) * jnp.sqrt(jnp.abs(noise)) for noise in (noise_in, noise_out))
    return ((x * noise_in) @ kernel_scale + bias_scale) * noise_out


class Dense(nn.Module):
    """With `sigma` above 0 the layer is noisy when applied with a "noise" key, and exact otherwise."""

    features: int
    gain: float = 1.0
    use_bias: bool = True
    sigma: float = 0.0
    noise_shape: tuple[int, ...] = ()  # the last batch axes that get their own noise

    @nn.compact
    def __call__(self, x: Array) -> Array:
        inputs = x.shape[-1]
        kernel = self.param("kernel", uniform(self.gain * inputs**-0.5), (inputs, self.features))
        # As one matrix product, the gradient needs no transposed copy of the batch.
        y = (x.reshape(-1, inputs) @ kernel).reshape(*x.shape[:-1], self.features)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        if self.sigma:
            start = nn.initializers.constant(self.sigma * inputs**-0.5, jnp.float32)
            kernel_scale = self.param("kernel_scale", start, (inputs, self.features))
            bias_scale = self.param("bias_scale", start, (self.features,))
            if self.has_rng("noise"):
                shape = (*self.noise_shape, inputs + self.features)
                noise = jax.random.normal(self.make_rng("noise"), shape, jnp.float32)
                y += noisy_part(x, kernel_scale, bias_scale, noise[..., :inputs], noise[..., inputs:])
        return y


def dense_layers(x: Array, hidden: Sequence[int], outputs: int, gain: float = 1.0, **noise: Any) -> Array:
    """ReLU layers of the `hidden` widths, then a linear output. The calling module holds the weights."""
    for width in hidden:
        x = nn.relu(Dense(width, **noise)(x))
    return Dense(outputs, gain, **noise)(x)


class MLP(nn.Module):
    hidden: Sequence[int]
    outputs: int
    sigma: float = 0.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return dense_layers(x, self.hidden, self.outputs, sigma=self.sigma)


def several_mlps(count: int, hidden: Sequence[int], outputs: int, **options: Any) -> nn.Module:
    """MLPs with their own weights and noise on one input, computed together: [count, ..., outputs]."""
    own: dict = {"variable_axes": {"params": 0}, "split_rngs": {"params": True, "noise": True}}
    return nn.vmap(MLP, in_axes=None, axis_size=count, **own)(hidden, outputs, **options)  # type: ignore[arg-type]


def attend(entities: Array, visible: Array, width: int, heads: int) -> Array:
    """The first Q of entities [..., E, F] attend to those `visible` [..., Q, E], giving [..., Q, width].

    There is one layer only, since a second would leak hidden entities. The calling module holds the weights.
    """
    embedded = nn.relu(Dense(width)(entities))

    def project(x: Array) -> Array:
        return Dense(width, use_bias=False)(x).reshape(*x.shape[:-1], heads, width // heads)

    query, key, value = project(embedded[..., : visible.shape[-2], :]), project(embedded), project(embedded)
    logits = jnp.einsum("...qhd,...ehd->...hqe", query, key) * query.shape[-1] ** -0.5
    visible = visible[..., None, :, :]
    # Finite logits, then the mask again: a row that sees nothing gets zero weights and finite gradients.
    weights = jax.nn.softmax(jnp.where(visible, logits, -1e30)) * visible
    mixed = jnp.einsum("...hqe,...ehd->...qhd", weights, value)
    return Dense(width)(mixed.reshape(*mixed.shape[:-2], width))


class Attention(nn.Module):
    width: int
    heads: int

    @nn.compact
    def __call__(self, entities: Array, visible: Array) -> Array:
        return attend(entities, visible, self.width, self.heads)
