"""Matrix games whose fixed points are known. Each test holds for several seeds."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import make_env
from jaxdsa.methods.learner import blank_view
from jaxdsa.methods.presets.published import RAW_UNITS
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.settings import build
from tests.probes import KEY, in_task_units, quick, trained

SETTINGS = {
    "hidden": 16,
    "n_envs": 8,
    "rollout_length": 4,
    "window": 1,
    "batch_size": 96,
    "warmup": 64,
    "target_period": 64,
    "lr": 0.02,
    "lr_decay": 1.0,
    "epsilon_end": 1.0,
}
SEEDS, STEPS = 4, 20_000


def learn(game, **settings):
    """For each seed: the deployed policy's return, and Q_tot [states, A, A]."""
    env, method = make_env("matrix", game=game), build(QLearner, "q", SETTINGS | settings)
    n_states, n_actions = env.tables.shape[:2]
    actions = np.array(list(itertools.product(range(n_actions), repeat=2)))
    view = jax.tree.map(
        lambda leaf: np.zeros((n_states, len(actions), *leaf.shape[2:]), leaf.dtype), blank_view(env)
    )
    view.obs[:], view.global_state[:] = np.eye(n_states)[:, None, None], np.eye(n_states)[:, None]
    view.action_mask[:] = True

    def run(key):
        state = trained(key, env, method, STEPS)
        weights = state.learner.online
        _, features, q = method.agents(env).apply(weights.agents, None, method.inputs(env, view), None)
        seen = method.with_normalized(env, state.learner.statistics, view)
        team = method.team(env, seen, features, jnp.broadcast_to(actions, view.alive.shape), q)
        table = method.mixer.apply(weights.mixer, team).reshape(env.tables.shape)
        table = in_task_units(method, state.learner, table) if method.normalize_rewards else table
        return jaxdsa.finish(state, eval_episodes=1).evaluation["return"], table

    return jax.device_get(quick(lambda keys: jax.lax.map(run, keys))(jax.random.split(KEY, SEEDS)))


def assert_near(tables, expected, tolerance):
    np.testing.assert_allclose(tables, np.broadcast_to(expected, tables.shape), atol=tolerance)


def test_vdn_earns_7_in_the_two_step_game():
    earned, tables = learn("two_step", mixer="vdn")
    assert earned.tolist() == [7] * SEEDS
    assert_near(tables, [[[6.93, 6.93], [6.435, 6.435]], [[7, 7], [7, 7]], [[-1.5, 2.5], [2.5, 6.5]]], 0.3)


def test_qmix_earns_8_in_the_two_step_game():
    earned, tables = learn("two_step", mixer="qmix", mixer_hidden=8, mixing_units=8)
    assert earned.tolist() == [8] * SEEDS
    assert_near(tables, [[[6.93, 6.93], [7.92, 7.92]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]], 0.3)


def test_vdn_is_the_least_squares_fit_of_the_non_monotonic_game():
    earned, tables = learn("non_monotonic", mixer="vdn")
    assert earned.tolist() == [0] * SEEDS
    assert_near(tables.mean(axis=0), np.array([[-56, -44, -44], [-44, -32, -32], [-44, -32, -32]]) / 9, 0.35)


def test_qtran_finds_8_in_the_non_monotonic_game():
    # Small steps can stall where each agent's utilities tie: both have to turn to action 0 at once.
    steps = {"lr": 0.03, "lr_decay": 0.0, "batch_size": 32, "replay_ratio": 2} | RAW_UNITS
    earned, tables = learn("non_monotonic", mixer="qtran", mixer_hidden=16, nopt_weight=1.0, **steps)
    assert earned.tolist() == [8] * SEEDS
    assert_near(np.median(tables, axis=0), [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]], 1.5)


def test_with_ids_vdn_splits_the_two_actions():
    earned, tables = learn("anti_coordination", mixer="vdn", epsilon_end=0.1, anneal=0.1, buffer=8_000)
    assert earned.tolist() == [1] * SEEDS
    for table in tables[:, 0]:
        assert_near(table if table[0, 1] > table[1, 0] else table.T, [[0.095, 0.995], [-0.805, 0.095]], 0.1)


def test_without_ids_greedy_agents_always_collide():
    earned, tables = learn("anti_coordination", mixer="vdn", epsilon_end=0.1, anneal=0.1, agent_id=False)
    assert earned.tolist() == [0] * SEEDS
    assert tables[:, 0, 0, 1] == pytest.approx(tables[:, 0, 1, 0])
