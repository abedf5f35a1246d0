"""Try a user's encoder, core or head on random inputs, for what tables and learners assume of it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs import Env, View
from jaxdsa.errors import ConfigError
from jaxdsa.methods.learner import Learner, blank_view, time_slice
from jaxdsa.networks.encoders import Encoder
from jaxdsa.networks.part import apply
from jaxdsa.settings import as_arrays, has_users_code

_STEPS, _ENVS = 3, 2
_DECLARE = 'If that is meant, say so in the class, as in privileges = ("{}",), which tables print.'
_FAULTS = {
    "other agents": "makes an agent's scores depend on other agents; a convolution may run along their axis. "
    + _DECLARE.format("a message from each agent"),
    "global state": "reads view.global_state, which a deployed agent lacks. "
    + _DECLARE.format("the global state"),
    "carry": "remembers an earlier episode. Where `first` holds, start from the initial carry.",
    "batching": "gives other scores for a batch of sequences, which it learns from, than step by step in one "
    "environment, as it acts. Keep all memory in the carry, and do not mix along time or the batch.",
}
# Settings that reach a head only through `Head.output_layers`, with the values that switch them off.
_OF_OUTPUT_LAYERS = {"head_layers": 0, "agent_noise": 0.0}


def check_network(method: Learner, env: Env) -> None:
    """Each of these faults would train without complaint. Built-in parts are not tried."""
    own = [each for each in (method.encoder, method.network, method.head) if has_users_code(each)]
    if not own:
        return
    names = " or ".join(type(each).__name__ for each in own)
    # A task may build what an agent sees from its global state. What an encoder recalls, the head may need.
    if not has_users_code(method.encoder) and not method.encoder.remembers:
        method = method.replace(encoder=Encoder())
    method, env = as_arrays((method, env))
    with jax.default_matmul_precision("highest"):
        # Compiled ahead, so that it gives numbers also where a method is made inside `jit`.
        program = _jitted_scores(jax.default_backend()).lower(method, env).compile()
        plain, changed = jax.device_get(program(method, env))
    allowed = ("other agents", "global state") if method.network_privileges else ()
    for cause, fault in _FAULTS.items():
        agents = slice(1, None) if cause == "other agents" else slice(None)
        ours, theirs = plain[:, 0, agents], changed[cause][:, 0, agents]
        tolerance = 1e-4 * np.abs(np.nan_to_num(plain)).max()
        if cause not in allowed and not np.allclose(ours, theirs, atol=tolerance, equal_nan=True):
            raise ConfigError(f"{names} {fault}")
    for name, off in _OF_OUTPUT_LAYERS.items():
        if getattr(method, name, off) and _count_weights(method, env) == _count_weights(
            method.replace(**{name: off}), env
        ):
            raise ConfigError(
                f"{name} can have no effect, since {type(method.head).__name__} does not call output_layers."
            )


@functools.cache
def _jitted_scores(backend: str) -> Any:
    return jax.jit(
        _scores, compiler_options={"xla_backend_optimization_level": 0} if backend == "cpu" else None
    )


def _scores(method: Learner, env: Env) -> tuple[Array, dict[str, Array]]:
    """The scores [T, B, N, A] of a random episode, and those after each change that must not matter."""
    rng, network = np.random.default_rng(0), method.agents(env)
    params = method.init_agents(jax.random.key(0), env)[0]

    def nudged(leaf: Array) -> Array:  # a layer that starts at zero would hide what comes before it
        return leaf + (0.05 * rng.random(leaf.shape, np.float32) if leaf.dtype == jnp.float32 else 0)

    def run(carry: Any, view: View) -> tuple[Any, Array]:
        carries, _, scores = apply(network, params, carry, method.inputs(env, view), view.last_action)
        return jax.tree.map(lambda leaf: leaf[-1], carries), scores

    params, carry = jax.tree.map(nudged, params), network.initial_carry(_ENVS)
    view, other = _random_view(env, rng), _random_view(env, rng)
    first_agent = view._replace(obs=view.obs.at[:, :, 0].set(other.obs[:, :, 0]))
    variants = [
        (carry, view),
        (carry, first_agent),
        (carry, view._replace(global_state=other.global_state)),
        (jax.tree.map(lambda leaf: (leaf + 1).astype(leaf.dtype), carry), view),
    ]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *variants)
    scores = jax.vmap(run)(*stacked)[1]
    steps = jax.tree.map(lambda leaf: leaf[:, None, :1], method.recalled(env, view))
    in_turn = jax.lax.scan(run, time_slice(carry, 0, 1), steps)[1][:, 0]
    return scores[0], dict(zip(_FAULTS, [*scores[1:], in_turn], strict=True))


def _random_view(env: Env, rng: np.random.Generator) -> View:
    """The first steps of episodes [T, B], in which all agents are alive and all actions legal."""
    view = jax.tree.map(lambda leaf: jnp.ones((_STEPS, _ENVS, *leaf.shape[2:]), leaf.dtype), blank_view(env))
    return view._replace(
        obs=jnp.asarray(rng.random(view.obs.shape, np.float32)),
        global_state=jnp.asarray(rng.random(view.global_state.shape, np.float32)),
        last_action=0 * view.last_action,
        age=view.age * jnp.arange(_STEPS, dtype=jnp.int32)[:, None],
    )


def _count_weights(method: Learner, env: Env) -> int:
    return len(jax.tree.leaves(jax.eval_shape(lambda: method.init_agents(jax.random.key(0), env)[0])))
