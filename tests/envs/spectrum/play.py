"""Playing the spectrum task with a plain function as the policy."""

import jax
import jax.numpy as jnp
import numpy as np


def play(env, policy, episodes=1, memory=0):
    """States before, and time steps after, each slot: [episodes, slots, ...].

    `policy` is fixed actions, or maps (key, memory, last time step) to (memory, actions).
    """

    def episode(key):
        def slot(carry, keys):
            state, ts, memory = carry
            memory, actions = policy(keys[0], memory, ts) if callable(policy) else (memory, jnp.array(policy))
            after, ts = env.step(keys[1], state, actions)
            return (after, ts, memory), (state, ts)

        keys = jax.random.split(jax.random.fold_in(key, 1), (env.episode_length, 2))
        return jax.lax.scan(slot, (*env.reset(key), memory), keys)[1]

    return jax.device_get(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), episodes)))


def at_random(env):
    return lambda key, memory, ts: (memory, jax.random.randint(key, (env.n_agents,), 0, env.n_actions))


def mean(ts, metric):
    slots = -1 if metric in ("delay", "delivered", "dropped") else slice(None)
    weights = ts.weights[metric][:, slots] if metric in ts.weights else None
    return np.average(ts.metrics[metric][:, slots].astype(float), weights=weights)


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]
