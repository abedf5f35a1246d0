from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.store.outcomes import Outcomes, batch_folder, read_outcomes


def outcomes(batch, scored, status="ok", with_curves=None):
    scores = pd.DataFrame({"run": list(scored), "status": status, "version": "1", "batch": batch, "row": 0})
    curves = pd.DataFrame({"run": list(with_curves or scored), "steps": 120})
    return Outcomes(scores, curves, {run: {"actions": np.arange(3)} for run in scored})


FILES = ["scores.parquet", "curves.parquet", "episodes.npz"]
LOSSES = [
    Path.unlink,
    lambda path: path.write_bytes(path.read_bytes()[:-9]),
    lambda path: path.write_text(""),
]


def test_batches_saved_after_the_last_merger_count_once(tmp_path):
    # The merger was killed after it wrote the curves of b, and before it wrote the score.
    outcomes("batch-1", "a", with_curves="ab").write(tmp_path)
    outcomes("batch-1", "a").write(batch_folder(tmp_path, "batch-1"))
    outcomes("batch-2", "b").write(batch_folder(tmp_path, "batch-2"))
    found = read_outcomes(tmp_path)
    assert list(found.scores["run"]) == list(found.curves["run"]) == ["a", "b"]


def test_a_run_that_failed_and_then_finished_is_finished(tmp_path):
    outcomes("batch-1", "a", "failed").write(tmp_path)
    outcomes("batch-1", "a").write(batch_folder(tmp_path, "batch-1"))
    assert list(read_outcomes(tmp_path).scores["status"]) == ["ok"]


@pytest.mark.parametrize("lose", LOSSES)
@pytest.mark.parametrize("names", [*([name] for name in FILES), FILES])
def test_a_lost_merger_is_rebuilt_from_the_batches(tmp_path, names, lose):
    for folder in (tmp_path, batch_folder(tmp_path, "batch-1")):
        outcomes("batch-1", "ab").write(folder)
    (tmp_path / "runs.csv").touch()
    for name in names:
        lose(tmp_path / name)
    found = read_outcomes(tmp_path)
    assert list(found.scores["run"]) == list(found.curves["run"]) == list(found.episodes) == ["a", "b"]


@pytest.mark.parametrize("lose", LOSSES)
@pytest.mark.parametrize("name", FILES)
def test_without_its_batch_a_score_stays_or_the_error_names_the_file(tmp_path, name, lose):
    outcomes("batch-1", "ab").write(tmp_path)
    outcomes("batch-2", "b").write(batch_folder(tmp_path, "batch-2"))
    (tmp_path / "runs.csv").touch()
    lose(tmp_path / name)
    if lose is Path.unlink and name != "scores.parquet":
        with pytest.warns(UserWarning, match=name):
            assert set(read_outcomes(tmp_path).finished["run"]) == {"a", "b"}
    else:
        with pytest.raises(ConfigError, match=name):
            read_outcomes(tmp_path)


def test_a_folder_that_lost_every_result_is_no_new_folder(tmp_path):
    assert read_outcomes(tmp_path).scores.empty
    (tmp_path / "runs.csv").touch()
    with pytest.raises(ConfigError, match=r"scores\.parquet is missing"):
        read_outcomes(tmp_path)


def test_a_damaged_batch_is_named_and_one_cut_short_by_a_kill_is_not(tmp_path):
    for batch in ("batch-1", "batch-2"):
        outcomes(batch, "a").write(batch_folder(tmp_path, batch))
    (batch_folder(tmp_path, "batch-1") / "scores.parquet").unlink()
    (batch_folder(tmp_path, "batch-2") / "episodes.npz").write_text("?")
    with pytest.warns(UserWarning, match="batch-2.*damaged") as caught:
        assert read_outcomes(tmp_path).scores.empty
    assert len(caught) == 1


def test_a_file_that_cannot_be_opened_is_not_taken_for_damaged(tmp_path, monkeypatch):
    def denied(path):
        raise PermissionError(13, "Permission denied", str(path))

    outcomes("batch-1", "a").write(batch_folder(tmp_path, "batch-1"))
    monkeypatch.setattr(Path, "read_bytes", denied)
    with pytest.raises(PermissionError):
        read_outcomes(tmp_path)
