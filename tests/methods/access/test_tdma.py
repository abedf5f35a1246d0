import pytest

from jaxdsa import make_env
from tests.methods.access.bench import watch


@pytest.mark.parametrize(
    ("n", "k", "idle", "alone_at_once", "throughput"),
    [(10, 8, False, 7, 2.5743), (10, 8, True, 8, 2.9420), (3, 5, False, 3, 3.6775), (2, 1, False, 0, 0)],
)
def test_it_reaches_the_best_assignment_with_equal_turns(n, k, idle, alone_at_once, throughput):
    log = watch("tdma", make_env("dsa", n_agents=n, n_channels=k, idle_action=idle), 6_000)
    alone = log.alone & (log.actions < k)
    assert (alone.sum(axis=2) == alone_at_once).all()
    assert (alone[:, 7 : 7 + n].sum(axis=1) == alone_at_once).all()
    assert set(log.actions[0, :, 0]) == set(range(k + idle))
    assert log.metrics["throughput"].mean() == pytest.approx(throughput, rel=0.015)
