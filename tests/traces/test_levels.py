import numpy as np
import pytest

from jaxdsa.traces.levels import Histogram


@pytest.mark.parametrize("n_averaged", [1, 4, 1_000])
@pytest.mark.parametrize("busy_share", [0, 0.3, 0.8])
@pytest.mark.parametrize("floor", [-100, 15])
def test_the_default_threshold_separates_signals_from_noise(n_averaged, busy_share, floor):
    rng = np.random.default_rng(0)
    busy = rng.random(20_000) < busy_share
    noise = rng.gamma(n_averaged, 1 / n_averaged, busy.shape)
    levels = floor + 10 * np.log10(noise + busy * 10 ** rng.uniform(1.2, 4, busy.shape))
    histogram = Histogram()
    histogram.add(levels)
    assert np.mean((levels > sum(histogram.noise_floor_and_margin())) != busy) < 0.005
