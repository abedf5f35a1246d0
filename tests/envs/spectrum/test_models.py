"""Each model against its formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx
from scipy import stats

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from tests.envs.spectrum.play import at_random, correlation, mean, play

NO_PUS = {"p_on": 0}
EVERYTHING = {
    "n_agents": 3,
    "n_channels": 4,
    "episode_length": 30,
    "idle_action": True,
    "p_on": [0.1, 0.2, 0.3, 0.4],
    "mean_gain": [1, 2, 3, 4],
    "correlation": 0.5,
    "user_gain_db": [0, -3, 3],
    "shadowing_db": 4,
    "fading_correlation": 0.9,
    "capture_db": 3,
    "pu_sensing": True,
    "false_alarm": 0.1,
    "miss": 0.1,
    "arrival_rate": 0.4,
    "p_join": 0.3,
    "p_leave": 0.2,
    "switch_cost": 0.2,
    "slot_counter": 3,
    "reward": "fair",
}


def dsa(slots=20_000, **settings):
    return make_env("dsa", **{"n_agents": 1, "n_channels": 1, "episode_length": slots} | settings)


def snr(env, states):
    return np.expm1(states.level.astype(float) * np.log1p(np.mean(env.mean_gain) / env.noise))


@pytest.mark.parametrize(
    ("p_on", "p_off", "n_channels", "expected"),
    [(0.2, 0.2, 2, 0.65), (0.2, 0.2, 3, 0.69379), (0.2, 0.2, 8, 0.71417), (0.3, 0.5, 2, 0.67188)],
)
def test_myopic_sensing(p_on, p_off, n_channels, expected):
    def stay_or_move_on(key, channel, ts):
        channel = (channel + ~ts.extras["ack"][0]) % n_channels
        return channel, channel[None]

    _, ts = play(dsa(n_channels=n_channels, p_on=p_on, p_off=p_off), stay_or_move_on, episodes=16)
    assert mean(ts, "ack_rate") == approx(expected, abs=0.003)


@pytest.mark.parametrize(("p", "group_size"), [(0.75, 1), (0.9, 4), (0.3, 1)])
def test_fixed_pattern_switching(p, group_size):
    def follow(key, memory, ts):
        group, started = memory
        group = (group + (started & (ts.extras["ack"][0] == (p >= 0.5)))) % (16 // group_size)
        return (group, jnp.bool_(True)), group[None] * group_size

    env = dsa(n_channels=16, occupancy="fixed_pattern", p_switch=p, group_size=group_size)
    states, ts = play(env, follow, episodes=4, memory=(0, jnp.bool_(False)))
    assert mean(ts, "ack_rate") == approx(max(p, 1 - p), abs=0.006)
    assert ((~states.busy).sum(axis=-1) == group_size).all()


def test_each_channel_has_its_own_chain_and_gain():
    p_on, p_off, gain = np.array([0.1, 0.3, 0.8]), np.array([0.2, 0.5, 0.6]), [1.0, 10.0, 40.0]
    env = dsa(200, n_agents=4, n_channels=3, p_on=p_on, p_off=p_off, mean_gain=gain)
    states, ts = play(env, at_random(env), episodes=1_000)
    busy = states.busy
    assert busy[:, 0].mean(axis=0) == approx(p_on / (p_on + p_off), abs=0.05)
    assert busy.mean(axis=(0, 1)) == approx(p_on / (p_on + p_off), abs=0.01)
    assert [correlation(busy[:, 2:, k], busy[:, :-2, k]) for k in range(3)] == approx(
        (1 - p_on - p_off) ** 2, abs=0.015
    )
    assert snr(env, states).mean(axis=(0, 1)) == approx(np.divide(gain, 0.1), rel=0.01)

    exact = env.exact_values()
    assert list(exact) == ["Random", "Best fixed assignment"]
    # Channel 0 is the freest but the weakest, so the two spare users spoil it.
    for name, played in zip(exact, (ts, play(env, [1, 2, 0, 0], episodes=1_000)[1]), strict=True):
        assert {metric: mean(played, metric) for metric in exact[name]} == approx(exact[name], rel=0.015)


def test_channels_copy_their_blocks_leader():
    states, _ = play(dsa(n_channels=6, correlation=0.6, block_size=3), [0], episodes=4)
    found = np.corrcoef(states.busy.reshape(-1, 6).T)
    block = np.array([[1, 0.6, 0.6], [0.6, 1, 0.36], [0.6, 0.36, 1]])
    assert found == approx(np.kron(np.eye(2), block), abs=0.015)
    assert states.busy.mean(axis=(0, 1)) == approx(0.375, abs=0.01)


def test_users_have_their_own_gains_and_shadowing_lasts_an_episode():
    env = dsa(50, n_agents=2, n_channels=8, user_gain_db=[0, -10], shadowing_db=8)
    gains = snr(env, play(env, [0, 1], episodes=4_000)[0]).mean(axis=(1, 3)) / 100
    decibels = 10 * np.log10(gains)
    assert decibels.mean(axis=0) == approx([0, -10], abs=0.4) and decibels.std(axis=0) == approx(8, abs=0.25)
    assert abs(correlation(*decibels.T)) < 0.05
    assert np.mean(gains / [1, 0.1]) == approx(5.455, rel=0.2)


def test_a_table_of_gains_gives_each_user_its_own_best_channel():
    env = dsa(n_agents=2, n_channels=2, user_gain_db=[[0, -20], [-20, 0]], **NO_PUS)
    assert mean(play(env, [0, 1])[1], "throughput") == approx(5.884, rel=0.01)
    assert mean(play(env, [1, 0])[1], "throughput") == approx(0.8603, rel=0.02)  # e E1(1) / ln 2


def test_correlated_fading_is_rayleigh_with_the_square_of_rho():
    env = dsa(n_channels=8, fading_correlation=0.64251)
    gains = snr(env, play(env, [0])[0])[0] / 100
    assert correlation(gains[1:], gains[:-1]) == approx(0.64251**2, abs=0.01)
    assert stats.kstest(gains[::20].ravel(), "expon").pvalue > 0.01


@pytest.mark.parametrize(("interferers", "mean_snr"), [(2, 1e9), (1, 10), (0, 10)])
def test_capture(interferers, mean_snr):
    n = interferers + 1
    env = dsa(n_agents=n, capture_db=10 * np.log10(4), mean_gain=mean_snr, noise=1, **NO_PUS)
    states, ts = play(env, [0] * n, episodes=4)
    assert mean(ts, "ack_rate") == approx(np.exp(-4 / mean_snr) / 5**interferers, rel=0.03)
    assert ts.extras["ack"].sum(axis=-1).max() == 1
    own = snr(env, states)[..., 0]
    sinr = own / (1 + own @ (1 - np.eye(n)))
    np.testing.assert_allclose(ts.extras["rate"], ts.extras["ack"] * np.log2(1 + sinr), rtol=1e-4)
    assert mean(ts, "su_collision") == approx((1 - mean(ts, "ack_rate")) * (interferers > 0))


def test_sensing_errs_at_its_rates_for_each_user_apart():
    env = dsa(n_agents=2, n_channels=4, pu_sensing=True, false_alarm=0.1, miss=0.25)
    states, ts = play(env, [0, 1])
    seen, busy = ts.obs[0, :-1, :, -4:].astype(bool), states.busy[0, 1:, None].repeat(2, axis=1)
    assert (seen[~busy].mean(), (~seen[busy]).mean()) == approx((0.1, 0.25), abs=0.006)
    assert abs(correlation(*(seen[:, user][busy[:, 0]] for user in (0, 1)))) < 0.02
    assert (ts.extras["busy"][0, :-1] == seen).all()


def test_a_protocol_that_listens_hits_the_pus_that_it_misses():
    env = dsa(1_000, idle_action=True, pu_sensing=True, miss=0.2)
    result = jaxdsa.train(jax.random.key(0), env, make_method("p_csma", env), 120)
    assert result.evaluation["pu_hit"] == approx(0.2, abs=0.015)


def test_queue_delay_and_littles_law():
    env = dsa(p_on=0.5, p_off=0.5, arrival_rate=0.3, queue_size=60)
    states, ts = play(env, [0], episodes=16)
    assert mean(ts, "delay") == approx((1 - 0.3) / (0.5 - 0.3), rel=0.03)
    assert mean(ts, "queue") == approx(mean(ts, "ack_rate") * mean(ts, "delay"), rel=0.003)
    assert mean(ts, "ack_rate") == approx(0.3, rel=0.01) and mean(ts, "dropped") == 0
    empty = ~states.traffic.waited.any(axis=(-1, -2))
    assert not (ts.metrics["collision"] + ts.metrics["throughput"])[empty].any()


def test_an_overloaded_queue_drops_the_excess_of_poisson_arrivals():
    env = dsa(n_agents=2, n_channels=2, arrival_rate=[2.5, 0], arrivals="poisson", queue_size=5, **NO_PUS)
    states, ts = play(env, [0, 0])
    arrived = np.diff(states.traffic.counts[0, :, 0]).astype(int)
    assert np.bincount(arrived)[:6] / arrived.size == approx(stats.poisson.pmf(range(6), 2.5), abs=0.01)
    assert mean(ts, "dropped") == approx(1 - 1 / 2.5, abs=0.01) and mean(ts, "collision") == 0


@pytest.mark.parametrize("queue_size", [1, 20])
def test_a_starved_users_packets_are_late_until_the_episode_ends_whether_kept_or_dropped(queue_size):
    env = dsa(10, n_agents=2, idle_action=True, arrival_rate=1, queue_size=queue_size, **NO_PUS)
    # Each has nine packets that could be sent. One user's take a slot each, and the other's 9, 8, ..., 1.
    assert mean(play(env, [0, 1])[1], "delay") == approx((9 + 45) / 18)
    assert mean(play(env.replace(delay_over="delivered"), [0, 1])[1], "delay") == 1


def test_long_run_fairness_leaves_out_episodes_without_a_success():
    def fairness(**settings):
        env = dsa(3, n_agents=4, n_channels=2, **settings)
        return jaxdsa.train(jax.random.key(0), env, make_method("tdma", env), 120, 64).evaluation

    # PUs are there for a whole episode or not at all. With one slot free in a turn, each success is alone.
    assert 1 / 4 <= fairness(p_on=9e-6, p_off=1e-6)["jain_long_run"] <= 3 / 4
    assert fairness(p_on=1, p_off=0)["jain_long_run"] == approx(1 / 4)
    assert fairness(mean_gain=1e-15, noise=1e10, **NO_PUS)["jain_long_run"] > 1 / 4


def test_starved_users_show_in_the_delivered_share_before_any_queue_overflows():
    env = dsa(100, n_agents=2, idle_action=True, arrival_rate=0.05, delay_over="delivered", **NO_PUS)
    _, ts = play(env, [0, 1], episodes=500)
    assert (mean(ts, "delay"), mean(ts, "dropped")) == (1, 0) and mean(ts, "delivered") == approx(
        0.5, abs=0.03
    )
    assert "delivered" in env.table_metrics


def test_absent_users_neither_interfere_nor_count():
    env = dsa(n_agents=3, p_join=0.05, p_leave=0.1, **NO_PUS)
    states, ts = play(env, [0, 0, 0], episodes=8)
    here = states.traffic.present
    assert here.mean() == approx(1 / 3, abs=0.01)
    assert here.sum() / (here[:, :-1] & ~here[:, 1:]).sum() == approx(10, rel=0.03)
    assert (ts.extras["ack"] == here & (here.sum(axis=-1, keepdims=True) == 1)).all()
    assert mean(ts, "ack_rate") == approx((2 / 3) ** 2, abs=0.015)
    assert (ts.alive[:, :-1] == here[:, 1:]).all() and not ts.obs[~here].any()
    assert ts.extras["cost"].mean() == 0


def test_a_switch_loses_its_share_of_the_slot():
    env = dsa(n_channels=8, idle_action=True, switch_cost=0.4, **NO_PUS)
    _, ts = play(env, at_random(env))
    assert mean(ts, "switches") == approx(8 / 9 * 7 / 8, abs=0.01)  # idling does not retune
    assert mean(ts, "throughput") == approx(8 / 9 * 5.884 * (1 - 0.4 * 7 / 8), rel=0.01)
    assert mean(play(env, [3])[1], "switches") == 0


def test_the_harm_to_pus_is_not_the_share_of_users_who_meet_one():
    env = make_env("dsa")
    found = jaxdsa.train(
        jax.random.key(0), env, make_method("random", env), 120, eval_episodes=256
    ).evaluation
    assert (found["pu_hit"], found["pu_collision"]) == approx((0.73692, 0.375), abs=0.005)
    assert env.exact_values()["Random"]["pu_hit"] == approx(0.73692, abs=1e-5)


def test_without_pus_none_is_hit_and_without_packets_delay_is_not_measured():
    env = dsa(20, arrival_rate=0, **NO_PUS)
    result = jaxdsa.train(jax.random.key(0), env, make_method("random", env), 120)
    assert result.evaluation["pu_hit"] == result.curve["pu_hit"] == 0 and np.isnan(result.evaluation["delay"])


def test_the_worst_user_and_the_fair_reward():
    env = dsa(30, n_agents=3, n_channels=3, reward="fair", alpha=2, head_start=1, pu_penalty=1)
    states, ts = play(env, at_random(env))
    rate, before = ts.extras["rate"][0], states.totals[0]
    assert ts.metrics["worst_user"][0, -1] == approx(rate.mean(axis=0).min())
    slopes = (before / np.log2(101) + 1) ** -2
    expected = rate * slopes / slopes.mean(axis=1, keepdims=True) - ts.extras["cost"][0]
    np.testing.assert_allclose(ts.reward[0], expected, rtol=1e-4)


def test_all_models_together_keep_the_protocol():
    env = make_env("dsa", **EVERYTHING)
    jaxdsa.check_env(env, episodes=16)
    assert max(values.max() for values in play(env, at_random(env), 16)[1].metrics.values()) < 30
    assert (
        sum(width for width, _ in env.describe_observation()) == env.reset(jax.random.key(0))[1].obs.shape[1]
    )


@pytest.mark.parametrize("name", ["refil", "p_csma"])
def test_methods_that_read_the_tasks_details_run_with_all_models(name):
    env = make_env("dsa", **EVERYTHING)
    result = jaxdsa.train(jax.random.key(0), env, make_method(name, env), 240, eval_episodes=2)
    assert not result.diverged and result.evaluation["throughput"] > 0


def test_their_numbers_batch():
    env = dsa(2_000, n_channels=2, p_on=[0.1, 0.2], arrival_rate=0.1)

    def delivered(rate):
        return jaxdsa.train(
            jax.random.key(0), env.replace(arrival_rate=rate), make_method("greedy", env), 120
        )

    assert jax.vmap(delivered)(jnp.array([0.1, 0.3])).evaluation["ack_rate"] == approx([0.1, 0.3], abs=0.01)


def test_a_bandit_learns_nothing_from_slots_in_which_it_had_nothing_to_send():
    env = dsa(120, n_channels=2, arrival_rate=0.1, **NO_PUS)
    bandit, greedy = (
        jaxdsa.train(jax.random.key(0), env, make_method(name, env), 12_000, 1).policy.memory
        for name in ("selfish_ucb", "greedy")
    )
    assert bandit.pulls.sum() == approx(1_200, rel=0.1) and bandit.means.max() > 0.55 and greedy.max() > 5
    with pytest.raises(ConfigError, match="always be able to send"):
        make_method("sic_mmab", env)


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"reward": "fair", "pu_sensing": True, "miss": 0.1}, "Random, Best fixed assignment, Upper bound"),
        ({"switch_cost": 0.1}, "Best fixed assignment, Upper bound"),
        ({"fading_correlation": 0.9}, "Random, Best fixed assignment"),
        ({"correlation": 0.9}, "Random, Best fixed assignment"),
        ({"correlation": 0.9, "p_on": [0.1] + [0.2] * 7}, ""),
        ({"capture_db": 3}, ""),
        ({"shadowing_db": 3}, ""),
        ({"arrival_rate": 0.3}, ""),
        ({"p_join": 0.1, "p_leave": 0.1}, ""),
        ({"occupancy": "fixed_pattern"}, ""),
    ],
)
def test_a_bound_that_no_longer_holds_is_not_shown(settings, shown):
    assert ", ".join(make_env("dsa", **settings).exact_values()) == shown


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p_on": [0.1, 0.2]}, "lists 2 values.*8 channels"),
        ({"p_on": [0.1] * 7 + [1.5]}, "at most 1"),
        ({"p_on": [0.1, "x"]}, "valid number"),
        ({"p_on": [0.1] * 7 + [0], "p_off": 0}, "both 0"),
        ({"user_gain_db": [1, 2]}, "10 numbers"),
        ({"miss": 0.1}, "pu_sensing=true"),
        ({"block_size": 2}, "needs a correlation"),
        ({"arrival_rate": 1.5}, "poisson"),
        ({"queue_size": 5}, "only with an arrival_rate"),
        ({"p_join": 0.5}, "both p_join and p_leave"),
        ({"occupancy": "fixed_pattern", "p_on": 0.1}, "Markov"),
        ({"occupancy": "fixed_pattern", "group_size": 3}, "must divide"),
        ({"held_out": 0.5}, "only with a trace"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env("dsa", **settings)
