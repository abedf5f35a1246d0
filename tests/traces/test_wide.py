import re

import numpy as np
import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.traces import file, source

BUSY = np.random.default_rng(1).random((30, 3)) < 0.5
LEVELS = np.where(BUSY, -51.37, -91.82)
HEADER = "ch1,ch2,ch3\n"


def lines(table, label=""):
    return "".join(label.format(slot) + ",".join(map(str, row)) + "\n" for slot, row in enumerate(table))


def in_german(text):
    return text.replace(",", ";").replace(".", ",")


FORMS = {
    "bare": lines,
    "header": lambda table: HEADER + lines(table),
    "index": lambda table: "Index," + HEADER + lines(table, "{},"),
    "index, no header": lambda table: lines(table, "{},"),
    "seconds": lambda table: "Time (s)," + HEADER + lines(table, "0.{:03},"),
    "slow clock": lambda table: lines(table, "1767225600,"),
    "date and time": lambda table: lines(table, "02.01.2026,10:00:{:02},"),
    "remarks": lambda table: "site," + HEADER + lines(table, "roof,"),
    "pandas": lambda table: pd.DataFrame(table).to_csv(),
    "pandas, no index": lambda table: pd.DataFrame(table).to_csv(index=False),
    "frequencies": lambda table: "2405,2410,2415\n" + lines(table),
    "time and frequencies": lambda table: "time,2405,2410,2415\n" + lines(table, "10:00:{:02},"),
    "letters": lambda table: "n,t,x\n" + lines(table),
    "german": lambda table: "Messung 3, Dach;;\n;;\n" + in_german(HEADER + lines(table)) + ";;\n;;\n",
    "metadata": lambda table: "Rows:,30\nExported,2026-01-02,\n\n" + HEADER + lines(table),
    "units": lambda table: "t," + HEADER + "s,dBm,dBm,dBm\n" + lines(table, "{},"),
    "dashes for units": lambda table: "t," + HEADER + "s,-,-,-\n" + lines(table, "{},"),
    "empty rows": lambda table: (HEADER + lines(table)).replace("\n", "\n\n  \n,,\n"),
    "margins": lambda table: re.sub(r"(?m)^(.+)$", r",\1,,", HEADER + lines(table)),
    "windows": lambda table: "\ufeff" + lines(table).replace("\n", "\r\n"),
    "old mac": lambda table: lines(table).replace("\n", "\r"),
    "latin-1": lambda table: ("Büro\n" + lines(table)).encode("latin-1"),
    "tabs": lambda table: lines(table).replace(",", "\t").replace(".", ","),
    "spaces": lambda table: "# a b c\n" + lines(table, " ").replace(",", "   "),
    "quotes": lambda table: re.sub(r"[^,\n]+", lambda cell: f'"{in_german(cell[0])}"', lines(table)),
    "wrapped header": lambda table: '"ch\n1",ch2,ch3\n' + lines(table),
    "typographic minus": lambda table: lines(table).replace("-", "−"),
    "no last line end": lambda table: lines(table).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(read, form):
    for table, options in ((LEVELS, {}), (BUSY.astype(int), {"one_means": "busy"})):
        trace = read(FORMS[form](table), **options)
        assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0


@pytest.mark.parametrize("top", ["", "RSSI (dBm)\n", "Lab, day 2\n\nRSSI\n"])
def test_one_column_with_decimal_commas_is_one_channel(read, top):
    text = top + in_german(lines(LEVELS[:, :1])) + "-92\n"
    assert read(text).busy[:, 0].tolist() == [*BUSY[:, 0], False]


def test_what_one_means_is_never_guessed(read):
    text = lines(BUSY.astype(int))
    for options in ({}, {"threshold": 0.5}, {"linear": True}):
        with pytest.raises(ConfigError, match="--one-means busy or --one-means free"):
            read(text, **options)
    assert np.array_equal(read(text, one_means="Free").busy, ~BUSY)
    assert np.array_equal(read(lines(BUSY), one_means="busy").busy, BUSY)


@pytest.mark.parametrize("one_means", ["busy", "free"])
def test_missing_cells_are_busy_whatever_one_means(read, one_means):
    free = int(one_means == "free")
    trace = read(
        f"t,a,b\n1,,\n2,{free},n/a\n3,#N/A,{free}\n4,{free},-\n5,{free},{free}\n", one_means=one_means
    )
    assert trace.busy.tolist() == [[1, 1], [0, 1], [1, 0], [0, 1], [0, 0]] and trace.n_missing == 5


def test_a_dead_channel_keeps_its_place(read):
    trace = read("-90,,-50\n-50,,-90\n")
    assert trace.busy.tolist() == [[0, 1, 1], [1, 1, 0]] and trace.n_missing == 2


@pytest.mark.parametrize("block", [source.BLOCK_CHARACTERS, 16])
def test_the_chain_skips_steps_beside_a_missing_reading(read, capsys, monkeypatch, block):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", block)
    # Each round has the steps 00 00 01 11 10 00 01 and, after the gap, 11.
    read("".join(f"{cell}\n" for cell in "00011001?11?" * 9), one_means="busy")
    printed = capsys.readouterr().out
    assert "p_on = 0.40000" in printed and "p_off = 0.33333" in printed
    assert re.search(r"Missing +18 of 108.*\nOccupancy +0.50000", printed)


@pytest.mark.parametrize(
    ("rows", "last", "is_cut"),
    [
        ("-71.91,-90.25\n", "-71.91,-7", True),
        ("-71.91,-90.25\n", "-71.91,-71.9", True),
        ("-71.91,-90.25\n", "-71.91,-", True),
        ("-71.91,-90.25\n", "-71.91,", True),
        ("-71.91,-90.25\n", "-71.91\n", True),
        ("-71.91,-90.25\n", "\0\0\0\0", True),
        ("-71.91,-90.25\n", "-71.91,nan", False),
        ("-71.91,-90.25\n-71,-90.5\n", "-71.91,-71.9", False),
        ("-98,-102\n", "-98,-10", True),
        ("-98,-102\n", "-98,-98", False),
        ("-98,-102\n", "-98,-9\n", False),
        ("-98\n", "-9", True),
    ],
)
def test_a_cut_last_line_is_dropped_with_a_message(read, capsys, rows, last, is_cut):
    assert len(read(rows * 8 + last).busy) == 8 * rows.count("\n") + (not is_cut)
    assert ("cut off" in capsys.readouterr().out) == is_cut


@pytest.mark.parametrize(
    ("header", "channels"),
    [
        (HEADER, "CH3, ch1"),
        (HEADER, "3,1"),
        (HEADER, [3, "ch1"]),
        ("a,b,c\n", "2,0"),
        ("", "2-2,0"),
        ("11,12,13\n", "13,11"),
    ],
)
def test_channels_are_picked_by_name_or_number(read, header, channels):
    assert np.array_equal(read(header + lines(LEVELS), channels=channels).busy, BUSY[:, [2, 0]])


def test_picking_a_busy_channel_does_not_move_the_threshold(read):
    assert read("-90,-50\n" * 5, channels="1").busy.all()


def test_a_column_of_another_quantity_must_be_left_out(read):
    text = "temperature," + HEADER + lines(LEVELS, "21.5,")
    with pytest.raises(ConfigError, match="'temperature' does not seem to"):
        read(text)
    assert np.array_equal(read(text, channels="ch1,ch2,ch3").busy, BUSY)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no readings"),
        (HEADER, {}, "no readings"),
        ("-90dBm\n-91dBm\n", {}, "'-91dBm' is not a number"),
        ("a,b\n-90,(50)\n-91,(51)\n", {}, "Line 2, field 2"),
        ("a,b\nnan,nan\n1,x\n0,1\n", {"one_means": "busy"}, "Line 3, field 2: 'x'"),
        ("0,1\n1,0\n1,2\n0,0\n", {"one_means": "busy"}, "Line 3, field 2: '2' is neither"),
        ("0,1\n1,0\n1,2\n0,0\n", {}, "table of 0 and 1"),
        ("-90,-90\n-90\n-90,-90\n-90,-90\n", {}, "Line 2 has 1 fields"),
        ("-90,-90\n-90,-90,-90\n-90,-90\n", {}, "Line 2 has 3 fields"),
        ("t,a\n1,-90\n2,-91\nTotal,-181\n", {}, "Line 4.*'Total'"),
        ('-90,-90\n-90,"-90\n' + "-90,-90\n" * 5, {}, "Line 2.*quote is not closed"),
        ("t,a\n1,nan\n2,nan\n", {}, "Every reading is missing"),
        ("1\n2\n3\n4\n", {}, "No column holds"),
        ("0.2,0.1\n0.1,0.7\n", {}, "do not look like dB"),
        ("-90,-50\n".encode("utf-16-le"), {}, "not text in UTF-8"),
        ("-90,-50\n", {"band": "88-108"}, "for sweep files"),
        ("-90,-50\n", {"one_means": "good"}, "busy or free"),
        ("-90,-50\n", {"channels": "0-2"}, "from 0 to 1"),
        ("-90,-50\n", {"channels": "0,0"}, "twice"),
        (HEADER + "-90,-50,-90\n", {"channels": "chh2"}, "Did you mean 'ch2'"),
        pytest.param("-90," * 4_097 + "\n", {"rows": "slots"}, "at most 4,096 channels", id="wide"),
        pytest.param("-90," * 70_000 + "\n", {"rows": "slots"}, "limit is 65,536", id="wider"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, tmp_path, text, options, message):
    with pytest.raises(ConfigError, match=message):
        read(text, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["scan.csv"]


def test_limits_hold_while_reading(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 64)
    monkeypatch.setattr(source, "MAX_LINE_CHARACTERS", 100)
    monkeypatch.setattr(file, "MAX_CELLS", 50)
    with pytest.raises(ConfigError, match="at most 50 cells"):
        read(lines(LEVELS) + "x,x,x\n")
    with pytest.raises(ConfigError, match="longer than 100"):
        read("-90," * 100)


@pytest.mark.parametrize("top", ["", "Level\n"])
def test_positive_levels_with_decimal_commas_are_not_taken_for_two_channels(read, top):
    with pytest.raises(ConfigError, match="two levels, or one with a decimal comma"):
        read(top + "12,5\n40,25\n" * 5)
    assert read("12,5\n40,25\n" * 5, channels="0,1").busy.shape == (10, 2)
    assert read("a,b\n" + "12,5\n40,25\n" * 5).busy.shape == (10, 2)


@pytest.mark.parametrize(
    ("names", "label"),
    [
        ("Sweep,Date,Time,Milliseconds", "{0},3/9/2024,14:15:{0:02},.{1:03}"),
        ("sec,usec", "17{0:08},{1}"),
        ("year,month,day,hour,minute,second", "2026,1,1,0,{1},{0}"),
        ("uptime_ms,lat,lon", "9{0:02}00,37.{1},-122.{1}"),
        ("t (s)", "-{2}.5"),
    ],
)
@pytest.mark.parametrize("header", [HEADER, "0430.000,0430.500,0431.000\n"])
def test_clocks_and_positions_are_no_channels(read, names, label, header):
    rows = [f"{label.format(n, n * 37 % 60, 40 - n)},{lines([row])}" for n, row in enumerate(LEVELS)]
    assert np.array_equal(read(f"{names},{header}" + "".join(rows)).busy, BUSY)


def test_beside_frequencies_a_worded_column_is_left_out(read, capsys):
    assert np.array_equal(read("gain,2405,2410,2415\n" + lines(LEVELS, "-6,")).busy, BUSY)
    assert "left out: gain" in capsys.readouterr().out


@pytest.mark.parametrize(
    "header", ["0,1,2", "1,2,3", "26,11,15", "1,6,11", "2.405,2.41,2.415", "868e6,869e6,870e6", "-5e4,0,5e4"]
)
def test_a_header_of_numbers_is_no_slot(read, header):
    for table, options in ((LEVELS, {}), (BUSY.astype(int), {"one_means": "busy"})):
        assert np.array_equal(read(f"{header}\n{lines(table)}", **options).busy, BUSY)


@pytest.mark.parametrize("header", ["0,1,2", "2405,2410,2415", "868e6,869e6,870e6"])
def test_a_header_of_numbers_is_found_above_positive_levels(read, header):
    assert np.array_equal(read(f"{header}\n{lines(LEVELS + 110)}").busy, BUSY)
    assert np.array_equal(read(f"{header}\n{lines(10 ** (LEVELS / 10))}", linear=True).busy, BUSY)


def test_a_first_line_of_0_1_is_asked_about_unless_its_spelling_tells(read, capsys):
    frame = pd.DataFrame(BUSY[:, :2])
    text = frame.astype(int).to_csv(index=False)
    with pytest.raises(ConfigError, match=r"--header.*--no-header"):
        read(text, one_means="busy")
    assert np.array_equal(read(text, one_means="busy", header=True).busy, frame)
    assert np.array_equal(read(text, one_means="busy", header=False).busy, [[0, 1], *frame.to_numpy()])
    for kind in (bool, float):
        assert np.array_equal(read(frame.astype(kind).to_csv(index=False), one_means="busy").busy, frame)
    assert len(read("0\n1\n0\n", one_means="busy").busy) == 3 and "add --header" in capsys.readouterr().out


def test_frequencies_in_the_header_can_be_cut_and_merged(read):
    text = "2410,2405,2415\n" + lines(LEVELS)
    assert np.array_equal(read(text, band="2404-2411MHz").busy, BUSY[:, [1, 0]])
    assert np.array_equal(read(text, n_channels=1).busy[:, 0], BUSY.any(axis=1))
    assert np.array_equal(read(text, channels="0-1").busy, read(text, channels="2410,2405").busy)


def test_slots_without_any_reading_are_kept_or_skipped(read, capsys):
    gaps = np.arange(30) % 4 == 1
    text = lines(np.where(gaps[:, None], np.nan, LEVELS))
    assert np.array_equal(read(text).missing.all(axis=1), gaps) and "--skip-gaps" in capsys.readouterr().out
    skipped = read(text, skip_gaps=True)
    assert np.array_equal(skipped.busy, BUSY[~gaps]) and skipped.missing is None


def test_a_frequency_that_never_changes_is_a_remark(read):
    assert np.array_equal(read("freq,a,b,c\n" + lines(LEVELS, "868000000,")).busy, BUSY)


def test_a_header_of_offsets_from_0_is_no_clock(read):
    header = ",".join(str(125 * n) for n in range(21))
    assert np.array_equal(read(f"{header}\n{lines(np.tile(LEVELS, 7))}").busy, np.tile(BUSY, 7))
