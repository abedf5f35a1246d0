"""What users meet when they write a task, a method or a mixer of their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.compute.blocks import Layout
from jaxdsa.compute.engine import Engine, evaluate_policies
from jaxdsa.compute.job import Job
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.methods.q_learning import QLearner
from jaxdsa.networks.mixers import Qmix, Vdn
from jaxdsa.settings import values


class Small(SpectrumAccess):
    n_agents = 2
    episode_length: int = 10
    p_on = 0


class Mixing(QLearner):
    mixer = "qmix"


class Narrow(Qmix):
    mixing_units = 3


class Wide(Vdn):
    hidden: int = 128


class Keyed(jaxdsa.Method):
    rollout_length = 10

    def begin(self, key, env, steps):
        return key

    def act(self, chance, env, params, memory, view, clock):
        return jaxdsa.Decision(memory, jax.random.poisson(chance, 1.0, (env.n_agents,)) % env.n_actions)


def test_an_assignment_changes_an_inherited_default_and_keeps_its_declaration():
    env = make_env(Small)
    assert (env.n_agents, env.episode_length, env.p_on) == (2, 10, 0)
    assert len(jax.tree.leaves(env)) == len(jax.tree.leaves(make_env("dsa")))
    with pytest.raises(ConfigError, match="at least 1"):
        make_env(Small, episode_length=0)
    assert type(make_method(Mixing, env, "defaults").mixer) is Qmix


def test_a_preset_fills_in_a_users_mixer_but_leaves_its_own_defaults():
    env = make_env("dsa")
    preset = values(make_method("qmix", env))
    narrow, wide = (make_method("qmix", env, mixer=mixer).mixer for mixer in (Narrow, Wide))
    assert (narrow.mixing_units, narrow.mixer_hidden, wide.hidden) == (3, preset["mixer_hidden"], 128)


def test_a_method_can_use_any_sampler_and_keep_a_key():
    job = Job(make_env(Small), Keyed(), 20, eval_episodes=1)
    engine = Engine(job, Layout(1, 1))
    result = engine.finish(engine.advance(engine.start([job], [0]), job.n_updates))
    assert result.policy.memory.dtype == np.uint32
    scores = evaluate_policies([job], [0], result.policy).scores
    assert scores["throughput"] == pytest.approx(result.evaluation["throughput"]) and scores["throughput"] > 0


def test_an_action_that_does_not_exist_earns_nothing():
    env = make_env(Small)
    state, _ = env.reset(jax.random.key(0))
    assert env.step(jax.random.key(1), state, jnp.array([-1, 8]))[1].reward.tolist() == [0, 0]


class Undecided(Vdn):
    width: int


def test_a_setting_without_a_default_is_named():
    with pytest.raises(ConfigError, match="width of Undecided has no default"):
        make_method("vdn", make_env("dsa"), mixer=Undecided)


class Always(jaxdsa.Occupancy):
    def reset(self, env, chance):
        return jnp.ones(env.n_channels, bool)


def test_the_chain_is_refused_where_a_users_model_would_ignore_it():
    with pytest.raises(ConfigError, match="p_on belongs to the Markov"):
        make_env("dsa", occupancy=Always, p_on=0.1)


class Steady(jaxdsa.Propagation):
    def reset(self, env, chance):
        return jnp.ones(env.n_channels)

    def step(self, env, chance, gains):
        return gains


class Deaf(jaxdsa.Sensing):
    def sense(self, env, chance, busy):
        return jnp.zeros_like(busy)


class Alternating(jaxdsa.Traffic):
    def reset(self, env, chance):
        return jnp.arange(env.n_agents) % 2

    def step(self, env, chance, turn, ack):
        return 1 - turn

    def backlog(self, env, turn):
        return turn


def test_parts_of_a_users_own_make_a_spectrum_task():
    parts = {"propagation": Steady, "sensing": Deaf, "traffic": Alternating}
    env = make_env("dsa", n_agents=2, n_channels=1, pu_sensing=True, episode_length=500, **parts)
    jaxdsa.check_env(env, episodes=1)
    found = jax.device_get(jaxdsa.train(jax.random.key(0), env, make_method("random", env), 120).evaluation)
    assert found["su_collision"] == 0 and found["pu_hit"] == 1 and not env.exact_values()
    assert found["throughput"] == pytest.approx(found["ack_rate"] * np.log2(101), rel=1e-4)


def test_classes_with_the_same_settings_never_share_a_compiled_program():
    class Twin(Small):
        pass

    assert jax.tree.structure(Twin()) != jax.tree.structure(Small()) == jax.tree.structure(Small())
