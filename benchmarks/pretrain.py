"""Make the policy that ships with jaxdsa from a finished run directory.

    jaxdsa run method=adhoc steps=5_000_000 n_seeds=1 --out runs/adhoc
    python benchmarks/pretrain.py runs/adhoc

Of several seeds it takes the first, never the best. Further key=value arguments choose among settings.
"""

import shlex
import shutil
import sys
from pathlib import Path

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.policies.load import read_policies, read_trained
from jaxdsa.experiments.policies.select import choose_run
from jaxdsa.experiments.policies.shipped import COMMAND, FOLDER
from jaxdsa.experiments.setting import cell
from jaxdsa.store.checkpoints import save_plain
from jaxdsa.store.meta import Meta, SettingRecord
from jaxdsa.store.outcomes import Outcomes, batch_folder

METHOD, BATCH = "adhoc", "batch-0"


def command(record: SettingRecord, seed: int) -> str:
    """What trains this one run."""
    changes = {"env": record.task_changes, "method": record.method_changes or {}}
    words = [f"{kind}.{name}={cell(v)}" for kind, values in changes.items() for name, v in values.items()]
    words += [f"steps={record.cells.steps:_}", f"seeds={seed}" if seed else "n_seeds=1"]
    return shlex.join(["jaxdsa", "run", f"method={METHOD}", *words])


def ship(source: Path, target: Path, *arguments: str) -> str:
    meta, trained = read_trained(source)
    choice = choose_run(meta, trained, [f"method={METHOD}", f"seed={meta.seeds[0]}", *arguments])
    record, row = choice.record, trained.loc[[choice.run]]
    if record.sources or record.files or record.start_from or record.pbt:
        raise ConfigError("Ship a run that needs no module, file, earlier policy or population.")
    arrays, made_by = read_policies(source, row), command(record, choice.seed)

    shutil.rmtree(target, ignore_errors=True)
    # Plain arrays, which any version of NumPy reads and which name no machine.
    save_plain(batch_folder(target, BATCH) / "policies", arrays.items())
    Outcomes(row.reset_index().assign(batch=BATCH, row=0)).write(batch_folder(target, BATCH))
    plan = {"config": {COMMAND: made_by}, "swept": [], "seeds": [choice.seed]}
    Meta(versions=meta.versions, devices=meta.devices, settings={choice.setting: record}, **plan).write(
        target
    )
    return made_by


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        print(f"{FOLDER / METHOD} now holds: {ship(Path(sys.argv[1]), FOLDER / METHOD, *sys.argv[2:])}")
    except ConfigError as error:
        sys.exit(f"Error: {error}")
