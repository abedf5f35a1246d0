"""A GRU over whole sequences, with every matrix product that can leave the loop outside it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.networks.layers import Dense, uniform


class GRU(nn.Module):
    @nn.compact
    def __call__(self, hidden: Array, x: Array, first: Array) -> Array:
        """The state after each step of x [T, ..., F]. It is cleared before a step where `first` holds."""
        width, length = hidden.shape[-1], len(x)
        kernel = self.param("kernel", uniform(width**-0.5), (width, 3 * width))
        bias = self.param("bias", nn.initializers.zeros, (width,), jnp.float32)
        projected = Dense(3 * width)(x).reshape(length, -1, 3 * width)
        keep = jnp.broadcast_to(~first, x.shape[:-1]).reshape(length, -1, 1).astype(x.dtype)
        states = unroll(kernel, bias, hidden.reshape(-1, width), projected, keep)
        return states.reshape(length, *hidden.shape)


def _gates(bias: Array, projected: Array, recurrent: Array) -> tuple[Array, Array, Array, Array]:
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = (
        jnp.split(both, 3, axis=-1) for both in (projected, recurrent)
    )
    reset, update = jax.nn.sigmoid(x_reset + h_reset), jax.nn.sigmoid(x_update + h_update)
    return reset, update, jnp.tanh(x_new + reset * (h_new + bias)), h_new + bias


def _forward(kernel: Array, bias: Array, hidden: Array, projected: Array, keep: Array) -> tuple[Array, tuple]:
    def cell(hidden: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
        before = hidden * inputs[1]
        recurrent = before @ kernel
        _, update, new, _ = _gates(bias, inputs[0], recurrent)
        after = new + update * (before - new)
        return after, (after, before, recurrent)

    _, (states, before, recurrent) = jax.lax.scan(cell, hidden, (projected, keep))
    return states, (kernel, bias, projected, keep, before, recurrent)


def _backward(saved: tuple, d_states: Array) -> tuple[Array, Array, Array, Array, None]:
    """Automatic differentiation would store every gate and add to the kernel's gradient in each step."""
    kernel, bias, projected, keep, before, recurrent = saved
    transposed = kernel.T

    def cell(d_after: Array, inputs: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        d_state, projected, keep, before, recurrent = inputs
        reset, update, new, h_new = _gates(bias, projected, recurrent)
        d_after += d_state
        d_new = d_after * (1 - update) * (1 - new**2)
        d_gates = [d_new * h_new * reset * (1 - reset), d_after * (before - new) * update * (1 - update)]
        d_recurrent = jnp.concatenate([*d_gates, d_new * reset], axis=-1)
        return (d_after * update + d_recurrent @ transposed) * keep, (d_recurrent, d_new)

    d_hidden, (d_recurrent, d_new) = jax.lax.scan(
        cell, jnp.zeros_like(d_states[0]), (d_states, projected, keep, before, recurrent), reverse=True
    )
    width = len(bias)
    d_kernel = before.reshape(-1, width).T @ d_recurrent.reshape(-1, 3 * width)
    d_projected = jnp.concatenate([d_recurrent[..., : 2 * width], d_new], axis=-1)
    return d_kernel, d_recurrent[..., 2 * width :].sum((0, 1)), d_hidden, d_projected, None


@jax.custom_vjp
def unroll(kernel: Array, bias: Array, hidden: Array, projected: Array, keep: Array) -> Array:
    """States [T, B, H] from `hidden` [B, H], the inputs' share of the gates [T, B, 3H] and `keep` [T, B, 1]."""
    return _forward(kernel, bias, hidden, projected, keep)[0]


unroll.defvjp(_forward, _backward)
