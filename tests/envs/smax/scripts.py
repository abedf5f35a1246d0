"""Scripted allies that see the whole field."""

import jax
import jax.numpy as jnp

from jaxdsa.envs.smax.maps import NEW
from jaxdsa.envs.smax.scene import FIRST_TARGET, STOP


def heading(offsets):
    dx, dy = offsets[..., 0], offsets[..., 1]
    return jnp.stack([dy, dx, -dy, -dx]).argmax(axis=0)


def attack(env, world, mask, preference=None):
    """Shoot the preferred enemy in range, by default the closest, or else walk towards the closest."""
    n = env.n_agents
    offsets = world.unit_positions[n:] - world.unit_positions[:n, None]
    distance = jnp.where(world.unit_alive[n:], jnp.linalg.norm(offsets, axis=-1), 99)
    legal = mask[:, FIRST_TARGET:]
    target = jnp.where(legal, -distance if preference is None else preference, -jnp.inf).argmax(axis=1)
    walk = heading(offsets[jnp.arange(n), distance.argmin(axis=1)])
    return jnp.where(legal.any(axis=1), FIRST_TARGET + target, walk)


def with_splash(crowded):
    """The colossus aims where its beam hits most, or at the closest enemy like any other unit."""

    def policy(env, world, mask):
        enemies, alive = world.unit_positions[env.n_agents :], world.unit_alive[env.n_agents :]
        line = enemies - world.unit_positions[0]
        line /= jnp.linalg.norm(line, axis=-1, keepdims=True)
        offset = enemies - enemies[:, None]
        along = (offset * line[:, None]).sum(-1)
        across = offset[..., 0] * line[:, 1:] - offset[..., 1] * line[:, :1]
        caught = ((jnp.abs(along) < 0.65) & (jnp.abs(across) < 1.8) & alive).sum(axis=1)
        plain = attack(env, world, mask)
        return plain.at[0].set(attack(env, world, mask, caught)[0]) if crowded else plain

    return policy


def with_healing(heals):
    """The medivac follows the most hurt unit, and heals it or does not."""

    def policy(env, world, mask):
        n = env.n_agents
        wanted = world.unit_alive[:n] & (env.armies.types[:n] != NEW)
        patient = jnp.where(wanted, world.unit_health[:n] / env.armies.health[:n], 9).argmin()
        follow = heading(world.unit_positions[patient] - world.unit_positions[0])
        care = FIRST_TARGET + patient if heals else STOP
        return attack(env, world, mask).at[0].set(jnp.where(mask[0, FIRST_TARGET + patient], care, follow))

    return policy


def with_banelings(spread):
    """The zealots wait far apart, so that a blast hurts one of them, or charge together."""

    def policy(env, world, mask):
        if not spread:
            return attack(env, world, mask)
        posts = jnp.array([[16, 16], [12, 11], [12, 21], [10, 16], [6, 11], [6, 21], [4, 16]])
        offsets = posts - world.unit_positions[: env.n_agents]
        wait = jnp.where(jnp.abs(offsets).max(axis=1) < 1, STOP, heading(offsets))
        hunt = mask[:, FIRST_TARGET:].any(axis=1) | (world.step > 40)
        return jnp.where(hunt, attack(env, world, mask), wait)

    return policy


def scores(env, policies, episodes):
    """Each policy's (win rate, return) on the same episodes."""

    def episode(which, key):
        def step(carry):
            key, state, ts, total = carry
            key, step_key = jax.random.split(key)
            actions = jnp.stack([policy(env, state.state, ts.action_mask) for policy in policies])[which]
            state, ts = env.step(step_key, state, jnp.where(ts.alive, actions, STOP))
            return key, state, ts, total + ts.reward[0]

        first = key, *env.reset(key), jnp.float32(0)
        *_, ts, total = jax.lax.while_loop(lambda c: ~(c[2].terminated | c[2].truncated), step, first)
        return jnp.stack([ts.metrics["win_rate"], total])

    keys = jax.random.split(jax.random.key(0), episodes)
    play = jax.jit(jax.vmap(episode, (None, 0)))
    return [play(which, keys).mean(axis=0).tolist() for which in range(len(policies))]


def placed(env, places, health=None):
    """A state in which only the units in `places` live."""
    state, _ = env.reset(jax.random.key(0))
    world, index = state.state, jnp.array(list(places))
    alive = jnp.zeros_like(world.unit_alive).at[index].set(True)
    amounts = world.unit_health * alive
    for unit, amount in (health or {}).items():
        amounts = amounts.at[unit].set(amount)
    positions = world.unit_positions.at[index].set(jnp.array(list(places.values()), jnp.float32))
    return state.replace(state=world.replace(unit_positions=positions, unit_alive=alive, unit_health=amounts))
