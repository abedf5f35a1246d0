import numpy as np

from jaxdsa.training.metrics import sum_metrics
from jaxdsa.training.rollout import Outcome
from tests.probes import Counter


def means(done):
    metrics = {"return": np.float32([6, 2]), "time": np.float32([3, 1])}
    return sum_metrics(Counter(), Outcome(None, None, np.array(done), metrics, {})).means(metrics)


def test_a_return_counts_only_once_its_episode_has_ended():
    assert means([True, False]) == {"return": 6, "time": 2}


def test_with_no_ended_episode_the_return_is_missing():
    found = means([False, False])
    assert np.isnan(found["return"]) and found["time"] == 2


def test_a_weighted_metric_is_a_ratio_of_sums():
    metrics, weights = {"return": np.zeros(2), "time": np.float32([3, 1])}, {"time": np.float32([1, 3])}
    assert (
        sum_metrics(Counter(), Outcome(None, None, np.ones(2, bool), metrics, weights)).means(metrics)["time"]
        == 1.5
    )
