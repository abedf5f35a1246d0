"""A row for each channel, and how it is told from a row for each slot."""

import numpy as np
import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.traces import source

rng = np.random.default_rng(2)
BUSY = rng.random((40, 6)) < 0.3
LEVELS = np.round(np.where(BUSY, -50, -92) + rng.normal(size=BUSY.shape), 1)
CARRIERS = np.round(np.where(np.arange(40) % 7 == 2, -50, -92) + rng.normal(size=(6, 40)), 1)  # 6 sweeps
SIX, FORTY = np.arange(6), np.arange(40)


def saved(table, down=None, across=None, corner=""):
    frame = pd.DataFrame(table, down, across).rename_axis(corner)
    return frame.to_csv(index=down is not None, header=across is not None)


FORMS = {
    "Hz": {"down": 868e6 + 1e5 * SIX},
    "Hz that could be dates": {"down": 1_420_000_000 + 1_953 * SIX},
    "falling Hz": {"down": 868e6 - 1e5 * SIX},
    "uneven Hz": {"down": [433.92e6, 868.3e6, 915e6, 2412e6, 2437e6, 5180e6]},
    "names": {"down": [f"ch{n}" for n in SIX]},
    "units": {"down": [f"{2405 + 5 * n} MHz" for n in SIX]},
    "named MHz": {"down": 868 + SIX / 8, "across": FORTY, "corner": "Frequency (MHz)"},
    "named numbers": {"down": 11 + SIX, "across": [f"t{n}" for n in FORTY], "corner": "channel"},
    "times of day": {"down": 868 + SIX / 8, "across": [f"10:00:{n:02}" for n in FORTY]},
    "times alone": {"across": [f"2026-01-02 10:00:{n:02}" for n in FORTY]},
    "Unix times": {"down": list("abcdef"), "across": 1_767_225_600 + FORTY},
    "seconds": {"down": SIX, "across": FORTY / 2},
    "the top row's name": {"down": 868e6 + 1e5 * SIX, "across": 1_767_225_600 + FORTY, "corner": "time"},
    "R": {"down": [f"ch{n}" for n in SIX], "across": [f"V{n + 1}" for n in FORTY]},
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_tell_that_rows_are_channels(read, form):
    for table, options in ((LEVELS, {}), (BUSY.astype(int), {"one_means": "busy"})):
        trace = read(saved(table.T, **FORMS[form]), **options)
        assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0


@pytest.mark.parametrize(
    "labels",
    [
        {"down": 1_767_225_600 + SIX},
        {"down": 1_767_225_600 + 3_600 * SIX},
        {"down": 1_767_225_600_000 + 100_000 * SIX},
        {"down": 46_023.5 + SIX / 1_440},
        {"down": SIX / 10},
        {"down": [f"10:00:{n:02}" for n in SIX]},
        {"down": 868 + SIX / 8, "across": FORTY, "corner": "Time (s)"},
        {"down": 1_767_225_600 + SIX, "across": 2_400 + FORTY, "corner": "freq"},
        {"across": 868e6 + 1e5 * FORTY},
        {"across": [f"ch{n}" for n in FORTY]},
    ],
)
def test_labels_tell_that_rows_are_slots_however_few(read, labels):
    assert np.array_equal(read(saved(LEVELS.T, **labels)).busy, BUSY.T)


@pytest.mark.parametrize(
    ("text", "rows"),
    [(saved(CARRIERS), "slots"), (saved(CARRIERS.T, down=868 + FORTY / 8), "channels")],
    ids=["no labels", "MHz or seconds"],
)
def test_carriers_tell_which_way_time_runs_with_a_note(read, capsys, text, rows):
    assert np.array_equal(read(text).busy, CARRIERS > -70)
    assert f"suggest that rows are {rows}. If not, add --rows" in capsys.readouterr().out


def test_a_few_long_rows_of_flags_are_channels(read, capsys):
    busy = rng.random((70_000, 2)) < 0.3
    text = "\n".join(",".join(row) for row in busy.T.astype(int).astype(str)) + "\n"
    assert np.array_equal(read(text, one_means="busy").busy, busy)
    assert "add --rows slots" in capsys.readouterr().out


@pytest.mark.parametrize("labels", [{}, {"down": SIX, "across": FORTY}, {"down": 868 + SIX / 8}])
def test_where_nothing_tells_the_option_does(read, labels):
    text = saved(LEVELS.T, **labels)
    with pytest.raises(ConfigError, match=r"--rows slots.*--rows channels"):
        read(text)
    assert np.array_equal(read(text, rows="channels").busy, BUSY)
    assert np.array_equal(read(text, rows="slots").busy, BUSY.T)


def test_rows_are_counted_past_the_first_block(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 1_000)
    table = np.tile(LEVELS, (1, 4))
    assert np.array_equal(read(saved(table)).busy, table > -70)
    assert np.array_equal(read(saved(table.T, down=868e6 + 1e5 * np.arange(24))).busy, table > -70)


def test_frequencies_give_edges_bands_and_merging(read):
    text = saved(LEVELS.T, **FORMS["named MHz"])
    assert read(text).edges_hz.mean(axis=1) == pytest.approx(868e6 + 125e3 * SIX, abs=1)
    assert np.array_equal(read(text, band="868.2-868.6MHz").busy, BUSY[:, 2:5])
    assert np.array_equal(read(text, n_channels=3).busy, BUSY.reshape(40, 3, 2).any(axis=2))
    assert np.array_equal(read(text, channels="1-2").busy, BUSY[:, 1:3])
    wide = np.where(np.arange(5_000) % 7, -90, -50)[:, None].repeat(2, axis=1)
    assert read(saved(wide, down=433e6 + 1e3 * np.arange(5_000))).busy.shape == (2, 2_500)


def test_a_column_of_means_is_no_slot(read):
    table = np.column_stack([LEVELS.T, LEVELS.mean(axis=0)])
    text = saved(table, [f"ch{n}" for n in SIX], [*(f"t{n}" for n in FORTY), "Mean"])
    assert np.array_equal(read(text).busy, BUSY)


def test_an_analysers_traces_are_not_taken_for_slots(read):
    text = saved(LEVELS[:2].T, 868e6 + 1e5 * SIX, ["Max hold", "Clear write"], "Frequency")
    with pytest.raises(ConfigError, match="--columns CHANNEL,LEVEL"):
        read(text)
    assert np.array_equal(read(text, columns="frequency,clear write").busy, BUSY[1:2])


@pytest.mark.parametrize("spelling", ["868,{}00,000.00", "868.{}00.000", "868 {}00 000,0", "868,{}00.0"])
def test_frequencies_with_thousands_separators(read, spelling):
    text = pd.DataFrame(LEVELS.T, [spelling.format(n) for n in SIX]).rename_axis("Frequency").to_csv(sep=";")
    trace = read(text)
    assert np.array_equal(trace.busy, BUSY) and trace.names[1] in ("868100000", "868100")


@pytest.mark.parametrize("down", [[0, 1], [868.0, 868.1]])
def test_two_channels_under_times(read, down):
    assert np.array_equal(read(saved(LEVELS.T[:2], down, 1_767_225_600 + FORTY)).busy, BUSY[:, :2])
