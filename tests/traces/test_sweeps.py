import re

import numpy as np
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.traces import source, sweeps

BUSY = np.random.default_rng(0).random((5, 12)) < 0.4
LEVELS = np.where(BUSY, -51.37, -91.82)


def write(tool, levels=LEVELS):
    """Four rows to a sweep, of 5 MHz each, from 2,400 MHz."""
    lines = []
    for sweep in levels:
        rows = sweep.reshape(4, -1)
        for row in (0, 2, 1, 3) if tool == "hackrf_sweep" else range(4):
            low, point = 2_400_000_000 + 5_000_000 * row, ".0" * (tool == "soapy_power")
            values = [*rows[row], rows[row][-1]] if tool == "rtl_power" else rows[row]
            start = (
                f"2026-01-02, 10:00:00, {low}{point}, {low + 5_000_000}{point}, {5e6 / rows.shape[1]:.2f}, 8"
            )
            lines.append(", ".join([start, *(f"{value:.2f}" for value in values)]) + "\n")
    return "".join(lines)


def without_lines(text, *numbers):
    return "".join(line for number, line in enumerate(text.splitlines(True)) if number not in numbers)


@pytest.mark.parametrize(("tool", "centre"), [("rtl_power", 0), ("soapy_power", 0), ("hackrf_sweep", 0.5)])
def test_each_tool_is_read_without_an_option(read, capsys, tool, centre):
    trace = read(write(tool))
    assert np.array_equal(trace.busy, BUSY)
    assert trace.edges_hz.mean(axis=1) == pytest.approx(2.4e9 + (np.arange(12) + centre) * 5e6 / 3, abs=1)
    printed = capsys.readouterr().out
    assert re.search(r"Sweeps +5\nBins +12 of .*\nBand +2400 to 2420 MHz", printed)
    assert re.search(r"Threshold +-85.8 dB", printed) and trace.threshold == -85.8


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(", ", ";").replace(".", ","),
        lambda text: "Roof, day 2;;\n\n" + text.replace(", ", ";").replace("\n", ";;\n;;;\n"),
        lambda text: "\ufeffdate,time,low,high,step,n,dB\r\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", "\t").replace("2026-01-02", "02/01/2026"),
        lambda text: re.sub(r"(\d+)\.(\d+)", r"\1,\2", re.sub(r"([^, \n]+)", r'"\1"', text)),
        str.rstrip,
    ],
)
def test_a_saved_copy_gives_the_same_trace(read, save):
    assert np.array_equal(read(save(write("hackrf_sweep"))).busy, BUSY)


def test_blocks_may_end_anywhere(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 200)
    assert np.array_equal(read(write("hackrf_sweep")).busy, BUSY)
    with pytest.raises(ConfigError, match="Line 21, field 7: 'x'"):
        read(write("hackrf_sweep") + write("hackrf_sweep").replace(" 8, -", " 8, x, -"))


@pytest.mark.parametrize("tool", ["rtl_power", "hackrf_sweep"])
def test_a_cut_anywhere_in_the_last_line_gives_no_false_reading(read, capsys, tool):
    text = write(tool)
    for lost in range(2, len(text.splitlines()[-1]) + 1):
        busy = read(text[:-lost]).busy
        if tool == "rtl_power" and lost == len(", -91.82\n"):  # only the repeated level is gone
            assert np.array_equal(busy, BUSY)
        else:
            assert np.array_equal(busy, BUSY[:4])
            assert re.search(r"last line \(20\).*\n.*last sweep, which has 3 of 4", capsys.readouterr().out)


@pytest.mark.parametrize("mark", ["nan", "-nan", "inf", "-inf", "-1.#J", "-nan(ind)", "", "-999"])
def test_missing_readings_are_counted_and_busy(read, capsys, mark):
    trace = read(write("hackrf_sweep").replace("-91.82", mark, 3), threshold=-70)
    assert trace.n_missing == 3 and trace.busy.sum() == BUSY.sum() + 3
    assert re.search(rf"Missing +3 of 60 .*\nOccupancy +{BUSY.sum() / 57:.5f}", capsys.readouterr().out)


