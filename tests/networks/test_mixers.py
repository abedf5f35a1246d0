import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.envs import Entities
from jaxdsa.methods.sampling import masked, pick
from jaxdsa.networks.mixers import (
    AttentionMixer,
    Qdn,
    Qmix,
    Qplex,
    Qtran,
    Team,
    Vdn,
    duplex,
    monotonic,
    qtran_gaps,
)
from tests.probes import KEY, quick, random_like

N = A = 3
DRAWS = 40
JOINT_ACTIONS = np.array(list(itertools.product(range(A), repeat=N)))
GAME = np.array([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]], np.float32)
MONOTONIC = {"vdn": Vdn(), "qmix": Qmix(8, 4), "attention": AttentionMixer(8, 4, 2)}
DUELING = {
    "qplex": Qplex(8),
    "qdn": Qdn(8),
    "qdn-no-noise": Qdn(8, mixer_noise=0.0),
    "qdn-no-stochastic-net": Qdn(8, stochastic_net=False),
    "qdn-no-competitive-net": Qdn(8, competitive_net=False),
    "qdn-joint-action": Qdn(8, delta_input="joint_action"),
    "qdn-eq6": Qdn(8, literal_eq6=True),
    "qdn-whole-gradient": Qdn(8, stop_advantage_gradient=False),
}


def situations():
    """Utilities, masks, states and entity tables, [DRAWS, ...]."""
    rng = np.random.default_rng(0)
    mask = (rng.random((DRAWS, N, A)) < 0.6) | (rng.integers(A, size=(DRAWS, N, 1)) == np.arange(A))
    q, state, table = random_like([mask, np.empty((DRAWS, 4)), np.empty((DRAWS, 5, 2))])
    return q, mask, state, table


def every_joint_action(q, mask, state, table):
    def team(actions):
        entities = Entities(table, jnp.ones(len(table), bool), None, None)
        return Team(pick(q, actions), masked(q, mask).max(-1), jax.nn.one_hot(actions, A), state, q, entities)

    return jax.vmap(team)(JOINT_ACTIONS)


def over_draws(mixer, function):
    """`function(mix, team)` for each situation, with other weights and other noise in each."""

    def shapes(*situation):
        return mixer.init(KEY, every_joint_action(*situation))

    def one(params, key, *situation):
        return function(
            lambda team: mixer.apply(params, team, rngs={"noise": key}), every_joint_action(*situation)
        )

    params = random_like(jax.eval_shape(jax.vmap(shapes), *situations()), seed=1, scale=0.5)
    keys = jax.random.split(jax.random.key(0, impl="rbg"), DRAWS)
    return jax.device_get(quick(jax.vmap(one))(params, keys, *situations()))


def values(mix, team):
    return mix(team)


def slopes(mix, team):
    return jax.grad(lambda utilities: mix(team._replace(utilities=utilities)).sum())(team.utilities)


def test_vdn_is_the_sum():
    assert Vdn().apply({}, Team(np.array([1.0, 2.0, 3.0]), *[None] * 4)) == 6


def test_qmix_by_hand():
    w1, b1, w2 = np.abs([[1, -1], [0.5, -2]]), np.array([0.5, 1]), np.abs([2.0, -1.0])
    assert monotonic(np.array([1.0, -2.0]), w1, b1, w2, 0.25) == pytest.approx(0.385335, abs=1e-6)


@pytest.mark.parametrize("name", ["qmix", "attention"])
def test_a_higher_utility_never_lowers_the_teams_value(name):
    found = over_draws(MONOTONIC[name], slopes)
    assert found.min() >= 0
    assert np.median(found) > 0.05


@pytest.mark.parametrize("name", [*MONOTONIC, *DUELING])
def test_the_agents_greedy_actions_are_the_best_joint_action(name):
    q, mask, _, _ = situations()
    table = over_draws({**MONOTONIC, **DUELING}[name], values)
    legal = mask[:, np.arange(N), JOINT_ACTIONS].all(axis=-1)
    greedy = np.where(mask, q, -np.inf).argmax(axis=-1) @ [9, 3, 1]
    np.testing.assert_allclose(
        table[np.arange(DRAWS), greedy], np.where(legal, table, -np.inf).max(1), atol=1e-5
    )
    assert np.median(np.ptp(table, axis=1)) > 0.5


