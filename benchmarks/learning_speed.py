"""Who learns faster and who ends higher, each tested against the first setting of its task."""

import numpy as np
import pandas as pd
from scipy import stats

from jaxdsa.analysis.statistics import holm
from jaxdsa.analysis.study import Study, studies
from jaxdsa.store import Results

CAPTION = (
    "Area is the mean of the training curve, exploration included, and final the score in evaluation: "
    "mean ± 95% t interval over seeds. Each p is a paired t test against the first row of its task, with "
    "Holm's correction over all tests in this table."
)


def _rows(study: Study, areas: pd.Series) -> list[dict]:
    rows = []
    for condition in study.conditions:
        samples = [
            {"area": areas[each.runs].to_numpy(float), "final": each.sample(study.column)}
            for each in condition.settings
        ]
        for setting, sample in zip(condition.settings, samples, strict=True):
            row = {
                "task": f"{condition.name}: {study.metric}",
                "method": setting.name,
                "seeds": len(setting.seeds),
            }
            for name, scores in sample.items():
                half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)
                differences = scores - samples[0][name]
                row[name] = f"{scores.mean():.3f} ± {half:.3f}"
                row[f"p, {name}"] = (
                    stats.ttest_1samp(differences, 0).pvalue if np.ptp(differences) else np.nan
                )
            rows.append(row)
    return rows


def speed_table(results: Results) -> str:
    areas = results.curves.groupby("run").mean()
    table = pd.DataFrame([row for study in studies(results) for row in _rows(study, areas[study.metric])])
    tested = table[["p, area", "p, final"]].stack().dropna()
    corrected = pd.Series(holm(tested.to_numpy()), tested.index).map("{:.2g}".format).unstack()
    table = table.assign(**{name: corrected.get(name) for name in ("p, area", "p, final")}).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy().astype(str)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{CAPTION}\n"