@pytest.mark.parametrize(("line", "sweep", "first_bin"), [(2, 0, 6), (4, 1, 0), (7, 1, 9)])
def test_a_lost_row_is_missing_and_shifts_nothing(read, line, sweep, first_bin):
    trace = read(without_lines(write("rtl_power"), line))
    expected = BUSY.copy()
    expected[sweep, first_bin : first_bin + 3] = True
    assert np.array_equal(trace.busy, expected) and trace.n_missing == 3


def test_a_cropped_row_keeps_its_first_levels(read):
    assert np.array_equal(read(write("rtl_power").replace("\n", ", 9.00, 9.00\n")).busy, BUSY)


def test_overlapping_rows_are_sorted_by_frequency(read):
    trace = read(
        "d, t, 100000, 104000, 1000, 1, -90, -90, -90, -50\nd, t, 102500, 104500, 1000, 1, -90, -90\n"
    )
    assert trace.busy.tolist() == [[False, False, False, False, True, False]]


@pytest.mark.parametrize("tool", ["rtl_power", "hackrf_sweep"])
def test_band_and_channels(read, tool):
    text, merged = write(tool), BUSY.reshape(5, 4, 3).any(axis=2)
    for band in ("2405-2415MHz", "2405M:2.415G", "2405-2415", "2405e6:2415e6", (2405e6, 2415e6)):
        assert np.array_equal(read(text, band=band).busy, BUSY[:, 3:9])
    assert np.array_equal(read(text, n_channels=4).busy, merged)
    assert np.array_equal(read(text, band="2405-2418", channel_width="5000kHz").busy, merged[:, 1:3])
    picked = read(text, n_channels=4, channels="3,0")
    assert np.array_equal(picked.busy, merged[:, [3, 0]]) and picked.names == ("2417.5 MHz", "2402.5 MHz")


def test_a_channel_is_the_mean_power_and_is_missing_with_any_bin(read):
    levels = np.full((1, 12), -100.0)
    levels[0, [0, 5]] = -60, np.nan  # a third of -60 dB is -64.77, and the mean of the dB would be -86.67
    for threshold, first in ((-64.8, True), (-64.7, False)):
        trace = read(write("hackrf_sweep", levels), n_channels=4, threshold=threshold)
        assert trace.busy.tolist() == [[first, True, False, False]] and trace.n_missing == 1


def test_a_level_equal_to_the_threshold_is_free(read):
    assert not read(write("rtl_power"), threshold=-51.37).busy.any()


def test_too_many_bins_are_merged(read, capsys):
    busy = np.arange(5_000) % 7 == 0
    trace = read(write("soapy_power", np.where(busy, -50.0, -90.0)[None]))
    assert np.array_equal(trace.busy[0], busy.reshape(-1, 2).any(axis=1))
    assert "Merged every 2 bins" in capsys.readouterr().out


def test_linear_power_must_be_declared(read):
    text = write("soapy_power").replace("-51.37", "7.3e-06").replace("-91.82", "6.6e-10")
    for options in ({}, {"threshold": -70}):
        with pytest.raises(ConfigError, match="--linear"):
            read(text, **options)
    assert np.array_equal(read(text, linear=True).busy, BUSY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band": "88-108MHz"}, "covers 2400 to 2420 MHz"),
        ({"band": "2410-2405"}, "lower frequency"),
        ({"band": "FM"}, "Cannot read the band"),
        ({"n_channels": 13}, "has 12 bins"),
        ({"n_channels": 0}, "at least 1"),
        ({"band": "2400-2405", "n_channels": 6}, "wider channels"),
        ({"channel_width": "200"}, "Give its unit"),
        ({"channel_width": "1GHz"}, "makes 0 channels"),
        ({"channel_width": 5e6, "n_channels": 4}, "not both"),
        ({"channels": "4"}, "--n-channels 4"),
        ({"one_means": "busy"}, "sweep file"),
        ({"threshold": float("nan")}, "level in dB"),
    ],
)
def test_bad_options_name_their_cause(read, options, message):
    with pytest.raises(ConfigError, match=message):
        read(write("hackrf_sweep"), **options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d, t, 2400000000, 2405000000, 1666666.67, 8, -90.00", "Line 21 has 1 levels.* 3 bins"),
        ("d, t, 2400000000, 2405000000, 1666666.67, 8" + ", -90" * 7, "Line 21 has 7 levels"),
        ("d, t, 2400000000, 2405000000, 5000000, 8, -90.00", "Line 21 has other bins"),
        ("Tuner error", "Line 21 does not start with"),
    ],
)
def test_a_bad_line_in_the_middle_is_refused(read, line, message):
    with pytest.raises(ConfigError, match=message):
        read(write("hackrf_sweep") + line + "\n" + write("hackrf_sweep"))


