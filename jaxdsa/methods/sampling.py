"""Choosing among legal actions. Arrays end in an axis of actions."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

if TYPE_CHECKING:
    import distrax

# Finite, because 0 × -inf is NaN, in values and in gradients.
_ILLEGAL = -1e30
COLDEST = 1e-30  # a lower temperature would be 0 in float32


def masked(scores: Array, mask: Array) -> Array:
    return jnp.where(mask, scores, _ILLEGAL)


def pick(values: Array, actions: Array) -> Array:
    """Each agent's entry for its action. As a masked sum, its gradient needs no scatter."""
    return jnp.sum(jnp.where(actions[..., None] == jnp.arange(values.shape[-1]), values, 0), axis=-1)


def policy(logits: Array, mask: Array) -> "distrax.Categorical":
    import distrax  # takes over a second, which methods without such a policy are spared

    return distrax.Categorical(logits=masked(logits, mask))


def entropy(distribution: "distrax.Categorical", mask: Array) -> Array:
    """As `distribution.entropy()`, whose fused kernel makes all of PPO a quarter slower on a CPU."""
    log_probabilities = distribution.logits
    return -jnp.sum(jnp.where(mask, jnp.exp(log_probabilities) * log_probabilities, 0), axis=-1)


def tempered(scores: Array, mask: Array, temperature: Array | float) -> Array:
    """softmax(scores / temperature) over the legal actions, however large that ratio is."""
    top = jnp.where(mask, scores, -jnp.inf).max(axis=-1, keepdims=True)
    return policy((scores - top) / jnp.maximum(temperature, COLDEST), mask).probs


def sample(uniform: Array, weights: Array) -> Array:
    """Draw in proportion to `weights` from a uniform number in [0, 1) per agent. Weight 0 is never drawn.

    distrax would need a key at each step, and a random number for each action.
    """
    cumulative = jnp.where(weights > 0, jnp.cumsum(weights, axis=-1), 0)
    passed = cumulative > uniform[..., None] * cumulative.max(axis=-1, keepdims=True)
    return _first(passed)


def best(scores: Array, mask: Array) -> Array:
    """The first legal action with the highest score."""
    scores = jnp.where(mask, scores, -jnp.inf)
    return _first(scores == scores.max(axis=-1, keepdims=True))


def _first(flags: Array) -> Array:
    """As `argmax`, which is several times slower on a CPU. The last index stands in if no flag is set."""
    count = flags.shape[-1]
    return jnp.min(jnp.where(flags, jnp.arange(count, dtype=jnp.int32), count - 1), axis=-1)
