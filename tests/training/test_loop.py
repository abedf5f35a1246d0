import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdsa
from jaxdsa import ConfigError, Method, make_env, make_method, setting
from jaxdsa.methods.batching import MANY_ROWS
from jaxdsa.methods.protocol import Decision, Policy, Update
from jaxdsa.training.budget import MAX_STEPS, evaluated_points, point_ends
from tests.probes import KEY, LEARNERS, Counter, at, method_with, quick, random_like

DSA = make_env("dsa", n_agents=3, n_channels=4, episode_length=6, history=2)


class Climber(Method):
    """Its one weight grows with each update. It plays that number, and `Counter` pays 1 more."""

    growth: float = setting(1.0, "Added by an update.")

    def init(self, key, env, steps):
        return 0.0

    def params(self, learner):
        return learner

    def act(self, chance, env, params, memory, view, clock):
        return Decision(None, jnp.full(env.n_agents, params))

    def update(self, key, env, learner, trajectory, clock):
        return learner + self.growth


def test_each_point_covers_its_own_rollouts_and_the_final_weights_are_scored():
    result = jaxdsa.train(KEY, Counter(episode_length=1), Climber(n_envs=2, rollout_length=3), steps=48)
    assert result.curve["steps"].tolist() == [6, 12, 18, 24, 30, 36, 42, 48]
    assert result.curve["return"].tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert result.training["return"] == 7.5
    assert (result.policy.params, result.evaluation["return"], result.diverged) == (8, 9, False)


def test_weights_that_are_not_finite_mark_the_run():
    method = Climber(n_envs=2, rollout_length=3, growth=np.inf)
    assert jaxdsa.train(KEY, Counter(episode_length=1), method, steps=48).diverged


def test_a_budget_is_rounded_up_and_every_update_happens():
    result = jaxdsa.train(KEY, Counter(episode_length=1), Climber(n_envs=2, rollout_length=2), steps=1_601)
    assert result.policy.params == 401
    assert result.curve["steps"][-2:].tolist() == [1_596, 1_604]
    assert result.curve["return"][-2:].tolist() == [398, 400.5]


