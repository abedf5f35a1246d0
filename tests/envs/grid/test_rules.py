import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa.envs import Scene

NAMES = ["pass", "secret_room", "push_box", "island"]
BEAST_STAYS = jnp.float32(0.9)


def spelt(plan):
    return [a for word in plan.split() for a in ["URDLSA".index(word[0])] * int(word[1:])]


def played(name, first, second, place=None, **settings):
    """The task, and its states and time steps after each step."""
    env = jaxdsa.make_env(name, **settings)
    state, _ = env.reset(jax.random.key(0))
    state = state._replace(world=state.world._replace(**{k: jnp.array(v) for k, v in (place or {}).items()}))

    def step(state, actions):
        state, ts = env.step(BEAST_STAYS, state, actions)
        return state, (state, ts)

    return env, *jax.device_get(jax.lax.scan(step, state, jnp.array([spelt(first), spelt(second)]).T)[1])


def at(states, step):
    return jax.tree.map(lambda leaf: leaf[step - 1], states.world)


PASS, SECRET = ("D24 R6 U9 R10", "D13 R27 U9"), ("D20 R5 U16 R8", "D4 R30 U9 D6")


@pytest.mark.parametrize(
    ("name", "size", "plans", "length", "end"),
    [
        ("pass", 30, PASS, 49, [[15, 16], [4, 24]]),
        ("secret_room", 25, SECRET, 49, [[4, 13], [6, 20]]),
        ("pass", 6, ("D4 R1 U2 R3", "D2 R5 U3"), 10, [[2, 4], [0, 4]]),
        ("secret_room", 6, ("D4 R1 U3 R3", "D1 R6 U1 D1 U2"), 11, [[1, 4], [0, 4]]),
        ("push_box", 5, ("D1 R2", "D1 R2"), 3, [[2, 3], [2, 3]]),
    ],
)
def test_known_solutions_pay_once_and_end_the_episode(name, size, plans, length, end):
    _, states, ts = played(name, *plans, size=size)
    last = np.arange(length) == length - 1
    assert (ts.reward == 1000 * last[:, None]).all()
    assert (ts.terminated == last).all() and not ts.truncated.any()
    assert (ts.metrics["success"] == last).all()
    assert states.world.agents[-1].tolist() == end


@pytest.mark.parametrize(
    ("name", "plans", "step", "agents", "doors"),
    [
        ("pass", PASS, 30, [[24, 6], [13, 14]], [True]),
        ("pass", PASS, 31, [[23, 6], [13, 15]], [False]),
        ("secret_room", SECRET, 25, [[20, 5], [4, 11]], [True] * 3),
        ("secret_room", SECRET, 47, [[4, 11], [4, 20]], [True, False, False]),
    ],
)
def test_doors_follow_the_switches(name, plans, step, agents, doors):
    env, states, _ = played(name, *plans)
    assert at(states, step).agents.tolist() == agents
    assert env.open_doors(at(states, step)).tolist() == doors


def test_a_decoy_room_pays_nothing_and_its_walls_hold():
    _, states, ts = played("secret_room", "U9", "D9", {"agents": [[12, 14], [12, 15]]})
    assert states.world.agents[-1].tolist() == [[9, 14], [15, 15]] and not ts.reward.any()


@pytest.mark.parametrize(("name", "plans", "total"), [("pass", PASS, 1950), ("secret_room", SECRET, 1710)])
def test_shaping_adds_to_the_reward_and_is_declared(name, plans, total):
    _, states, ts = played(name, *plans, shaping=True)
    assert ts.reward[:, 0].sum() == total
    assert (ts.reward - ts.extras["shaping"])[:, 0].sum() == states.score[-1] == 1000


def test_shaping_is_in_no_reported_return():
    results = []
    for shaping in (False, True):
        env = jaxdsa.make_env("push_box", size=5, shaping=shaping)
        results.append(jaxdsa.train(jax.random.key(0), env, jaxdsa.make_method("random", env), 48_000))
    plain, shaped = results
    assert plain.training["return"] == shaped.training["return"] > 0
    assert shaped.training["return"] == pytest.approx(1000 * shaped.training["success"])
    assert plain.evaluation["return"] == shaped.evaluation["return"]


def test_two_push_the_box_and_a_new_one_follows():
    _, states, ts = played("push_box", "D6 R12", "D6 R12", {"box": [7, 7]})
    assert at(states, 12).agents.tolist() == [[7, 7]] * 2 and at(states, 12).box.tolist() == [7, 8]
    assert at(states, 18).agents.tolist() == [[7, 13]] * 2
    assert ts.reward[:, 0].tolist() == [0] * 17 + [1000] and not ts.terminated.any()
    assert ((at(states, 18).box >= 4) & (at(states, 18).box <= 11)).all()
    assert ts.obs[-1, 0, 60:].reshape(2, 15).argmax(axis=1).tolist() == at(states, 18).box.tolist()


def test_one_cannot_push_the_box():
    _, states, ts = played("push_box", "D6 R12", "S18", {"box": [7, 7]})
    assert at(states, 18).agents.tolist() == [[7, 6], [1, 1]] and at(states, 18).box.tolist() == [7, 7]
    assert not ts.reward.any()


