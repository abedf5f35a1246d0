"""A row for each reading."""

import itertools

import numpy as np
import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.traces import source

rng = np.random.default_rng(3)
BUSY = rng.random((60, 12)) < 0.3
SLOT, CHANNEL = (index.ravel() for index in np.indices(BUSY.shape))
LEVEL = np.round(np.where(BUSY, -50, -92) + rng.normal(size=BUSY.shape), 1).ravel()
NAME = [f"ch{n}" for n in CHANNEL]
HERTZ = 868e6 + 1e5 * CHANNEL
MOMENT = pd.Timestamp("2026-01-31 23:59:30") + pd.to_timedelta(SLOT, "s")

FORMS = {
    "numbers": {"slot": SLOT, "channel": CHANNEL + 11, "rssi": LEVEL},
    "names": {"time": MOMENT, "ch": NAME, "Level (dBm)": LEVEL},
    "Hz": {"timestamp": 1_767_225_600 + SLOT, "freq_hz": HERTZ, "power": LEVEL},
    "MHz": {"t": SLOT / 10, "Frequency [MHz]": HERTZ / 1e6, "x": LEVEL},
    "other words": {"hora": SLOT, "canal": CHANNEL, "nivel": LEVEL},
}
ORDERS = {
    "by time": np.arange(BUSY.size),
    "by channel": np.argsort(CHANNEL, kind="stable"),
    "newest first": np.arange(BUSY.size)[::-1],
    "shuffled": rng.permutation(BUSY.size),
}


def saved(table, rows=slice(None), **options):
    return pd.DataFrame(table).iloc[rows].to_csv(**{"index": False} | options)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("form", FORMS)
def test_columns_and_rows_may_come_in_any_order_with_or_without_a_header(read, form, order):
    for names, header in zip(itertools.permutations(FORMS[form]), itertools.cycle([True, False])):
        trace = read(saved(FORMS[form], ORDERS[order], columns=names, header=header))
        assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0, (names, header)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("n_channels", [2, 12])
def test_flags(read, header, n_channels):
    text = saved({"t": SLOT, "channel": CHANNEL, "x": BUSY.ravel() * 1}, n_channels > CHANNEL, header=header)
    assert np.array_equal(read(text, one_means="free").busy, ~BUSY[:, :n_channels])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "clock",
    [
        {},
        {"time": np.arange(BUSY.size) / 100},
        {"time": 1_767_225_600 + SLOT // 5},
        {"time": 1_767_225_600 + np.arange(BUSY.size) // 29},
        {"time": 1_767_225_600 + np.arange(BUSY.size) // 5},
        {"time": MOMENT.strftime("%H:%M:%S")},
        {"date": MOMENT.strftime("%d/%m/%Y"), "time": MOMENT.strftime("%I:%M:%S %p")},
    ],
    ids=["none", "each reading", "slow", "slow, mid-sweep", "mid-sweep", "midnight", "day first"],
)
def test_any_clock_gives_the_same_slots(read, clock, header):
    for channel in (NAME, HERTZ, CHANNEL + 11):
        trace = read(saved(clock | {"channel": channel, "rssi": LEVEL}, header=header))
        assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0


@pytest.mark.parametrize("order", ["by time", "by channel", "shuffled"])
@pytest.mark.parametrize("form", FORMS)
def test_lost_rows_are_missing_and_shift_nothing(read, monkeypatch, form, order):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 4_000)
    lost = np.random.default_rng(0).random(BUSY.shape) < 0.1
    trace = read(saved(FORMS[form], ORDERS[order][~lost.ravel()[ORDERS[order]]]))
    assert np.array_equal(trace.missing, lost) and np.array_equal(trace.busy, BUSY | lost)


def test_other_columns_are_left_out(read):
    others = {"freq": HERTZ, "site": "roof", "snr": LEVEL + 95, "lqi": rng.integers(50, 110, BUSY.size)}
    assert np.array_equal(read(saved(FORMS["numbers"] | others, index=True)).busy, BUSY)


def test_where_columns_could_be_swapped_the_option_decides(read):
    for text, columns in (
        (saved({"t": SLOT, "ch": CHANNEL, "a": LEVEL - 50, "b": LEVEL}, slice(144)), "t,CH,b"),
        (saved(FORMS["other words"], slice(144), header=False), [1, 2, 3]),
    ):
        with pytest.raises(ConfigError, match="--columns TIME,CHANNEL,LEVEL"):
            read(text)
        assert np.array_equal(read(text, columns=columns, threshold=-70).busy, BUSY[:12])
    with pytest.raises(ConfigError, match="Did you mean 'rssi'"):
        read(saved(FORMS["numbers"]), columns="slot,channel,rsi")


def rtl_power_fftw(hops, linear=False):
    text = ""
    for levels in LEVEL.reshape(BUSY.shape):
        for hop in hops:
            text += "# rtl-power-fftw output\n# Acquisition start: 2026-01-02 10:00:00 UTC\n#\n"
            text += "# frequency [Hz] power spectral density [dB/Hz]\n"
            values = 10 ** (levels / 10) if linear else levels
            text += "".join(f"{1.42e9 + 1_953 * n:.8e} {values[n]:.6g}\n" for n in hop) + "\n"
        text += "\n"
    return text


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("hops", [[range(12)], [range(6), range(6, 12)], [range(8), range(5, 12)]])
def test_rtl_power_fftw(read, hops, linear):
    trace = read(rtl_power_fftw(hops, linear), linear=linear)
    assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0
    assert trace.edges_hz.mean(axis=1) == pytest.approx(1.42e9 + 1_953 * np.arange(12), abs=10)


def test_a_stopped_scan_loses_its_last_sweep(read, capsys):
    assert np.array_equal(read(rtl_power_fftw([range(12)])[:-75]).busy, BUSY[:-1])
    assert "Dropped the last sweep" in capsys.readouterr().out


def test_one_sweep_and_one_channel(read):
    assert np.array_equal(read(saved({"Frequency": HERTZ / 1e6, "dBm": LEVEL}, SLOT == 0)).busy, BUSY[:1])
    assert np.array_equal(read(saved(FORMS["Hz"], CHANNEL == 3)).busy, BUSY[:, 3:4])


def test_a_row_without_its_channel_is_refused(read):
    with pytest.raises(ConfigError, match=r"Line 722, field 2.*no value for channel"):
        read(saved(FORMS["numbers"]) + "60,,-90\n")


def test_a_sweep_may_be_longer_than_the_first_block(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 60)
    assert np.array_equal(read(saved({"f": HERTZ, "p": LEVEL}, SLOT < 5, header=False)).busy, BUSY[:5])


def test_a_channel_that_changes_after_the_first_block_is_not_overlooked(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 500)
    with pytest.raises(ConfigError, match=r"Line 62.*another channel.*--columns"):
        read(saved({"t": SLOT, "ch": NAME, "a": LEVEL, "b": LEVEL}, ORDERS["by channel"]))


def test_few_sweeps_over_many_frequencies_are_not_swapped(read, capsys):
    text = saved({"t": CHANNEL, "f": 868 + SLOT / 8, "p": LEVEL}, ORDERS["by channel"], header=False)
    assert np.array_equal(read(text).busy, BUSY.T) and "add --columns" in capsys.readouterr().out
