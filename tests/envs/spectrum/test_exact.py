import itertools

import jax
import numpy as np
import pytest
from scipy.integrate import quad

from jaxdsa import make_env
from jaxdsa.envs.spectrum.exact import mean_rate


def throughputs(**settings):
    return {name: found["throughput"] for name, found in make_env("dsa", **settings).exact_values().items()}


@pytest.mark.parametrize(
    ("n", "k", "random", "fixed", "idling"),
    [
        (5, 4, 1.1636, 2.2065, 2.9420),
        (10, 8, 1.1057, 2.5743, 2.9420),
        (20, 12, 0.7040, 2.0226, 2.2065),
        (50, 20, 0.2979, 1.3975, 1.4710),
    ],
)
def test_the_papers_four_sizes(n, k, random, fixed, idling):
    found, with_idle = (throughputs(n_agents=n, n_channels=k, idle_action=idle) for idle in (False, True))
    assert [found["Random"], found["Best fixed assignment"]] == pytest.approx([random, fixed], abs=1e-4)
    assert with_idle["Best fixed assignment"] == pytest.approx(idling, abs=1e-4)


def test_the_default_upper_bound():
    assert throughputs()["Upper bound"] == pytest.approx(2.645, abs=1e-3)


@pytest.mark.parametrize("mean_snr", [1e-6, 1 / 701, 1 / 699, 1, 100, 1e9])
def test_the_mean_rate_is_its_integral(mean_snr):
    integral, _ = quad(lambda gain: np.log2(1 + mean_snr * gain) * np.exp(-gain), 0, 60, epsabs=0, limit=200)
    assert mean_rate(mean_snr) == pytest.approx(integral, rel=1e-6)


def brute_force(env):
    """Score every joint action against every pattern of PUs."""
    n, k = env.n_agents, env.n_channels
    joint = np.array(list(itertools.product(range(env.n_actions), repeat=n)))
    users = (joint[..., None] == np.arange(k)).sum(axis=1)
    busy = np.array(list(itertools.product([0, 1], repeat=k)))
    share = env.p_on / (env.p_on + env.p_off)
    weights = np.where(busy, share, 1 - share).prod(axis=1)
    alone, rate = users == 1, mean_rate(100)
    successes = alone @ (1 - busy).T
    table = {
        "throughput": successes * rate / n,
        "ack_rate": successes / n,
        "pu_hit": (users > 0) @ busy.T / max(k * share, 1e-300),
        "collision": (users.sum(axis=1, keepdims=True) - successes) / n,
        "su_collision": (users * ~alone) @ (1 - busy).T / n,
        "pu_collision": users @ busy.T / n,
        "utilization": successes / np.maximum(k - busy.sum(axis=1), 1),
    }
    means = {name: values @ weights for name, values in table.items()}
    best = np.lexsort((means["collision"], -alone.sum(axis=1)))[0]
    chance_free = 1 - busy if env.pu_sensing else np.where(busy, env.p_off, 1 - env.p_on)
    most = (alone @ chance_free.T).max(axis=0) @ weights / n
    return {
        "Random": {name: values.mean() for name, values in means.items()},
        "Best fixed assignment": {name: values[best] for name, values in means.items()},
        "Upper bound": {"throughput": most * rate, "ack_rate": most},
    }


@pytest.mark.parametrize(("p_on", "p_off"), [(0.3, 0.5), (0.9, 0.8), (0, 0.5), (0.4, 0)])
@pytest.mark.parametrize(("idle", "sensing"), list(itertools.product([False, True], repeat=2)))
def test_small_tasks_against_brute_force(p_on, p_off, idle, sensing):
    for n, k in itertools.product(range(1, 6), range(1, 5)):
        env = make_env(
            "dsa", n_agents=n, n_channels=k, p_on=p_on, p_off=p_off, idle_action=idle, pu_sensing=sensing
        )
        for name, expected in brute_force(env).items():
            assert env.exact_values()[name] == pytest.approx(expected, abs=1e-9), (n, k, name)


def test_after_a_shift_they_describe_the_final_task():
    assert throughputs(shift_step=10, shift_p_off=0.1) == throughputs(p_off=0.1)


def test_simulated_policies_earn_them():
    env = make_env("dsa", n_agents=5, n_channels=4, episode_length=40_000)

    def simulate(key, random_actions, policy):
        def slot(carry, inputs):
            state, was_busy = carry
            seats = np.minimum(np.arange(5), 3)
            scheduled = was_busy.argsort()[seats]
            after, ts = env.step(inputs[0], state, jax.lax.select_n(policy, inputs[1], seats, scheduled))
            return (after, state.busy), (ts.metrics, ts.weights)

        state, _ = env.reset(key)
        chance = jax.vmap(env.draw)(jax.random.split(key, env.episode_length))
        return jax.lax.scan(slot, (state, state.busy), (chance, random_actions))[1]

    actions = np.random.default_rng(0).integers(4, size=(env.episode_length, 5))
    found, weights = jax.jit(jax.vmap(simulate, (None, None, 0)))(jax.random.key(0), actions, np.arange(3))
    for policy, name in enumerate(["Random", "Best fixed assignment", "Upper bound"]):
        for metric, value in env.exact_values()[name].items():
            mean = np.average(
                found[metric][policy], weights=weights[metric][policy] if metric in weights else None
            )
            assert mean == pytest.approx(value, rel=0.015), (name, metric)
