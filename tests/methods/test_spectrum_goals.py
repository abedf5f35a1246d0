"""Learning on the spectrum task against known answers: a limit, a lasting cost and the myopic rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.envs.spectrum.bounds import least_pu_collision
from jaxdsa.methods import METHODS
from jaxdsa.methods.parts.rewards import Multiplier
from jaxdsa.methods.safest import Safest
from tests.envs.spectrum.play import mean, play


def trained(env, method, steps, episodes=128, **swept):
    """The evaluation for each value of one setting."""
    ((name, values),) = swept.items()

    def one(value):
        return jaxdsa.train(
            jax.random.key(0), env, method.replace(**{name: value}), steps, episodes
        ).evaluation

    return jax.device_get(jax.vmap(one)(jnp.array(values, jnp.float32)))


def test_a_limit_is_held_and_a_slack_one_costs_nothing():
    env = make_env("dsa", n_agents=3, n_channels=3, idle_action=True, history=1)
    found = trained(env, make_method("mappo", env, cost_limit=0.15), 12_000, cost_limit=[0.15, 0.5])
    assert found["pu_collision"] == approx([0.15, 0.375], rel=0.1) and found["pu_collision"][0] <= 0.15
    # Sending blindly up to the limit earns 0.15 / 0.375 of the most. The reported return has no price in it.
    assert found["throughput"][0] > 0.9 * 0.4 * 3.678 and found["throughput"][1] == approx(3.678, rel=0.03)
    assert found["return"] == approx(120 * found["throughput"], rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"shared": False, "head_layers": 1, "network": "gru"}], ids=str)
def test_with_an_idle_action_even_a_policy_that_learned_nothing_keeps_its_limit(settings):
    env = make_env("dsa", n_agents=4, n_channels=2, idle_action=True, history=1, episode_length=60)
    limits = np.array([0.02, 0.1, 0.2, 0.3])
    found = trained(
        env, make_method("ippo", env, cost_limit=0.1, lr=0, **settings), 20, 32, cost_limit=limits
    )
    assert (found["pu_collision"] <= limits).all() and (found["pu_collision"][:3] > 0.6 * limits[:3]).all()
    assert found["pu_collision"][3] == approx(0.25, abs=0.02)  # uniform play, which needed no change


def test_the_safest_actor_is_that_of_the_cheapest_time_in_the_second_half():
    safest = Safest.initial(0.0)
    for update, cost in enumerate([0.0] * 10 + [0.5] * 200 + [0.2] * 50 + [0.4] * 40):
        safest = safest.after(float(update), cost * 10, 10, 0.3, update / 300)
    assert safest.actor == 259


def test_the_price_follows_the_rewards_scale_and_is_never_negative():
    def price(reward, cost):
        return float(Multiplier.initial().after(reward, cost, 0.1).price)

    assert price(100.0, 0.9) == approx(100 * price(1.0, 0.9)) and price(1.0, 0.9) > 0
    assert price(1.0, 0.05) == price(0.0, 0.0) == 0


@pytest.mark.parametrize(
    "settings", [{}, {"p_on": [0.1, 0.6], "p_off": [0.3, 0.7]}, {"pu_sensing": True}], ids=str
)
def test_the_least_collisions_are_those_of_a_user_who_knows_the_pus(settings):
    env = make_env("dsa", n_agents=1, n_channels=2, episode_length=50_000, **settings)

    def safest(key, last, ts):
        now = ts.extras["busy"]
        risk = now if env.pu_sensing else jnp.where(last, 1 - jnp.array(env.p_off), jnp.array(env.p_on))
        return now, risk.argmin()[None]

    least = least_pu_collision(env)
    assert mean(play(env, safest, memory=np.zeros(2, bool))[1], "pu_collision") == approx(least, abs=0.008)
    make_method("mappo", env, cost_limit=least + 0.001)
    with pytest.raises(ConfigError, match=r"impossible.*idle_action=true"):
        make_method("mappo", env, cost_limit=least - 0.001)


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"p_join": 0.1, "p_leave": 0.1}, 0.3),
        ({"arrival_rate": 0.5}, 0.15),
        ({"occupancy": "fixed_pattern"}, 0.1),
    ],
)
def test_other_models_have_a_least_too(settings, least):
    assert least_pu_collision(make_env("dsa", **settings)) == approx(least, rel=0.02)


def test_the_limit_is_on_the_users_who_are_there():
    env = make_env("dsa", n_agents=1, n_channels=1, idle_action=True, history=1, p_join=0.1, p_leave=0.1)
    found = trained(env, make_method("mappo", env, cost_limit=0.15, lr_decay=1), 24_000, cost_limit=[0.15])
    assert found["pu_collision"] == approx([0.15], rel=0.2)


def test_a_limit_needs_a_task_with_a_cost():
    with pytest.raises(ConfigError, match="needs 'cost'"):
        make_method("mappo", make_env("matrix"), cost_limit=0.1)


@pytest.mark.parametrize("name", ["vdn", "mappo"])
def test_the_default_preset_pays_for_a_switch_that_gamma_0_never_would(name):
    env = make_env("dsa", n_agents=1, n_channels=2, p_on=0.05, p_off=0.05, switch_cost=1, history=2)
    method = make_method(name, env)
    default, myopic = trained(env, method, 36_000, gamma=[method.gamma, 0])["throughput"]
    assert myopic < 3.3 and default > 3.8  # staying put earns 2.94


@pytest.mark.parametrize("settings", [{"arrival_rate": 0.3}, {"switch_cost": 0.1, "slot_counter": 4}])
def test_every_learner_looks_ahead_where_actions_last(settings):
    env = make_env("dsa", **settings)
    learners = [name for name, recipe in METHODS.items() if hasattr(recipe.cls, "gamma")]
    assert len(learners) == 18 and all(make_method(name, env).gamma >= 0.8 for name in learners)


def test_a_learner_finds_the_myopic_rule():
    env = make_env("dsa", n_agents=1, n_channels=2, p_on=0.2, p_off=0.2)
    found = trained(env, make_method("idqn", env), 24_000, 1_024, lr=[3e-3])
    assert found["ack_rate"] == approx([0.65], abs=0.01)
