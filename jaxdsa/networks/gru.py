"""A GRU over whole sequences, with a gradient written by hand so that a CPU spends its time on products."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# With fewer rows, products leave the loop and become one. With more, they stay in it, and in the cache.
FEW_ROWS = 32


class GruWeights(NamedTuple):
    """The last axis holds the reset gate, the update gate and the candidate, side by side."""

    input_kernel: Array
    input_bias: Array
    kernel: Array
    bias: Array  # of the candidate's recurrent part only


def sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # XLA vectorises this form on a CPU


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _forward(weights: GruWeights, hidden: Array, x: Array, keep: Array) -> tuple[Array, tuple]:
    lifted = hidden.shape[0] < FEW_ROWS

    def project(x: Array) -> Array:
        return (_rows(x) @ weights.input_kernel + weights.input_bias).reshape(*x.shape[:-1], -1)

    def cell(hidden: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple]:
        before = hidden * inputs[1]
        x_reset, x_update, x_new = jnp.split(inputs[0] if lifted else project(inputs[0]), 3, axis=-1)
        h_reset, h_update, h_new = jnp.split(before @ weights.kernel, 3, axis=-1)
        reset, update, h_new = (
            sigmoid(x_reset + h_reset),
            sigmoid(x_update + h_update),
            h_new + weights.bias,
        )
        new = jnp.tanh(x_new + reset * h_new)
        after = new + update * (before - new)
        return after, (after, before, (reset, update, new, h_new))

    _, (states, before, gates) = jax.lax.scan(cell, hidden, (project(x) if lifted else x, keep))
    return states, (weights, x, keep, before, gates)


def _backward(saved: tuple, d_states: Array) -> tuple[GruWeights, Array, Array, None]:
    weights, x, keep, before, gates = saved
    lifted, width = before.shape[1] < FEW_ROWS, weights.bias.shape[0]
    input_transposed, transposed = weights.input_kernel.T, weights.kernel.T

    def products(x: Array, before: Array, d_projected: Array, d_recurrent: Array) -> tuple[GruWeights, Array]:
        """The gradients of the weights and of the inputs, for one step or for all."""
        d_projected, d_recurrent = _rows(d_projected), _rows(d_recurrent)
        d_weights = GruWeights(
            _rows(x).T @ d_projected,
            d_projected.sum(0),
            _rows(before).T @ d_recurrent,
            d_recurrent.sum(0)[-width:],
        )
        return d_weights, (d_projected @ input_transposed).reshape(x.shape)

    def cell(
        carry: tuple[Array, GruWeights], inputs: tuple
    ) -> tuple[tuple[Array, GruWeights], tuple | Array]:
        d_state, x, keep, before, (reset, update, new, h_new) = inputs
        d_after, d_weights = carry[0] + d_state, carry[1]
        d_new = d_after * (1 - update) * (1 - new**2)
        d_gates = [d_new * h_new * reset * (1 - reset), d_after * (before - new) * update * (1 - update)]
        d_projected, d_recurrent = (jnp.concatenate([*d_gates, last], -1) for last in (d_new, d_new * reset))
        d_before = (d_after * update + d_recurrent @ transposed) * keep
        if lifted:
            return (d_before, d_weights), (d_projected, d_recurrent)
        share, d_x = products(x, before, d_projected, d_recurrent)
        return (d_before, jax.tree.map(jnp.add, d_weights, share)), d_x

    zeros = jax.tree.map(jnp.zeros_like, (before[0], weights))
    (d_hidden, d_weights), d_x = jax.lax.scan(cell, zeros, (d_states, x, keep, before, gates), reverse=True)
    if lifted:
        d_weights, d_x = products(x, before, *d_x)
    return d_weights, d_hidden, d_x, None  # type: ignore[return-value]


@jax.custom_vjp
def unroll(weights: GruWeights, hidden: Array, x: Array, keep: Array) -> Array:
    """States [T, B, H] from `hidden` [B, H], inputs [T, B, F] and `keep` [T, B, 1]."""
    return _forward(weights, hidden, x, keep)[0]


unroll.defvjp(_forward, _backward)
