"""The memory of each channel, and the encoder and the head that read it."""

import jax
import numpy as np
import pytest
from pytest import approx

from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.envs import Heard
from jaxdsa.networks.channel_memory import ChannelMemory, recall
from tests.probes import KEY, quick, random_like


def history(slots, n_channels, seed=0):
    """One radio's actions, of which -1 sends nothing, and signals."""
    rng = np.random.default_rng(seed)
    actions = np.repeat(rng.integers(-1, n_channels, slots // 3), 3).astype(np.int32)
    return actions, ((rng.random(slots) < 0.5) * (actions >= 0) * rng.uniform(0.5, 1.5, slots)).astype("f")


def remembered(actions, signals, n_channels):
    def slot(memory, news):
        action, signal = (each[None] for each in news)
        heard = Heard(action, signal, np.ones((1, n_channels), bool), 0 * action, None, None)
        memory = memory.after(heard)
        return memory, (memory, recall(memory, heard))

    run = quick(lambda *news: jax.lax.scan(slot, ChannelMemory.initial(1, n_channels), news)[1])
    return jax.device_get(run(actions, signals))


def test_the_memory_is_what_a_plain_loop_keeps():
    actions, signals = history(300, 5)
    memory, recalled = remembered(actions, signals, 5)
    tries, earned, last, held, dry, run = np.zeros(5), np.zeros(5), -1, -1, 0, 0
    for time, (action, signal) in enumerate(zip(actions, signals, strict=True)):
        tries, earned = 0.998 * tries, 0.998 * earned
        if action >= 0:
            tries[action], earned[action] = tries[action] + 1, earned[action] + signal
            run = 0 if signal else 1 + run * (action == last)
            last, held, dry = action, action if signal else held, 0 if signal else dry + 1
        assert recalled.tries[time, 0] == approx(tries, rel=1e-3, abs=1e-4)
        assert memory.channels.earned[time, 0] == approx(earned, rel=1e-4)
        assert [count[time, 0] for count in memory.tenure] == [last + 1, held + 1, dry, run]
        best = np.argmax(earned / (tries + 4)) if earned.any() else -1
        assert list(recalled.landmarks[time, 0, :3]) == [last, held, best]
        assert recalled.following[time, 0] == (last + 1) % 5


def test_one_success_elsewhere_is_followed_up_until_it_disappoints():
    actions = np.array([2] * 100 + [4] * 6, np.int32)
    signals = np.array([1, 0, 1, 1, 0] * 20 + [1, 0, 0, 0, 0, 0], np.float32)
    recalled = remembered(actions, signals, 5)[1]
    assert (recalled.landmarks[:, 0, 2] == 2).all()
    assert list(recalled.hope[[99, 100, 101, 105], 0]) == [2, 4, 4, 2]


def test_features_stay_bounded_however_long_a_radio_waits():
    recalled = remembered(np.zeros(50_000, np.int32), np.zeros(50_000, np.float32), 2)[1]
    assert np.abs(recalled.radio).max() < 5


def weights(**task):
    env = make_env("dsa", **task)
    return jax.eval_shape(lambda: make_method("adhoc", env, tasks="given").init_agents(KEY, env)[0])


def test_the_weights_are_the_same_for_every_size_and_model():
    other = weights(n_agents=3, n_channels=50, idle_action=True, pu_sensing=True, arrival_rate=0.2)
    assert weights() == other


def test_the_chance_of_a_probe_is_the_same_among_more_channels():
    (actions, signals), params, found = history(60, 6), random_like(weights(), scale=0.15), []
    for n_channels in (8, 80):
        env = make_env("dsa", n_agents=1, n_channels=n_channels)
        agents = make_method("adhoc", env, tasks="given").agents(env)
        recalled = remembered(actions, signals, n_channels)[1]

        def scores(agents, recalled=recalled):
            return agents.scores(recalled.radio[..., :32], None, recalled)

        chances = np.asarray(jax.nn.softmax(agents.apply(params, method=scores)))
        found.append(np.take_along_axis(chances, np.maximum(recalled.landmarks, 0), axis=-1))
    assert found[0] == approx(found[1], abs=1e-5) and 0.05 < found[0].mean() < 0.5


@pytest.mark.parametrize(
    ("task", "name", "settings", "message"),
    [
        ("dsa", "ippo", {"head": "per_channel"}, "encoder=channels"),
        ("dsa", "vdn", {"auxiliary": "imitation"}, "encoder=channels"),
        ("dsa", "ippo", {"reward_term": "difference", "novelty": 1}, "encoder=channels"),
        ("dsa", "adhoc", {"agent_id": True}, "the weights must fit any"),
        ("dsa", "ippo", {"tasks": "varied"}, "the weights must fit any"),
        ("matrix", "adhoc", {}, "needs a task with channels"),
        ("matrix", "ippo", {"tasks": "varied"}, "needs a spectrum task"),
        ("matrix", "ippo", {"reward_term": "difference"}, "difference_rewards"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(task, name, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_method(name, make_env(task), **settings)
