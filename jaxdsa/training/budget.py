"""How a budget of steps divides into updates, and those into the points of a curve."""

import math
import numbers

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Method

MAX_STEPS = 10**9  # keeps every counter, and two keys a step, within 32 bits
MAX_POINTS = 200


def steps_per_update(method: Method) -> int:
    return method.n_envs * method.rollout_length


def count_updates(method: Method, steps: int) -> int:
    """The rollouts in a budget, rounded up. A budget in which the method cannot learn is refused."""
    if not isinstance(steps, numbers.Integral) or isinstance(steps, bool):
        raise ConfigError(f"steps must be a Python int, not {steps!r}.")
    if steps < method.min_steps:
        raise ConfigError(
            f"{steps=:,} is too few for one update, which takes {method.min_steps:,} steps with these "
            "settings. Raise steps, or lower the method's n_envs, rollout_length or warmup."
        )
    n_updates = math.ceil(steps / steps_per_update(method))
    if n_updates * steps_per_update(method) > MAX_STEPS:
        raise ConfigError(f"{steps=:,}, in whole rollouts, is over the limit of {MAX_STEPS:,} for one run.")
    return n_updates


def updates_per_point(n_updates: int) -> int:
    return math.ceil(n_updates / MAX_POINTS)


def point_ends(n_updates: int) -> np.ndarray:
    """The updates done at each point of the curve."""
    stride = updates_per_point(n_updates)
    return np.minimum(np.arange(stride, n_updates + stride, stride, dtype=np.int32), n_updates)


def evaluated_points(n_updates: int, eval_points: int) -> np.ndarray:
    """Which points of the curve are evaluated: evenly spaced ones, of which the last is the end."""
    points = len(point_ends(n_updates))
    if isinstance(eval_points, bool) or not isinstance(eval_points, numbers.Integral) or eval_points < 0:
        raise ConfigError(f"eval_points must be a whole number, 0 or more, not {eval_points!r}.")
    if eval_points > points:
        raise ConfigError(
            f"eval_points={eval_points:,} is more than the {points} points of this run's curve, which takes "
            f"{n_updates:,} updates and has at most {MAX_POINTS} points. Lower it to {points} or less."
        )
    return (np.arange(1, eval_points + 1, dtype=np.int32) * points - 1) // max(eval_points, 1)
