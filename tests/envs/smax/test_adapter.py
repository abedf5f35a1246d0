"""The adapter against JaxMARL's own arrays, and the traps of its interface."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa.envs import Scene
from jaxdsa.envs.smax.maps import MAPS
from jaxdsa.envs.smax.simulator import simulator
from tests.envs.smax.scripts import attack, placed

NORTH, EAST, SOUTH, WEST, STOP, SHOOT = range(6)
KEY = jax.random.key(0)
SIZES = {  # observation, state, actions, limit
    "2s3z": (127, 120, 10, 120),
    "3s5z": (205, 192, 13, 150),
    "3s_vs_5z": (101, 96, 10, 250),
    "5m_vs_6m": (140, 132, 11, 70),
    "8m": (205, 192, 13, 120),
    "10m_vs_11m": (270, 252, 16, 150),
    "25m": (647, 600, 30, 150),
    "5s10z": (387, 360, 20, 200),
    "2s_vs_1sc": (36, 36, 6, 300),
    "1c3s5z": (231, 216, 14, 180),
    "MMM": (257, 240, 15, 150),
    "so_many_baneling": (504, 468, 37, 100),
}
ENV = jaxdsa.make_env("smax", map="2s3z", horizon=40)
step = jax.jit(ENV.step)


def all_do(action):
    return jnp.full(5, action, jnp.int32)


@pytest.mark.parametrize("name", SIZES)
def test_every_map_has_its_sizes_under_vmap(name):
    env, keys = jaxdsa.make_env("smax", map=name), jax.random.split(KEY, 2)
    actions = jnp.zeros((2, env.n_agents), jnp.int32)
    _, ts = jax.eval_shape(lambda: jax.vmap(env.step)(keys, jax.vmap(env.reset)(keys)[0], actions))
    assert (ts.obs.shape[-1], ts.global_state.shape[-1], env.n_actions, env.episode_length) == SIZES[name]
    assert sum(width for width, _ in env.describe_observation()) == ts.obs.shape[-1]
    assert len(SIZES) == len(MAPS)


@pytest.mark.parametrize("name", ["2s3z", "mmm"])
def test_the_protocol_holds(name):
    jaxdsa.check_env(jaxdsa.make_env("smax", map=name))


@pytest.mark.parametrize("name", ["3s_vs_5z", "5s10z"])  # unequal armies, and more than ten allies
def test_a_battle_equals_jaxmarls_own(name):
    env = jaxdsa.make_env("smax", map=name)  # first, since it imports JaxMARL without harm
    env.reset(KEY)
    from jaxmarl.environments.smax import HeuristicEnemySMAX
    from jaxmarl.environments.smax.smax_env import Scenario

    n, plan = env.n_agents, MAPS[name]
    types = jnp.array(plan.allies + plan.enemies, jnp.uint8)
    stock = HeuristicEnemySMAX(scenario=Scenario(types, n, len(plan.enemies), False, False))

    def both(carry, key):
        state, ts = carry
        actions = jnp.where(ts.alive, attack(env, state.state, ts.action_mask), STOP)
        obs, after, rewards, dones, _ = stock.step_env(
            key, state, {f"ally_{i}": actions[i] for i in range(n)}
        )
        theirs = [
            jnp.stack([each[f"ally_{i}"] for i in range(n)])
            for each in (obs, stock.get_avail_actions(after), rewards, dones)
        ]
        state, ts = env.step(key, state, actions)
        scene = Scene(ts.obs, ts.global_state, ts.action_mask, ts.alive)
        return (state, ts), (
            ts,
            env.entities(scene),
            state.state,
            theirs,
            obs["world_state"],
            dones["__all__"],
        )

    played = jax.jit(lambda: jax.lax.scan(both, env.reset(KEY), jax.random.split(KEY, 100))[1])()
    length = 1 + int(played[0].terminated.argmax())
    ts, entities, world, (obs, mask, reward, dead), raw, done = jax.tree.map(
        lambda x: np.asarray(x)[:length], played
    )
    assert length > 10 and (done == ts.terminated).all() and (dead == ~ts.alive).all() and dead[:-1].any()
    np.testing.assert_allclose(ts.obs, obs, atol=1e-5)
    np.testing.assert_allclose(ts.reward, reward, atol=1e-5)
    assert (ts.action_mask == mask).all()
    assert not ts.obs[dead].any() and (ts.action_mask[dead] == (np.arange(env.n_actions) == STOP)).all()

    ours, theirs = (state[:, : 10 * len(types)].reshape(length, -1, 10) for state in (ts.global_state, raw))
    np.testing.assert_allclose(ours[..., :3] * [1, 32, 32], theirs[..., :3], atol=1e-4)
    assert raw.min() < -1 and ts.global_state.min() >= 0 and ts.global_state.max() <= 1

    distance = np.linalg.norm(world.unit_positions[:, :n, None] - world.unit_positions[:, None], axis=-1)
    sees = (distance < env.armies.sight[:n, None]) & world.unit_alive[:, None] & ts.alive[..., None]
    shown = (entities.seen_index[..., None] == np.arange(len(types))).any(axis=-2)
    assert (shown == sees | np.eye(n, len(types), dtype=bool)).all() and (
        entities.present == world.unit_alive
    ).all()


def test_the_limit_truncates_on_its_step_without_a_win_or_a_reset():
    state, _ = ENV.reset(KEY)
    state = state.replace(state=state.state.replace(step=jnp.int32(38)))
    state, before = step(KEY, state, all_do(STOP))
    after, last = step(KEY, state, all_do(STOP))
    assert not before.truncated and last.truncated and not last.terminated and last.metrics["win_rate"] == 0
    assert after.state.step == 40


def test_moves_go_north_east_south_and_west_and_an_illegal_attack_stands_still():
    state = placed(ENV, {i: (8, 4 + 5 * i) for i in range(5)} | {5: (28, 16)})
    after, _ = step(KEY, state, jnp.array([NORTH, EAST, SOUTH, WEST, SHOOT]))
    moved = after.state.unit_positions[:5] - state.state.unit_positions[:5]
    expected = [[0, 4.13 / 2], [4.13 / 2, 0], [0, -3.15 / 2], [-3.15 / 2, 0], [0, 0]]
    np.testing.assert_allclose(moved, expected, atol=1e-4)


def test_the_edge_kills_and_is_not_masked():
    state, ts = step(KEY, placed(ENV, {0: (1, 16), 5: (28, 16)}), all_do(STOP))
    assert ts.action_mask[0, WEST] and not ts.terminated
    _, ts = step(KEY, state, all_do(WEST))
    assert ts.terminated and not ts.truncated and ts.metrics["win_rate"] == 0


@pytest.mark.parametrize(("own_health", "won"), [(160, 1), (1, 0)])
def test_a_win_needs_a_survivor_and_pays_the_dead_too(own_health, won):
    state = placed(ENV, {0: (14, 16), 5: (18, 16)}, health={0: own_health, 5: 8})
    _, ts = step(KEY, state, all_do(SHOOT))
    assert ts.terminated and ts.metrics["win_rate"] == won
    np.testing.assert_allclose(ts.reward, 8 / 160 / 5 + won, rtol=1e-6)


def test_the_simulator_is_built_once_and_the_stock_table_is_left_alone():
    assert simulator("2s3z") is simulator("2s3z")
    assert simulator("2s_vs_1sc").unit_type_health[4] == 300 and simulator("2s3z").unit_type_health[4] == 35


def test_first_use_under_jit_prints_nothing_and_keeps_redirected_streams():
    code = """if True:
        import io, sys, jax, jaxdsa
        env = jaxdsa.make_env("smax", map="2s_vs_1sc")
        assert "jaxmarl" not in sys.modules
        mine = sys.stdout = sys.stderr = io.StringIO()
        with jax.checking_leaks():
            jax.eval_shape(env.reset, jax.random.key(0))
        jax.eval_shape(jax.vmap(env.reset), jax.random.split(jax.random.key(0)))
        assert sys.stdout is sys.stderr is mine and not mine.getvalue()
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_without_jaxmarl_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl", None)
    with pytest.raises(jaxdsa.ConfigError, match=r'pip install "\.\[smax\]"'):
        jaxdsa.make_env("smax")