@pytest.mark.parametrize(
    ("settings", "steps", "message"),
    [
        ({"n_envs": 64, "rollout_length": 32, "warmup": 0}, 1_000, "takes 2,048 steps"),
        ({"warmup": 1_000}, 1_000, "too few for one update"),
        ({}, 1e4, "Python int"),
        ({}, 2**31 + 10, "over the limit"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(settings, steps, message):
    with pytest.raises(ConfigError, match=message):
        jaxdsa.train(KEY, Counter(), make_method("vdn", Counter(), **settings), steps=steps)


def test_counters_are_exact_at_the_largest_budget():
    method = Climber(rollout_length=1, growth=0.0)

    @quick
    def last_step():
        state = jaxdsa.init(KEY, Counter(), method, MAX_STEPS).replace(updates_done=jnp.int32(MAX_STEPS - 2))
        state = jaxdsa.step(state)
        return jaxdsa.finish(state).curve["steps"], state.updates_done, state.windows.counts[:, 1]

    steps, updates, counts = last_step()
    assert (int(steps[-1]), int(updates)) == (MAX_STEPS, MAX_STEPS - 1)
    assert counts.tolist() == [0] * 199 + [1]


def test_ten_times_the_budget_gives_outputs_of_the_same_size():
    method = method_with("vdn", DSA, n_envs=1, rollout_length=6)
    short, long = (jaxdsa.train.eval_shape(KEY, DSA, method, steps=steps) for steps in (12_000, 120_000))
    assert short == long
    assert short.curve["throughput"].shape == (200,)


@pytest.mark.parametrize("name", ["idrqn", "qdn", "ippo", "coma_lite"])
def test_a_step_returns_the_types_that_it_was_given(name):
    state = jax.eval_shape(lambda: jaxdsa.init(KEY, DSA, make_method(name, DSA), 24_000))
    assert jax.eval_shape(jaxdsa.step, state) == state


def test_other_numbers_and_a_rebuilt_method_need_no_new_program():
    for name in LEARNERS:
        one, other = (jax.tree.structure(make_method(name, DSA, lr=lr, gamma=lr)) for lr in (0.1, 0.2))
        assert one == other and hash(one) == hash(other)
    step = quick(lambda state: jaxdsa.step(state))  # JAX keeps one cache for a function, across tests
    for growth in (1.0, 2.0):
        state = quick(jaxdsa.init, static_argnums=3)(KEY, Counter(), Climber(growth=growth), 360)
        assert step(step(step(state))).learner == 3 * growth
    assert step._cache_size() == 1


@pytest.mark.parametrize("name", ["vdn", "mappo"])
def test_a_run_in_a_batch_of_seeds_rates_and_tasks_equals_its_solo_run(name):
    sizes = {"hidden": 8, "critic_hidden": [8], "n_envs": 16, "rollout_length": 6, "warmup": 0}
    assert MANY_ROWS <= 16 * 6 * 3  # so the runs take turns at the gradient
    method = method_with(name, DSA, "paper", network="mlp", agent_id=True, **sizes)

    def run(key, lr, p_on):
        result = jaxdsa.train(key, DSA.replace(p_on=p_on), method.replace(lr=lr), steps=480, eval_episodes=2)
        return result.policy.params, result.curve, result.evaluation

    # Each later run differs from the first in one respect.
    runs = (
        jax.random.split(KEY)[np.array([0, 1, 0, 0])],
        np.float32([1, 1, 3, 1]) / 100,
        np.float32([3, 3, 3, 7]) / 10,
    )
    batch, solo = jax.device_get(quick(jax.vmap(run))(*runs)), quick(run)
    for index in range(4):
        close = functools.partial(np.testing.assert_allclose, atol=2e-4)
        jax.tree.map(close, at(batch, index), solo(*at(runs, index)))
    weights = batch[0]["params"]["identity"]
    assert np.abs(weights[1:] - weights[0]).max(axis=(1, 2)).min() > 5e-3


RECURRENT_SEEDS = """
import jax, jaxdsa
from tests.own_parts import LSTM
from tests.probes import quick
env = jaxdsa.make_env("matrix", game="two_step")
for network, hidden, n_seeds in (("gru", 32, 8), (LSTM, 128, 64)):
    sizes = {"hidden": hidden, "rollout_length": 4, "warmup": 0, "batch_size": 2}
    method = jaxdsa.make_method("idrqn", env, network=network, **sizes)
    keys = jax.random.split(jax.random.key(0), n_seeds)
    print(int((~quick(jax.vmap(lambda key: jaxdsa.train(key, env, method, 8, 1)))(keys).diverged).sum()))
"""


def test_a_users_own_vmap_over_a_recurrent_learner_does_not_hang(pytestconfig):
    """With JAX 0.10 a batch of orthogonal initialisers, as in Flax's LSTM, would."""
    command = [sys.executable, "-c", RECURRENT_SEEDS]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, timeout=300)
    assert printed.split() == [b"8", b"64"]


@pytest.mark.parametrize("name", ["vdn", "mappo"])
def test_a_loop_that_runs_past_the_budget_keeps_the_last_rates(name):
    """Both rates have decayed to 0 by then, so the weights stay. Below 0 they would unlearn."""
    method = method_with(name, DSA, lr_decay=1, entropy_decay=1, rollout_length=6, warmup=0, hidden=8)
    step, state, weights = quick(jaxdsa.step), jaxdsa.init(KEY, DSA, method, steps=24), []
    for _ in range(3 * state.n_updates):
        weights.append((state := step(state)).policy.params["params"]["identity"])
    assert (weights[2] != weights[3]).any() and (weights[3] == weights[-1]).all()


class Reporting(Climber):
    """Logs its weight, and the same only from the fourth update on."""

    def update(self, key, env, learner, trajectory, clock):
        logs = {"weight": learner, "late": jnp.where(learner >= 3, learner, jnp.nan)}
        return Update(learner + self.growth, logs)

    def warm_start(self, learner, params):
        return params


def test_a_diagnostics_point_is_its_mean_over_the_updates_that_measured_it():
    curve = jaxdsa.train(KEY, Counter(episode_length=1), Reporting(rollout_length=1), steps=400).curve
    assert curve["learn_weight"][:3].tolist() == [0.5, 2.5, 4.5]
    np.testing.assert_array_equal(curve["learn_late"][:3], [np.nan, 3, 4.5])


def test_eval_points_score_the_policy_of_that_moment_and_start_from_sets_the_first():
    method = Reporting(n_envs=2, rollout_length=3)
    earlier = jaxdsa.train(KEY, Counter(episode_length=1), method, 60, eval_points=4).policy
    keys, policies = jax.random.split(KEY), earlier._replace(params=jnp.array([0, earlier.params]))
    train = functools.partial(
        jaxdsa.train, env=Counter(episode_length=1), method=method, steps=60, eval_points=4
    )
    curve = jax.vmap(lambda key, policy: train(key, start_from=policy))(keys, policies).curve
    scored = np.isfinite(curve["eval_return"][0])
    assert curve["steps"][0, scored].tolist() == [18, 30, 48, 60]
    assert curve["eval_return"][:, scored].tolist() == [[4, 6, 9, 11], [14, 16, 19, 21]]


@pytest.mark.parametrize("n_updates", [1, 7, 200, 201, 1_250, 10**9])
def test_eval_points_are_distinct_evenly_spaced_and_end_with_the_run(n_updates):
    ends = point_ends(n_updates)
    assert ends[-1] == n_updates and len(ends) <= 200 and (np.diff(ends) > 0).all()
    for count in range(1, len(ends) + 1):
        chosen = ends[evaluated_points(n_updates, count)]
        assert len(set(chosen)) == count and chosen[-1] == n_updates
        assert np.abs(chosen - np.linspace(0, n_updates, count + 1)[1:]).max() < 2 * ends[0]
    for bad in (len(ends) + 1, -1, 0.5, True):
        with pytest.raises(ConfigError, match="eval_points"):
            evaluated_points(n_updates, bad)


def test_eval_points_change_nothing_that_is_learned_and_the_last_is_the_final_score():
    method = method_with("vdn", DSA, hidden=8, rollout_length=6, warmup=0, batch_size=4)
    plain, watched = quick(lambda: [jaxdsa.train(KEY, DSA, method, 120, 4, points) for points in (0, 5)])()
    scores = {name: watched.curve.pop(f"eval_{name}") for name in plain.evaluation}
    jax.tree.map(np.testing.assert_array_equal, watched, plain)
    np.testing.assert_allclose(
        [each[-1] for each in scores.values()], list(plain.evaluation.values()), rtol=1e-6
    )


@pytest.mark.parametrize("name", ["idrqn", "mappo"])
def test_a_learner_starts_from_a_policy_that_fits_and_refuses_another(name):
    method, wider = (make_method(name, DSA, hidden=hidden) for hidden in (8, 9))
    policy = random_like(jax.eval_shape(lambda: jaxdsa.init(KEY, DSA, method, 2_400).policy))
    state = quick(lambda: jaxdsa.init(KEY, DSA, method, 2_400, start_from=policy))()
    jax.tree.map(np.testing.assert_array_equal, state.policy, policy)
    if name == "idrqn":
        jax.tree.map(np.testing.assert_array_equal, state.learner.target.agents, policy.params)
    with pytest.raises(ConfigError, match="same sizes"):
        jaxdsa.train(KEY, DSA, wider, 2_400, start_from=policy)


def test_a_method_that_cannot_take_parameters_says_so():
    with pytest.raises(ConfigError, match="Climber to define warm_start"):
        jaxdsa.train(KEY, Counter(), Climber(), 120, start_from=Policy(1.0, None))


def test_a_rollout_played_elsewhere_is_learned_from():
    """As a simulator on the host would bring it: NumPy arrays, and a state whose environments never move."""
    method = method_with("vdn", Counter(), hidden=4, rollout_length=6, warmup=0, batch_size=2)
    first = quick(lambda: jaxdsa.init(KEY, Counter(), method, 60))()
    played, *rollout = quick(jaxdsa.collect)(first)
    learn = quick(jaxdsa.learn)
    own, brought = learn(played, *rollout), learn(first, *jax.device_get(rollout))
    jax.tree.map(
        np.testing.assert_array_equal, (own.learner, own.windows), (brought.learner, brought.windows)
    )
    assert (own.policy.params["params"]["identity"] != first.policy.params["params"]["identity"]).any()
