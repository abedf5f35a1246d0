"""What users and critics see of the spectrum task, from records of its latest slots."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxdsa.envs.protocol import Entities, Heard, Scene


class Coming(NamedTuple):
    """The slot about to be played. A field is None in a task that lacks the feature."""

    busy: Array  # bool [K]
    level: Array  # [K]: log(1 + SNR) / log(1 + mean SNR), which is of order 1; the users' mean
    sensed: Array | None  # bool [K] or [N, K]
    tuned: Array | None  # [N]: 1 + the channel last used, or 0
    backlog: Array | None  # [N]
    present: Array | None  # bool [N]
    counter: Array | None  # the shared slot counter


class Record(NamedTuple):
    """What the users just did, and what comes next."""

    choice: Array  # [N]: 1 + the action, or 0 before the first slot and for a user with nothing to send
    signal: Array  # [N]: the level received, or 0 without an ACK
    coming: Coming


def extra_blocks(env: Any, coming: Coming) -> dict[str, Array]:
    """What follows the history in an observation, by its meaning. Each block is [N, width] or [width]."""
    blocks = {}
    if coming.sensed is not None:
        blocks["which channels seem busy in the coming slot"] = coming.sensed
    if coming.tuned is not None:
        blocks["the channel last used, one-hot"] = coming.tuned[:, None] == 1 + jnp.arange(env.n_channels)
    if coming.backlog is not None:
        meaning = "whether a packet waits, and log(1 + queue) / log(1 + queue_size)"
        blocks[meaning] = jnp.column_stack([coming.backlog > 0, coming.backlog])
    if coming.counter is not None:
        blocks["the slot number modulo this width, one-hot"] = coming.counter == jnp.arange(env.slot_counter)
    return blocks


def scene(env: Any, choices: Array, signals: Array, coming: Coming) -> Scene:
    """An observation starts with `history` times (one-hot action, ACK, signal), oldest first."""
    n, actions = env.n_agents, jnp.arange(1, env.n_actions + 1)
    choice, signal = choices.T[..., None], signals.T[..., None]
    past = jnp.concatenate([choice == actions, signal > 0, signal], axis=-1).reshape(n, -1)
    extra = [jnp.broadcast_to(block, (n, block.shape[-1])) for block in extra_blocks(env, coming).values()]
    obs = jnp.concatenate([past, *extra], axis=1)

    hidden = [block.ravel() for block in extra_blocks(env, coming._replace(sensed=None)).values()]
    joint_action = (choices[-1][:, None] == actions).ravel()
    global_state = jnp.concatenate([coming.busy, coming.level, joint_action, *hidden])
    if coming.present is None:
        return Scene(obs, global_state, jnp.ones((n, env.n_actions), bool), jnp.ones(n, bool))
    here = coming.present[:, None]
    global_state = jnp.concatenate([global_state, coming.present])
    return Scene(obs * here, global_state, here | (actions == env.n_actions), coming.present)


def heard(env: Any, obs: Array, action_mask: Array, queued: bool) -> Heard:
    k, end = env.n_channels, env.history * (env.n_actions + 2)
    chosen = obs[..., end - 2 - env.n_actions : end - 2] * jnp.arange(1, env.n_actions + 1, dtype=jnp.float32)
    action, sensed, backlog = chosen.sum(axis=-1).astype(jnp.int32) - 1, None, None
    if env.pu_sensing:
        sensed = jnp.pad(obs[..., end : end + k], [*[(0, 0)] * action.ndim, (0, int(env.idle_action))])
    if queued:
        backlog = obs[..., end + k * (env.pu_sensing + (env.switch_cost is not None)) + 1]
    park = jnp.full_like(action, k * env.idle_action)
    return Heard(action, obs[..., end - 1], action_mask, park, sensed, backlog)


def since_joining(present: Array) -> Array:
    """For the latest records' flags [history, N]: the slots that a user played in its current stay."""
    return jnp.cumprod(present[::-1], axis=0)[::-1] > 0


def entities(env: Any, scene: Scene) -> Entities:
    """Users, then channels. A user sees itself, and each channel as its own history shows it."""
    n, k, a = env.n_agents, env.n_channels, env.n_actions
    busy, level, joint_action = jnp.split(scene.global_state[: 2 * k + n * a], [k, 2 * k])
    users = jnp.pad(joint_action.reshape(n, a), ((0, 0), (0, 3)))
    channels = jnp.column_stack([jnp.eye(k, a), jnp.ones(k), busy, level])

    width = env.history * (a + 2)
    past, rest = (
        scene.obs[:, :width].reshape(n, env.history, a + 2),
        scene.obs[:, width + k * env.pu_sensing :],
    )
    used, feedback = past[..., :k], past[..., a:]
    sensed = scene.obs[:, width : width + k] if env.pu_sensing else jnp.zeros((n, k))
    tried = jnp.stack([used.mean(1), used[:, -1], sensed], axis=-1)
    earned = (used[..., None] * feedback[:, :, None]).mean(1)
    per_channel = jnp.concatenate([jnp.broadcast_to(jnp.eye(k), (n, k, k)), tried, earned], axis=-1)
    itself = jnp.pad(feedback.mean(1), ((0, 0), (k + 3, 0)))
    seen = jnp.concatenate([itself[:, None], per_channel], axis=1)
    return Entities(
        table=jnp.concatenate([users, channels]),
        present=jnp.concatenate([scene.alive, jnp.ones(k, bool)]),
        seen=jnp.concatenate([seen, jnp.broadcast_to(rest[:, None], (n, k + 1, rest.shape[1]))], axis=-1),
        seen_index=jnp.column_stack([jnp.arange(n), jnp.broadcast_to(n + jnp.arange(k), (n, k))]),
    )