def test_the_limit_counts_lost_rows_too(read, monkeypatch):
    monkeypatch.setattr(sweeps, "MAX_CELLS", 59)
    with pytest.raises(ConfigError, match="exceed 59"):
        read(without_lines(write("rtl_power"), 5, 6))


def rtl_power(low, span, n_hops, size, crop):
    """One sweep's rows, with a tone in each, and the tones' frequencies. The FFT has `size` bins."""
    rate, cut = int(span / (1 - crop)), int(size * crop / 2)
    half = int(rate * int(size * (1 - crop)) / size / 2)
    lines, tones = "", []
    for hop in range(n_hops):
        centre, tone = low + hop * span + span // 2, cut + 3 + hop
        levels = ["-50.00" if bin == tone else "-90.00" for bin in range(cut, size - cut)]
        start = f"2026-01-02, 10:00:00, {centre - half}, {centre + half}, {rate / size:.2f}, 8"
        lines += ", ".join([start, *levels, levels[-1]]) + "\n"
        tones.append(centre + (tone - size / 2) * rate / size)
    return lines, tones, rate / size


@pytest.mark.parametrize("crop", [0, 0.1, 0.2, 0.25, 0.5, 0.73])
@pytest.mark.parametrize(
    ("span", "size"), [(700_000, 64), (700_000, 1_024), (700_000, 32_768), (2_000, 4_096)]
)
def test_rtl_powers_bins_are_where_it_measured_them_at_any_step_and_crop(read, span, size, crop):
    lines, tones, step = rtl_power(433_000_000, span, 2, size, crop)
    for tone in tones:
        trace = read(lines * 2, band=(tone - 2.5 * step, tone + 2.5 * step), threshold=-70)
        centres = trace.edges_hz.mean(axis=1)[trace.busy[1]]
        assert centres == pytest.approx([tone], abs=max(step / 20, 1.5))


def test_a_cut_row_of_narrow_bins_is_dropped(read):
    lines = rtl_power(433_000_000, 2_000_000, 1, 32_768, 0)[0]
    assert len(read((lines * 3)[: -len("-90.00, ") * 3 - 1] + "\n").busy) == 2


@pytest.mark.parametrize(("edge", "step"), [(1e6, 1), (1e3, 1), (1e6, 1e3), (1e6, 1e6)])
def test_edges_in_other_units(read, edge, step):
    text = "survey/surveyRMS.csv\n"
    for row, levels in enumerate(LEVELS.reshape(-1, 4)):
        low = 800e6 + 8e6 * (row % 3)
        start = f"2026-1-2, 9:5:{row}, {low / edge:.3f}, {(low + 8e6) / edge:.3f}, {2e6 / step:.1f}, 4"
        text += ", ".join([start, *map(str, levels)]) + "\n"
    trace = read(text)
    assert np.array_equal(trace.busy, BUSY)
    assert trace.edges_hz.mean(axis=1) == pytest.approx(800e6 + 2e6 * np.arange(12), abs=1)


@pytest.mark.parametrize("n_blocks", [2, 3, 10])
def test_several_blocks_at_a_tuning_are_one_sweep_of_their_mean_power(read, monkeypatch, n_blocks):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 500)
    loud, quiet = (write("hackrf_sweep", levels).splitlines(True) for levels in (LEVELS, LEVELS * 0 - 91.82))
    pairs = [loud[n : n + 2] + quiet[n : n + 2] * (n_blocks - 1) for n in range(0, len(loud), 2)]
    text = "".join(line for pair in pairs for line in pair)
    mean = -51.37 - 10 * np.log10(n_blocks)
    trace = read(text, threshold=mean - 0.1)
    assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0
    assert not read(text, threshold=mean + 0.1).busy.any()


def test_comments_between_sweeps_are_skipped(read):
    text = write("rtl_power")
    assert np.array_equal(read(f"{text}# gain 20\n{text}").busy, np.tile(BUSY, (2, 1)))
