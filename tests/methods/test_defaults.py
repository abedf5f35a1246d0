"""What a learner does on a task that nobody tuned it for."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method, setting
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.experiments.config.write import yaml_bytes
from jaxdsa.methods import losses
from jaxdsa.methods.reward_units import RewardUnits
from jaxdsa.methods.sizing import for_budget
from jaxdsa.networks.moments import STATISTICS
from jaxdsa.training.budget import count_updates
from tests.experiments.helpers import plan_of
from tests.probes import KEY, LEARNERS, PROBES, Counter, at, method_with, quick, rollouts, stack


class Rescaled(Counter):
    scale: float = setting(1.0, "Of observations and the state.")
    offset: float = setting(0.0, "Added to them.")
    pay: float = setting(1.0, "Of rewards.")

    def _time_step(self, state, reward, terminated):
        ts = super()._time_step(state, reward * self.pay, terminated)
        obs, whole = (each * self.scale + self.offset for each in (ts.obs, ts.global_state))
        return ts.replace(obs=obs, global_state=whole)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("qmix_boltzmann", {}), ("refil", {}), ("mappo", {"reward": "own"}), ("ippo", {"shared": False})],
)
def test_the_same_weights_are_learned_in_any_units(name, settings):
    # Powers of two change no rounding, so even the last digits must agree.
    changes = [{}, {"scale": 2.0**-23, "pay": 2.0**23}, {"scale": 2.0**23, "pay": 2.0**-23}, {"offset": 1e3}]
    envs = [Rescaled(end_chance=0.2, **each) for each in changes]
    method = make_method(name, envs[0], hidden=8, n_envs=4, rollout_length=6, **settings)
    run = quick(lambda envs: jax.lax.map(lambda env: jaxdsa.train(KEY, env, method, 96, 1)[:4], envs))
    curve, _, _, policy = jax.device_get(run(stack(envs)))
    for leaf in jax.tree.leaves(policy.params["params"]):
        np.testing.assert_array_equal(leaf[1:3], leaf[[0, 0]])
    np.testing.assert_allclose(curve["learn_loss"][3], curve["learn_loss"][0], rtol=0.02)
    if "learn_q" in curve:
        np.testing.assert_allclose(curve["learn_q"][1], curve["learn_q"][0] * 2**23, rtol=1e-6)


def test_a_shift_of_the_rewards_is_one_of_all_values_and_so_changes_no_policy():
    rng = np.random.default_rng(0)
    rewards, ended = np.float32(rng.normal(-3, 1, (40, 5, 1))), rng.random((40, 5)) < 0.2
    ended[-1] = True
    units = RewardUnits.blank().including(rewards, ended, 0.9)

    def returns(rewards):
        return losses.lambda_returns(rewards, 0 * rewards, ended[..., None], ended[..., None], 0.9, 1.0)

    learned = units.learned(rewards, ended, 0.9)
    assert abs(learned.mean()) < 1e-5
    np.testing.assert_allclose(
        returns(learned), units.gain * (returns(rewards) - units.level(0.9)), atol=1e-4
    )


def test_only_agents_that_know_their_ids_have_moments_of_their_own():
    for agent_id, means in ((True, [0, 1]), (False, [0.5])):
        method = make_method("mappo", Counter(), agent_id=agent_id, hidden=4, network="mlp")
        params = quick(lambda m=method: jaxdsa.step(jaxdsa.init(KEY, Counter(), m, 100)).policy.params)()
        assert params[STATISTICS]["0"].mean[:, 2].tolist() == means


class Louder(SpectrumAccess):
    def step(self, key, state, actions):
        return super().step(key, state, actions)


@pytest.mark.parametrize(
    ("env", "preset", "expected"),
    [
        (SpectrumAccess(), "tuned", (False, False)),
        (SpectrumAccess(mean_gain=1e-6), "tuned", (False, True)),
        (Louder(), "tuned", (True, True)),
        (Louder(), "paper", (False, False)),
        (Counter(), "tuned", (True, True)),
        (Counter(), "paper", (False, False)),
    ],
)
def test_a_preset_skips_normalising_only_in_the_units_that_it_knows(env, preset, expected):
    for name in LEARNERS:
        method = make_method(name, env, preset)
        assert (method.normalize_inputs, method.normalize_rewards) == expected


def test_sizes_follow_the_budget_the_episode_and_the_team():
    short, long = (for_budget(make_method("qmix", Counter()), Counter(), steps) for steps in (10**4, 10**7))
    for name in ("n_envs", "target_period", "buffer", "warmup"):
        assert getattr(long, name) > 4 * getattr(short, name)
    lasting, crowded = Counter(episode_length=500), make_env("dsa", n_agents=30)
    assert short.window is None and make_method("qmix", lasting).window < 500
    assert short.gamma < make_method("qmix", lasting).gamma
    few, many = (make_method("qmix", env, "defaults") for env in (make_env("dsa", n_agents=2), crowded))
    assert many.batch_size < few.batch_size and many.exploration.epsilon_end < few.exploration.epsilon_end


def test_a_value_of_the_users_is_never_derived_again():
    made = make_method("vdn", Counter())
    for method in (made.replace(n_envs=made.n_envs), make_method("vdn", Counter(), n_envs=made.n_envs)):
        assert for_budget(method, Counter(), 10**7).n_envs == made.n_envs
    assert for_budget(dataclasses.replace(made, n_envs=3, td_lambda=None), Counter(), 10**7).n_envs == 3
    state = jax.eval_shape(lambda method: jaxdsa.init(KEY, Counter(), method, 10**6), made)
    assert state.method.n_envs == for_budget(made, Counter(), 10**6).n_envs != made.n_envs


def test_derived_sizes_fit_whatever_the_user_chose():
    rng = np.random.default_rng(0)
    choices = {
        **{"n_envs": [1, 3, 8], "rollout_length": [1, 7, 120], "minibatches": [2, 5], "batch_size": [1, 8]},
        **{
            "window": [1, 8],
            "n_step": [3],
            "burn_in": [2],
            "buffer": [200, 5_000],
            "network": ["mlp", "gru"],
        },
    }
    for _ in range(150):
        name, env = (
            rng.choice(["vdn", "idqn", "mappo"]),
            Counter(episode_length=int(rng.choice([1, 25, 300]))),
        )
        given = {key: each[rng.integers(len(each))] for key, each in choices.items() if rng.random() < 0.25}
        steps = int(rng.choice([1_200, 50_000, 10**7]))
        try:
            count_updates(method_with(name, env, "paper", **given), steps)
        except ConfigError:
            continue  # they do not go with the declared defaults either
        method = for_budget(method_with(name, env, **given), env, steps)
        method.check()
        method.check_task(env)
        assert count_updates(method, steps) >= 1


def test_a_config_repeats_sizes_that_a_sweep_has_changed(tmp_path):
    plan = plan_of(
        "env=matrix", "method=vdn", "method.n_envs=1,4", "steps=5_000,500_000", "preset=tuned,paper"
    )
    (tmp_path / "again.yaml").write_bytes(yaml_bytes(plan.config))
    assert [each.id for each in plan_of(tmp_path / "again.yaml").settings] == [
        each.id for each in plan.settings
    ]
    records = [setting.record for setting in plan.settings]
    assert len({record.method["rollout_length"] for record in records}) == 5
    assert {record.cells.preset for record in records} == {"defaults", "paper"}
    assert all(record.method_changes.keys() <= {"n_envs", "rollout_length"} for record in records)


def test_pqn_has_its_known_targets_and_no_target_network():
    env = PROBES["terminated"]
    method = make_method("pqn", env, gamma=0.9, td_lambda=0.5, hidden=4)
    ends = jnp.zeros(3, bool)
    found = losses.lambda_returns(jnp.array([1.0, 0, 2]), jnp.array([3.0, 1, 4]), ends, ends, 0.9, 0.5)
    np.testing.assert_allclose(found, [3.6865, 2.97, 5.6], rtol=1e-6)
    learner = jax.eval_shape(lambda: method.init(KEY, env, 10**6))
    assert learner.target is None and learner.replay.capacity <= 2 * method.rollout_length + 3
    for given in ({"buffer": 5_000}, {"double_q": False}, {"window": 4}, {"n_envs": 2, "batch_size": 4}):
        with pytest.raises(ConfigError, match=next(iter(given))):
            make_method("pqn", env, **given)
    for n_envs in (1, 16):
        wider = make_method("pqn", make_env("dsa"), n_envs=n_envs)
        assert wider.batch_size <= n_envs <= wider.batch_size * wider.replay_ratio


def test_pqn_learns_from_each_step_of_the_last_rollout_as_it_was_played():
    env = Counter(episode_length=5, end_chance=0.05)
    plain = {"lr": 0.0, "normalize_inputs": False, "hidden": 4}
    method = make_method("pqn", env, n_envs=4, batch_size=3, rollout_length=8, replay_ratio=2, **plain)

    def sampled(state):
        learner = state.learner
        batch = method.replay.sample(KEY, env, learner.replay, method.batch_shape(env), state.clock)
        batch = batch._replace(carry=learner.carry[batch.starts[0]])
        return batch, method.agents(env).apply(
            learner.online.agents, batch.carry, method.inputs(env, batch.views), None
        )[0]

    @quick
    def run():
        states, played = rollouts(KEY, env, method, 5)
        return jax.vmap(sampled)(states), played

    (batches, sequences), played = jax.device_get(run())
    for update in range(1, 5):  # the state before an update holds the rollout of the one before
        batch, carries = at((batches, sequences), update)
        assert batch.starts[0].tolist() == [[0, 1, 2], [2, 3, 0]][update % 2]
        for column, ring in enumerate(batch.starts[0]):
            valid = batch.valid[:, column]
            np.testing.assert_array_equal(
                batch.views.obs[:-1, column][valid], played.view.obs[update - 1, :, ring]
            )
            last = carries[:-1, column][valid][-1]
            np.testing.assert_allclose(last, played.first_memory[update, ring], atol=1e-5)
