"""What uniform legal play scores on each task, so that a report can mark a method that does no better."""

import functools
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.compute.job import Job
from jaxdsa.envs import Env
from jaxdsa.experiments.setting import Setting
from jaxdsa.methods.access.baselines import Random
from jaxdsa.methods.protocol import Policy
from jaxdsa.settings import as_arrays
from jaxdsa.store import Results
from jaxdsa.store.facts import RandomPlay
from jaxdsa.store.meta import read_meta
from jaxdsa.training import evaluation
from jaxdsa.training.metrics import MetricSums, metric_names
from jaxdsa.training.numerics import key_of, standard_numerics

# The cost for one task. One whose episodes are too long for MIN_EPISODES of them is not measured.
MAX_STEPS, MIN_EPISODES, MAX_EPISODES = 50_000, 8, 1024
_TASKS_AT_ONCE = 8


def add_random_play(results: Results, settings: Iterable[Setting]) -> None:
    """Measure it where the table needs it, and keep it in `results` and in their meta.json."""
    # Imported late: SciPy and Matplotlib would delay the first step by seconds.
    from jaxdsa.analysis.study import split_settings

    needed = {setting.id for setting in split_settings(results) if setting.needs_random_play}
    if plays := random_plays([setting for setting in settings if setting.id in needed]):
        meta = read_meta(results.directory)
        for key, play in plays.items():
            meta.settings[key].random_play = play
            results.settings[key]["random_play"] = play.model_dump()
        meta.write(results.directory)


@standard_numerics()
def random_plays(settings: Iterable[Setting]) -> dict[str, RandomPlay]:
    """By the settings' ids. Equal tasks are played once, and those of one shape together."""
    shapes: dict[Hashable, dict[Hashable, tuple[Env, list[Setting]]]] = {}
    for setting in settings:
        env = _as_scored(setting.job)
        leaves, structure = jax.tree.flatten(env)
        tasks = shapes.setdefault((structure, *(leaf.shape for leaf in leaves)), {})
        tasks.setdefault(tuple(leaf.tobytes() for leaf in leaves), (env, []))[1].append(setting)
    found: dict[str, RandomPlay] = {}
    for tasks in shapes.values():
        envs, groups = zip(*tasks.values(), strict=True)
        try:
            plays = _measure(envs)
        except Exception as error:  # from a user's task; the runs that it did allow still get their report
            label = groups[0][0].record.cells.env_label
            warnings.warn(f"Random play on {label} raised {error!r}, so it has no score.", stacklevel=2)
            continue
        for group, play in zip(groups, plays, strict=False):
            found |= {setting.id: play for setting in group if play}
    return found


def _as_scored(job: Job) -> Env:
    end = job.steps_taken // (job.pbt.size if job.pbt else 1)
    return jax.device_get(as_arrays(job.numbers[0].at_step(jnp.int32(end)).for_evaluation()))


def _measure(envs: tuple[Env, ...]) -> list[RandomPlay | None]:
    """For tasks of one shape, with copies of the last to fill a block."""
    n_episodes = min(MAX_EPISODES, MAX_STEPS // envs[0].episode_length)
    if n_episodes < MIN_EPISODES:
        return []
    width, at_once = min(n_episodes, evaluation.side_by_side(envs[0])), min(len(envs), _TASKS_AT_ONCE)
    rounds = np.arange(n_episodes // width * width, dtype=np.uint32).reshape(-1, width)
    names, plays = sorted(metric_names(envs[0])), []
    for first in range(0, len(envs), at_once):
        block = [envs[min(index, len(envs) - 1)] for index in range(first, first + at_once)]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *block)
        played = [jax.device_get(_play(stacked, seeds, at_once)) for seeds in rounds]
        totals, broken = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1, dtype=float), *played)
        for env, sums, counts, rules in zip(block, totals.sums, totals.counts, broken, strict=True):
            plays.append(None if rules.any() else _summary(env, names, sums, counts))
    return plays


@functools.partial(jax.jit, static_argnums=2)
def _play(envs: Env, seeds: Array, n_tasks: int) -> tuple[MetricSums, Array]:
    """Each episode's sums and any rule that the task broke in it, as [tasks, episodes, ...]."""

    def episode(env: Env, seed: Array) -> Any:
        begun = evaluation.start(key_of(seed), env, Random(), Policy(None, None), 1)
        ended = evaluation.play_round(begun, jnp.int32(0))
        return ended.earlier_rounds, ended.broken_rule

    return jax.vmap(jax.vmap(episode, (None, 0)), (0, None), axis_size=n_tasks)(envs, seeds)


def _summary(env: Env, names: list[str], sums: np.ndarray, counts: np.ndarray) -> RandomPlay | None:
    """Evaluation divides sums by counts, so the deviation is that of a ratio estimator."""
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums.sum(axis=0) / counts.sum(axis=0)
        deviations = (sums - means * counts).std(axis=0, ddof=1) / counts.mean(axis=0)
    main = names.index(env.main_metric)
    if not np.isfinite(deviations[main]):
        return None
    cost = means[names.index(env.cost_metric)] if env.cost_metric in names else np.nan
    return RandomPlay(
        episodes=len(sums),
        mean=means[main],
        deviation=deviations[main],
        cost=cost if np.isfinite(cost) else None,
    )
