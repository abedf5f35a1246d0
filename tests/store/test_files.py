import csv
import io
import os

import pandas as pd
import pytest

from jaxdsa.store import csv_bytes, write_atomic


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomic(tmp_path / "runs.csv", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomic(tmp_path / "runs.csv", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"runs.csv": b"old"}


def test_text_never_becomes_a_formula_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", " @sum", 'a,"b"', None], "score": [-1.5, 0.1, 2.0, None]})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode())))
    assert rows == [["'=name", "score"], ["'=1+1", "-1.5"], ["' @sum", "0.1"], ['a,"b"', "2.0"], ["", ""]]
