import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, Env, Method, TimeStep, make_env, make_method, pbt, setting
from jaxdsa.methods.protocol import Decision
from jaxdsa.training import population
from jaxdsa.training.population import make_population
from tests.probes import at, quick


class Paid(Env):
    """Pays the action, in thousandths."""

    n_agents, n_actions, episode_length = 1, 10_000, 1

    def reset(self, key):
        return self.step(key, None, jnp.zeros(1, jnp.int32))

    def step(self, key, state, actions):
        one, yes = jnp.ones(1), jnp.bool_(True)
        mask = jnp.ones((1, self.n_actions), bool)
        return None, TimeStep(one[None], one, mask, yes[None], actions / 1_000, yes, ~yes)


class Toy(Method):
    """Jaderberg et al.'s toy: the score is 1.2 - |θ|², but each coordinate descends at its own rate."""

    first: float = setting(0.0, "", low=0)
    second: float = setting(0.0, "", low=0)
    share: float = setting(0.5, "", low=0, high=1)

    def init(self, key, env, steps):
        return jnp.full(2, 0.75)

    def params(self, learner):
        return learner

    def act(self, chance, env, params, memory, view, clock):
        return Decision(None, jnp.round(1_000 * (1.2 - jnp.sum(params**2)))[None])

    def update(self, key, env, learner, trajectory, clock):
        return learner * (1 - jnp.minimum(jnp.array([self.first, self.second]), 1))


def winners(rounds):
    ranges = {"first": (1e-4, 1e-3), "second": (1e-4, 1e-3), "share": (0.9, 0.99)}
    train = jax.vmap(lambda key: pbt(key, Paid(), Toy(rollout_length=1), 200, 1, rounds=rounds, **ranges))
    return train(jax.random.split(jax.random.key(0), 8))


def test_a_population_climbs_out_of_a_range_in_which_random_search_is_stuck():
    searched, evolved = winners(rounds=1), winners(rounds=100)
    best_in_range = 1.2 - 2 * (0.75 * (1 - 1e-3) ** 200) ** 2
    assert np.all(searched.evaluation["return"] <= best_in_range)
    assert np.all((searched.settings["first"] >= 1e-4) & (searched.settings["first"] <= 1e-3))
    assert np.median(evolved.evaluation["return"]) > 1.15
    assert np.all(evolved.settings["first"] > 1e-3)
    assert np.all(evolved.settings["share"] < 1) and np.any(evolved.settings["share"] < 0.9)
    # The curve is the winner's own past, so it never falls back to a worse member's.
    assert np.all(np.diff(evolved.curve["return"]) >= 0)


def test_a_diverged_member_takes_over_the_best_ones_learning_but_keeps_its_own_replay():
    env = make_env("dsa", n_agents=3, n_channels=2, episode_length=10)
    method = make_method("vdn", env, gamma=0.5, hidden=4, rollout_length=4, warmup=0)
    search = make_population(method, size=4, rounds=1, factor=2.0, lr=(1e-3, 1e-2), target_period=(10, 100))

    @quick
    def copied():
        state = population.step(population.init(jax.random.key(0), env, method, 40, search))
        learner = state.members.learner
        broken = jax.tree.map(lambda weights: weights.at[1].set(jnp.nan), learner.online)
        state = state.replace(members=state.members.replace(learner=learner._replace(online=broken)))
        return [(m.learner, m.method) for m in (state.members, population._replace_worst(state))]

    (before, old), (after, new) = jax.device_get(copied())
    donor = next(index for index in (0, 2, 3) if new.lr[1] / old.lr[index] in (0.5, 2))
    expected = at(before._replace(replay=None), np.array([0, donor, 2, 3]))._replace(replay=before.replay)
    jax.tree.map(np.testing.assert_array_equal, after, expected)
    assert np.any(before.replay.rows.actions[1] != before.replay.rows.actions[donor])
    assert new.target_period[1] in (2 * old.target_period[donor], np.round(old.target_period[donor] / 2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": (8, 64)}, "cannot search hidden"),
        ({"gama": (0, 1)}, "Did you mean 'gamma'"),
        ({"gamma": (0, 2)}, "at most 1"),
        ({"lr": 0.1}, "one range"),
        ({"td_lambda": (0, 1)}, "while it is off"),
        ({"target_rate": (0.1, 1)}, "while gamma is 0"),
        ({"size": 4}, "needs a setting"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_population(make_method("vdn", make_env("dsa")), **settings)


class Eager(Method):
    """Sends with a fixed chance."""

    chance: float = 0.5
    cost_limit: float = 1.0

    def act(self, key, env, params, memory, view, clock):
        return Decision(None, jax.random.uniform(key, (1,)) > self.chance)


@pytest.mark.parametrize(
    ("settings", "limit", "low", "high"),
    [({}, 1.0, 0.85, 1), ({}, 0.15, 0.25, 0.45), ({"pu_penalty": 100}, 1.0, 0, 0.15)],
)
def test_members_are_ranked_by_their_reward_within_their_limit(settings, limit, low, high):
    env = make_env("dsa", n_agents=1, n_channels=1, idle_action=True, **settings)
    method = make_method(Eager, env, cost_limit=limit)
    result = pbt(jax.random.key(0), env, method, 120, size=32, rounds=1, episodes=16, chance=(0, 1))
    assert low <= result.settings["chance"] <= high
