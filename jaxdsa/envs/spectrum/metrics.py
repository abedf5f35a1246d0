"""The outcome and the metrics of one slot of spectrum access."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

# Each metric's value, and its weight in a mean over slots if slots do not count alike.
Measures = dict[str, tuple[Array, Array | None]]
_FEATHER = 1e-20


class SlotOutcome(NamedTuple):
    """What a slot brought each user, as arrays [N]."""

    rate: Array  # bit/s/Hz
    ack: Array
    sent: Array
    collided: Array  # lost to another user, even under a PU
    hit_pu: Array
    switched: Array  # always False without a switching cost
    present: Array
    totals: Array  # the rates of this episode, this slot's included
    slots: Array  # the slots of this episode in which the user was present, likewise


def jain(amounts: Array, count: Any = None) -> Array:
    """Jain's fairness index among `count` users, the rest having 0. From 1/N to 1, or 0 if nobody has any."""
    squares = jnp.sum(amounts**2)
    count = amounts.size if count is None else jnp.maximum(count, 1)
    return jnp.sum(amounts) ** 2 / (count * jnp.where(squares > 0, squares, 1.0))


def long_run_jain(amounts: Array, count: Any) -> tuple[Array, Array]:
    """An episode with no success has no index, and is left out. If all are such, the mean is 1/N."""
    served = amounts.max() > 0
    index = jain(amounts / jnp.where(served, amounts.max(), 1), count)  # tiny rates would square to 0
    return jnp.where(served, index, 1 / jnp.maximum(count, 1)), jnp.where(served, 1, _FEATHER)


def ratio(amount: Any, count: Any, otherwise: int | None = 0) -> tuple[Array, Array]:
    """A metric whose mean is Σ amount / Σ count. If nothing is ever counted it is 0, or else unmeasured."""
    amount, count = jnp.float32(amount), jnp.float32(count)
    weight = count if otherwise is None else jnp.maximum(count, _FEATHER)
    return amount / jnp.where(amount > 0, weight, 1), weight


def slot_metrics(slot: SlotOutcome, busy: Array, used: Array, all_present: bool) -> Measures:
    """`busy` and `used` flag the channels with a PU and those with a user's signal."""
    users = None if all_present else slot.present.sum()

    def per_user(amounts: Array) -> tuple[Array, Array | None]:
        return (jnp.mean(amounts, dtype=jnp.float32), None) if all_present else ratio(amounts.sum(), users)

    su_collision, pu_collision = per_user(slot.collided & ~slot.hit_pu), per_user(slot.hit_pu)
    came, means = slot.slots > 0, slot.totals / jnp.maximum(slot.slots, 1)
    return {
        "throughput": per_user(slot.rate),
        "ack_rate": per_user(slot.ack),
        "collision": (su_collision[0] + pu_collision[0], pu_collision[1]),
        "su_collision": su_collision,
        "pu_collision": pu_collision,
        "pu_hit": ratio(jnp.sum(busy & used), jnp.sum(busy)),
        "utilization": (jnp.sum(slot.ack, dtype=jnp.float32) / jnp.maximum(jnp.sum(~busy), 1), None),
        "jain": (jain(slot.rate, users), None),
        "jain_long_run": long_run_jain(means, came.sum()),
        "worst_user": (jnp.min(jnp.where(came, means, means.max())), None),
    }
