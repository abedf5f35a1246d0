"""Learning curves as arrays, a setting at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxdsa.analysis.study import Setting

LEARN = "learn_"  # starts the name of a learner's diagnostic


class Curves:
    """Indexes the table once, since a large experiment has millions of rows."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = table.groupby("run", sort=False).indices
        self._columns = {name: table[name].to_numpy() for name in table if name != "run"}
        self.names = list(self._columns)

    def of(self, setting: Setting, column: str) -> tuple[np.ndarray, np.ndarray] | None:
        """The curves of the runs that are ok, or None if no such curve was recorded."""
        if column not in self._columns or not len(setting.runs):
            return None
        if not all(run in self._rows for run in setting.runs):
            return None
        steps, values = self.of_runs(setting.runs.tolist(), column)
        return (steps, values) if np.isfinite(values).any() else None

    def of_runs(self, runs: Sequence[str], column: str) -> tuple[np.ndarray, np.ndarray]:
        """The steps [points] and the values [runs, points] of runs of one setting."""
        rows = np.stack([self._rows[run] for run in runs])
        return self._columns["steps"][rows[0]], self._columns[column][rows].astype(float)

    def recorded(self, runs: np.ndarray) -> list[str]:
        return [run for run in runs if run in self._rows]

    def diagnostics(self, setting: Setting) -> set[str]:
        """The `learn_*` columns that have a value for this setting. A task's metric may start so too."""
        names = [
            name for name in self.names if name.startswith(LEARN) and f"train_{name}" not in setting.scores
        ]
        runs = self.recorded(setting.runs) + self.recorded(setting.diverged_runs) if names else []
        if not runs:
            return set()
        rows = np.concatenate([self._rows[run] for run in runs])
        return {name for name in names if not np.isnan(self._columns[name][rows]).all()}
