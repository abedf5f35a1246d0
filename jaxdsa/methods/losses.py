"""Targets and losses, as pure functions of arrays. Sequences have time as their first axis."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean where `mask` holds, or 0 if that is nowhere."""
    values, mask = jnp.broadcast_arrays(values, mask)
    return jnp.sum(jnp.where(mask, values, 0)) / jnp.maximum(jnp.sum(mask), 1)


def masked_means(values: dict[str, Array], mask: Array) -> dict[str, Array]:
    """`masked_mean` of each, in one reduction."""
    stacked = jnp.stack(jnp.broadcast_arrays(*values.values()))
    return dict(zip(values, jax.vmap(masked_mean, (0, None))(stacked, mask), strict=True))


def lambda_returns(
    rewards: Array, next_values: Array, terminated: Array, cut: Array, gamma: float, lam: float
) -> Array:
    """G_t = r_t + γ[(1 - λ) V_{t+1} + λ G_{t+1}] (Sutton and Barto 2018, Eq. 12.18).

    `next_values` belong to the true successors. Only `terminated` removes the bootstrap. Where `cut` holds,
    the next row is another episode's, so V stands in for G. Less V_t, this is GAE (Schulman et al. 2016).
    """
    chex.assert_equal_shape([rewards, next_values])
    chex.assert_equal_rank([rewards, terminated, cut])

    def back(later: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, value, terminated, cut = row
        ahead = jnp.where(cut, value, (1 - lam) * value + lam * later)
        total = reward + gamma * jnp.where(terminated, 0, ahead)
        return total, total

    return jax.lax.scan(back, next_values[-1], (rewards, next_values, terminated, cut), reverse=True)[1]


def n_step_returns(
    rewards: Array, next_values: Array, terminated: Array, cut: Array, gamma: float, n: int
) -> Array:
    """Up to n rewards and then a value (Sutton and Barto 2018, Eq. 7.1). Arguments as above."""
    chex.assert_equal_shape([rewards, next_values])
    chex.assert_equal_rank([rewards, terminated, cut])

    def one_step(ahead: Array) -> Array:
        return rewards + gamma * jnp.where(terminated, 0, ahead)

    def lengthen(_: int, returns: Array) -> Array:
        return one_step(jnp.where(cut, next_values, jnp.concatenate([returns[1:], next_values[-1:]])))

    return jax.lax.fori_loop(1, n, lengthen, one_step(next_values))


def clipped_surrogate(ratio: Array, advantages: Array, clip: float) -> Array:
    """PPO's objective, to be maximised (Schulman et al. 2017, Eq. 7)."""
    chex.assert_equal_shape([ratio, advantages])
    return jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - clip, 1 + clip) * advantages)


def value_loss(values: Array, old_values: Array, targets: Array, clip: float | None) -> Array:
    """Huber's loss at threshold 10; with `clip`, the worse of it and its clipped form (Yu et al. 2022)."""
    chex.assert_equal_shape([values, old_values, targets])
    loss = optax.huber_loss(values, targets, delta=10.0)
    if clip is None:
        return loss
    clipped = old_values + jnp.clip(values - old_values, -clip, clip)
    return jnp.maximum(loss, optax.huber_loss(clipped, targets, delta=10.0))


def explained_variance(values: Array, targets: Array) -> Array:
    """1 for a perfect critic and 0 for one no better than a constant. NaN if the targets are all equal.

    It is cut off at -1, or one rollout of nearly equal targets would swamp a mean over many.
    """
    spread = jnp.var(targets)
    return jnp.where(spread > 0, jnp.maximum(1 - jnp.var(targets - values) / spread, -1), jnp.nan)


def counterfactual_baseline(q_if: Callable[[Array], Array], probabilities: Array) -> Array:
    """Σ_k π_i(k) Q_i(k, a_-i) (Foerster et al. 2018, Eq. 4).

    `q_if(own)` gives each agent's Q [..., N] if it alone changed to its entry of `own` [..., N].
    """
    shape, n_actions = probabilities.shape[:-1], probabilities.shape[-1]
    values = jax.vmap(lambda action: q_if(jnp.full(shape, action)), out_axes=-1)(jnp.arange(n_actions))
    chex.assert_equal_shape([values, probabilities])
    return jnp.sum(probabilities * values, axis=-1)
