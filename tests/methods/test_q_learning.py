import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdsa
from jaxdsa import ConfigError, Mixer
from jaxdsa.methods.buffer import Batch
from jaxdsa.methods.protocol import Clock, View
from tests.probes import KEY, PROBES, Counter, at, joined, plain, quick, random_like, rollouts

ENV = PROBES["terminated"]


def batch_of(rewards, next_mask=(1, 1, 1), terminated=False, valid=True):
    """One sequence in which both agents play action 2."""
    length = len(rewards)
    mask = np.ones((length + 1, 1, 2, 3), bool)
    mask[1:] = next_mask
    views = View(
        obs=np.zeros((length + 1, 1, 2, 8), np.float32),
        global_state=np.zeros((length + 1, 1, 8), np.float32),
        action_mask=mask,
        alive=mask[..., 0] | True,
        last_action=np.full((length + 1, 1, 2), 2),
        age=np.arange(length + 1)[:, None],
        extras={},
    )
    terminated, valid = (np.broadcast_to(flag, length).astype(bool)[:, None] for flag in (terminated, valid))
    return Batch(views, views.last_action[1:], np.float32(rewards)[:, None, None], terminated, valid)


def blank_weights(method, env=ENV):
    return jax.eval_shape(lambda: method.init(KEY, env, 10_000)).online


def constant(method, q):
    """Weights under which every agent has the utilities `q`, whatever it sees."""
    weights = random_like(blank_weights(method), scale=0.0)
    weights.agents["params"]["output"]["Dense_0"]["bias"] = np.float32(q)
    return weights


def loss(method, online, target, batch):
    return quick(lambda *weights: method.loss(*weights, KEY, ENV, batch)[0])(online, target)


@pytest.mark.parametrize(
    ("double_q", "terminated", "expected"), [(False, False, 1.8), (True, False, 0.9), (True, True, 0)]
)
def test_the_target_is_the_best_legal_next_action(double_q, terminated, expected):
    method = plain("idqn", ENV, gamma=0.9, double_q=double_q)
    batch = batch_of([0], next_mask=(1, 0, 1), terminated=terminated)
    online, target = constant(method, (4, 8, 0)), constant(method, (1, 100, 2))
    assert loss(method, online, target, batch) == pytest.approx(expected**2)


def test_a_dueling_target_keeps_the_advantage_of_the_online_choice():
    method = plain("qdn", ENV, gamma=0.5, stochastic_net=False, mixer_noise=0.0)
    target = constant(method, (8, 10, 0))
    target.mixer["params"]["competitive_net"]["Dense_1"]["bias"] = np.float32([3, 1])
    online = constant(method, (0, -1, -1))  # its δ is 0, so it values every joint action at 0
    assert loss(method, online, target, batch_of([0])) == pytest.approx((0.5 * (20 - 3 * 2 - 1 * 2)) ** 2)


@pytest.mark.parametrize(
    ("settings", "targets"),
    [({}, [6, 7, 9]), ({"n_step": 2}, [4.5, 7, 9]), ({"td_lambda": 0.5}, [5.25, 7, 9])],
)
def test_targets_stop_at_the_gap_between_episodes_and_the_gap_has_no_loss(settings, targets):
    method = plain("idqn", ENV, gamma=0.5, **settings)
    batch = batch_of([1, 2, 1000, 4], valid=[1, 1, 0, 1])
    found = loss(method, constant(method, (0, 0, 0)), constant(method, (10, 10, 10)), batch)
    assert found == pytest.approx(np.mean(np.square(targets)))


def test_qtrans_td_error_reaches_the_agents_features_and_not_their_utilities():
    method = plain("qtran", ENV, hidden=8, mixer_hidden=8, opt_weight=0.0, nopt_weight=0.0)
    weights, batch = random_like(blank_weights(method), scale=0.3), batch_of([1, 2])
    found = quick(jax.grad(lambda online: method.loss(online, weights, KEY, ENV, batch)[0]))(weights).agents[
        "params"
    ]
    assert optax.tree.norm(found["body"]) > 0
    assert optax.tree.norm(found["output"]) == 0


@pytest.mark.parametrize(("core", "burn_in"), [("gru", 0), ("gru", 2), ("min_gru", 2)])
def test_replay_gives_the_utilities_that_the_agents_acted_on(core, burn_in):
    env = Counter(episode_length=4, end_chance=0.2)
    method = plain("idrqn", env, network=core, hidden=8, window=9, burn_in=burn_in, last_action=True)
    params = random_like(blank_weights(method, env).agents, scale=0.5)

    @quick
    def run():
        views = joined(rollouts(KEY, env, plain("random", env, n_envs=3, rollout_length=12), 1)[1].view)
        step = jax.vmap(
            lambda carry, view: method.step_network(env, params, carry, view, jnp.zeros(2), None)[::2]
        )
        blank = method.agents(env).initial_carry(3)
        _, acted = jax.lax.scan(step, blank, views)
        _, forgetful = jax.vmap(lambda view: step(blank, view))(views)
        batch = Batch(views, views.last_action[burn_in + 1 :], None, None, None)
        return (
            views.age,
            acted,
            forgetful,
            method.utilities(KEY, env, params, batch, method.inputs(env, views))[:2],
        )

    age, acted, forgetful, (now, later) = jax.device_get(run())
    np.testing.assert_allclose(now.scores, acted[burn_in:-1], atol=1e-5)
    np.testing.assert_allclose(later.scores, acted[burn_in + 1 :], atol=1e-5)
    np.testing.assert_array_equal(np.abs(acted - forgetful).max(axis=(2, 3)) < 1e-5, age == 0)


