import functools

import jax
import numpy as np
import pytest

from jaxdsa import make_env, make_method
from jaxdsa.methods.buffer import Batch
from jaxdsa.methods.learner import time_slice
from jaxdsa.methods.sampling import pick
from tests.probes import KEY, at, quick, random_like, rollouts

N, K = 3, 4
ENV = make_env("dsa", n_agents=N, n_channels=K, history=2)
SIZES = {"hidden": 8, "heads": 2, "mixer_hidden": 8, "mixer_heads": 2, "mixing_units": 4}
METHOD = make_method("refil", ENV, "paper", **SIZES)


@functools.cache
def played():
    """Random weights, and a batch [5, 2] of random play."""
    random = make_method("random", ENV, n_envs=2, rollout_length=6)
    trajectory = at(jax.device_get(quick(lambda: rollouts(KEY, ENV, random, 1)[1])()), 0)
    steps = time_slice((trajectory.actions, trajectory.reward[..., :1], trajectory.terminated), 0, -1)
    weights = random_like(jax.eval_shape(lambda: METHOD.init(KEY, ENV, 10_000)).online, scale=0.5)
    return weights, Batch(trajectory.view, *steps, valid=np.ones((5, 2), bool))


@quick
def utilities(seen):
    weights, batch = played()
    inputs = METHOD.inputs(ENV, batch.views)._replace(observed=seen)
    return METHOD.utilities(KEY, ENV, weights.agents, batch, inputs)[0].scores


def inputs_of(views):
    return jax.device_get(quick(lambda views: METHOD.inputs(ENV, views).observed)(views))


def now_and_team(weights, batch):
    now, *_ = METHOD.utilities(KEY, ENV, weights.agents, batch, METHOD.inputs(ENV, batch.views))
    return now, METHOD.team(ENV, time_slice(batch.views, 0, -1), now.features, batch.actions, now.scores)


def test_hidden_entities_and_the_order_of_the_others_change_nothing():
    inputs = inputs_of(played()[1].views)
    inputs = inputs._replace(visible=inputs.visible & (np.arange(1 + K) != 2))
    before = np.asarray(utilities(inputs))

    def change(row):
        moved = inputs.features + np.float32(np.arange(1 + K) == row)[:, None]
        return np.abs(utilities(inputs._replace(features=moved)) - before).max()

    assert change(2) == 0
    assert change(3) > 1e-2
    order = [0, 3, 1, 4, 2]
    shuffled = inputs._replace(features=inputs.features[..., order, :], visible=inputs.visible[..., order])
    np.testing.assert_allclose(utilities(shuffled), before, atol=1e-5)


def test_an_agents_entities_hold_nothing_but_its_own_observation():
    views = played()[1].views
    others = (np.arange(N) > 0)[:, None]
    altered = views._replace(
        global_state=1 - views.global_state, obs=np.where(others, 1 - views.obs, views.obs)
    )
    before, after = inputs_of(views).features, inputs_of(altered).features
    assert (before != after).any(axis=(0, 1, 3, 4)).tolist() == [False, True, True]


@pytest.mark.parametrize("group", [[1] * (N + K), [1, 0, 1, 0, 1, 1, 0]], ids=["one group", "two groups"])
def test_the_imagined_value_mixes_what_each_agent_makes_of_its_group_and_of_the_rest(group):
    (weights, batch), group = played(), np.array(group, bool)
    inputs, together = inputs_of(batch.views), group[:N, None] == group
    seen = np.column_stack([np.ones(N, bool), together[:, N:]])  # itself, then the channels
    halves = [utilities(inputs._replace(visible=inputs.visible & mask)) for mask in (seen, ~seen)]
    pairs = np.stack([together, ~together])[:, None, None]
    found, gradient, expected = imagine(weights, batch, np.stack([group] * 2), halves, pairs)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@quick
def imagine(weights, batch, group, halves, pairs):
    now, team = now_and_team(weights, batch)

    def imagined(weights):
        inputs = METHOD._loss_inputs(KEY, ENV, weights, batch, now.features, now.scores, None)
        return METHOD.auxiliary.imagined(inputs, group)

    found, pull_back = jax.vjp(imagined, weights)
    team = team._replace(utilities=jax.numpy.concatenate([pick(q, batch.actions) for q in halves], axis=-1))
    return found, pull_back(found), METHOD.mixer.apply(weights.mixer, team, pairs)


def test_the_loss_runs_from_attention_qmix_to_that_of_newly_drawn_groups():
    weights, batch = played()

    @quick
    def loss(key, share):
        total, (logs, _) = METHOD.replace(imagine_weight=share).loss(weights, weights, key, ENV, batch)
        return total, logs["imagined_loss"]

    alone = make_method("refil", ENV, "paper", **SIZES, auxiliary="none")
    plain, _ = quick(alone.loss)(weights, weights, KEY, ENV, batch)
    (none, _), (half, _), (whole, imagined) = (loss(KEY, share) for share in (0.0, 0.5, 1.0))
    np.testing.assert_allclose([none, half, whole], [plain, (plain + imagined) / 2, imagined], rtol=1e-5)
    assert not np.allclose(whole, plain) and not np.allclose(whole, loss(jax.random.key(1), 1.0)[0])


def test_the_mixer_ignores_an_absent_entity():
    weights, batch = played()

    @quick
    def value(shift):
        _, team = now_and_team(weights, batch)
        entities = team.entities
        present = entities.present & (np.arange(N + K) != 5)
        entities = entities._replace(table=entities.table + shift[:, None], present=present)
        return METHOD.mixer.apply(weights.mixer, team._replace(entities=entities))

    before, shifts = value(np.zeros(N + K, np.float32)), np.eye(N + K, dtype=np.float32)
    np.testing.assert_array_equal(value(shifts[5]), before)
    assert not np.allclose(value(shifts[4]), before)
