"""The training loop: `init`, a scan of `step`, and `finish`. All three are pure."""

import functools
import math
import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.keys import unrolled
from jaxdsa.methods.protocol import Clock, Method, Policy, Trajectory, Update
from jaxdsa.settings import as_arrays, has_users_code
from jaxdsa.training import evaluation
from jaxdsa.training.budget import (
    count_updates,
    evaluated_points,
    point_ends,
    steps_per_update,
    updates_per_point,
)
from jaxdsa.training.cost_limit import within_limit
from jaxdsa.training.evaluation import EVAL_EPISODES, Evaluation
from jaxdsa.training.metrics import MetricSums, metric_names, sum_logs, sum_metrics, zero_sums
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.rollout import Outcome, RolloutState, reset_envs, roll_out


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
    envs: RolloutState
    memory: Any
    learner: Any
    windows: MetricSums  # one for each point of the curve
    last_quarter: MetricSums
    broken_rule: Array
    diagnostics: MetricSums | None  # as `windows`, for what `update` logs
    evaluations: Array | None  # [eval_points, metrics]
    n_updates: int = struct.field(pytree_node=False)  # how often to call `step`
    eval_episodes: int = struct.field(pytree_node=False, default=EVAL_EPISODES)
    logged: tuple[str, ...] = struct.field(pytree_node=False, default=())

    @property
    def clock(self) -> Clock:
        stride = steps_per_update(self.method)
        return Clock(self.updates_done * stride, self.n_updates * stride)

    @property
    def policy(self) -> Policy:
        return Policy(self.method.params(self.learner), jax.tree.map(lambda leaf: leaf[0], self.memory))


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


def streams(key: Array) -> Streams:
    return Streams(*jax.random.split(unrolled(key), 3))


@standard_numerics()
def init(
    key: Array,
    env: Env,
    method: Method,
    steps: int,
    eval_episodes: int = EVAL_EPISODES,
    eval_points: int = 0,
    start_from: Policy | None = None,
) -> TrainState:
    """The state before the first rollout. Call `step` on it `state.n_updates` times, then `finish`."""
    return init_from(streams(key), env, method, steps, eval_episodes, eval_points, start_from)


def init_from(
    keys: Streams,
    env: Env,
    method: Method,
    steps: int,
    eval_episodes: int,
    eval_points: int,
    start_from: Policy | None,
) -> TrainState:
    env, method = as_arrays((env, method))
    n_updates = count_updates(method, steps)
    total, n_points = n_updates * steps_per_update(method), len(point_ends(n_updates))
    learner_key, memory_key, method_key = jax.random.split(keys.method, 3)
    n_metrics, n_evaluations = len(metric_names(env)), len(evaluated_points(n_updates, eval_points))
    state = TrainState(
        env=env,
        method=method,
        streams=keys._replace(method=method_key),
        updates_done=jnp.int32(0),
        envs=reset_envs(keys.task, env, method, jnp.int32(0)),
        memory=jax.vmap(lambda key: method.begin(key, env, total))(
            jax.random.split(memory_key, method.n_envs)
        ),
        learner=_init_learner(learner_key, env, method, total),
        windows=zero_sums(n_points, n_metrics),
        last_quarter=zero_sums(n_metrics),
        broken_rule=jnp.int32(0),
        diagnostics=None,
        evaluations=jnp.full((n_evaluations, n_metrics), jnp.nan, jnp.float32) if n_evaluations else None,
        n_updates=n_updates,
        eval_episodes=eval_episodes,
    )
    if start_from is not None:
        state = _warm_started(state, start_from)
    # Weakly typed leaves would make the second call of a compiled `step` compile again.
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), state)
    logged = _logged_names(state)
    return state.replace(logged=logged, diagnostics=zero_sums(n_points, len(logged)) if logged else None)


def _init_learner(key: Array, env: Env, method: Method, steps: int) -> Any:
    def initial(key: Array, env: Env, method: Method) -> Any:
        return method.init(key, env, steps)

    # Flax's recurrent cells start orthogonal, and with JAX 0.10 a batched QR factorisation can hang on a CPU.
    in_turn = has_users_code(method) and jax.default_backend() == "cpu"
    return (jax.custom_batching.sequential_vmap(initial) if in_turn else initial)(key, env, method)


def _warm_started(state: TrainState, policy: Policy) -> TrainState:
    if jax.tree.map(jnp.shape, tuple(policy)) != jax.tree.map(jnp.shape, tuple(state.policy)):
        raise ConfigError("start_from must be one run's policy, from a method and a task of the same sizes.")
    memory = jax.tree.map(lambda leaf, now: jnp.broadcast_to(leaf, now.shape), policy.memory, state.memory)
    return state.replace(learner=state.method.warm_start(state.learner, policy.params), memory=memory)


