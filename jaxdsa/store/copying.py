"""Taking over finished runs from another run directory."""

import hashlib
import shutil
from pathlib import Path

from jaxdsa.store.outcomes import Outcomes, batch_folder, read_batch


def copy_runs(source: Path, target: Path, wanted: set[str]) -> set[str]:
    """Copy those of the `wanted` runs that `source` has finished, with their policies. Returns their ids."""
    copied: set[str] = set()
    for old in sorted(path.parent for path in source.glob("checkpoints/batch-*/policies")):
        if copied == wanted:
            break
        outcomes = read_batch(old)
        scores = outcomes.finished[outcomes.finished["run"].isin(wanted - copied)]
        if not (runs := list(scores["run"])):
            continue
        batch = f"batch-{hashlib.sha256(' '.join([old.name, *runs]).encode()).hexdigest()[:16]}"
        new = batch_folder(target, batch)
        # The policies stay whole, so that each run's `row` holds. The runs count once the scores are there.
        shutil.copytree(old / "policies", new / "policies", dirs_exist_ok=True)
        settings = {run.rpartition("-")[0] for run in runs}
        Outcomes(
            scores.assign(batch=batch),
            outcomes.curves[outcomes.curves["run"].isin(runs)],
            {key: episode for key, episode in outcomes.episodes.items() if key in settings},
        ).write(new)
        copied.update(runs)
    return copied
