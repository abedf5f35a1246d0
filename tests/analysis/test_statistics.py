import numpy as np
import pytest
from scipy import stats

from jaxdsa.analysis.statistics import differences, holm, iqm_intervals, mean_intervals

A = np.array([2.51, 2.57, 2.12, 2.55, 2.49, 2.58, 1.40, 2.53, 2.44])
B = np.array([1.93, 2.01, 1.85, 1.99, 1.90, 2.10, 1.70, 1.88, 1.95])


def by_seed(scores, first=0):
    return dict(enumerate(scores, start=first))


def test_mean_interval_is_scipys_and_skips_missing_values():
    gappy = np.where(np.arange(9) < 3, np.nan, B)
    for estimate, sample in zip(mean_intervals(np.stack([A, gappy], axis=1)), [A, B[3:]], strict=True):
        interval = stats.t.interval(0.95, len(sample) - 1, sample.mean(), stats.sem(sample))
        assert estimate == pytest.approx((sample.mean(), *interval), rel=1e-12)


@pytest.mark.parametrize(("sample", "value"), [([2.5], 2.5), ([], np.nan), ([np.nan, 2.5], 2.5)])
def test_one_seed_gives_no_interval(sample, value):
    sample = np.array(sample)
    np.testing.assert_equal(mean_intervals(sample[:, None]), [(value, np.nan, np.nan)])
    np.testing.assert_equal(iqm_intervals([sample]), [(value, np.nan, np.nan)])


def test_iqm_is_scipys_whatever_the_order_and_the_company():
    expected = stats.bootstrap(
        (np.sort(A),),
        lambda x, axis: stats.trim_mean(x, 0.25, axis=axis),
        n_resamples=2000,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    middle = np.sort(A)[2:-2].mean()
    assert iqm_intervals([A])[0] == pytest.approx((middle, *expected), rel=1e-12)
    # So many samples that the resampling is split into batches.
    assert iqm_intervals([B[:4], *[B] * 300, A[::-1]])[-1] == pytest.approx((middle, *expected), rel=1e-12)


@pytest.mark.parametrize("n", [2, 3, 5, 7])
def test_the_iqm_interval_of_a_few_seeds_covers_the_truth(n):
    _, low, high = np.array(iqm_intervals(list(np.random.default_rng(n).normal(size=(400, n))))).T
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.99


def test_shared_seeds_are_paired_by_seed_and_others_get_welch():
    shuffled = dict(reversed(by_seed(B, first=3).items()))
    paired, welch, same_size = differences(
        [(by_seed(A), shuffled), (by_seed(A), by_seed(B[:5], first=50)), (by_seed(B[:6]), by_seed(A[:6]))]
    )
    for result, test, n, a, b, expected in [
        (paired, "paired", (6, 6), A[3:], B[:6], stats.ttest_rel(A[3:], B[:6])),
        (same_size, "paired", (6, 6), B[:6], A[:6], stats.ttest_rel(B[:6], A[:6])),
        (welch, "Welch", (9, 5), A, B[:5], stats.ttest_ind(A, B[:5], equal_var=False)),
    ]:
        assert (result.test, result.n) == (test, n)
        assert result.p == pytest.approx(expected.pvalue, rel=1e-12)
        assert result.estimate == pytest.approx((a.mean() - b.mean(), *expected.confidence_interval()))


@pytest.mark.filterwarnings("error")
def test_no_test_without_spread_or_a_second_seed():
    ones = [1.0, 1.0, 1.0]
    *untested, one_constant = differences(
        [
            (by_seed(ones), by_seed([0.0, 0.0, 0.0])),
            (by_seed(A), by_seed(A + 0.1)),
            (by_seed([1.0]), by_seed(B)),
            ({}, by_seed(B)),
            (by_seed(ones), by_seed(B, first=10)),
        ]
    )
    assert all(result.test == "none" and np.isnan(result.p) for result in untested)
    assert one_constant.p == pytest.approx(stats.ttest_1samp(B, 1.0).pvalue)


def test_holm_steps_down_and_ignores_missing_tests():
    np.testing.assert_allclose(holm([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02])
    np.testing.assert_allclose(holm([0.6, 0.9]), [1, 1])
