"""What a training state yields: its curves, the scores of its policy, and the result."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.training import evaluation
from jaxdsa.training.budget import (
    evaluated_points,
    point_ends,
    steps_per_update,
)
from jaxdsa.training.cost_limit import within_limit
from jaxdsa.training.evaluation import Evaluation
from jaxdsa.training.metrics import metric_names
from jaxdsa.training.state import TrainState


class Run(NamedTuple):
    """What was trained, so that a result can be reported without it being said again."""

    env: Env
    method: Method
    key: Array  # uint32 [2], equal for runs that were given equal keys
    eval_episodes: Array
    steps: Array  # played so far
    population: Any = None  # of `pbt`


class Result(NamedTuple):
    curve: dict[str, Array]  # [points]: "steps", each metric with exploration included, learn_* and eval_*
    training: dict[str, Array]  # means over the last quarter of training
    evaluation: dict[str, Array]
    policy: Policy
    diverged: Array
    episode: dict[str, Array]  # the first evaluation episode, step by step
    settings: dict[str, Array]  # what population-based training chose; otherwise empty
    broken_rule: Array  # 0, or the number of a rule that the task broke; the scores are then NaN
    run: Run


def evaluated_if_due(state: TrainState, evaluations: Array) -> TrainState:
    """Every point meets the episodes of the final evaluation, and uses no random number of training's."""
    due = (
        state.updates_done == point_ends(state.n_updates)[evaluated_points(state.n_updates, len(evaluations))]
    )

    def evaluate(index: Array, evaluations: Array) -> Array:
        # Untied from the index, XLA would lift the evaluation out of this loop and run it after every update.
        _, now = jax.lax.optimization_barrier((index, state))
        scores = evaluation.play_all(_start_evaluation(now, state.eval_episodes)).scores
        return jnp.where(due[:, None], jnp.stack([scores[name] for name in sorted(scores)]), evaluations)

    # A loop of one pass or none: under `vmap`, `cond` could evaluate after every update.
    return state.replace(evaluations=jax.lax.fori_loop(0, due.sum(), evaluate, evaluations))


def _start_evaluation(state: TrainState, episodes: int) -> Evaluation:
    """Of the policy as it would now be deployed, on the task as it now stands."""
    method, policy, env = state.method, state.policy, state.env.at_step(state.clock.step)
    if method.deployed_cost_limit is not None:
        key = jax.random.fold_in(state.streams.method, state.updates_done)
        policy = within_limit(key, env, method, policy, method.safest_params(env, state.learner))
    begun = evaluation.start(state.streams.evaluation, env.for_evaluation(), method, policy, episodes)
    return begun.replace(broken_rule=state.broken_rule)


def has_diverged(state: TrainState) -> Array:
    watched = jax.tree.leaves((state.policy.params, state.windows.sums))
    return ~jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in watched]))


def curves(state: TrainState) -> dict[str, Array]:
    """The curves so far, with NaN at the points that are still to come."""
    ends, names = point_ends(state.n_updates), metric_names(state.env)
    found: dict[str, Array] = {}
    if state.diagnostics:
        found |= {f"learn_{name}": curve for name, curve in state.diagnostics.means(state.logged).items()}
    if state.evaluations is not None:
        blank = jnp.full((len(ends), len(names)), jnp.nan, jnp.float32)
        table = blank.at[evaluated_points(state.n_updates, len(state.evaluations))].set(state.evaluations)
        found |= {f"eval_{name}": table[:, index] for index, name in enumerate(sorted(names))}
    if taken := sorted(found.keys() & names):
        raise ConfigError(
            f"The task's metric {taken[0]!r} has the name of one of jaxdsa's curves. Rename it."
        )
    return {
        "steps": jnp.asarray(ends * steps_per_update(state.method)),
        **state.windows.means(names),
        **found,
    }


def conclude(state: TrainState, eval_episodes: int) -> tuple[Result, Evaluation]:
    """The result as far as training gives it, and the evaluation that is to complete it."""
    begun = _start_evaluation(state, eval_episodes)
    result = Result(
        curve=curves(state),
        training=evaluation.unless_broken(
            state.last_quarter.means(metric_names(state.env)), state.broken_rule
        ),
        evaluation={},
        policy=begun.policy,
        diverged=has_diverged(state),
        episode={},
        settings={},
        broken_rule=state.broken_rule,
        run=Run(
            state.env,
            state.method,
            jax.random.key_data(state.streams.task),
            jnp.int32(eval_episodes),
            state.clock.step,
        ),
    )
    return result, begun


def complete(result: Result, verdict: evaluation.Verdict) -> Result:
    """Works on the host's arrays too."""
    total = verdict.scores["return"]
    finite = abs(total) < math.inf
    return result._replace(
        evaluation=verdict.scores,
        episode=verdict.episode,
        diverged=result.diverged | ~finite,
        broken_rule=verdict.broken_rule,
    )
