"""summary.csv: a row for each setting."""

import pandas as pd

from jaxdsa.analysis.study import score_columns, split_settings
from jaxdsa.store import Results

_IDENTITY = ("setting", "env", "method", "env_label", "method_label", "preset", "steps")


def summarise(results: Results) -> pd.DataFrame:
    """Seeds by status, and each metric's mean with its 95% t interval over the seeds that are ok."""
    columns = score_columns(results.runs)
    rows = []
    for setting in split_settings(results):
        row = {key: setting.row[key] for key in (*_IDENTITY, *results.swept)}
        row["seeds_planned"] = setting.statuses.total()
        for status in ("ok", "diverged", "failed", "pending"):
            row[f"seeds_{status}"] = setting.statuses[status]
        if setting.cost_limit:
            row["over_limit"] = setting.over_limit
        if setting.no_better_than_random is not None:
            row["no_better_than_random"] = setting.no_better_than_random
        for column in columns:
            estimate = setting.mean(column)
            row.update(zip((f"{column}_mean", f"{column}_low", f"{column}_high"), estimate, strict=True))
        rows.append(row)
    summary = pd.DataFrame(rows)
    return summary.assign(**{key: summary[key].convert_dtypes() for key in results.swept})