@quick
def _updates(method):
    states, trajectories = rollouts(KEY, Counter(), method, 126)
    flat = jax.vmap(lambda weights: jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(weights)]))
    return flat(states.learner.online), flat(states.learner.target), joined(trajectories.actions)


def updates(**numbers):
    """Online and target weights after 0, 8, ..., 1,000 steps, and the actions."""
    shape = {"n_envs": 8, "rollout_length": 1, "hidden": 4, "window": 1, "warmup": 40, "target_period": 100}
    return jax.device_get(_updates(plain("qmix", Counter(), mixer_hidden=4, **shape, **numbers)))


def changed_at(weights):
    return (8 + 8 * np.flatnonzero(np.diff(weights, axis=0).any(axis=1))).tolist()


@pytest.mark.parametrize("rate", [1.0, 0.25])
def test_warmup_and_the_target_period_count_environment_steps(rate):
    online, target, _ = updates(target_rate=rate)
    assert changed_at(online) == list(range(40, 1_001, 8))
    assert changed_at(target) == [104, 200, 304, 400, 504, 600, 704, 800, 904, 1_000]
    np.testing.assert_allclose(target[-1], rate * online[-1] + (1 - rate) * target[-2], atol=1e-6)


def test_agents_and_environments_explore_independently():
    *_, actions = updates(epsilon_end=1.0)
    assert np.mean(actions[..., 0] == actions[..., 1]) == pytest.approx(1 / 3, abs=0.05)  # 3 are legal
    assert np.mean(actions[:, 1:] == actions[:, :-1]) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(actions[3:] == actions[:-3]) == pytest.approx(1 / 3, abs=0.05)


def test_the_replay_ratio_counts_gradient_steps():
    env = Counter()
    method = plain("vdn", env, hidden=4, rollout_length=4, warmup=0, replay_ratio=3)
    states, _ = quick(lambda: rollouts(KEY, env, method, 3))()
    assert optax.tree.get(states.learner.optimizer, "count").tolist() == [0, 3, 6]


def test_noise_is_drawn_anew_in_training_and_absent_once_deployed():
    method = plain("qdn", ENV, hidden=8, mixer_hidden=8, agent_noise=0.5, epsilon_start=0, epsilon_end=0)
    weights, batch = random_like(blank_weights(method), scale=0.5), batch_of([1])
    exact_agents = method.replace(agent_noise=0.0)

    def outcomes(key):
        def act(method, clock):
            return method.act(
                method.draw(key, ENV), ENV, weights.agents, None, at(batch.views, 0, 0), clock
            ).actions

        acted = act(method, Clock(0, 1)), act(method, None), act(exact_agents, Clock(0, 1))
        return *acted, exact_agents.loss(weights, weights, key, ENV, batch)[0]

    training, deployed, exact, mixer_loss = jax.device_get(
        quick(jax.vmap(outcomes))(jax.random.split(KEY, 32))
    )
    assert len(np.unique(training, axis=0)) > 1
    assert len(np.unique(exact, axis=0)) == 1  # the mixer's noise never changes an action
    np.testing.assert_array_equal(deployed, exact)
    assert len(np.unique(mixer_loss)) == 32


class Unsummed(Mixer):
    def __call__(self, team):
        return team.utilities


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("vdn", {"reward": "own"}, "one value for the team"),
        ("vdn", {"n_step": 2, "td_lambda": 0.5}, "only one"),
        ("vdn", {"n_step": 3, "window": 2}, "Raise window"),
        ("vdn", {"burn_in": 2, "window": 4}, "network=gru"),
        ("vdn", {"buffer": 20}, "Raise it to 241"),
        ("vdn", {"anneal_curve": "geometric", "epsilon_end": 0}, "cannot reach 0"),
        ("vdn", {"mixer": Unsummed}, "Unsummed must turn"),
        ("vdn", {"mixer": "attention", "mixer_hidden": 6}, "mixer_heads=4 must divide"),
        ("refil", {"mixer_heads": 3}, "mixer_heads=3 must divide"),
        ("refil", {"heads": 3}, "heads=3 must divide hidden"),
        ("refil", {"mixer": "qmix"}, "mixer=attention"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        jax.eval_shape(lambda: jaxdsa.init(KEY, ENV, plain(name, ENV, **settings), 10_000))
