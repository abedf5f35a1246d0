"""Taking over finished runs from another run directory."""

import hashlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

from jaxdsa.store.files import folders_in, partial_path, write_atomic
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


def kept_policies(directory: Path, name: str) -> Path:
    """The place of the copy of what `start_from=name` uses. It is a run directory with only those runs."""
    return directory / "inputs" / f"start-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}"


def keep_policies(directory: Path, name: str, source: Path, runs: set[str]) -> None:
    path = kept_policies(directory, name)
    if path.resolve() != source.resolve():
        partial = partial_path(path)
        write_atomic(partial / "meta.json", (source / "meta.json").read_bytes())
        copy_runs(source, partial, runs)
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)


def drop_other_policies(directory: Path, names: Collection[str]) -> None:
    for path in {*folders_in(directory / "inputs", "start-")} - {kept_policies(directory, n) for n in names}:
        shutil.rmtree(path)
