"""The training loop: `init`, a scan of `step`, and `finish`. All three are pure."""

import functools
import math
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.keys import unrolled
from jaxdsa.methods.protocol import Clock, Method, Policy
from jaxdsa.settings import as_arrays
from jaxdsa.training import evaluation
from jaxdsa.training.cost_limit import within_limit
from jaxdsa.training.evaluation import EVAL_EPISODES, Evaluation
from jaxdsa.training.metrics import MetricSums, metric_names, sum_metrics, zero_sums
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.rollout import RolloutState, collect, reset_envs

MAX_STEPS = 10**9  # keeps every counter, and two keys a step, within 32 bits
MAX_POINTS = 200


class Streams(NamedTuple):
    """A run's random streams. The task's is the same for every method."""

    task: Array
    method: Array
    evaluation: Array


class TrainState(struct.PyTreeNode):
    env: Env
    method: Method
    streams: Streams
    updates_done: Array
    lanes: RolloutState
    memory: Any
    learner: Any
    windows: MetricSums  # one for each point of the curve
    last_quarter: MetricSums
    broken_rule: Array
    n_updates: int = struct.field(pytree_node=False)  # how often to call `step`

    @property
    def policy(self) -> Policy:
        return Policy(self.method.params(self.learner), jax.tree.map(lambda leaf: leaf[0], self.memory))


class Result(NamedTuple):
    curve: dict[str, Array]  # "steps" and each metric, [points], exploration included
    training: dict[str, Array]  # means over the last quarter of training
    evaluation: dict[str, Array]
    policy: Policy
    diverged: Array
    episode: dict[str, Array]  # the first evaluation episode, step by step
    settings: dict[str, Array]  # what population-based training chose; otherwise empty
    broken_rule: Array  # 0, or the number of a rule that the task broke; the scores are then NaN


def streams(key: Array) -> Streams:
    return Streams(*jax.random.split(unrolled(key), 3))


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


def _updates_per_point(n_updates: int) -> int:
    return math.ceil(n_updates / MAX_POINTS)


@standard_numerics()
def init(key: Array, env: Env, method: Method, steps: int) -> TrainState:
    """The state before the first rollout. Call `step` on it `state.n_updates` times, then `finish`."""
    return init_from(streams(key), env, method, steps)


def init_from(keys: Streams, env: Env, method: Method, steps: int) -> TrainState:
    env, method = as_arrays((env, method))
    n_updates = count_updates(method, steps)
    total = n_updates * steps_per_update(method)
    learner_key, memory_key, method_key = jax.random.split(keys.method, 3)
    n_metrics = len(metric_names(env))
    state = TrainState(
        env=env,
        method=method,
        streams=keys._replace(method=method_key),
        updates_done=jnp.int32(0),
        lanes=reset_envs(keys.task, env, method, jnp.int32(0)),
        memory=jax.vmap(lambda key: method.begin(key, env, total))(
            jax.random.split(memory_key, method.n_envs)
        ),
        learner=method.init(learner_key, env, total),
        windows=zero_sums(math.ceil(n_updates / _updates_per_point(n_updates)), n_metrics),
        last_quarter=zero_sums(n_metrics),
        broken_rule=jnp.int32(0),
        n_updates=n_updates,
    )
    # Weakly typed leaves would make the second call of a compiled `step` compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)


@standard_numerics()
def step(state: TrainState) -> TrainState:
    """One rollout and the update that follows it."""
    env, method, learner = state.env, state.method, state.learner
    stride = steps_per_update(method)
    start = Clock(state.updates_done * stride, state.n_updates * stride)
    act_key, update_key = jax.random.split(jax.random.fold_in(state.streams.method, state.updates_done))
    memory, lanes, trajectory, outcome = collect(
        state.streams.task, act_key, env, method, method.params(learner), state.memory, state.lanes, start
    )
    end = Clock(start.step + stride, start.total)
    point = state.updates_done // _updates_per_point(state.n_updates)
    steps = start.step + jnp.arange(stride).reshape(outcome.done.shape)
    return state.replace(
        updates_done=state.updates_done + 1,
        lanes=lanes,
        memory=memory,
        learner=method.update(update_key, env.at_step(end.step), learner, trajectory, end),
        windows=jax.tree.map(
            lambda all_, new: all_.at[point].add(new), state.windows, sum_metrics(env, outcome)
        ),
        last_quarter=state.last_quarter + sum_metrics(env, outcome, steps >= start.total * 3 // 4),
        broken_rule=jnp.maximum(state.broken_rule, jnp.max(outcome.broken_rule)),
    )


def has_diverged(state: TrainState) -> Array:
    watched = jax.tree.leaves((state.policy.params, state.windows.sums))
    return ~jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in watched]))


def conclude(state: TrainState, eval_episodes: int) -> tuple[Result, Evaluation]:
    """The result as far as training gives it, and the evaluation that is to complete it."""
    method, policy = state.method, state.policy
    stride, names = steps_per_update(method), metric_names(state.env)
    env = state.env.at_step(state.updates_done * stride)
    if method.deployed_cost_limit is not None:
        key = jax.random.fold_in(state.streams.method, state.updates_done)
        policy = within_limit(key, env, method, policy, method.safest_params(env, state.learner))
    ends = (1 + jnp.arange(len(state.windows.sums))) * _updates_per_point(state.n_updates)
    result = Result(
        curve={"steps": jnp.minimum(ends, state.n_updates) * stride, **state.windows.means(names)},
        training=evaluation.unless_broken(state.last_quarter.means(names), state.broken_rule),
        evaluation={},
        policy=policy,
        diverged=has_diverged(state),
        episode={},
        settings={},
        broken_rule=state.broken_rule,
    )
    begun = evaluation.start(state.streams.evaluation, env.for_evaluation(), method, policy, eval_episodes)
    return result, begun.replace(broken_rule=state.broken_rule)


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


@standard_numerics()
def finish(state: TrainState, eval_episodes: int = EVAL_EPISODES) -> Result:
    """Evaluate the policy on the task as it now stands, and gather the curves."""
    result, begun = conclude(state, eval_episodes)
    return complete(result, evaluation.play_all(begun))


@functools.partial(jax.jit, static_argnames=("steps", "eval_episodes"))
@standard_numerics()
def train(key: Array, env: Env, method: Method, steps: int, eval_episodes: int = EVAL_EPISODES) -> Result:
    """Train for `steps` environment steps, rounded up to whole rollouts, and evaluate."""
    state = init(key, env, method, steps)
    state, _ = jax.lax.scan(lambda state, _: (step(state), None), state, length=state.n_updates)
    return finish(state, eval_episodes)
