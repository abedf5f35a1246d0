"""The training loop: `init`, a scan of `step`, which is `collect` and `learn`, and `finish`. All are pure."""

import functools
import re
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.methods.protocol import Method, Policy, Trajectory, Update
from jaxdsa.methods.sizing import for_budget
from jaxdsa.settings import as_arrays, has_users_code
from jaxdsa.training import evaluation
from jaxdsa.training.budget import (
    count_updates,
    evaluated_points,
    point_ends,
    steps_per_update,
    updates_per_point,
)
from jaxdsa.training.evaluation import EVAL_EPISODES
from jaxdsa.training.metrics import metric_names, sum_logs, sum_metrics, zero_sums
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.result import Result, complete, conclude, evaluated_if_due
from jaxdsa.training.rollout import Outcome, RolloutState, reset_envs, roll_out
from jaxdsa.training.state import Streams, TrainState, streams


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
    env, method = as_arrays((env, for_budget(method, env, steps)))
    n_updates = count_updates(method, steps)
    total, n_points = n_updates * steps_per_update(method), len(point_ends(n_updates))
    learner_key, memory_key, method_key = jax.random.split(keys.method, 3)
    played = method.training_task(env, total)
    n_metrics, n_evaluations = len(metric_names(env)), len(evaluated_points(n_updates, eval_points))
    state = TrainState(
        env=env,
        method=method,
        streams=keys._replace(method=method_key),
        updates_done=jnp.int32(0),
        envs=reset_envs(keys.task, played, method, jnp.int32(0), jnp.ones(method.n_envs, bool)),
        memory=jax.vmap(lambda key: method.begin(key, played, total))(
            jax.random.split(memory_key, method.n_envs)
        ),
        learner=_init_learner(learner_key, played, method, total),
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
    memory = state.memory
    if state.played is state.env:
        memory = jax.tree.map(lambda leaf, now: jnp.broadcast_to(leaf, now.shape), policy.memory, memory)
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
    """Without the diagnostics, as it was when `init` traced the two functions below; `jit` reuses that."""
    return state.replace(diagnostics=None, logged=())


@jax.jit
def _roll_out(state: TrainState) -> tuple[Any, RolloutState, Trajectory, Outcome]:
    keys, params = (state.streams.task, _keys(state)[0]), state.method.params(state.learner)
    return roll_out(*keys, state.played, state.method, params, state.memory, state.envs, state.clock)


@jax.jit
def _update(state: TrainState, trajectory: Trajectory) -> Update:
    end = state.replace(updates_done=state.updates_done + 1).clock
    updated = state.method.update(
        _keys(state)[1], state.played.at_step(end.step), state.learner, trajectory, end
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
    return state if state.evaluations is None else evaluated_if_due(state, state.evaluations)


def step(state: TrainState) -> TrainState:
    """One rollout and the update that follows it."""
    return learn(*collect(state))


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
