"""Splash, healing and suicide attacks."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import jaxdsa
from jaxdsa.envs.smax.simulator import simulator
from tests.envs.smax import scripts
from tests.envs.smax.scripts import placed

STOP, TARGET = 4, 5
KEY = jax.random.key(0)


@functools.cache
def env_of(name):
    return jaxdsa.make_env("smax", map=name)


def fight(name, places, targets, health=None, energy=None):
    """One step in which no unit moves, and those in `targets` aim at another. Returns before and after."""
    env = env_of(name)
    world = placed(env, places, health).state
    if energy is not None:
        world = world.replace(unit_weapon_cooldowns=world.unit_weapon_cooldowns.at[0].set(energy))
    orders = np.zeros(len(env.armies.types), np.int32)
    for unit, target in targets.items():
        orders[unit] = env.armies.target_action[unit, target]
    return world, simulator(name).step_env_no_decode(KEY, world, (jnp.zeros((len(orders), 2)), orders))[1]


def losses(before, after):
    lost = np.asarray(before.unit_health - after.unit_health)
    return {int(unit): float(lost[unit]) for unit in np.flatnonzero(lost)}


@pytest.mark.parametrize(("shooter", "first", "friend"), [(0, 13, 4), (9, 4, 13)])
def test_the_beam_hits_opponents_across_the_line_of_fire_once(shooter, first, friend):
    beside, behind, too_far = first + 1, first + 2, first + 3
    places = {shooter: (10, 16), first: (16, 16), beside: (16, 17.8), behind: (17.2, 16), too_far: (16, 13.5)}
    before, after = fight("1c3s5z", places | {friend: (16, 14.8)}, {shooter: first})
    assert losses(before, after) == {first: 20, beside: 20}


def test_a_colossus_out_of_range_hits_nothing():
    assert not losses(*fight("1c3s5z", {0: (5, 16), 13: (16, 16), 14: (16, 17.2)}, {0: 13}))


def test_an_attacking_baneling_dies_and_hurts_each_zealot_in_the_blast_once():
    places = {7: (16, 16), 0: (14.5, 16), 1: (16, 18.1), 2: (16, 13.7), 8: (17, 16)}
    assert losses(*fight("so_many_baneling", places, {7: 0})) == {7: 30, 0: 35, 1: 35}


def test_a_baneling_that_is_killed_explodes_too():
    places = {7: (16, 16), 0: (14.5, 16), 8: (30, 30)}
    assert losses(*fight("so_many_baneling", places, {0: 7}, health={7: 5})) == {7: 5, 0: 35}
    assert losses(*fight("so_many_baneling", places, {0: 7})) == {7: 8}


WARD = {0: (10, 16), 3: (13, 16), 4: (10, 21), 13: (28, 16)}


@pytest.mark.parametrize(
    ("patient", "health", "energy", "healed"),
    [
        (3, 20, 50, 4.5),
        (3, 44, 50, 1),
        (3, 20, 0.5, 3 * (0.5 + 0.5625 * 7 / 16)),
        (4, 20, 50, 0),
        (5, 0, 50, 0),
    ],
    ids=["at its rate", "up to full health", "while energy lasts", "not out of range", "not the dead"],
)
def test_a_medivac_heals(patient, health, energy, healed):
    before, after = fight("mmm", WARD, {0: patient}, {patient: health}, energy)
    assert losses(before, after) == approx({patient: -healed} if healed else {}, abs=1e-4)
    assert after.unit_weapon_cooldowns[0] == approx(energy + 0.5625 / 2 - healed / 3, abs=1e-4)


def test_only_marines_hit_a_medivac_and_nothing_collides_with_it():
    places = {1: (12, 16), 3: (12, 18), 10: (15, 17), 13: (15.2, 17)}
    before, after = fight("mmm", places, {1: 10, 3: 10})
    assert losses(before, after) == {10: 9} and (after.unit_positions == before.unit_positions).all()


def test_a_side_left_with_its_medivac_has_lost():
    _, after = fight("mmm", {3: (12, 16), 10: (20, 20), 13: (15, 16)}, {3: 13}, health={13: 5})
    assert not after.unit_alive[10:].any() and after.unit_alive[3]


def test_masks_name_the_medivacs_friends_and_spare_it_from_marauders():
    env = env_of("mmm")
    state = placed(env, {0: (11, 16), 1: (12, 16), 3: (12, 18), 10: (15, 17), 13: (16, 16)})
    mask = env.recall(jax.tree.map(lambda leaf: leaf[None], env.record(state, None))).action_mask
    assert [np.flatnonzero(mask[unit, TARGET:]).tolist() for unit in (0, 1, 3)] == [[1, 3], [3], [0, 3]]


def test_the_enemy_heals_its_most_hurt_unit_which_costs_reward_and_its_marauder_ignores_what_flies():
    env = env_of("mmm")
    places = {0: (16, 25), 3: (2, 2), 10: (20, 16), 11: (20, 25), 14: (22, 16), 17: (20, 14)}
    state = placed(env, places, health={14: 30, 17: 20})
    after, ts = jax.jit(env.step)(KEY, state, jnp.full(10, STOP))
    assert losses(state.state, after.state) == {17: -4.5} and after.state.prev_attack_actions[11] == 0
    assert ts.reward[0] == approx(-4.5 / 45 / 10)


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("1c3s5z", scripts.with_splash),
        ("mmm", scripts.with_healing),
        ("so_many_baneling", scripts.with_banelings),
    ],
)
def test_a_script_that_uses_the_mechanic_beats_one_that_ignores_it(name, script):
    (wins, earned), (plain_wins, plain_earned) = scripts.scores(
        env_of(name), [script(True), script(False)], 128
    )
    assert wins > plain_wins + 0.15 and earned > plain_earned + 0.15
