"""Each layout, in each kind of file."""

import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from jaxdsa.errors import ConfigError
from jaxdsa.traces import arrays, convert

pytestmark = pytest.mark.usefixtures("undrawn")

BUSY = np.random.default_rng(5).random((20, 4)) < 0.4
LEVELS = np.where(BUSY, -51.37, -91.82)
TIMES, HERTZ = 1_767_225_600 + np.arange(20), 868e6 + 1e5 * np.arange(4)
FRAMED = np.block([[np.zeros((1, 1)), HERTZ], [TIMES[:, None], LEVELS]])
LAYOUTS = {
    "wide": LEVELS,
    "framed": FRAMED,
    "framed, transposed": FRAMED.T,
    "transposed": np.column_stack([HERTZ, LEVELS.T]),
    "long": np.column_stack([TIMES.repeat(4), np.tile(HERTZ, 20), LEVELS.ravel()]),
    "sweeps": np.column_stack([TIMES, TIMES, np.tile([868e6, 868.4e6, 1e5, 8], (20, 1)), LEVELS]),
}


def text(table):
    return pd.DataFrame(table).to_csv(index=False, header=False)


SAVERS = {
    "a.csv.gz": lambda path, table: path.write_bytes(gzip.compress(text(table).encode())),
    "a.csv.bz2": lambda path, table: path.write_bytes(bz2.compress(text(table).encode())),
    "a.XZ": lambda path, table: path.write_bytes(lzma.compress(text(table).encode("utf-16"))),
    "a.txt": lambda path, table: path.write_text(text(table).replace(",", "\t"), "utf-16"),
    "a.npy": np.save,
    "a.mat": lambda path, table: savemat(path, {"scan": table, "gain": 20, "site": "roof"}),
    "a.xlsx": lambda path, table: pd.DataFrame(table).to_excel(path, index=False, header=False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", SAVERS)
def test_every_layout_in_every_kind_of_file(monkeypatch, name, layout):
    monkeypatch.setattr(arrays, "_BLOCK_CELLS", 100)
    SAVERS[name](Path(name), LAYOUTS[layout])
    assert np.array_equal(convert(name).busy, BUSY) and Path("a.npz").exists()


@pytest.mark.parametrize("kind", [bool, np.uint8, ">i4", np.float16, np.float32])
def test_an_array_of_flags_has_no_header(kind):
    flags = np.array([[0, 1], *BUSY[:, :2]])
    np.save("a.npy", flags.astype(kind))
    assert np.array_equal(convert("a.npy", one_means="busy").busy, flags)


@pytest.mark.parametrize(
    "variables",
    [
        {"p": LEVELS.T, "freq": HERTZ, "t": TIMES},
        {"p": LEVELS.T, "time": TIMES},
        {"scan": {"p": LEVELS.T, "f": HERTZ}},
        {"rssi": LEVELS.ravel(), "channel": np.tile(np.arange(4), 20), "time": TIMES.repeat(4)},
        {f"ch{n}": LEVELS[:, n] for n in range(4)},
    ],
)
def test_named_variables_tell_the_axes(variables):
    savemat("a.mat", variables)
    assert np.array_equal(convert("a.mat").busy, BUSY)


def test_one_of_several_sheets_or_variables_must_be_picked():
    tables = {"mon": LEVELS[::-1], "tue": LEVELS}
    savemat("a.mat", tables)
    np.savez("a.npz", **tables)
    with pd.ExcelWriter("a.xlsx") as book:
        for name, table in ({"notes": [["Site", "roof"], ["Gain", 20]]} | tables).items():
            pd.DataFrame(table).to_excel(book, sheet_name=name, index=False, header=False)
    for name in ("a.mat", "a.npz", "a.xlsx"):
        with pytest.raises(ConfigError, match=r": mon, tue\. Pick one with --table"):
            convert(name, out="b")
        assert np.array_equal(convert(name, table="tue", out="b").busy, BUSY)


def test_a_sheet_with_a_title_dates_and_empty_cells():
    frame = pd.DataFrame(LEVELS, pd.date_range("2026-01-02", periods=20, freq="s"), HERTZ / 1e6)
    frame.iloc[3, 3] = np.nan
    with pd.ExcelWriter("a.xlsx") as book:
        frame.to_excel(book, startrow=2, startcol=1)
        book.sheets["Sheet1"]["A1"] = "Roof; day 2"
    trace = convert("a.xlsx")
    assert np.array_equal(trace.missing, frame.isna()) and np.array_equal(trace.busy, BUSY | trace.missing)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 4, 5)), r"shape \(3, 4, 5\)"),
        (LEVELS + 1j, "IQ samples"),
        (np.array([{}, {}]), "no .npy file of numbers"),
        (np.zeros((0, 4)), "no readings"),
    ],
)
def test_an_array_that_is_no_table_is_refused(array, message):
    np.save("a.npy", array)
    with pytest.raises(ConfigError, match=message):
        convert("a.npy")


@pytest.mark.parametrize("name", sorted(SAVERS.keys() - {"a.txt"}))
def test_a_cut_or_misnamed_file_is_refused(name):
    path = Path(name)
    SAVERS[name](path, LEVELS)
    whole = path.read_bytes()
    for content in (b"", whole[:5], whole[: len(whole) // 2], text(LEVELS).encode()):
        path.write_bytes(content)
        with pytest.raises(ConfigError, match=r"damaged|Cannot read|no readings"):
            convert(name)
