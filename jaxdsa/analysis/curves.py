"""Learning curves as arrays, a setting at a time."""

import numpy as np
import pandas as pd

from jaxdsa.analysis.study import Setting


class Curves:
    """Indexes the table once, since a large experiment has millions of rows."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = table.groupby("run", sort=False).indices
        self._columns = {name: table[name].to_numpy() for name in table if name != "run"}

    def of(self, setting: Setting, metric: str) -> tuple[np.ndarray, np.ndarray] | None:
        """The steps [points] and the values [seeds, points], or None if no such curve was recorded."""
        if metric not in self._columns or not len(setting.runs):
            return None
        if not all(run in self._rows for run in setting.runs):
            return None
        rows = np.stack([self._rows[run] for run in setting.runs])
        values = self._columns[metric][rows].astype(float)
        return (self._columns["steps"][rows[0]], values) if np.isfinite(values).any() else None
