"""The logs of TensorBoard and of Weights & Biases. Each notes its last step on disk, for a resume."""

import json
import os
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.runner.live import Logger, Points
from jaxdsa.experiments.runner.schedule import PlannedRun
from jaxdsa.store import write_atomic
from jaxdsa.store.facts import spell


def open_loggers(names: Sequence[str], directory: Path, swept: list[str]) -> list[Logger]:
    """Nothing is written or sent yet. A missing extra is refused."""
    loggers: list[Logger] = []
    for name in names:
        try:
            loggers.append((TensorBoard if name == "tensorboard" else WeightsAndBiases)(directory, swept))
        except ImportError as error:
            raise ConfigError(
                f'--{name} needs its extra ({error}). In the jaxdsa folder, run: pip install ".[{name}]"'
            ) from None
    return loggers


class TensorBoard:
    name = "TensorBoard"

    def __init__(self, directory: Path, swept: list[str]) -> None:
        import tensorboard.compat.proto.event_pb2  # noqa: F401

        self.root, self.swept = directory / "tensorboard" / "live", swept
        self.files: dict[str, Path] = {}

    def last_step(self, run: PlannedRun) -> int:
        return _read_note(self._folder(run) / "logged.json").get("step", 0)

    def write(self, run: PlannedRun, points: Points) -> None:
        from jaxdsa.analysis.exports import event_records

        # Each start has its own file, since a kill may have cut the last record of the one before.
        folder, is_new = self._folder(run), run.id not in self.files
        path = self.files.setdefault(run.id, folder / f"events.out.tfevents.{min(points):010d}.jaxdsa")
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if is_new else "ab") as file:
            file.write(event_records(points, header=is_new, wall_time=time.time()))
        write_atomic(folder / "logged.json", json.dumps({"step": max(points)}).encode())

    def close(self) -> None:
        self.files.clear()

    def _folder(self, run: PlannedRun) -> Path:
        # Imported late: SciPy and Matplotlib would delay every start by seconds.
        from jaxdsa.analysis.text import file_stem

        stem = file_stem(_title(run, self.swept), set())
        return self.root / f"{stem}-{run.setting.id[:7]}" / f"seed-{run.seed}"


class WeightsAndBiases:
    """A W&B run for each run, grouped by setting. W&B's own variables, such as WANDB_MODE, apply."""

    name = "W&B"

    def __init__(self, directory: Path, swept: list[str]) -> None:
        from wandb import Settings, init  # by name, since a folder called wandb imports too

        self.directory, self.swept, self.init = directory, swept, init
        # Only the settings and the curves are sent: no output, code, Git state or facts of the machine.
        self.settings = Settings(
            silent=True,
            console="off",
            save_code=False,
            disable_git=True,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        self.open: dict[str, Any] = {}

    def last_step(self, run: PlannedRun) -> int:
        return _read_note(self._note(run)).get("step", 0)

    def write(self, run: PlannedRun, points: Points) -> None:
        if run.id not in self.open:
            self.open[run.id] = self._begin(run)
        log = self.open[run.id]
        for step, scalars in points.items():
            log.log(scalars, step=step, commit=True)
        write_atomic(self._note(run), json.dumps({"step": max(points), "id": log.id}).encode())

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].finish()

    def _begin(self, run: PlannedRun) -> Any:
        record, title = run.setting.record, _title(run, self.swept)
        groups = {"env": record.env, "method": record.method, "pbt": record.pbt or {}}
        values = {f"{kind}.{name}": value for kind, group in groups.items() for name, value in group.items()}
        earlier = _read_note(self._note(run)).get("id")
        return self.init(
            dir=self.directory,
            project=os.environ.get("WANDB_PROJECT", "jaxdsa"),
            id=earlier or uuid.uuid4().hex,
            resume="allow" if earlier else None,
            reinit="create_new",
            group=title[:128],
            name=f"{title[:110]} seed {run.seed}",
            config=record.cells.model_dump() | values | {"run": run.id, "seed": run.seed},
            settings=self.settings,
        )

    def _note(self, run: PlannedRun) -> Path:
        return self.directory / "wandb" / "logged" / f"{run.id}.json"


def _title(run: PlannedRun, swept: list[str]) -> str:
    cells = run.setting.record.cells.model_dump()
    values = spell({name: cells[name] for name in swept if cells[name] is not None})
    return f"{cells['method_label']} on {cells['env_label']} {values}".strip()


def _read_note(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
