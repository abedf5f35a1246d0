"""The task against a plain version of its rules, fed the same random numbers."""

import math
from collections import namedtuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, make_env
from jaxdsa.envs import blank_time_step

Chance = namedtuple("Chance", "occupancy fading")


def jain(amounts):
    return sum(amounts) ** 2 / (len(amounts) * sum(x * x for x in amounts)) if any(amounts) else 0.0


def plain_episode(env, occupancy, fading, actions):
    """Yield what each step should return. Row 0 of the random numbers belongs to the reset."""
    n, k, a = env.n_agents, env.n_channels, env.n_channels + env.idle_action
    snr = fading.astype(float) * env.mean_gain / env.noise
    levels = np.log(1 + snr) / math.log(1 + env.mean_gain / env.noise)
    busy = [u < env.p_on / (env.p_on + env.p_off) for u in occupancy[0]]
    pasts = [[[0.0] * (a + 2)] * env.history for _ in range(n)]
    totals = [0.0] * n
    for t, joint in enumerate(actions.tolist()):
        rows, one_hots = [], []
        for user, action in enumerate(joint):
            sent = action < k
            pu, collided = sent and busy[action], sent and joint.count(action) > 1
            offered = math.log2(1 + snr[t, action]) if sent and not pu else 0.0
            ack = sent and not pu and not collided
            rows.append((ack, offered * ack, collided, offered, pu))
            totals[user] += offered * ack
            one_hot = [float(action == other) for other in range(a)]
            one_hots += one_hot
            pasts[user] = [*pasts[user][1:], [*one_hot, ack, levels[t, action] if ack else 0.0]]
        ack, rate, collided, offered, pu = np.array(rows, float).T
        metrics = {
            "throughput": sum(rate) / n,
            "collision": sum(collided + pu > 0) / n,
            "su_collision": sum(collided > pu) / n,
            "pu_collision": sum(pu) / n,
            "utilization": sum(ack) / busy.count(False) if False in busy else 0.0,
            "ack_rate": sum(ack) / n,
            "pu_hit": sum(busy[channel] for channel in set(joint) if channel < k) / max(sum(busy), 1e-9),
            "worst_user": min(totals) / (t + 1),
            "jain": jain(rate),
            "jain_long_run": jain(totals) or 1 / n,
        }
        weights = {"pu_hit": sum(busy), "jain_long_run": any(totals)}
        busy = [
            u < (1 - env.p_off if was else env.p_on) for u, was in zip(occupancy[t + 1], busy, strict=True)
        ]
        yield {
            "obs": np.array([[*np.ravel(past), *(busy if env.pu_sensing else [])] for past in pasts]),
            "global_state": np.array([*busy, *levels[t + 1], *one_hots]),
            "action_mask": np.ones((n, a)),
            "alive": np.ones(n),
            "reward": rate - env.pu_penalty * pu,
            "terminated": False,
            "truncated": t + 1 == env.episode_length,
            "metrics": metrics,
            "weights": weights,
            "extras": {
                "ack": ack,
                "cost": pu,
                "rate": rate,
                "collided": collided,
                "offered": offered,
                "busy": np.array(busy),
            },
        }


@jax.jit
def episode(env, key, actions):
    keys = jax.random.split(key, len(actions) + 1)
    state, first = env.reset(keys[0])
    _, steps = jax.lax.scan(lambda state, x: env.step(x[0], state, x[1]), state, (keys[1:], actions))
    occupancy, fading = jax.vmap(env.draw)(keys).uniforms.swapaxes(0, 1)
    return Chance(occupancy, -jnp.log(fading + 2.0**-24)), first, steps


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"p_on": 0},
        {"p_on": 1, "p_off": 0},
        {"p_on": 0.1, "p_off": 0.2, "mean_gain": 3, "noise": 2, "pu_penalty": 1.5},
        {
            "n_agents": 3,
            "n_channels": 2,
            "idle_action": True,
            "pu_sensing": True,
            "pu_penalty": 2,
            "history": 2,
        },
        {"n_agents": 1, "n_channels": 1, "history": 1, "episode_length": 30},
        {"n_agents": 4, "n_channels": 256, "idle_action": True, "episode_length": 7},
    ],
    ids=str,
)
def test_every_slot_follows_the_rules(settings):
    env = make_env("dsa", **settings)
    actions = np.random.default_rng(0).integers(env.n_actions, size=(env.episode_length, env.n_agents))
    actions[1] = env.n_actions - 1
    chance, first, steps = jax.device_get(episode(env, jax.random.key(1, impl="rbg"), actions))

    expected = jax.tree.map(lambda *slots: np.array(slots, float), *plain_episode(env, *chance, actions))
    for (path, found), wanted in zip(
        jax.tree.leaves_with_path(vars(steps)), jax.tree.leaves(expected), strict=True
    ):
        assert found.shape == wanted.shape, path
        np.testing.assert_allclose(found, wanted, atol=2e-5, err_msg=str(path))

    k, busy = env.n_channels, chance.occupancy[0] < env.p_on / (env.p_on + env.p_off)
    assert (first.global_state[:k] == busy).all() and (first.extras["busy"] == busy).all()
    assert not first.global_state[2 * k :].any() and not first.reward.any()
    assert not first.obs[:, : env.history * (env.n_actions + 2)].any()


def test_the_default_sizes_are_the_papers():
    ts = blank_time_step(make_env("dsa"))
    assert (ts.obs.shape, ts.global_state.shape) == ((10, 50), (96,))


def test_pus_and_fading_have_their_laws():
    env = make_env("dsa", n_agents=1, n_channels=4_000, history=1)
    chance, first, steps = jax.device_get(episode(env, jax.random.key(0), np.zeros((50, 1), int)))
    busy = steps.extras["busy"]
    assert first.extras["busy"].mean() == pytest.approx(0.375, abs=0.025)
    assert busy.mean() == pytest.approx(0.375, abs=0.005)
    assert busy[1:][~busy[:-1]].mean() == pytest.approx(0.3, abs=0.005)
    assert (~busy[1:])[busy[:-1]].mean() == pytest.approx(0.5, abs=0.006)
    assert np.log2(1 + 100 * chance.fading).mean() == pytest.approx(5.884, abs=0.015)
    for a, b in [
        (busy[:, 1:], busy[:, :-1]),
        (busy, chance.fading[1:]),
        (chance.fading[1:], chance.fading[:-1]),
    ]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


def test_a_shift_takes_effect_at_its_step():
    env = make_env("dsa", shift_step=100, shift_p_on=0.6)
    seen = [(now.p_on, now.p_off) for now in (env.at_step(jnp.int32(step)) for step in (99, 100))]
    np.testing.assert_allclose(seen, [(0.3, 0.5), (0.6, 0.5)], rtol=1e-6)
    assert "37.5% of the time, then 54.5% from step 100" in env.describe()
    env.check_budget(101)
    with pytest.raises(ConfigError, match="never reached"):
        env.check_budget(100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p_on": 0, "p_off": 0}, "both 0"),
        ({"shift_step": 5, "shift_p_on": 0, "shift_p_off": 0}, "both 0"),
        ({"shift_step": 5}, "together with"),
        ({"shift_p_off": 0.1}, "together with"),
        ({"n_channels": 0}, "at least 1"),
        ({"noise": 0}, "at least 1e-15"),
    ],
)
def test_settings_that_make_no_task_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env("dsa", **settings)
