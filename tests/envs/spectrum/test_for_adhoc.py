"""What the task offers to radios without IDs: their news, difference rewards, and a range of tasks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

from jaxdsa import ConfigError, Reward, check_env, make_env
from tests.envs.spectrum.play import at_random, play
from tests.probes import KEY
from tests.test_release import RELEASE

SMALL = {"n_agents": 5, "n_channels": 3, "episode_length": 60, "idle_action": True}
EVERYTHING = {"pu_sensing": True, "miss": 0.2, "switch_cost": 0.3, "arrival_rate": 0.6, "slot_counter": 3}
EVERYTHING |= {"p_join": 0.3, "p_leave": 0.1, "reward": "fair", "pu_penalty": 0.5, "shadowing_db": 4}


class Shared(Reward):
    def __call__(self, env, slot):
        return slot.rate + slot.rate.mean()


@pytest.mark.parametrize(
    "models",
    [{}, EVERYTHING, {"capture_db": 0}, {"reward": Shared}],
    ids=["plain", "all", "capture", "coupled"],
)
def test_a_difference_reward_is_the_teams_loss_had_that_user_idled(models):
    env = make_env("dsa", **SMALL, **models)
    states = jax.tree.map(lambda leaf: leaf[0], play(env, at_random(env))[0])
    actions = np.random.default_rng(0).integers(0, env.n_actions, (60, 5))

    def both(state, actions):
        def team(actions):
            return env.step(KEY, state, actions)[1].reward.sum()

        without = jax.vmap(lambda user: team(actions.at[user].set(3)))(jnp.arange(5))
        return env.difference_rewards(state, actions), team(actions) - without

    found, expected = jax.device_get(jax.jit(jax.vmap(both))(states, actions))
    assert found == approx(expected, abs=1e-4) and expected.min() < -1 and expected.max() > 1


def test_a_radio_hears_its_own_action_signal_flags_and_queue():
    env = make_env("dsa", **SMALL, **EVERYTHING)
    states, ts = jax.tree.map(lambda leaf: leaf[0], play(env, at_random(env)))
    heard, here = env.heard(ts.obs[:-1], ts.action_mask[:-1]), ts.alive[:-1]
    assert (heard.action == states.choices[1:, -1].astype(int) - 1).all()
    assert ((heard.signal > 0) == (ts.extras["ack"][:-1] & here)).all()
    assert (heard.sensed[..., :3] == states.sensed[1:] * here[..., None]).all() and (heard.park == 3).all()
    waiting = (states.traffic.waited[1:] > 0).sum(axis=-1)
    assert np.asarray(heard.backlog) == approx(np.log1p(waiting) / np.log(21), abs=1e-6) and waiting.max() > 2


def test_the_range_covers_sizes_bands_and_lengths():
    env = make_env("dsa").varied(2_400, (16, 10))
    state, ts = jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 2_000)))
    band, exists = state.band, np.arange(10) < state.band.n_channels[:, None]
    assert (ts.alive.sum(axis=1) == band.n_agents).all() and (ts.action_mask[:, 0] == exists).all()
    assert set(band.n_agents) == set(range(1, 17)) and set(band.n_channels) == set(range(2, 11))
    assert set(state.length) == set(range(120, 2_401, 120))
    speeds, uneven = (band.p_on + band.p_off)[:, 0], band.p_on[:, 0] != band.p_on[:, 1]
    assert speeds.min() < 0.02 and speeds.max() > 1.4 and uneven.mean() == approx(0.6, abs=0.04)
    assert (band.restart > 0).mean() == approx(0.2, abs=0.04)


def test_hidden_users_and_channels_count_in_no_metric():
    env = make_env("dsa", idle_action=True).varied(120, (6, 5))
    check_env(env)
    states, ts = play(env, [0] * 6, episodes=12)
    exists = np.arange(5) < states.band.n_channels[..., None]
    busy = states.task.busy & exists
    assert ts.weights["pu_hit"] == approx(busy.sum(axis=-1)) and not exists.all()
    alone = states.task.traffic.sum(axis=-1) == 1
    assert (ts.metrics["ack_rate"] == (alone & ~busy[..., 0])).all() and 0 < alone.mean() < 1


def test_a_trace_is_shuffled_in_half_of_the_episodes_and_only_in_training():
    env = make_env("dsa", trace=RELEASE / "scan.npz", episode_length=20)
    keys, varied = jax.random.split(KEY, 400), env.varied(2_400, None)
    plain, shuffled = (jax.jit(jax.vmap(each.reset))(keys)[0] for each in (env, varied))
    order = np.asarray(shuffled.occupancy[1])
    assert (np.take_along_axis(np.asarray(plain.busy), order, axis=1) == shuffled.busy).all()
    assert (np.diff(order) < 0).any(axis=1).mean() == approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "task", [{"arrival_rate": 0.2}, {"occupancy": "fixed_pattern"}, {"correlation": 0.5}, {"reward": Shared}]
)
def test_sizes_cannot_vary_under_every_model(task):
    with pytest.raises(ConfigError, match="vary_from=none"):
        make_env("dsa", **task).varied(2_400, (16, 10))
