"""Running statistics that free a learner from the units of its inputs and rewards."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

STATISTICS = "input_statistics"  # the Flax collection in which a policy keeps those of its inputs
_MOST = 5.0


class Moments(NamedTuple):
    """Of all values so far. Where an axis has length 1, the values along it share their moments."""

    count: Array  # type: ignore[assignment]
    mean: Array
    square: Array  # the mean squared deviation
    absolute: Array  # the mean absolute deviation

    @classmethod
    def blank(cls, *shape: int) -> "Moments":
        return cls(*jnp.zeros((4, *shape), jnp.float32))

    def including(self, values: Array, mask: Array | bool = True) -> "Moments":
        """With those of `values`, which have any batch axes in front, for which `mask` holds."""
        shape, mask = self.mean.shape, jnp.broadcast_to(mask, values.shape)
        batch = values.ndim - len(shape)
        axes = (*range(batch), *(batch + axis for axis, size in enumerate(shape) if size == 1))

        def total(terms: Array | float) -> Array:
            return jnp.where(mask, terms, jnp.float32(0)).sum(axes).reshape(shape)

        count = self.count + total(1.0)
        weight = 1 / jnp.maximum(count, 1)
        # Sums start from a value that was seen, so that a constant has no deviation, not even by rounding.
        seen = jnp.where(mask, values, -math.inf).max(axes).reshape(shape)
        origin = jnp.where((self.count == 0) & (count > 0), seen, self.mean)
        shift = weight * total(values - origin)
        deviations, earlier = jnp.abs(values - origin - shift), weight * self.count
        square = earlier * (self.square + shift**2) + weight * total(deviations**2)
        absolute = earlier * jnp.maximum(self.absolute, jnp.abs(shift)) + weight * total(deviations)
        return Moments(count, origin + shift, square, absolute)

    @property
    def gain(self) -> Array:
        """One over the size of the deviations that matter, and 0 for a constant.

        That size is 1.25 standard deviations of a normal variable, and about half the step of a flag
        however rarely it is set. One over the standard deviation would blow a rare flag up.
        """
        return jnp.where(self.square > 0, self.absolute / jnp.where(self.square > 0, self.square, 1), 0)

    def normalized(self, values: Array) -> Array:
        return jnp.clip((values - self.mean) * self.gain, -_MOST, _MOST)


def measurements(tree: Any) -> dict[str, Array]:
    """The arrays of floats in `tree`, by their number among its leaves."""
    leaves = enumerate(jax.tree.leaves(tree))
    return {str(number): leaf for number, leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)}


def normalized(tree: Any, moments: dict[str, Moments]) -> Any:
    """`tree` with each of its `measurements` normalised by the moments of the same name."""
    leaves, structure = jax.tree.flatten(tree)
    for number, each in moments.items():
        leaves[int(number)] = each.normalized(leaves[int(number)])
    return jax.tree.unflatten(structure, leaves)