def worked_example(weight, stop=True):
    def value(q, actions):
        team = Team(pick(q, actions), q.max(axis=-1), *[None] * 3)
        return duplex(team, np.array([2, 0.5]), np.array([1, -1]), weight, stop)

    q, actions = np.float32([[1, 3], [2, 0]]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    return quick(jax.vmap(jax.value_and_grad(value), (None, 0)))(q, actions)


def test_duplex_dueling_by_hand():
    table, gradients = worked_example(np.array([0.5, 2]))
    assert table.tolist() == [5, 3, 7, 5]
    assert gradients[1].tolist() == [[2, 0], [0, 0.5]]
    assert worked_example(np.array([0.5, 2]), stop=False)[1][1].tolist() == [[1, 1], [-0.5, 1]]


@pytest.mark.parametrize(("literal", "table"), [(False, [5, 3, 7, 5]), (True, [1, -2, 7, 4])])
def test_qdn_by_hand(literal, table):
    q, actions = np.float32([[1, 3], [2, 0]]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    team = Team(q[np.arange(2), actions], np.tile(q.max(axis=-1), (4, 1)), None, np.ones((4, 1)), None)
    mixer = Qdn(literal_eq6=literal)
    params = random_like(jax.eval_shape(mixer.init, KEY, team), scale=0.0)
    for name, output in {"stochastic_net": [[-2, 0.5], [1, -1]], "competitive_net": [0.5, -2]}.items():
        params["params"][name]["Dense_1"]["bias"] = np.float32(output)
    assert quick(mixer.apply)(params, team).tolist() == table


def test_qdn_without_its_two_networks_is_vdn():
    bare = Qdn(stochastic_net=False, competitive_net=False)
    np.testing.assert_allclose(over_draws(bare, values), over_draws(Vdn(), values), atol=1e-6)


@pytest.mark.parametrize(("name", "additive"), [("qdn", True), ("qdn-joint-action", False), ("qplex", False)])
def test_only_weights_that_see_the_joint_action_go_beyond_a_sum(name, additive):
    table = over_draws(DUELING[name], values).reshape(DRAWS, A, A, A)
    interaction = np.diff(np.diff(table, axis=1), axis=2)
    assert (np.abs(interaction).max() < 1e-3) == additive


def test_qtrans_penalties_by_hand():
    utilities = np.add.outer([4.0, 0, 0], [4.0, 0, 0])
    opt, nopt = qtran_gaps(utilities, 8.0, GAME, 8.0, 0.0)
    assert opt == 0 and not nopt.any()
    opt, nopt = qtran_gaps(0 * utilities, 0.0, GAME, 8.0, 0.0)
    assert (opt, nopt.mean()) == pytest.approx((64, 64 / 9))


def test_qtrans_penalties_train_the_utilities_and_not_the_joint_network():
    mixer = Qtran(8)
    team = jax.eval_shape(every_joint_action, *(leaf[0] for leaf in situations()))
    team, greedy = random_like(team._replace(entities=None)), random_like(team._replace(entities=None), 1)

    def penalty(mixer, team):
        return mixer.penalty(team, greedy, mixer(team)).sum()

    params = random_like(jax.eval_shape(lambda: mixer.init(KEY, team, method=penalty)), scale=0.3)
    to_params, to_team = quick(jax.grad(lambda *x: mixer.apply(*x, method=penalty), (0, 1)))(params, team)
    moved = {name for name, part in to_params["params"].items() if any(map(np.any, jax.tree.leaves(part)))}
    assert moved == {"state_value"}
    assert np.any(to_team.utilities) and np.any(to_team.best) and not np.any(to_team.features)


def test_an_absent_agent_has_no_say_in_the_attention_mixer():
    mixer, present = AttentionMixer(8, 4, 2), np.array([True, False, True, True])
    team = Team(np.ones(N), np.ones(N), None, None, None, Entities(np.eye(4), present, None, None))
    params = random_like(jax.eval_shape(mixer.init, KEY, team), scale=0.5)
    slopes = quick(jax.grad(lambda q: mixer.apply(params, team._replace(utilities=q))))(team.utilities)
    assert (slopes != 0).tolist() == [True, False, True]
