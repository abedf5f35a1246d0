"""`adhoc`: what a deployed radio knows, that learning sees what acting did, and what it earns."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import jaxdsa
from jaxdsa import make_env, make_method
from jaxdsa.compute.job import Job
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.envs.spectrum import view as observations
from jaxdsa.envs.spectrum.occupancy import FixedPattern
from jaxdsa.experiments.runner.facts import facts_for_reports
from jaxdsa.methods.protocol import REMEMBERED, Policy, View
from tests.envs.spectrum.test_for_adhoc import EVERYTHING
from tests.probes import KEY, joined, quick, rollouts
from tests.test_release import RELEASE

PARTS = {"encoder": "channels", "head": "per_channel", "agent_id": False, "reward_term": "difference"}
SLOTS = 200


@pytest.fixture(scope="module")
def shipped():
    return jaxdsa.load_policy("adhoc")


def respond(policy, stories, joins=0):
    """The actions of radios on 6 channels. Those with the same story get the same chance and ACKs.

    All that a radio has no claim to is None. The first one is away until the slot `joins`.
    """
    env, n = make_env("dsa", n_agents=len(stories), n_channels=6, history=1), len(stories)
    draws = np.random.default_rng(0).random((SLOTS + joins, 2, 2), np.float32)[..., stories]
    draws[np.arange(len(draws)) % 70 < 30, 1] = 1  # long runs of failures, which set a radio probing
    draws[..., 0] = np.roll(draws[..., 0], joins, axis=0)
    blank = observations.Coming(jnp.zeros(6), jnp.zeros(6), *[None] * 5)

    def slot(carry, inputs):
        (memory, choice, signal), (time, (uniform, luck)) = carry, inputs
        obs = observations.scene(env, choice[None], signal[None], blank).obs
        alive = (jnp.arange(n) > 0) | (time >= joins)
        view = View(obs, None, jnp.ones((n, 6), bool), alive, None, time, {})
        memory, actions, _ = policy.method.act(uniform, env, policy.params, memory, view, None)
        return (memory, (actions + 1) * alive, (luck < 0.3) * 0.9 * alive), actions

    first = policy.method.begin(KEY, env, 1), jnp.zeros(n, jnp.int32), jnp.zeros(n)
    return np.asarray(quick(lambda: jax.lax.scan(slot, first, (jnp.arange(len(draws)), draws))[1])())[joins:]


def test_a_radio_has_no_id_no_n_no_message_and_no_clock(shipped):
    assert shipped.method.privileges == () and shipped.method.reads == ()
    twins, strangers, crowd = (respond(shipped, stories) for stories in ([0, 0], [0, 1], [0] * 5))
    assert len(set(twins[:, 0])) > 2 and (strangers[:, 0] != strangers[:, 1]).any()
    assert (twins[:, 0] == twins[:, 1]).all(), "it uses an ID"
    assert (twins[:, 0] == strangers[:, 0]).all(), "it uses another radio's feedback"
    assert (twins[:, 0] == crowd[:, 0]).all(), "it uses N"
    assert (twins[:, 0] == respond(shipped, [0, 1], joins=137)[:, 0]).all(), "it uses a shared clock"


def test_a_pu_and_a_collision_look_the_same():
    def heard(p_on, p_off, actions):
        env = make_env("dsa", n_agents=2, n_channels=2, p_on=p_on, p_off=p_off)
        ts = quick(lambda: env.step(KEY, env.reset(KEY)[0], jnp.array(actions))[1])()
        return ts.obs[0].tolist(), bool(ts.extras["collided"][0])

    (by_pu, collided), (by_user, also_collided) = heard(1, 0, [1, 0]), heard(0, 1, [1, 1])
    assert by_pu == by_user and (collided, also_collided) == (False, True)


@pytest.mark.parametrize(
    ("task", "least"),
    [
        ({"n_agents": 13, "n_channels": 7}, 0.96),
        ({"n_agents": 3, "n_channels": 14, "p_on": 0.012, "p_off": 0.02}, 1.3),
        ({"n_agents": 3, "n_channels": 9, "p_on": [0.9, 0.5, 0.7, 0.02, 0.3, 0.98, 0.1, 0.6, 0.8]}, 0.87),
    ],
    ids=["crowded", "slow", "uneven"],
)
def test_the_shipped_policy_suits_unlike_bands(shipped, task, least):
    env, method = make_env("dsa", episode_length=2_400, history=1, **task), shipped.method
    policy = Policy(shipped.params, method.begin(KEY, env, 1))
    scores, _ = quick(functools.partial(jaxdsa.evaluate, episodes=8))(KEY, env, method, policy)
    assert scores["throughput"] > least * env.exact_values()["Best fixed assignment"]["throughput"]


def test_learning_recalls_what_a_pass_over_the_episodes_would():
    env = make_env("dsa", n_agents=3, n_channels=3, episode_length=10, p_join=0.5, p_leave=0.1)
    method = make_method("ippo", env, **PARTS, n_envs=2, rollout_length=7, epochs=1, hidden=8)

    def recalled(key):
        played = jax.vmap(functools.partial(method.as_decided, env))(rollouts(key, env, method, 3)[1])
        view = joined(played.view)
        again = method.recalled(env, view._replace(extras={}))
        return view, again, joined(jax.vmap(lambda each: each.next_view)(played)), joined(played.done)

    view, again, later, done = jax.device_get(quick(recalled)(KEY))
    kept = view.extras[REMEMBERED]
    assert kept.radio == approx(again.extras[REMEMBERED].radio, abs=1e-5)
    going_on = ~done[:-1]
    assert later.extras[REMEMBERED].radio[:-1][going_on] == approx(kept.radio[1:][going_on], abs=1e-5)
    assert (kept.age[view.age == 0] == 1).all() and kept.age.max() > 5
    assert (kept.age[1:][~view.alive[:-1]] == 1).all() and not view.alive.all()
    assert (later.extras[REMEMBERED].age[done].max(axis=-1) > 1).all()


def test_it_beats_greedy_at_the_default_budget():
    env = make_env("dsa")
    result = quick(jaxdsa.train, static_argnums=3)(KEY, env, make_method("adhoc", env), env.default_steps)
    assert result.evaluation["throughput"] > 2.25 and result.curve["learn_imitation_loss"][-1] < 0.7


def test_it_learns_which_channel_follows_which():
    order = np.array([0, 5, 2, 7, 1, 4, 6, 3])

    class Hopping(FixedPattern):
        def busy(self, env, state):
            return super().busy(env, state)[order]

    env = make_env("dsa", n_agents=1, occupancy=Hopping)
    result = quick(jaxdsa.train, static_argnums=3)(KEY, env, make_method("adhoc", env), env.default_steps)
    assert result.evaluation["ack_rate"] > 0.85


def test_a_q_learner_trains_over_a_range_with_the_same_parts():
    env = make_env("dsa", n_agents=30, n_channels=20, episode_length=5)
    small = {"vary_from": 0, "max_agents": 3, "max_channels": 4, "max_length": 120, "hidden": 8}
    method = make_method("vdn", env, **PARTS, **small, tasks="varied", auxiliary="imitation")
    result = quick(jaxdsa.train, static_argnums=(3, 4))(KEY, env, method, 1_200, 1)
    losses = np.asarray(result.curve["learn_imitation_loss"])
    assert method.window is make_method("idrqn", env, **PARTS).window is None
    assert losses[-10:].mean() < 0.8 * losses[np.isfinite(losses)][:10].mean()
    assert result.episode["actions"].shape == (5, 30)


@pytest.mark.parametrize(
    "task",
    [
        EVERYTHING | {"idle_action": True},
        {"capture_db": 3, "fading_correlation": 0.9, "correlation": 0.5, "shift_step": 9, "shift_p_on": 0.1},
        {"n_agents": 2, "n_channels": 2, "user_gain_db": [0, 3], "mean_gain": [5, 9], "p_on": [0.1, 0.2]},
        {"trace": RELEASE / "scan.npz", "episode_length": 20},
        {"idle_action": True, "pu_sensing": True},
    ],
    ids=["traffic", "fading", "lists", "trace", "varied"],
)
def test_it_traces_with_every_model(task):
    env = make_env("dsa", **task)
    result = jaxdsa.train.eval_shape(KEY, env, make_method("adhoc", env), 2_000_000)
    assert result.policy.memory.encoder.channels.tries.shape == (env.n_agents, env.n_actions)


def test_imitation_fades_and_leaves_a_warm_start_alone(shipped):
    env, method = shipped.env, shipped.method
    weights = [float(method.auxiliary.at_step(jnp.int32(step)).imitation) for step in (960, 4_000, 40_000)]
    assert weights == approx([10, 10, 0.01])
    learner = quick(lambda key: method.init(key, env, 1))(KEY)
    cold, warm = (each.params.critic["auxiliary"] for each in (learner, method.warm_start(learner, None)))
    assert cold["constants"]["untrained"] == 1 and warm["constants"]["untrained"] == 0


def test_a_task_with_its_own_step_does_not_inherit_the_difference_reward():
    class Taxed(SpectrumAccess):
        def step(self, key, state, actions):
            state, ts = super().step(key, state, actions)
            return state, ts.replace(reward=ts.reward - ts.reward.mean())

    env = make_env(Taxed)
    with pytest.raises(jaxdsa.ConfigError, match="reward_term=none"):
        make_method("adhoc", env)
    jaxdsa.train.eval_shape(KEY, env, make_method("adhoc", env, reward_term="none"), 200_000)


def test_under_a_cost_limit_the_safer_policy_idles():
    env = make_env("dsa", idle_action=True, episode_length=5)
    method = make_method("adhoc", env, cost_limit=0.1)

    def safest(key):
        params = method.safest_params(env, method.init(key, env, 1))
        return jaxdsa.evaluate(key, env, method, Policy(params, method.begin(key, env, 1)), 1)[1]["actions"]

    assert (quick(safest)(KEY) == env.n_channels).all()


def test_a_report_pictures_the_settling_and_names_the_range(tmp_path):
    env = make_env("dsa")
    facts = facts_for_reports(Job(env, make_method("adhoc", env), 5_000_000))
    assert facts["settles"] and facts["trained_over"].startswith("up to 16 users on up to 10 channels")
    assert not facts_for_reports(Job(env, make_method("adhoc", env), 24_000))["trained_over"]
    jaxdsa.run("method=hold_and_probe", "steps=120", "n_seeds=1", out=tmp_path, quiet=True)
    assert (tmp_path / "figures" / "dsa-settling.png").exists()
