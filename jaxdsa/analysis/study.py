"""Results arranged for reading: a study per kind of task, its conditions, and each condition's settings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxdsa.analysis.random_score import RandomScore, random_score
from jaxdsa.analysis.statistics import Estimate, mean_intervals
from jaxdsa.errors import unknown
from jaxdsa.store import Results

PHASES = {"eval": "evaluation", "train": "training"}
# A few episodes measure one policy's cost only roughly, so it may exceed its limit by this share.
COST_NOISE = 0.1


def names_the_task(key: str) -> bool:
    """Whether a swept key changes what is asked of a method, rather than the method."""
    return key.startswith("env.") or key in ("steps", "eval_episodes", "eval_points")


def show_value(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def show_name(label: str, values: Mapping[str, Any]) -> str:
    """A label with its swept values: "vdn lr=0.001"."""
    pairs = (f"{short_key(key)}={show_value(value)}" for key, value in values.items())
    return " ".join([label, *pairs]).strip()


def short_key(key: str) -> str:
    return key.removeprefix("env.").removeprefix("method.")


def group_by(items: Iterable[Any], key: Any) -> dict[Any, list[Any]]:
    """Groups in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def score_columns(runs: pd.DataFrame) -> list[str]:
    """The `eval_*` columns, then the `train_*` ones. A swept `eval_episodes` is not a score."""
    columns = [column for column in runs.columns if column != "eval_episodes"]
    return [column for phase in PHASES for column in columns if column.startswith(f"{phase}_")]


@dataclass(frozen=True, eq=False)
class Setting:
    """The runs that differ only in seed. `seeds`, `runs` and `scores` hold those that are ok, by seed."""

    id: str
    row: Mapping[str, Any]  # what its rows of runs.csv have in common
    info: Mapping[str, Any]  # its entry in Results.settings
    task_values: Mapping[str, Any]
    method_values: Mapping[str, Any]
    statuses: Counter[str]
    versions: set[str]
    seeds: np.ndarray
    runs: np.ndarray
    diverged_runs: np.ndarray
    scores: Mapping[str, np.ndarray]
    random: RandomScore | None = None

    @property
    def label(self) -> str:
        return str(self.row["method_label"])

    @cached_property
    def name(self) -> str:
        return show_name(self.label, self.method_values)

    @property
    def cost_limit(self) -> float | None:
        return self.info["method"].get("cost_limit")

    @cached_property
    def over_limit(self) -> bool:
        """Whether the deployed policies break their cost limit: on average, or one of them clearly."""
        costs = list(self.by_seed(f"eval_{self.info['cost_metric']}").values()) if self.cost_limit else []
        if not costs or not self.cost_limit:
            return False
        # Scores have seven digits, and a cost that is exactly at its limit keeps it.
        return max(fmean(costs), max(costs) / (1 + COST_NOISE)) > self.cost_limit * (1 + 1e-6)

    @property
    def is_random(self) -> bool:
        return self.row["method"] == "random" and not self.info["method"].get("avoid_pus")

    @property
    def main_scores(self) -> np.ndarray:
        """Of the task's main metric, in evaluation."""
        sample = self.sample(f"eval_{self.info['main_metric']}")
        return sample[np.isfinite(sample)]

    @cached_property
    def no_better_than_random(self) -> bool | None:
        """None where there is nothing to compare, as under a cost limit that Random does not keep."""
        if self.random is None or self.is_random or not len(self.main_scores):
            return None
        if self.cost_limit and not self.random.cost <= self.cost_limit:
            return None
        return self.random.is_unbeaten_by(self.main_scores)

    @property
    def needs_random_play(self) -> bool:
        """Whether the verdict above waits for random play to be measured on its task."""
        if self.is_random or self.info.get("random_play") or not len(self.main_scores):
            return False
        return self.random is None or not self.random.decides(self.main_scores)

    def marked(self, name: str) -> str:
        return f"{name} (over limit)" if self.over_limit else name

    def exact(self, phase: str) -> Mapping[str, Mapping[str, float]]:
        """The task's exact values, which say nothing of training if evaluation is held out."""
        return {} if phase == "train" and self.info["held_out"] else self.info["exact"]

    @cached_property
    def task(self) -> str:
        return show_name(str(self.row["env_label"]), self.task_values)

    @property
    def values(self) -> dict[str, Any]:
        return {**self.task_values, **self.method_values}

    @cached_property
    def _means(self) -> dict[str, Estimate]:
        table = np.array(list(self.scores.values()), ndmin=2).T
        return dict(zip(self.scores, mean_intervals(table), strict=False))

    def mean(self, column: str) -> Estimate:
        return self._means.get(column, Estimate())

    def by_seed(self, column: str) -> dict[int, float]:
        """The scores that were measured."""
        pairs = zip(self.seeds.tolist(), self.sample(column).tolist(), strict=True)
        return {seed: score for seed, score in pairs if math.isfinite(score)}

    def sample(self, column: str) -> np.ndarray:
        """One score for each of `seeds`; NaN where it was not measured."""
        return self.scores[column] if column in self.scores else np.full(len(self.seeds), np.nan)

    def only(self, keep: np.ndarray) -> Self:
        scores = {column: sample[keep] for column, sample in self.scores.items()}
        part = replace(self, seeds=self.seeds[keep], runs=self.runs[keep], scores=scores)
        # A mark is the whole setting's.
        vars(part).update(over_limit=self.over_limit, no_better_than_random=self.no_better_than_random)
        return part


