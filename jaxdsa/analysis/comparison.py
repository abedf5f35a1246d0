"""The referee's table: every setting tested against a baseline of its own condition."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxdsa.analysis import captions, tables
from jaxdsa.analysis.prices import prices_paid
from jaxdsa.analysis.statistics import Difference, differences, holm
from jaxdsa.analysis.study import Setting, Study
from jaxdsa.analysis.table import MISSING, Cell, Row, Table
from jaxdsa.errors import ConfigError, unknown

SIGNIFICANCE = 0.05
MAX_TESTS = 10_000


def find_baseline(studies: list[Study], against: str) -> str:
    """The label, or the label with swept values, that `against` means."""
    names = {name for study in studies for s in study.settings for name in (s.label, s.name)}
    if against in names:
        return against
    if len(matches := [name for name in names if name.lower() == against.lower()]) == 1:
        return matches[0]
    raise unknown("method to compare against", against, {s.label for st in studies for s in st.settings})


def comparison_table(study: Study, against: str) -> Table:
    baselines = {c.name: [s for s in c.settings if against in (s.label, s.name)] for c in study.conditions}
    opponents = {s: found for c in study.conditions for s, found in _opponents(c.settings, baselines[c.name])}
    pairs = [(setting, baseline) for setting in opponents for baseline in opponents[setting]]
    if len(pairs) > MAX_TESTS:
        raise ConfigError(
            f"Comparing against {against!r} takes {len(pairs):,} tests, and the limit is {MAX_TESTS:,}. "
            f"Name one of its settings, such as --against {pairs[0][1].name!r}."
        )
    scores = {setting: setting.by_seed(study.column) for setting in opponents}
    results = dict(zip(pairs, differences([(scores[a], scores[b]) for a, b in pairs]), strict=True))
    adjusted = dict(zip(pairs, holm([result.p for result in results.values()]), strict=True))

    metrics = [study.metric, *study.companions]
    sections = {}
    for condition in study.conditions:
        rows, n_baselines = [], len(baselines[condition.name])
        for setting in condition.settings:
            cells = tables.mean_cells(setting, study.phase, metrics)
            if not opponents[setting]:
                verdict = "baseline" if n_baselines else "no baseline"
                rows.append(Row(cells | {"verdict": Cell(verdict, {"verdict": verdict})}))
            for baseline in opponents[setting]:
                implied = n_baselines == 1 or baseline.method_values.items() <= setting.method_values.items()
                name = cells["method"].text + ("" if implied else f" vs {baseline.marked(baseline.name)}")
                named = {"method": Cell(name, cells["method"].data | {"baseline": baseline.name})}
                pair = (setting, baseline)
                rows.append(Row(cells | named | _test_cells(study, pair, results[pair], adjusted[pair])))
        sections[condition.name] = rows + tables.exact_rows(condition, study.phase, metrics)
    columns = ["method", "seeds", *metrics, "difference", "test", "p", "p (Holm)", "verdict"]
    if len({(result.test, result.n) for result in results.values()}) == 1:
        columns.remove("test")  # the caption says it
    caption = [*_describe_tests(study, against, list(results.values())), tables.MEANS]
    if any(setting.statuses["diverged"] for setting in study.settings):
        caption.append("A setting with diverged runs wins no verdict, since only its survivors are scored.")
    if any(setting.over_limit for setting in study.settings):
        caption.append("A setting that is over its limit wins no verdict.")
    if study.prices:
        caption.append(
            f"Trade-off: the one that leads on {study.metric} is worse on {captions.either(study.prices)}."
        )
    caption += [*captions.units(study, metrics), *captions.protocol(study, study.phase)]
    return Table("against", tables.title(study, f"against {against}"), columns, sections, caption)


def _opponents(settings: list[Setting], baselines: list[Setting]) -> Iterator[tuple[Setting, list[Setting]]]:
    """For each setting, the baselines that agree with it in every swept key that both have, or else all."""
    swept = list(dict.fromkeys(key for baseline in baselines for key in baseline.method_values))

    @functools.cache
    def agreeing(*values: tuple[str, Any]) -> list[Setting]:
        return [b for b in baselines if all(b.method_values.get(key, v) == v for key, v in values)]

    for setting in settings:
        ours = ((key, setting.method_values[key]) for key in swept if key in setting.method_values)
        yield setting, [] if setting in baselines else agreeing(*ours) or baselines


def _test_cells(
    study: Study, pair: tuple[Setting, Setting], result: Difference, adjusted: float
) -> dict[str, Cell]:
    n, n_baseline = result.n
    if result.test == "none":
        test, verdict = "none", "untested"
    else:
        test = f"paired, n={n}" if result.test == "paired" else f"Welch, n={n}, {n_baseline}"
        ahead = study.sign * result.estimate.value > 0
        leader, other = pair if ahead else pair[::-1]
        if not adjusted < SIGNIFICANCE or leader.statuses["diverged"]:
            verdict = "unclear"
        elif leader.over_limit:
            verdict = "over limit" if ahead else "baseline over limit"
        elif prices_paid(study, study.phase, leader, other):
            verdict = "trade-off"
        else:
            verdict = "better" if ahead else "worse"
    return {
        "difference": tables.estimate_cell(result.estimate, "difference"),
        "test": Cell(test, {"test": result.test, "n": n, "n_baseline": n_baseline}),
        "p": Cell(_show_p(result.p), {"p": result.p}),
        "p (Holm)": Cell(_show_p(adjusted), {"p_holm": adjusted}),
        "verdict": Cell(verdict, {"verdict": verdict}),
    }


def _show_p(p: float) -> str:
    return MISSING if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _describe_tests(study: Study, against: str, results: list[Difference]) -> list[str]:
    swept = any(setting.label == against and setting.method_values for setting in study.settings)
    matched = " with the same swept values, unless the row names others" if swept else ""
    sentences = [f"Difference: {study.column} minus that of {against}{matched}."]
    names = {
        "paired": "paired t test over shared seeds",
        "Welch": "Welch's t test where seeds are not shared",
    }
    for test, name in names.items():
        if sizes := [n for result in results if result.test == test for n in result.n]:
            sentences.append(f"Two-sided {name}, n = {captions.span(sizes)}.")
    tested = sum(result.test != "none" for result in results)
    sentences.append(
        f"Holm's correction over this table's {tested:,} {'test' if tested == 1 else 'tests'}; "
        f"verdicts at p (Holm) < {SIGNIFICANCE}. Intervals are not corrected."
    )
    if tested < len(results):
        sentences.append("Untested: fewer than two seeds, or no spread between them.")
    return sentences
