"""The metrics of one slot of spectrum access."""

import jax.numpy as jnp
from jax import Array


def jain(amounts: Array) -> Array:
    """Jain's fairness index, from 1/N to 1, or 0 when nobody has anything."""
    squares = jnp.sum(amounts**2)
    return jnp.sum(amounts) ** 2 / (amounts.size * jnp.where(squares > 0, squares, 1.0))


def slot_metrics(
    rate: Array, ack: Array, collided: Array, hit_pu: Array, busy: Array, totals: Array
) -> dict[str, Array]:
    """All arguments are per user, except `busy`. `totals` are the episode's rates so far."""
    su_collision = jnp.mean(collided & ~hit_pu, dtype=jnp.float32)
    pu_collision = jnp.mean(hit_pu, dtype=jnp.float32)
    return {
        "throughput": jnp.mean(rate),
        "collision": su_collision + pu_collision,
        "su_collision": su_collision,
        "pu_collision": pu_collision,
        "utilization": jnp.sum(ack, dtype=jnp.float32) / jnp.maximum(jnp.sum(~busy), 1),
        "jain": jain(rate),
        "jain_long_run": jain(totals),
    }