@dataclass(frozen=True)
class Condition:
    """One task at one budget. Methods are compared within a condition, never across two."""

    name: str
    settings: list[Setting]

    def exact(self, phase: str) -> Mapping[str, Mapping[str, float]]:
        return self.settings[0].exact(phase)

    def exact_values(self, phase: str, metric: str) -> dict[str, float]:
        return {name: values[metric] for name, values in self.exact(phase).items() if metric in values}


@dataclass(frozen=True, eq=False)
class Study:
    """All conditions of one kind of task, which share their metrics, and the metric that is reported."""

    env: str
    conditions: list[Condition]
    phase: str
    metric: str

    @property
    def settings(self) -> list[Setting]:
        return [setting for condition in self.conditions for setting in condition.settings]

    @cached_property
    def info(self) -> Mapping[str, Any]:
        """What the task declares of its metrics. One folder may know of metrics that another lacks."""
        infos = [setting.info for setting in self.settings]
        return {
            "main_metric": infos[0]["main_metric"],
            "table_metrics": list(dict.fromkeys(name for info in infos for name in info["table_metrics"])),
            "lower_is_better": {name for info in infos for name in info["lower_is_better"]},
            "units": {name: unit for info in infos for name, unit in info["units"].items()},
            "prices": {name: prices for info in infos for name, prices in info["prices"].items()},
        }

    @property
    def column(self) -> str:
        return f"{self.phase}_{self.metric}"

    @property
    def sign(self) -> int:
        return self.sign_of(self.metric)

    def sign_of(self, metric: str) -> int:
        """Scores times this are better when higher."""
        return -1 if metric in self.info["lower_is_better"] else 1

    @cached_property
    def prices(self) -> list[str]:
        """The metrics that suffer if the reported one is won by doing less."""
        declared = self.info["prices"].get(self.metric, [])
        return [name for name in declared if name in self.measured(self.phase)]

    @cached_property
    def headline(self) -> list[str]:
        """The task's table metrics, with the reported one and its prices."""
        usual = self.info["table_metrics"]
        first = [] if self.metric in usual and not self.prices else [self.metric, *self.prices]
        return list(dict.fromkeys([*first, *usual]))

    @cached_property
    def companions(self) -> list[str]:
        """What must stand beside the reported metric: its prices, a limited cost, fairness."""
        fairness = ["jain_long_run"] * (self.metric == "throughput" and "jain_long_run" in self.headline)
        costs = [setting.info["cost_metric"] for setting in self.settings if setting.cost_limit]
        names = dict.fromkeys([*fairness, *self.prices, *costs])
        return [name for name in names if name and name != self.metric]

    def measured(self, phase: str) -> list[str]:
        columns = dict.fromkeys(column for setting in self.settings for column in setting.scores)
        return [column.removeprefix(f"{phase}_") for column in columns if column.startswith(f"{phase}_")]

    def with_unit(self, metric: str) -> str:
        unit = self.info["units"].get(metric)
        return f"{metric} ({unit})" if unit else metric


