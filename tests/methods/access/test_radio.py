"""What holds for every protocol: where it runs, and that it knows only what it declares."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, make_env, make_method, train
from jaxdsa.envs import blank_time_step
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.methods import preset_used
from jaxdsa.methods.protocol import View
from tests.methods.access.bench import PROTOCOLS, watch

VARIANTS = [
    *((name, {}) for name in PROTOCOLS),
    ("s_aloha", {"preset": "paper"}),
    ("musical_chairs", {"feedback": "collision", "explore_slots": 20}),
    ("mctopm", {"feedback": "sensing"}),
    ("hold_and_probe", {"patience": 2, "turn": 20}),
]


@pytest.mark.parametrize("name", ["random", "greedy", *PROTOCOLS])
def test_both_presets_exist(name):
    assert [preset_used(name, make_env("dsa"), preset) for preset in ("paper", "tuned")] == ["paper", "tuned"]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_lone_user_on_one_free_channel_gets_every_slot(name):
    log = watch(name, make_env("dsa", n_agents=1, n_channels=1, p_on=0, idle_action=True), 1_200, runs=1)
    assert (log.actions == 0).all()


@pytest.mark.parametrize("name", ["musical_chairs", "sic_mmab", "mctopm"])
def test_one_of_many_users_wins_the_only_channel(name):
    log = watch(name, make_env("dsa", n_agents=6, n_channels=1, idle_action=True), 2_000)
    assert ((log.actions[:, -200:] == 0).sum(-1) == 1).all()


@pytest.mark.parametrize("name", ["musical_chairs", "sic_mmab", "mctopm"])
def test_eight_are_seated_and_two_hop(name):
    log = watch(name, make_env("dsa"), 4_000)
    assert ((np.ptp(log.actions[:, 2_000:], axis=1) == 0).sum(-1) == 8).all()
    assert log.metrics["throughput"][:, 2_000:].mean() == pytest.approx(2.252, rel=0.015)


def test_memory_lasts_into_evaluation_where_eight_are_seated_and_two_idle():
    env = make_env("dsa", idle_action=True)
    result = train(jax.random.key(0), env, make_method("musical_chairs", env), steps=6_000)
    assert result.evaluation["su_collision"] == 0
    assert result.evaluation["throughput"] == pytest.approx(2.942, rel=0.02)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_matrix_game_is_refused(name):
    with pytest.raises(ConfigError, match=r"MatrixGame does not supply|not n_channels channels"):
        make_method(name, make_env("matrix"))


class Renamed(SpectrumAccess):
    pass


class LosesAChannel(SpectrumAccess):
    def step(self, key, state, actions):
        state, ts = super().step(key, state, actions)
        return state, ts.replace(action_mask=ts.action_mask.at[:, 0].set(state.time != 50))


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_task_with_masks_is_refused(name):
    assert make_method(name, make_env(Renamed)) == make_method(name, make_env("dsa"))
    with pytest.raises(ConfigError, match="masks actions"):
        make_method(name, make_env(LosesAChannel))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _respond(env, method, chance, extras):
    """The actions under scripted feedback. All that a radio has no claim to is None, so using it fails."""

    def slot(memory, inputs):
        chance, extras = inputs
        memory, actions, _ = method.act(
            chance, env, None, memory, View(None, None, None, True, None, 1, extras), None
        )
        ts = jax.tree.map(lambda _: None, blank_time_step(env)).replace(extras=extras)
        return method.observe(env, memory, actions, ts), actions

    return jax.lax.scan(slot, method.begin(None, env, len(chance)), (chance, extras))[1]


def respond(name, settings, stories):
    """The actions of radios on 3 channels. Those with the same story get the same chance and feedback."""
    env = make_env("dsa", n_agents=len(stories), n_channels=3, idle_action=True)
    method = make_method(name, env, **settings)
    uniform = np.random.default_rng(0).random((5, 1_200, 2, 3), np.float32)
    chance, luck = uniform[0][:, stories], uniform[1:, :, stories, 0]
    luck[:, :150] *= 0.5  # a long run of failures, which provokes backing off
    collided, offered = luck[0] < 0.5, 10 * luck[1]
    extras = {"ack": ~collided, "collided": collided, "offered": offered, "rate": offered * ~collided}
    extras["busy"] = uniform[4, :, 0] < 0.3
    return np.asarray(_respond(env, method, chance, {key: jnp.asarray(extras[key]) for key in method.reads}))


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_a_radio_knows_what_it_declares_and_no_more(name, settings):
    method = make_method(name, make_env("dsa"), **settings)
    told = " ".join(method.privileges)
    for key, phrase in {
        "collided": "collision flag",
        "offered": "rate lost",
        "busy": "carrier sense",
    }.items():
        assert (key in method.reads) == (phrase in told)

    twins, strangers, crowd = (respond(name, settings, stories) for stories in ([0, 0], [0, 1], [0] * 5))
    assert (twins[:, 0] == strangers[:, 0]).all(), "it uses another radio's feedback"
    assert (twins[:, 0] != twins[:, 1]).any() == ("rank" in told)
    assert (twins[:, 0] != crowd[:, 0]).any() == ("N" in told)
