"""Scoring a policy, as it would be deployed, on fresh episodes."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxdsa.envs import Env
from jaxdsa.errors import ConfigError
from jaxdsa.keys import ordinary, unrolled
from jaxdsa.methods.protocol import Decision, Method, Policy
from jaxdsa.settings import as_arrays
from jaxdsa.training.metrics import MetricSums, metric_names, sum_metrics, zero_sums
from jaxdsa.training.numerics import standard_numerics
from jaxdsa.training.rollout import Outcome, RolloutState, play, reset_env

EVAL_EPISODES = 32
SIDE_BY_SIDE = 32  # episodes at once, so that memory does not grow with their number
_PICTURED_STEPS = 300


class Episodes(NamedTuple):
    """Episodes that a deployed policy plays side by side."""

    keys: Array  # [E, 2]: the task's and the method's
    memory: Any
    envs: RolloutState
    running: Array

    @classmethod
    def open(
        cls, key: Array, numbers: Array, env: Env, method: Method, policy: Policy, wanted: Array | bool = True
    ) -> "Episodes":
        running = jnp.broadcast_to(wanted, numbers.shape)
        keys = jax.vmap(lambda number: jax.random.split(jax.random.fold_in(key, number), 3))(numbers)
        envs = jax.vmap(reset_env, (0, None, None, 0))(ordinary(keys[:, 0]), env, method, running)
        return cls(keys[:, 1:], jax.vmap(lambda _: policy.memory)(numbers), envs, running)

    def step(
        self, time: Array, env: Env, method: Method, params: Any
    ) -> tuple["Episodes", Decision, Outcome]:
        def one(keys: Array, memory: Any, current: RolloutState) -> tuple[Decision, RolloutState, Outcome]:
            task_key, act_key = jax.vmap(jax.random.fold_in, (0, None))(keys, time)
            draws = env.draw(ordinary(task_key)), method.draw(act_key, env)
            return play(draws, env, method, params, memory, current, None)

        decision, envs, outcome = jax.vmap(one)(self.keys, self.memory, self.envs)
        return Episodes(self.keys, decision.memory, envs, self.running & ~outcome.done), decision, outcome


class Verdict(NamedTuple):
    scores: dict[str, Array]
    episode: dict[str, Array]  # the start of the first, step by step
    broken_rule: Array


class Evaluation(struct.PyTreeNode):
    """An evaluation under way. It takes rounds of episodes, and can pause after any step of them."""

    key: Array
    env: Env
    method: Method
    policy: Policy
    episodes: Episodes
    this_round: MetricSums
    earlier_rounds: MetricSums
    pictures: dict[str, Array]  # the last row takes the steps that are not pictured
    broken_rule: Array
    n_episodes: int = struct.field(pytree_node=False)

    def verdict(self) -> Verdict:
        scores = unless_broken(self.earlier_rounds.means(metric_names(self.env)), self.broken_rule)
        return Verdict(scores, jax.tree.map(lambda leaf: leaf[:-1], self.pictures), self.broken_rule)


def unless_broken(scores: dict[str, Array], broken_rule: Array) -> dict[str, Array]:
    """A pure function cannot raise, and scores on a task that breaks its rules mean nothing."""
    return {name: jnp.where(broken_rule > 0, jnp.nan, value) for name, value in scores.items()}


def side_by_side(env: Env) -> int:
    return min(SIDE_BY_SIDE, env.max_side_by_side or SIDE_BY_SIDE)


def count_rounds(env: Env, n_episodes: int) -> int:
    return math.ceil(n_episodes / side_by_side(env))


def _picture(env: Env, envs: RolloutState, actions: Array) -> dict[str, Array]:
    state, actions = jax.tree.map(lambda leaf: leaf[0], (envs.state, actions))
    return {"actions": actions, **env.snapshot(state)}


def start(key: Array, env: Env, method: Method, policy: Policy, n_episodes: int) -> Evaluation:
    if n_episodes < 1:
        raise ConfigError(f"Evaluation needs at least one episode, not {n_episodes}.")
    key, (env, method) = unrolled(key), as_arrays((env, method))
    numbers = jnp.arange(math.ceil(n_episodes / count_rounds(env, n_episodes)))
    blank = jax.eval_shape(lambda: Episodes.open(key, numbers, env, method, policy))
    picture = jax.eval_shape(_picture, env, blank.envs, blank.envs.view.last_action)
    rows, nothing = min(env.episode_length, _PICTURED_STEPS) + 1, zero_sums(len(metric_names(env)))
    pictures = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), picture)
    episodes = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), blank)
    return Evaluation(
        key, env, method, policy, episodes, nothing, nothing, pictures, jnp.int32(0), n_episodes
    )


def play_steps(evaluation: Evaluation, round_: Array, first: Array | int, stop: Array | int) -> Evaluation:
    """These steps of one round's episodes. Step 0 opens the round, and the last adds it to the scores."""
    env, method, policy = evaluation.env, evaluation.method, evaluation.policy
    width, unpictured = len(evaluation.episodes.running), len(evaluation.pictures["actions"]) - 1
    numbers = round_ * width + jnp.arange(width)
    wanted = (numbers < evaluation.n_episodes) & (first == 0)
    fresh = (
        Episodes.open(evaluation.key, numbers, env, method, policy, wanted),
        zero_sums(len(metric_names(env))),
    )
    current = jax.tree.map(
        lambda new, old: jnp.where(first == 0, new, old), fresh, (evaluation.episodes, evaluation.this_round)
    )

    def step(time: Array, carry: Any) -> Any:
        before, counted, pictures, broken = carry
        after, decision, outcome = before.step(time, env, method, policy.params)
        row = jnp.where(round_ == 0, jnp.minimum(time, unpictured), unpictured)
        picture = _picture(env, before.envs, decision.actions)
        return (
            after,
            counted + sum_metrics(env, outcome, before.running),
            jax.tree.map(
                lambda all_, new: jax.lax.dynamic_update_index_in_dim(all_, new, row, 0), pictures, picture
            ),
            jnp.maximum(broken, jnp.max(outcome.broken_rule * before.running)),
        )

    carry = *current, evaluation.pictures, evaluation.broken_rule
    episodes, counted, pictures, broken = jax.lax.fori_loop(first, stop, step, carry)
    ended = jax.tree.map(lambda leaf: jnp.where(stop == env.episode_length, leaf, 0), counted)
    return evaluation.replace(
        episodes=episodes,
        this_round=counted,
        earlier_rounds=evaluation.earlier_rounds + ended,
        pictures=pictures,
        broken_rule=broken,
    )


def play_round(evaluation: Evaluation, round_: Array) -> Evaluation:
    """A whole round. Its last state is dropped, so the compiler skips whatever the policy does not read."""
    return play_steps(evaluation, round_, 0, evaluation.env.episode_length).replace(
        episodes=evaluation.episodes
    )


def play_all(evaluation: Evaluation) -> Verdict:
    rounds = count_rounds(evaluation.env, evaluation.n_episodes)
    return jax.lax.fori_loop(0, rounds, lambda number, begun: play_round(begun, number), evaluation).verdict()


@standard_numerics()
def evaluate(
    key: Array, env: Env, method: Method, policy: Policy, episodes: int = EVAL_EPISODES
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The mean of each metric over exactly `episodes` episodes, and the start of the first, step by step."""
    return score(key, env.for_evaluation(), method, policy, episodes)


def score(
    key: Array, env: Env, method: Method, policy: Policy, episodes: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The same on `env` as it is, which leaves whatever it holds out for evaluation unseen."""
    return play_all(start(key, env, method, policy, episodes))[:2]