def _logged_names(state: TrainState) -> tuple[str, ...]:
    """Nothing is computed, and `step` reuses these traces."""
    logs = jax.eval_shape(lambda state: _update(state, _roll_out(state)[2]).logs, state)
    for name, value in logs.items():
        if value.shape or not re.fullmatch(r"\w+", name):
            raise ConfigError(f"The diagnostic {name!r} must be a scalar, named by letters, digits and _.")
    return tuple(sorted(logs))


def _keys(state: TrainState) -> Array:
    """For acting and for updating."""
    return jax.random.split(jax.random.fold_in(state.streams.method, state.updates_done))


def _bare(state: TrainState) -> TrainState:
    """As `_logged_names` saw it."""
    return state.replace(diagnostics=None, logged=())


@jax.jit
def _roll_out(state: TrainState) -> tuple[Any, RolloutState, Trajectory, Outcome]:
    keys, params = (state.streams.task, _keys(state)[0]), state.method.params(state.learner)
    return roll_out(*keys, state.env, state.method, params, state.memory, state.envs, state.clock)


@jax.jit
def _update(state: TrainState, trajectory: Trajectory) -> Update:
    end = state.replace(updates_done=state.updates_done + 1).clock
    updated = state.method.update(
        _keys(state)[1], state.env.at_step(end.step), state.learner, trajectory, end
    )
    return updated if isinstance(updated, Update) else Update(updated, {})


@standard_numerics()
def collect(state: TrainState) -> tuple[TrainState, Trajectory, Outcome]:
    """Play one rollout. Only the environments and the agents' memory change."""
    memory, envs, trajectory, outcome = _roll_out(_bare(state))
    return state.replace(memory=memory, envs=envs), trajectory, outcome


@standard_numerics()
def learn(state: TrainState, trajectory: Trajectory, outcome: Outcome) -> TrainState:
    """Update the method on a rollout, and add it to the curves. Only `eval_points` makes it step the task."""
    env, clock, (learner, logs) = state.env, state.clock, _update(_bare(state), trajectory)
    point = state.updates_done // updates_per_point(state.n_updates)
    steps = clock.step + jnp.arange(outcome.done.size).reshape(outcome.done.shape)
    state = state.replace(
        updates_done=state.updates_done + 1,
        learner=learner,
        windows=state.windows.add_at(point, sum_metrics(env, outcome)),
        last_quarter=state.last_quarter + sum_metrics(env, outcome, steps >= clock.total * 3 // 4),
        broken_rule=jnp.maximum(state.broken_rule, jnp.max(outcome.broken_rule)),
        diagnostics=state.diagnostics and state.diagnostics.add_at(point, sum_logs(logs)),
    )
    return state if state.evaluations is None else _evaluated_if_due(state, state.evaluations)


def step(state: TrainState) -> TrainState:
    """One rollout and the update that follows it."""
    return learn(*collect(state))


def _evaluated_if_due(state: TrainState, evaluations: Array) -> TrainState:
    """Every point meets the episodes of the final evaluation, and uses no random number of training's."""
    due = (
        state.updates_done == point_ends(state.n_updates)[evaluated_points(state.n_updates, len(evaluations))]
    )

    def evaluate(_: Array, evaluations: Array) -> Array:
        scores = evaluation.play_all(_start_evaluation(state, state.eval_episodes)).scores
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


@standard_numerics()
def finish(state: TrainState, eval_episodes: int | None = None) -> Result:
    """Evaluate the policy on the task as it now stands, and gather the curves."""
    result, begun = conclude(state, state.eval_episodes if eval_episodes is None else eval_episodes)
    return complete(result, evaluation.play_all(begun))


@functools.partial(jax.jit, static_argnames=("steps", "eval_episodes", "eval_points"))
@standard_numerics()
def train(
    key: Array,
    env: Env,
    method: Method,
    steps: int,
    eval_episodes: int = EVAL_EPISODES,
    eval_points: int = 0,
    start_from: Policy | None = None,
) -> Result:
    """Train for `steps` environment steps, rounded up to whole rollouts, and evaluate."""
    state = init(key, env, method, steps, eval_episodes, eval_points, start_from)
    state, _ = jax.lax.scan(lambda state, _: (step(state), None), state, length=state.n_updates)
    return finish(state)
