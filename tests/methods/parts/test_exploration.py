import numpy as np
import pytest

from jaxdsa.methods.parts.exploration import Boltzmann, EpsilonGreedy
from jaxdsa.methods.protocol import Clock

Q, ALL, START = np.float32([1, 2, 3]), np.ones(3, bool), Clock(0, 2_000)


def test_exploration_stays_among_the_legal_actions():
    chances = EpsilonGreedy(epsilon_start=0.1).probabilities(np.float32([9, 1, 2]), np.arange(3) > 0, START)
    np.testing.assert_allclose(chances, [0, 0.05, 0.95], rtol=1e-6)


def test_boltzmann_by_hand():
    np.testing.assert_allclose(Boltzmann().probabilities(Q, ALL, START), [0.09, 0.2447, 0.6652], atol=1e-4)
    np.testing.assert_allclose(Boltzmann().probabilities(Q, Q < 3, START), [0.2689, 0.7311, 0], atol=1e-4)


def test_once_deployed_epsilon_is_zero_and_the_temperature_its_last():
    assert EpsilonGreedy(epsilon_end=1.0).probabilities(Q, ALL, None).tolist() == [0, 0, 1]
    cooled = Boltzmann(temperature_start=9.0, temperature_end=1.0)
    np.testing.assert_allclose(cooled.probabilities(Q, ALL, None), [0.09, 0.2447, 0.6652], atol=1e-4)
    assert (EpsilonGreedy.evaluation_mode, Boltzmann.evaluation_mode) == ("greedy", "sampled")


@pytest.mark.parametrize("anneal", [1_000.0, 0.5])
def test_annealing_is_in_steps_or_a_share_of_the_run(anneal):
    found = EpsilonGreedy(anneal=anneal).annealed(1, 0.05, Clock(np.array([0, 500, 1_000, 2_000]), 2_000))
    np.testing.assert_allclose(found, [1, 0.525, 0.05, 0.05], rtol=1e-5)


def test_the_floor_holds_to_the_largest_budget():
    assert EpsilonGreedy(anneal=997.0).annealed(1, 0.05, Clock(np.int32(10**9), 10**9)) == pytest.approx(0.05)


@pytest.mark.parametrize("curve", ["linear", "geometric"])
@pytest.mark.parametrize("coldest", [1e-9, 1e-20, 1e-45])
@pytest.mark.parametrize("size", [1.0, 1e12, 1e30])
def test_a_cold_softmax_is_greedy_among_the_legal_actions_whatever_the_size_of_q(curve, coldest, size):
    rule = Boltzmann(temperature_start=np.float32(0.3), temperature_end=coldest, anneal_curve=curve)
    for clock in (None, Clock(np.int32(1_999), 2_000)):
        chances = rule.probabilities(np.float32([5, -3, -2]) * size, np.arange(3) > 0, clock)
        assert chances.tolist() == [0, 0, 1]