def split_settings(results: Results) -> list[Setting]:
    """Every setting, in the order of the plan."""
    # An empty cell makes floats of a column of integers.
    runs = results.runs.assign(**{key: results.runs[key].convert_dtypes() for key in results.swept})
    scores = {column: runs[column].to_numpy(float, na_value=np.nan) for column in score_columns(runs)}
    seeds, ids, statuses, versions = (runs[name].to_numpy() for name in ("seed", "run", "status", "version"))
    positions = runs.groupby("setting", sort=False).indices
    settings = []
    for row in runs.drop_duplicates("setting").drop(columns=list(scores)).to_dict("records"):
        planned = positions[row["setting"]]
        ok = planned[statuses[planned] == "ok"]
        ok = ok[np.argsort(seeds[ok])]
        values = {key: row[key] for key in results.swept if not pd.isna(row[key]) and row[key] != ""}
        settings.append(
            Setting(
                id=row["setting"],
                row=row,
                info=results.settings[row["setting"]],
                task_values={key: value for key, value in values.items() if names_the_task(key)},
                method_values={key: value for key, value in values.items() if not names_the_task(key)},
                statuses=Counter(statuses[planned]),
                versions=set(versions[ok]),
                seeds=seeds[ok],
                runs=ids[ok],
                diverged_runs=ids[planned[statuses[planned] == "diverged"]],
                scores={name: all_[ok] for name, all_ in scores.items() if np.isfinite(all_[ok]).any()},
            )
        )
    return _with_random_scores(settings)


def _with_random_scores(settings: list[Setting]) -> list[Setting]:
    """What one setting of a task knows of Random holds for all, also for those from another folder."""
    known = {}
    for task, group in group_by(settings, lambda s: (s.row["env"], s.task)).items():
        info = next((s.info for s in group if s.info.get("random_play")), group[0].info)
        seeds, cost = np.empty(0), math.nan
        if ran := next((s for s in group if s.is_random and len(s.main_scores)), None):
            seeds, cost = ran.main_scores, ran.mean(f"eval_{info['cost_metric']}").value
        known[task] = random_score(info, seeds, cost)
    return [replace(s, random=known[s.row["env"], s.task]) for s in settings]


def studies(results: Results, metric: str | None = None) -> list[Study]:
    """`metric` is "throughput" or "train_throughput"; a kind of task that lacks it reports its main one."""
    found = []
    for env, settings in group_by(split_settings(results), lambda setting: setting.row["env"]).items():
        conditions = [Condition(*item) for item in group_by(settings, lambda setting: setting.task).items()]
        found.append(Study(env, conditions, "eval", settings[0].info["main_metric"]))
    if metric is None:
        return found
    choices = [_metric_choices(study) for study in found]
    known = {name for choice in choices for name in choice}
    name = metric if metric in known else metric.lower()
    if name not in known:
        raise unknown("metric", metric, known)
    return [choice.get(name, study) for study, choice in zip(found, choices, strict=True)]


def _metric_choices(study: Study) -> dict[str, Study]:
    """The study under each name that `--metric` accepts for it."""
    metrics = [*study.headline, *study.measured("eval"), *study.measured("train")]
    choices = {metric: replace(study, metric=metric) for metric in metrics}
    return choices | {f"{p}_{m}": replace(study, phase=p, metric=m) for p in PHASES for m in metrics}
