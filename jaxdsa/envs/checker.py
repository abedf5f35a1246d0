"""Hold a task to the protocol by playing random episodes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdsa.envs.protocol import Env, Scene, TimeStep

# Rules that only some ways of playing may break, so that training and evaluation watch them too.
_WATCHED = (
    "every agent, dead or alive, needs a legal action",
    "an episode must end within episode_length steps",
    "with terminates=False every episode must run to its limit",
)


def broken_rule(env: Env, action_mask: Array, age: Array, ts: TimeStep) -> Array:
    """The number of a rule that this step broke, or 0. It was played under this mask, and is the `age`th."""
    done, due = ts.terminated | ts.truncated, age >= env.episode_length
    early = (not env.terminates) & (ts.terminated | (done & ~due))
    broken = jnp.stack([~action_mask.any(axis=-1).all(), due & ~done, early])
    return jnp.max(broken * jnp.arange(1, len(_WATCHED) + 1, dtype=jnp.int32))


def describe_broken_rule(number: int) -> str:
    return _complaint(_WATCHED[number - 1])


def _complaint(rule: str) -> str:
    return f"The task breaks the protocol: {rule}."


def check_env(env: Env, episodes: int = 4, seed: int = 0) -> None:
    """Raise AssertionError, naming the rule, if `env` breaks the task protocol."""
    _check_types(env)
    keys = jax.random.split(jax.random.key(seed), episodes)
    played = jax.device_get(jax.jit(jax.vmap(_play, (None, 0)))(env, keys))
    for episode in range(episodes):
        _check_episode(env, *jax.tree.map(lambda leaf, i=episode: leaf[i], played))


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(_complaint(rule))


def _check_types(env: Env) -> None:
    n, key = env.n_agents, jax.random.key(0)
    state, ts = first = jax.eval_shape(env.reset, key)
    later = jax.eval_shape(env.step, key, state, jnp.zeros(n, jnp.int32))
    _require(isinstance(ts, TimeStep), "reset and step must return (state, TimeStep)")
    structures = {jax.tree.structure(first), jax.tree.structure(later)}
    _require(len(structures) == 1, "reset and step must return one structure")
    for (path, a), b in zip(jax.tree.leaves_with_path(first), jax.tree.leaves(later), strict=True):
        where = ("state", "ts")[path[0].idx] + jax.tree_util.keystr(path[1:])
        same = (a.shape, a.dtype, a.weak_type) == (b.shape, b.dtype, b.weak_type)
        _require(same, f"{where} is {a} from reset but {b} from step")
    expected = {
        "obs": ((n, *ts.obs.shape[-1:]), "float32"),
        "global_state": ((ts.global_state.size,), "float32"),
        "action_mask": ((n, env.n_actions), "bool"),
        "alive": ((n,), "bool"),
        "reward": ((n,), "float32"),
        "terminated": ((), "bool"),
        "truncated": ((), "bool"),
    }
    for name, (shape, dtype) in expected.items():
        found = getattr(ts, name)
        _require((found.shape, found.dtype) == (shape, dtype), f"ts.{name} must be {dtype}{list(shape)}")
    _require(all(value.shape == () for value in ts.metrics.values()), "metrics must be scalars")
    _require(not {"return", "steps"} & ts.metrics.keys(), "no metric may be named 'return' or 'steps'")
    named = {*env.episode_metrics, *env.table_metrics, env.main_metric} - {"return"}
    _require(named <= ts.metrics.keys(), f"ts.metrics lacks {sorted(named - ts.metrics.keys())}")


def _play(env: Env, key: Array) -> tuple[TimeStep, TimeStep, Scene]:
    """Time steps from the reset on: by `step`, by `step` after `draw`, and as `recall` rebuilds them."""

    def slot(carry: Any, key: Array) -> tuple[Any, Any]:
        state, ts, records = carry
        action_key, step_key = jax.random.split(key)
        actions = jax.random.categorical(action_key, jnp.where(ts.action_mask, 0.0, -1e9))
        _, drawn_ahead = env.step(env.draw(step_key), state, actions)
        state, ts = env.step(step_key, state, actions)
        records = remember(records, env.record(state, ts))
        return (state, ts, records), (ts, drawn_ahead, env.recall(records))

    def remember(records: Any, record: Any) -> Any:
        return jax.tree.map(lambda old, new: jnp.concatenate([old[1:], new[None]]), records, record)

    keys = jax.random.split(key, env.episode_length + 1)
    state, ts = env.reset(keys[0])
    record = env.record(state, ts)
    blank = jax.tree.map(lambda leaf: jnp.zeros((env.records_per_scene, *leaf.shape), leaf.dtype), record)
    records = remember(blank, record)
    _, rest = jax.lax.scan(slot, (state, ts, records), keys[1:])
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), (ts, ts, env.recall(records)), rest)


def _check_episode(env: Env, ts: TimeStep, drawn_ahead: TimeStep, recalled: Scene) -> None:
    done = np.asarray(ts.terminated | ts.truncated)
    _require(not done[0], "an episode must not be over at reset")
    _require(done.any(), f"an episode must end within episode_length={env.episode_length} steps")
    length = int(done.argmax())
    ts, drawn_ahead, recalled = jax.tree.map(lambda leaf: leaf[: length + 1], (ts, drawn_ahead, recalled))
    for path, leaf in jax.tree.leaves_with_path(ts):
        _require(np.isfinite(leaf).all(), f"ts{jax.tree_util.keystr(path)} must be finite")
    _require(ts.action_mask.any(axis=-1).all(), _WATCHED[0])
    full_length = length == env.episode_length and not ts.terminated.any()
    _require(env.terminates or full_length, _WATCHED[2])
    unmasked = ts.action_mask[ts.alive].all()
    _require(env.masks_actions or unmasked, "with masks_actions=False no living agent's action may be masked")

    def close(a: Any, b: Any) -> bool:
        return jax.tree.all(jax.tree.map(lambda x, y: np.allclose(x, y, atol=1e-5), a, b))

    _require(close(ts, drawn_ahead), "step must give the same for draw(key) as for key")
    scene = Scene(ts.obs, ts.global_state, ts.action_mask, ts.alive)
    _require(close(scene, recalled), "recall must rebuild what step returned")
