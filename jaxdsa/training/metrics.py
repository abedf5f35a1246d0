"""Means of metrics, kept as sums and counts so that their size does not grow with the budget."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.training.rollout import Outcome


class MetricSums(NamedTuple):
    """Arrays end in an axis of metrics, in the order of their sorted names."""

    sums: Array
    counts: Array

    def __add__(self, other: "MetricSums") -> "MetricSums":  # type: ignore[override]
        return MetricSums(self.sums + other.sums, self.counts + other.counts)

    def add_at(self, point: Array, other: "MetricSums") -> "MetricSums":
        return MetricSums(self.sums.at[point].add(other.sums), self.counts.at[point].add(other.counts))

    def means(self, names: Iterable[str]) -> dict[str, Array]:
        """NaN where nothing was counted, as for a per-episode metric while no episode has ended."""
        means = jnp.where(self.counts > 0, self.sums / jnp.where(self.counts > 0, self.counts, 1), jnp.nan)
        return {name: means[..., index] for index, name in enumerate(sorted(names))}


def metric_names(env: Env) -> tuple[str, ...]:
    return ("return", *blank_time_step(env).metrics)


def zero_sums(*shape: int) -> MetricSums:
    return MetricSums(jnp.zeros(shape, jnp.float32), jnp.zeros(shape, jnp.float32))


def sum_metrics(env: Env, outcome: Outcome, include: Array | bool = True) -> MetricSums:
    """Sum over all steps that `include` selects. A per-episode metric counts on an episode's last step."""
    names = sorted(outcome.metrics)
    per_slot = jnp.array([name not in (*env.episode_metrics, "return") for name in names])
    counted = (per_slot | outcome.done[..., None]) & jnp.asarray(include)[..., None]
    values = jnp.stack([outcome.metrics[name] for name in names], axis=-1)
    steps = tuple(range(values.ndim - 1))
    one = jnp.ones(values.shape[:-1], jnp.float32)
    weights = counted * jnp.stack([jnp.float32(outcome.weights.get(name, one)) for name in names], axis=-1)
    return MetricSums(jnp.where(counted, values * weights, 0).sum(steps), weights.sum(steps))


def sum_logs(logs: dict[str, Array]) -> MetricSums:
    """One update's diagnostics. NaN stands for one that was not measured, and is not counted."""
    values = jnp.array([logs[name] for name in sorted(logs)], jnp.float32)
    return MetricSums(jnp.where(jnp.isnan(values), 0, values), jnp.float32(~jnp.isnan(values)))
