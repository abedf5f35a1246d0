"""A deployed learner as an ONNX model, which is checked against the learner's own `act`."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from jaxdsa.compute.devices import on_cpu
from jaxdsa.envs import Env, Heard, View
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.policies.agent_step import AgentStep, observed
from jaxdsa.experiments.policies.convert import Port, convert, runner
from jaxdsa.experiments.policies.radio_step import RadioStep, heard_rows
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.protocol import Method
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.networks.channels import ChannelEncoder
from jaxdsa.networks.encoders import SeenEntities
from jaxdsa.training.rollout import play, reset_env

# `AgentStep` stands in for these, so it would miss what a subclass adds to them.
_ACTING = ("act", "decide", "remember", "step_network", "begin", "draw", "observe")
_NOT_OBSERVED = {"global_state": "the global state", "extras": "the task's extras"}
# The check plays two episodes of at most this many steps, and follows at most this many agents.
_STEPS, _AGENTS = 32, 16

Rows = dict[str, np.ndarray]


class OnnxPolicy(NamedTuple):
    model: onnx.ModelProto
    inputs: list[Port]
    outputs: list[Port]


class _Played(NamedTuple):
    example: View
    age: np.ndarray  # [T]
    alive: np.ndarray  # [T, agents]
    given: Rows  # [T, agents, ...] under the names of a model's inputs
    expected: Rows  # and of its outputs
    memories: tuple[Any, Any]  # [T, agents, ...] before and after each step
    heard: Heard | None  # with `encoder=channels`


def require_exportable(method: Method, label: str) -> None:
    base = next((cls for cls in (QLearner, ActorCritic) if isinstance(method, cls)), None)
    if base is None:
        reason = "it acts by code of its own, and not by jaxdsa's agent network"
    elif own := [name for name in _ACTING if getattr(type(method), name) is not getattr(base, name)]:
        reason = f"it acts by its own `{own[0]}`"
    else:
        return
    raise ConfigError(
        f"{label} cannot be exported: {reason}. Choose a learner, such as mappo or qmix, with any parts."
    )


def onnx_policy(env: Env, method: Learner, params: Any, label: str) -> OnnxPolicy:
    """`method` must have passed `require_exportable`."""
    try:
        return _first_that_agrees(env, method, jax.device_put(params))
    except ConfigError as error:
        raise ConfigError(f"{label} cannot be exported: {error}") from None


def _first_that_agrees(env: Env, method: Learner, params: Any) -> OnnxPolicy:
    played, reason = _play(env, method, params), ""
    for step in _candidates(env, method, params, played):
        try:
            reads = step.reads()
        except Exception as error:  # a user's part may fail in any way on a team of another size
            if not step.any_band:  # on another band it need not run
                reason = reason or f"its network does not run for one agent alone. It raises {error!r}"
            continue
        if lacking := [phrase for name, phrase in _NOT_OBSERVED.items() if name in reads]:
            reason = f"its agents read {lacking[0]}, which a deployed agent lacks."
        elif "age" not in reads:
            policy = _converted(step, reads)
            run = runner(policy.model)
            if (wrong := _wrong_steps(run, step, played)).any():
                reason = _why_wrong(step, played, wrong)
            elif _fits_other_bands(run, step):
                return policy
    raise ConfigError(reason)


def _fits_other_bands(run: Callable[[Rows], Rows], step: AgentStep) -> bool:
    """If it claims to. Otherwise a later candidate, of the task's size, takes its place."""
    if not (isinstance(step, RadioStep) and step.any_band):
        return True
    return not _wrong_steps(run, step, _play(step.other_band(), step.method, step.params)).any()


def _candidates(env: Env, method: Learner, params: Any, played: _Played) -> Iterator[AgentStep]:
    """Ways in which one agent could do its part alone, from the cheapest to the one that needs most."""
    sampled = method.evaluation_mode == "sampled" or bool((played.expected["probabilities"] % 1).any())
    alone = AgentStep(env, method, params, played.example, sampled, method.agent_id or not method.shared)
    steps = [alone, dataclasses.replace(alone, copies=env.n_agents)]
    if not alone.indexed:
        steps.append(dataclasses.replace(steps[-1], indexed=True))
    if "entities" in played.given:
        example = SeenEntities(played.given["entities"][0, 0], played.given["visible"][0, 0])
        steps.append(dataclasses.replace(steps[1], entities=example))
    # With `last_action` the network needs what was chosen, and a radio reports what was sent.
    if played.heard is not None and not method.last_action:
        radio = RadioStep(**vars(alone), heard=played.heard)
        steps = [dataclasses.replace(radio, any_band=True), radio, *steps]
    for step in steps:
        yield from (step, dataclasses.replace(step, counts=True))


def _converted(step: AgentStep, reads: set[str]) -> OnnxPolicy:
    inputs, outputs = step.inputs(reads), step.outputs()

    def function(*arrays: Array) -> list[Array]:
        results = step({port.name: array for port, array in zip(inputs, arrays, strict=True)})
        return [results[port.name] for port in outputs]

    return OnnxPolicy(convert(function, inputs, outputs), inputs, outputs)


