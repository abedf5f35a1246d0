import errno
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.traces.file import MAX_CHANNELS, VERSION_KEY, Trace, load_trace, save_trace

BUSY = np.array([[True, False], [False, False], [True, True]])


@pytest.fixture
def saved(tmp_path):
    save_trace(tmp_path / "a.npz", Trace(BUSY))
    return tmp_path / "a.npz"


def rewrite(path, **changes):
    with np.load(path) as arrays:
        content = dict(arrays) | changes
    np.savez(path, **content)


def test_a_trace_comes_back_as_it_was_saved(tmp_path):
    edges = np.array([[2_400_000_001.0, 2_400_000_002.5], [2_400_000_002.5, 2_400_000_004.0]])
    save_trace(tmp_path / "a.npz", Trace(BUSY, ("α", "b"), edges, -85.5, 2))
    trace = load_trace(tmp_path / "a.npz")
    assert trace.busy.dtype == bool and np.array_equal(trace.busy, BUSY)
    assert (trace.names, trace.threshold, trace.n_missing) == (("α", "b"), -85.5, 2)
    assert np.array_equal(trace.edges_hz, edges)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_the_description_is_optional_and_numpy_reads_the_file(saved):
    trace = load_trace(saved)
    assert (trace.names, trace.edges_hz, trace.threshold, trace.n_missing) == ((), None, None, 0)
    with np.load(saved) as arrays:
        assert np.array_equal(arrays["busy"], BUSY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({VERSION_KEY: 2}, "version 2.*Upgrade"),
        ({"busy": BUSY.astype(int)}, "bool array"),
        ({"busy": BUSY[0]}, "bool array"),
        ({"busy": BUSY[:0]}, "bool array"),
        ({"busy": np.zeros((1, MAX_CHANNELS + 1), bool)}, "at most 4,096 channels"),
        ({"names": np.array(["a"])}, "2 names"),
        ({"names": np.array([{}, {}])}, "damaged.*allow_pickle"),
        ({"threshold": np.zeros(3)}, "damaged"),
    ],
)
def test_wrong_content_is_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(ConfigError, match=message):
        load_trace(saved)


def test_the_size_is_checked_from_the_header(saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "huge.npz", "w") as new:
        for name in set(old.namelist()) - {"busy.npy"}:
            new.writestr(name, old.read(name))
        with new.open("busy.npy", "w") as member:
            header = {"descr": "|b1", "fortran_order": False, "shape": (10**9, 4_096)}
            np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ConfigError, match="limit of 500,000,000"):
        load_trace(tmp_path / "huge.npz")


def test_a_changed_byte_is_refused_or_harmless(saved):
    whole = saved.read_bytes()
    refused = 0
    for position in range(len(whole)):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            assert np.array_equal(load_trace(saved).busy, BUSY)
        except ConfigError:
            refused += 1
    assert refused > len(whole) / 2


def test_other_files_are_named_for_what_they_are(saved, tmp_path):
    (tmp_path / "my scan.csv").write_text("0,1\n")
    np.savez(tmp_path / "other.npz", busy=BUSY)
    saved.write_bytes(saved.read_bytes()[:200])
    for name, message in {
        "my scan.csv": "jaxdsa trace '.*my scan.csv'",
        "other.npz": "not a trace",
        "absent.npz": "No such file",
        "a.npz": "damaged",
    }.items():
        with pytest.raises(ConfigError, match=message):
            load_trace(tmp_path / name)


def test_loading_imports_nothing_heavy():
    script = "import sys, jaxdsa.traces.file; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "numpy" in modules and not {"jax", "pandas", "pyarrow", "matplotlib"} & set(modules)


def test_where_readings_are_missing_is_kept_and_checked(tmp_path):
    missing = BUSY & [True, False]
    save_trace(tmp_path / "a.npz", Trace(BUSY, missing=missing))
    trace = load_trace(tmp_path / "a.npz")
    assert np.array_equal(trace.missing, missing) and trace.n_missing == 2
    for wrong in (~BUSY, missing[:2], missing * 1):
        with pytest.raises(ConfigError, match="missing must be"):
            Trace(BUSY, missing=wrong)


def test_a_failed_save_names_the_file_and_keeps_the_old_one(saved, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.npz"):
        save_trace(tmp_path / "absent" / "a.npz", Trace(BUSY))

    def fill_the_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*a\.npz"):
        save_trace(saved, Trace(~BUSY))
    assert np.array_equal(load_trace(saved).busy, BUSY) and list(tmp_path.iterdir()) == [saved]
