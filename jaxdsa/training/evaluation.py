"""Scoring a policy, as it would be deployed, on fresh episodes."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.keys import ordinary, unrolled
from jaxdsa.methods.protocol import Method, Policy
from jaxdsa.settings import as_arrays
from jaxdsa.training.rollout import open_lane, play
from jaxdsa.training.tally import Tally, empty_tally, metric_names, tally

EVAL_EPISODES = 32
SIDE_BY_SIDE = 32  # episodes at once, so that memory does not grow with their number
_PICTURED_STEPS = 300


def evaluate(
    key: Array, env: Env, method: Method, policy: Policy, episodes: int = EVAL_EPISODES
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The mean of each metric over exactly `episodes` episodes, and the start of the first, step by step."""
    return score(key, env.for_evaluation(), method, policy, episodes)


def score(
    key: Array, env: Env, method: Method, policy: Policy, episodes: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The same on `env` as it is, which leaves whatever it holds out for evaluation unseen."""
    if episodes < 1:
        raise ConfigError(f"Evaluation needs at least one episode, not {episodes}.")
    key, (env, method) = unrolled(key), as_arrays((env, method))
    n_rounds = math.ceil(episodes / SIDE_BY_SIDE)
    numbers = jnp.arange(n_rounds * math.ceil(episodes / n_rounds)).reshape(n_rounds, -1)
    names = metric_names(env)
    play_all = jax.vmap(play, (0, None, None, None, 0, 0, None))

    def draw(keys: Array, time: Array) -> tuple[Any, Any]:
        task_key, act_key = jax.vmap(jax.random.fold_in, (0, None))(keys, time)
        return env.draw(ordinary(task_key)), method.draw(act_key, env)

    def play_round(total: Tally, numbers: Array) -> tuple[Tally, dict[str, Array]]:
        keys = jax.vmap(lambda number: jax.random.split(jax.random.fold_in(key, number), 3))(numbers)

        def step(carry: Any, time: Array) -> tuple[Any, dict[str, Array]]:
            memory, lanes, running, total = carry
            chance = jax.vmap(draw, (0, None))(keys[:, 1:], time)
            decision, after, outcome = play_all(chance, env, method, policy.params, memory, lanes, None)
            state, actions = jax.tree.map(lambda leaf: leaf[0], (lanes.state, decision.actions))
            carry = decision.memory, after, running & ~outcome.done, total + tally(env, outcome, running)
            return carry, {"actions": actions, **env.snapshot(state)}

        memory = jax.vmap(lambda _: policy.memory)(numbers)
        lanes = jax.vmap(open_lane, (0, None, None))(ordinary(keys[:, 0]), env, method)
        first = memory, lanes, numbers < episodes, empty_tally(len(names))
        (*_, counted), pictures = jax.lax.scan(step, first, jnp.arange(env.episode_length))
        return total + counted, jax.tree.map(lambda leaf: leaf[:_PICTURED_STEPS], pictures)

    total, pictures = jax.lax.scan(play_round, empty_tally(len(names)), numbers)
    return total.means(names), jax.tree.map(lambda leaf: leaf[0], pictures)
