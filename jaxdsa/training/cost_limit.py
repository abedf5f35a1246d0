"""Making a trained policy keep its cost limit. Training leaves it near the limit, on either side."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.training.evaluation import EVAL_EPISODES, Episodes

EPISODES, HALVINGS = 64, 11
_STANDARD_ERRORS = 3.5


def within_limit(key: Array, env: Env, method: Method, policy: Policy, safest: Any) -> Policy:
    """The policy, with its parameters moved towards `safest` as far as the limit needs, by bisection."""

    limit: Any = method.deployed_cost_limit

    def moved(share: Array) -> Policy:
        params = jax.tree.map(lambda ours, safe: ours + share * (safe - ours), policy.params, safest)
        return policy._replace(params=params)

    def halve(index: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        share = jnp.where(index == 0, low, (low + high) / 2)  # a policy that keeps the limit stays as it is
        keeps = _cost_bound(key, env, method, moved(share)) <= limit
        return jnp.where(keeps, low, share), jnp.where(keeps, share, high)

    return moved(jax.lax.fori_loop(0, 1 + HALVINGS, halve, (jnp.float32(0), jnp.float32(1)))[1])


def _cost_bound(key: Array, env: Env, method: Method, policy: Policy) -> Array:
    """A bound on the mean cost that an evaluation of the usual length is unlikely to pass."""

    def step(time: Array, carry: tuple[Episodes, Array, Array]) -> tuple[Episodes, Array, Array]:
        before, costs, turns = carry
        after, *_ = before.step(time, env, method, policy.params)
        acting = before.envs.view.alive & before.running[:, None]
        costs += jnp.where(acting, after.envs.view.extras["cost"], 0).sum(axis=1)
        return after, costs, turns + acting.sum(axis=1)

    first = Episodes.open(key, jnp.arange(EPISODES), env, method, policy), *jnp.zeros((2, EPISODES))
    _, costs, turns = jax.lax.fori_loop(0, env.episode_length, step, first)
    mean = costs.sum() / jnp.maximum(turns.sum(), 1)
    deviation = jnp.std(costs - mean * turns, ddof=1) / jnp.maximum(turns.mean(), 1e-9)  # of one episode
    return mean + _STANDARD_ERRORS * deviation * (1 / EPISODES + 1 / EVAL_EPISODES) ** 0.5
