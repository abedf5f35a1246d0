import pandas as pd

from jaxdsa.store.outcomes import Outcomes, batch_folder, read_outcomes


def outcomes(batch, scored, status="ok", with_curves=None):
    scores = pd.DataFrame({"run": list(scored), "status": status, "version": "1", "batch": batch, "row": 0})
    return Outcomes(scores, pd.DataFrame({"run": list(with_curves or scored), "steps": 120}))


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


def test_a_damaged_merger_is_rebuilt_from_the_batches(tmp_path):
    for folder in (tmp_path, batch_folder(tmp_path, "batch-1")):
        outcomes("batch-1", "ab").write(folder)
    (tmp_path / "curves.parquet").write_bytes(b"PAR1")
    assert list(read_outcomes(tmp_path).curves["run"]) == ["a", "b"]
