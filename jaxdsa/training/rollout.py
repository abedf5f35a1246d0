"""Playing a task: one step, and a rollout with resets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env, TimeStep, View
from jaxdsa.envs.checker import broken_rule
from jaxdsa.keys import ordinary
from jaxdsa.methods.protocol import Clock, Decision, Method, Trajectory


class RolloutState(NamedTuple):
    """One environment in mid-episode."""

    state: Any
    view: View
    record: Any
    earned: Array  # the team reward so far, without shaping


class Outcome(NamedTuple):
    reward: Array
    terminated: Array
    done: Array
    metrics: dict[str, Array]  # the task's, and `return`
    weights: dict[str, Array]
    broken_rule: Array | int = 0


def visible(method: Method, ts: TimeStep) -> TimeStep:
    """Every agent knows whether its action was carried out, so no method has to ask for `active`."""
    return ts.replace(
        extras={name: value for name, value in ts.extras.items() if name in (*method.reads, "active")}
    )


def _rollout_state(
    env: Env, state: Any, ts: TimeStep, last_action: Array, age: Array, earned: Array
) -> RolloutState:
    view = View(ts.obs, ts.global_state, ts.action_mask, ts.alive, last_action, age, ts.extras)
    return RolloutState(state, view, env.record(state, ts), earned)


def reset_env(key: Array, env: Env, method: Method, wanted: Array | bool = True) -> RolloutState:
    state, ts = env.reset_if(key, wanted)
    no_action = jnp.full(env.n_agents, -1, jnp.int32)
    return _rollout_state(env, state, visible(method, ts), no_action, jnp.int32(0), jnp.float32(0))


def play(
    draws: tuple[Any, Any],
    env: Env,
    method: Method,
    params: Any,
    memory: Any,
    current: RolloutState,
    clock: Clock | None,
) -> tuple[Decision, RolloutState, Outcome]:
    """One step of one environment, without a reset. `draws` holds the task's and the method's draws."""
    decision = method.act(draws[1], env, params, memory, current.view, clock)
    actions = decision.actions.astype(jnp.int32)
    state, ts = env.step(draws[0], current.state, actions)
    earned = current.earned + (ts.reward - ts.extras.get("shaping", 0.0)).mean()
    broken = broken_rule(env, current.view.action_mask, current.view.age + 1, ts)
    ts = visible(method, ts)
    current = _rollout_state(env, state, ts, actions, current.view.age + 1, earned)
    metrics = {name: jnp.float32(value) for name, value in {**ts.metrics, "return": current.earned}.items()}
    outcome = Outcome(ts.reward, ts.terminated, ts.terminated | ts.truncated, metrics, ts.weights, broken)
    return (
        Decision(method.observe(env, decision.memory, actions, ts), actions, decision.notes),
        current,
        outcome,
    )


def task_keys(key: Array, env: Env, n_envs: int, times: Array, reset: bool) -> Array:
    """Keys [T, E] for the resets or steps at each environment's own `times`.

    Numbering by episode and slot lets methods meet the same episodes whatever their `n_envs` and rollouts.
    """
    episode = (times // env.episode_length)[:, None] * n_envs + jnp.arange(n_envs)
    slot = episode.astype(jnp.uint32) * env.episode_length + (times % env.episode_length)[:, None]
    return ordinary(jax.vmap(jax.vmap(lambda index: jax.random.fold_in(key, index)))(2 * slot + reset))


def reset_envs(key: Array, env: Env, method: Method, time: Array, wanted: Array) -> RolloutState:
    """A new episode in each environment that is `wanted`, `time` steps into each."""
    keys = task_keys(key, env, method.n_envs, time[None], reset=True)[0]
    return jax.vmap(reset_env, (0, None, None, 0))(keys, env.at_step(time * method.n_envs), method, wanted)


def roll_out(
    task_key: Array,
    act_key: Array,
    env: Env,
    method: Method,
    params: Any,
    memory: Any,
    envs: RolloutState,
    start: Clock,
) -> tuple[Any, RolloutState, Trajectory, Outcome]:
    """One rollout of all of a run's environments: the new memory and states, and what happened."""
    n_envs, length = method.n_envs, method.rollout_length
    times = start.step // n_envs + jnp.arange(length)
    task_draws = jax.vmap(jax.vmap(env.draw))(task_keys(task_key, env, n_envs, times, reset=False))
    act_keys = jax.random.split(act_key, (length, n_envs))
    act_draws = jax.vmap(jax.vmap(lambda key: method.draw(key, env)))(act_keys)
    # If episodes can end only where a rollout does, one reset after the loop replaces one in every step.
    aligned = env.episode_step % length == 0

    def restart(envs: RolloutState, done: Array, time: Array) -> RolloutState:
        fresh = reset_envs(task_key, env, method, time, done)
        return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(done, new, old), fresh, envs)

    def step(
        carry: tuple[Any, RolloutState], inputs: tuple[Array, Any]
    ) -> tuple[tuple[Any, RolloutState], Any]:
        (memory, before), (time, draws) = carry, inputs
        clock = Clock(time * n_envs, start.total)
        decision, after, outcome = jax.vmap(play, (0, None, None, None, 0, 0, None))(
            draws, env.at_step(clock.step), method, params, memory, before, clock
        )
        envs = after if aligned else restart(after, outcome.done, time + 1)
        return (decision.memory, envs), (before, decision, after, outcome)

    (last_memory, envs), (before, decision, after, outcome) = jax.lax.scan(
        step, (memory, envs), (times, (task_draws, act_draws))
    )
    trajectory = Trajectory(
        view=before.view,
        actions=decision.actions,
        notes=decision.notes,
        reward=outcome.reward,
        terminated=outcome.terminated,
        done=outcome.done,
        record=before.record,
        next_record=after.record,
        last_successors=jax.tree.map(lambda leaf: leaf[None], envs.view) if aligned else after.view,
        first_memory=memory,
        feedback=after.view.extras,
        last_memories=jax.tree.map(lambda leaf: leaf[None], last_memory) if aligned else decision.memory,
        state=before.state if method.reads_state else None,
    )
    if aligned:
        envs = restart(envs, outcome.done[-1], times[-1] + 1)
    return last_memory, envs, trajectory, outcome
