import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, make_env
from jaxdsa.envs.checker import _check_types
from jaxdsa.keys import unrolled
from tests.probes import KEY, quick

pytest.importorskip("jaxmarl")


@quick
def play(env, actions):
    state, _ = env.reset(KEY)
    return jax.lax.scan(lambda state, joint: env.step(KEY, state, joint), state, actions)[1]


def test_unequal_agents_get_jaxmarls_own_steps_and_its_limit_is_a_truncation():
    env = make_env("jaxmarl", task="mpe_simple_speaker_listener_v4", options={"max_steps": 3})
    actions = np.array([[0, 4], [2, 1], [1, 3], [2, 2]], np.int32)
    ts, theirs = jax.device_get(play(env, actions)), env._simulator.env
    _, world = theirs.reset(unrolled(KEY))
    for time, joint in enumerate(actions):
        obs, world, rewards, dones, _ = theirs.step_env(
            KEY, world, dict(zip(theirs.agents, joint, strict=True))
        )
        np.testing.assert_allclose(ts.obs[time, 0], np.pad(obs["speaker_0"], (0, 8)), atol=1e-5)
        np.testing.assert_allclose(ts.obs[time, 1], obs["listener_0"], atol=1e-5)
        np.testing.assert_allclose(ts.reward[time], [rewards[name] for name in theirs.agents], atol=1e-5)
        assert ts.truncated[time] == dones["__all__"] == (time == 3)
    assert env.episode_length == 4 and ts.alive.all() and not ts.terminated.any()
    assert (ts.action_mask.sum(axis=-1) == [3, 5]).all()


def test_a_games_own_end_is_a_termination_even_on_its_last_turn():
    env = make_env("jaxmarl", task="switch_riddle")
    ts = play(env, jnp.zeros((6, 3), jnp.int32).at[5].set(2))
    assert ts.terminated.tolist() == [False] * 5 + [True] and not ts.truncated.any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "options", "sizes"),
    [
        ("HeuristicEnemySMAX", {"scenario": "3m"}, (3, 8, 101)),
        ("hanabi", {}, (2, 21, 200)),
        ("overcooked", {"layout": "coord_ring"}, (2, 6, 400)),
        ("coin_game", {}, (2, 5, 100)),
        ("storm_2p", {}, (2, 5, 152)),
    ],
)
def test_each_kind_of_task_has_the_protocols_types(task, options, sizes):
    env = make_env("jaxmarl", task=task, options=options)
    assert (env.n_agents, env.n_actions, env.episode_length) == sizes
    _check_types(env)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "MPE_simple_facmac_v1"}, "continuous action space"),
        ({"options": {"action_type": "Continuous"}}, "continuous action space"),
        ({"task": "MPE_simple_spread"}, "MPE_simple_spread_v3"),
        ({"task": "switch_riddle", "options": {"agents": 3}}, "unexpected keyword argument 'agents'"),
    ],
)
def test_a_task_that_cannot_be_used_is_refused_with_the_reason(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env("jaxmarl", **settings)
