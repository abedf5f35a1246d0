"""Public recordings, which are credited in docs/traces.md and are not part of the project."""

from pathlib import Path

import numpy as np
import pytest

from jaxdsa.traces import convert
from jaxdsa.traces.containers import open_source
from jaxdsa.traces.recording import Request
from jaxdsa.traces.sweeps import find_sweeps, read_sweeps

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
RTL, HACKRF = DATA / "rtl_power_80-1000MHz.csv", DATA / "hackrf_sweep_2300-2500MHz.csv"
MEYER, ANRG = DATA / "tinyos_meyer-heavy.txt", DATA / "anrg_real_data_trace.csv"

pytestmark = [
    pytest.mark.skipif(not DATA.is_dir(), reason="the recordings are not beside the checkout"),
    pytest.mark.usefixtures("undrawn"),
]


def sweeps_of(path):
    with open_source(path, None) as source:
        return read_sweeps(source, find_sweeps(source.head), Request())


def spread(levels):
    return pytest.approx([levels.min(), np.median(levels), levels.max()], abs=0.006)


def test_rtl_power(capsys):
    sweeps = sweeps_of(RTL)
    assert sweeps.levels.shape == (7, 920) and sweeps.band_hz == (80e6, 1000e6)
    assert spread(sweeps.levels) == [-24.38, -23.79, 19.13]
    assert divmod(sweeps.levels.argmax(), 920) == (2, 706)
    assert convert(RTL, threshold=-18).busy.sum(axis=1).tolist() == [158, 161, 158, 149, 155, 165, 163]
    assert "0.17220; channels always busy: 134, always free: 743, changing: 43" in capsys.readouterr().out


def test_hackrf_sweep():
    sweeps = sweeps_of(HACKRF)
    assert sweeps.levels.shape == (1, 2040) and sweeps.band_hz == (2300e6, 2500e6)
    assert spread(sweeps.levels) == [-103.48, -74.61, -50.00]
    assert sweeps.levels[0, 50:52] == pytest.approx([-72.77, -73.86]) and sweeps.levels.argmax() == 518
    busy = convert(HACKRF, threshold=-65).busy
    assert busy.sum() == 61
    assert np.array_equal(convert(HACKRF, threshold=-65, band="2340-2360MHz").busy, busy[:, 408:612])
    for threshold, is_above in ((-62.765, True), (-62.755, False)):  # the mean power is -62.76 dB
        assert convert(HACKRF, threshold=threshold, band="2340-2360MHz", n_channels=1).busy == is_above


def test_meyer_library(capsys):
    busy = convert(MEYER, threshold=-85).busy[:, 0]
    assert (len(busy), busy.sum()) == (196_608, 101_284)
    assert "p_on = 0.14912 (free to busy), p_off = 0.14036" in capsys.readouterr().out
    correlations = [np.corrcoef(busy[:-lag], busy[lag:])[0, 1] for lag in (1, 10, 100)]
    assert correlations == pytest.approx([0.711, 0.430, 0.316], abs=0.001)
    assert convert(MEYER, threshold=-90).busy.sum() == 111_839


def test_anrg_testbed():
    free = ~convert(ANRG, one_means="free").busy
    ones = [240, 6, 1635, 1427, 2787, 153, 9, 1501, 3883, 4506, 2623, 2020, 2513, 2174, 3647, 3772]
    assert free.shape == (5200, 16) and free.sum(axis=0).tolist() == ones
    for channels in ("2,3,4,7,10-13", [f"channel{number}" for number in (2, 3, 4, 7, 10, 11, 12, 13)]):
        free = ~convert(ANRG, one_means="free", channels=channels).busy
        assert free.sum() == 16_680 and free.any(axis=1).mean() == pytest.approx(0.97038, abs=1e-5)


@pytest.mark.parametrize(("path", "low", "high"), [(RTL, -21, -14), (HACKRF, -67, -60), (MEYER, -95, -85)])
def test_the_default_threshold_lies_between_noise_and_signals(path, low, high):
    assert low < convert(path).threshold < high
