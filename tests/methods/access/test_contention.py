import numpy as np
import pytest

from jaxdsa import make_env
from tests.methods.access.bench import watch


@pytest.mark.parametrize("name", ["s_aloha", "p_csma"])
def test_without_an_idle_action_it_is_random(name):
    log = watch(name, make_env("dsa"), 5_000, preset="paper")
    assert log.metrics["throughput"].mean() == pytest.approx(1.1057, rel=0.015)
    assert log.metrics["pu_collision"].mean() == pytest.approx(0.375, abs=0.005)
    assert (log.actions[:, 1:] == log.actions[:, :-1]).mean() == pytest.approx(1 / 8, abs=0.005)


@pytest.mark.parametrize(
    ("n", "p_send", "successes"), [(2, None, 0.5), (10, None, 0.38742), (10, 0.3, 0.12106)]
)
def test_the_aloha_value(n, p_send, successes):
    env = make_env("dsa", n_agents=n, n_channels=1, p_on=0, idle_action=True)
    log = watch("s_aloha", env, 20_000, p_send=p_send)
    measured = (log.reward > 0).sum(-1).mean()
    print(f"{n} users, {p_send=}: {measured:.4f} successes a slot")
    assert measured == pytest.approx(successes, abs=0.006)


def test_each_failure_halves_the_sending_and_an_ack_restores_it():
    env = make_env("dsa", n_agents=3, n_channels=2, idle_action=True)
    log = watch("s_aloha", env, 5_000, p_send=1, backoff=2)
    sent, acked = log.actions < 2, log.reward > 0
    failures = np.zeros(sent.shape, int)
    for t in range(1, 5_000):
        failures[:, t] = np.where(acked[:, t - 1], 0, failures[:, t - 1] + sent[:, t - 1])
    shares = [sent[failures == count].mean() for count in range(4)]
    assert shares == pytest.approx([1, 0.5, 0.25, 0.25], abs=0.015)


def test_carrier_sense_spares_the_pu_and_costs_no_throughput():
    log = watch("p_csma", make_env("dsa", idle_action=True), 5_000)
    assert log.metrics["pu_collision"].max() == 0
    assert log.metrics["throughput"].mean() == pytest.approx(0.8 * 0.9**9 * 0.625 * 5.884, rel=0.015)