def test_with_shaping_the_box_is_central_and_one_score_ends_the_episode():
    env, states, ts = played("push_box", "R6 D12", "R6 D12", shaping=True)
    assert at(states, 1).box.tolist() == [7, 7] and env.episode_length == 300
    assert ts.terminated.tolist() == [False] * 17 + [True]
    assert ts.extras["shaping"][:, 0].tolist() == [20] * 11 + [30] * 7


def test_a_new_box_is_uniform_over_the_free_inner_cells():
    env, agents = jaxdsa.make_env("push_box"), jnp.array([[4, 4], [11, 7]])
    boxes = jax.vmap(env.new_box, (0, None))((jnp.arange(62) + 0.5) / 62, agents)
    assert set(map(tuple, boxes.tolist())) == set(itertools.product(range(4, 12), repeat=2)) - {
        (4, 4),
        (11, 7),
    }


def test_two_kill_the_beast_and_take_every_treasure():
    _, states, ts = played("island", "R3 A2 D2 L1 D6 R6", "R3 A2 D2 R5 D3 L3 S2", {"beast": [0, 4]})
    paid = {step + 1: reward for step, reward in enumerate(ts.reward[:, 0]) if reward}
    assert paid == {5: 300} | dict.fromkeys([8, 9, 11, 12, 14, 15, 17, 18, 20], 10)
    assert at(states, 20).energy.tolist() == [8, 8] and not ts.terminated.any()
    assert (ts.metrics["beast_killed"][-1], ts.metrics["treasures"][-1]) == (1, 9)
    # Agent 0 at (8, 8) and agent 1 at (5, 5) with 8 energy, the dead beast at (0, 4), and nine flags.
    assert np.flatnonzero(ts.obs[-1, 1]).tolist() == [8, 18, 28, 36, 46, 59, 62, 76, *range(82, 91)]


def test_one_attacker_dies_first():
    _, states, ts = played("island", "R3 A4", "S7", {"beast": [0, 4]})
    assert at(states, 6).energy.tolist() == [2, 10] and at(states, 6).beast_energy == 6
    assert ts.terminated.tolist() == [False] * 6 + [True] and not ts.reward.any()


@pytest.mark.parametrize(
    ("name", "settings", "metric", "expected", "error"),
    [
        ("island", {}, "return", 27.3, 0.7),
        ("island", {}, "length", 93, 3),
        ("push_box", {"size": 5}, "success", 0.019, 0.004),
    ],
)
def test_random_play_scores_what_the_original_code_gives(name, settings, metric, expected, error):
    env = jaxdsa.make_env(name, **settings)
    result = jaxdsa.train(
        jax.random.key(1), env, jaxdsa.make_method("random", env), 120, eval_episodes=10_000
    )
    assert result.evaluation[metric] == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(("name", "width"), list(zip(NAMES, [120, 100, 90, 92], strict=True)))
def test_the_protocol_holds_at_full_and_reduced_size(name, width):
    full, small = jaxdsa.make_env(name), jaxdsa.make_env(name, size=6)
    jaxdsa.check_env(full), jaxdsa.check_env(small)
    assert (full.episode_length, small.episode_length) == (300, 100)
    _, ts = full.reset(jax.random.key(0))
    assert ts.obs.shape == (2, width) and sum(w for w, _ in full.describe_observation()) == width
    entities = full.entities(Scene(ts.obs, ts.global_state, ts.action_mask, ts.alive))
    assert (entities.table.sum(axis=0) == ts.global_state).all()
    assert entities.seen_index[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["pass", "secret_room"])
@pytest.mark.parametrize("size", [6, 7, 8, 9, 11])
def test_every_size_can_be_solved_and_none_without_the_left_switch(name, size):
    env = jaxdsa.make_env(name, size=size)
    blank = env.begin(None)
    places = np.array(list(np.ndindex((size,) * 4)), np.int32).reshape(-1, 2, 2)

    @jax.jit
    def successors(places):
        def one(agents, actions):
            world, _, arrived = env.advance(None, blank._replace(agents=agents), actions, None)
            return jnp.dot(world.agents.ravel(), size ** jnp.arange(3, -1, -1)), arrived

        return jax.vmap(jax.vmap(one, (None, 0)), (0, None))(places, jnp.array(list(np.ndindex(4, 4))))

    following, arrives = jax.device_get(successors(places))

    def shortest(allowed):
        reached = np.arange(len(places)) == 0
        for length in range(1, 100):
            if arrives[reached & allowed].any():
                return length
            reached[following[reached & allowed]] = True
        return None

    assert shortest(True) is not None
    assert size != 6 or shortest(True) == {"pass": 10, "secret_room": 11}[name]
    assert shortest(~(places == env.switches[0]).all(axis=-1).any(axis=1)) is None


def test_island_has_no_shaping():
    with pytest.raises(jaxdsa.ConfigError, match=re.escape("'shaping'")):
        jaxdsa.make_env("island", shaping=True)