def _play(env: Env, method: Learner, params: Any) -> _Played:
    """Real steps of the whole team, across the start of an episode."""
    agents = np.linspace(0, env.n_agents - 1, min(env.n_agents, _AGENTS)).astype(np.int64)
    hears = type(method.encoder).inputs is ChannelEncoder.inputs

    def one_step(before: tuple[Any, Any, Array], inputs: tuple[Array, Array, Array]) -> tuple[tuple, tuple]:
        (memory, state, done), (key_data, luck, restart) = before, inputs
        keys = jax.random.wrap_key_data(key_data)
        fresh = reset_env(keys[0], env, method)
        state = jax.tree.map(lambda new, old: jnp.where(done | restart, new, old), fresh, state)
        # Fewer legal actions drive the agents apart, and so show whether one depends on another.
        luck *= state.view.action_mask
        view = state.view._replace(action_mask=luck >= luck.max(axis=-1, keepdims=True) / 2)
        draws = env.draw(keys[1]), method.draw(keys[2], env)
        decision, state, outcome = play(draws, env, method, params, memory, state._replace(view=view), None)

        uniform = jax.tree.leaves(draws[1])[0]
        carry, recalled = memory, view
        if method.encoder.remembers:
            carry, recalled = memory.core, method.remember(env, memory.encoder, view)[1]
        scores = method.step_network(env, params, carry, recalled, uniform, None)[2]
        given = {"obs": view.obs, "action_mask": view.action_mask, "last_action": view.last_action}
        given |= {"uniform": uniform}
        seen = observed(env, method, jax.tree.map(lambda leaf: leaf[None], view))
        if isinstance(seen, SeenEntities):
            given |= {"entities": seen.features[0], "visible": seen.visible[0]}
        expected = {"action": decision.actions, "scores": scores}
        expected["probabilities"] = method.probabilities(scores, view.action_mask, None)
        heard = env.heard(view.obs, view.action_mask) if hears else None
        each = view.alive, given, expected, (memory, decision.memory), heard
        followed = jax.tree.map(lambda leaf: leaf[agents], each)
        return (decision.memory, state, outcome.done), (view.age, *followed)

    def episodes(inputs: tuple[Array, Array, Array]) -> tuple[View, tuple]:
        key = jax.random.key(0)
        blank = jax.tree.map(jnp.zeros_like, reset_env(key, env, method))
        start = method.begin(key, env, 1), blank, jnp.bool(True)
        return blank.view, jax.lax.scan(one_step, start, inputs)[1]

    # This program runs once, so it is made quick to compile, which random numbers from JAX would not be.
    rng, times = np.random.default_rng(0), np.arange(2 * _STEPS)
    keys = rng.integers(2**32, size=(len(times), 3, 2), dtype=np.uint32)
    luck = 1 - rng.random((len(times), env.n_agents, env.n_actions), np.float32)
    program = jax.jit(episodes, compiler_options={"xla_backend_optimization_level": 0} if on_cpu() else None)
    with jax.default_matmul_precision("highest"):  # by default an accelerator rounds far more than ONNX
        example, (age, alive, given, *rest) = jax.device_get(program((keys, luck, times == _STEPS)))
    given |= {"agent": np.tile(agents, (len(age), 1)), "last_action": given["last_action"].astype(np.int64)}
    return _Played(example, age, alive, given, *rest)


def _wrong_steps(run: Callable[[Rows], Rows], step: AgentStep, played: _Played) -> np.ndarray:
    """bool [T]: where a living agent's outputs differ from jaxdsa's by more than rounding."""
    age, packed = np.broadcast_to(played.age[:, None], played.alive.shape), jax.vmap(jax.vmap(step.packed))
    before, after = jax.device_get(
        jax.jit(lambda old, new: (packed(old, age), packed(new, age + 1)))(*played.memories)
    )
    given = played.given | {name: np.where(played.age == 0, 0, rows.T).T for name, rows in before.items()}
    if isinstance(step, RadioStep) and played.heard is not None:
        given |= heard_rows(played.heard)
    expected = played.expected
    steps = [run({name: rows[t] for name, rows in given.items()}) for t in range(len(age))]
    found = jax.tree.map(lambda *rows: np.stack(rows), *steps)

    def close(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.isclose(ours, theirs, rtol=1e-4, atol=1e-4 * min(np.abs(theirs).max(initial=0), 100))

    scores = expected["scores"]
    wrong = ~close(found["scores"], scores).all(axis=-1)
    for name, rows in after.items():
        wrong |= ~close(found.get(f"next_{name}", rows), rows).all(axis=tuple(range(2, rows.ndim)))
    chosen = (np.take_along_axis(scores, each["action"][..., None], -1)[..., 0] for each in (found, expected))
    other_choice = played.alive & ~close(*chosen)  # rounding may break a tie
    # It may also put a uniform number across the border between two actions, but hardly twice.
    return (played.alive & wrong | other_choice & (other_choice.sum() > 1)).any(axis=-1)


def _why_wrong(step: AgentStep, played: _Played, wrong: np.ndarray) -> str:
    if not wrong[0] and (played.age[wrong] == 0).all():
        return "its agents remember an earlier episode, and a model starts each one afresh."
    if not _wrong_steps(jax.jit(jax.vmap(step)), step, played).any():
        return "the model that jax2onnx made of it computes other numbers than JAX does."
    return "an agent's choice depends on the other agents, and each row of a model acts alone."
