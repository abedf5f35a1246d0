"""The sentences that tables and figures need in order to stand alone."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from jaxdsa.analysis.random_score import STANDARD_ERRORS
from jaxdsa.analysis.study import COST_NOISE, Setting, Study, group_by, show_name
from jaxdsa.analysis.table import show_number
from jaxdsa.store.facts import spell

_LISTED = 12
# Every table and figure of a study repeats these, and a study may have thousands of settings.
_CONDITIONS: WeakKeyDictionary[Study, list[str]] = WeakKeyDictionary()


def listing(items: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, items)))
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(numbers: Iterable[int]) -> str:
    ordered = sorted(map(int, numbers)) or [0]
    return f"{ordered[0]:,}" if ordered[0] == ordered[-1] else f"{ordered[0]:,} to {ordered[-1]:,}"


def by_method(settings: Sequence[Setting], fact: Callable[[Setting], str]) -> str:
    """A fact that all settings share, or each version of it with its methods."""
    groups = group_by(settings, fact)
    if len(groups) == 1:
        return next(iter(groups))
    return "; ".join(f"{text} ({listing(s.label for s in group)})" for text, group in groups.items())


def protocol(study: Study, phase: str) -> list[str]:
    """How the scores came about: task, budget, methods, evaluation, privileges and missing runs."""
    settings = study.settings
    sentences = list(conditions(study))
    if phase == "eval":
        sentences.append(evaluation(settings))
    else:
        sentences.append("Scores are from the last quarter of training, exploration included.")
    for told, group in group_by(settings, lambda s: ", ".join(s.info["privileges"])).items():
        if told:
            sentences.append(f"Told to {listing(s.label for s in group)}: {told}.")
    if mixed := [setting.label for setting in settings if len(setting.versions) > 1]:
        sentences.append(
            f"Runs of several versions of jaxdsa, whose changelog has the differences: {listing(mixed)}."
        )
    return sentences + _against_random(study) + missing_runs(settings)


def evaluation(settings: Sequence[Setting]) -> str:
    episodes = span(s.info["eval_episodes"] for s in settings)
    modes = by_method(settings, lambda s: s.info["evaluation_mode"])
    return f"Evaluation episodes: {episodes} a seed. Policy in evaluation: {modes}."


def _against_random(study: Study) -> list[str]:
    marked = [setting for setting in study.settings if setting.no_better_than_random]
    if not marked:
        return []
    meaning = (
        f"No better than Random: in evaluation, {study.info['main_metric']} leads that of uniform legal play "
        f"by at most {STANDARD_ERRORS} standard errors, as luck could."
    )
    scores = _stated(
        "Random scores",
        marked,
        lambda s: f"{show_number(s.random.mean)} ({s.random.source})",
        lambda s: s.task,
        always_named=len(study.conditions) > 1,
        rest="",
    )
    return [meaning, *scores]


def conditions(study: Study) -> list[str]:
    """All that was asked of the methods and changed in them, and is in none of the rows' names."""
    if study not in _CONDITIONS:
        settings = study.settings
        _CONDITIONS[study] = [*_tasks(settings), *_budgets(settings), *_methods(settings), *_limits(settings)]
    return _CONDITIONS[study]


def _tasks(settings: Sequence[Setting]) -> Iterator[str]:
    def form(setting: Setting, which: str) -> str:
        found = setting.info[which] or {"description": "", "values": {}}
        return ", with ".join(filter(None, [found["description"], spell(found["values"])]))

    def changes(setting: Setting) -> str:
        scored = setting.info["scored_on"]
        return spell(
            _unnamed(setting, "env", setting.info["task_changes"], scored["values"] if scored else ())
        )

    def task(setting: Setting) -> str:
        return setting.task

    changed = any(setting.info["trained_on"]["values"] for setting in settings)
    yield from _stated("Trained on" if changed else "Task", settings, lambda s: form(s, "trained_on"), task)
    for opening, held_out in (("Scored on", False), ("Scored on, unseen in training", True)):
        yield from _stated(
            opening, settings, lambda s, h=held_out: form(s, "scored_on") * (s.info["held_out"] == h), task
        )
    yield from _stated("Task settings", settings, changes, task)
    for tasks, group in group_by(settings, lambda s: s.info["trained_over"]).items():
        if tasks:
            labels = listing(s.label for s in group)
            yield f"In training, and so in its curves, {labels} had {tasks}."


def _budgets(settings: Sequence[Setting]) -> Iterator[str]:
    yield f"Steps: {span(s.row['steps'] for s in settings)}."
    budgets = group_by(settings, lambda s: s.row["steps"])
    if len(budgets) > 1 and not all("steps" in setting.task_values for setting in settings):
        parts = (f"{steps:,} on {listing(s.task for s in group)}" for steps, group in budgets.items())
        yield f"Budgets: {'; '.join(parts)}."
    for size, group in group_by(settings, lambda s: (s.info["pbt"] or {}).get("size")).items():
        if size:
            labels = listing(s.label for s in group)
            yield f"Best of a population of {size}, at {size} times these steps: {labels}."
    for steps, group in group_by(settings, lambda s: (s.info["start_from"] or {}).get("steps")).items():
        if steps:
            names = listing(s.name for s in group)
            yield f"Warm-started from a policy after {steps:,} steps, not counted here: {names}."


def _methods(settings: Sequence[Setting]) -> Iterator[str]:
    def changes(setting: Setting) -> str:
        known, pbt = setting.info["method_changes"], setting.info["pbt"] or {}
        if known is None:  # no preset names a class of the user's
            known = {name: v for name, v in setting.info["method"].items() if isinstance(v, str) and ":" in v}
        searched = {f"pbt.{name}": v for name, v in _unnamed(setting, "pbt", pbt, ["size"]).items()}
        return spell(_unnamed(setting, "method", known, ["cost_limit"]) | searched)

    yield f"Preset: {by_method(settings, lambda s: s.row['preset'])}."
    yield from _stated("Changed from it", settings, changes, _namer(settings, changes), always_named=True)
    if unknown := [setting.label for setting in settings if setting.info["method_changes"] is None]:
        yield f"Changes to the preset went unrecorded for {listing(unknown)}: config.yaml has every setting."


def _limits(settings: Sequence[Setting]) -> Iterator[str]:
    limited = [setting for setting in settings if setting.cost_limit]
    for limit, group in group_by(limited, lambda s: s.cost_limit).items():
        cost = group[0].info["cost_metric"] or "the cost (unchecked, since no cost_metric is known)"
        yield f"Trained to keep {cost} within {limit:g}: {listing(s.label for s in group)}."
    if any(setting.over_limit for setting in limited):
        yield f"Over limit: the mean of all seeds in evaluation is above it, or one by {COST_NOISE:.0%}."


def _unnamed(setting: Setting, kind: str, values: Mapping[str, Any], said: Container[str]) -> dict[str, Any]:
    """The values that neither the setting's name nor another sentence gives."""
    named = setting.task_values if kind == "env" else setting.method_values
    return {k: v for k, v in values.items() if k not in said and f"{kind}.{k.lower()}" not in named}


def _namer(settings: Sequence[Setting], fact: Callable[[Setting], str]) -> Callable[[Setting], str]:
    """The shortest way to name methods under which no name has two versions of `fact`."""
    namers: list[Callable[[Setting], str]] = [
        lambda s: s.label,
        lambda s: show_name(s.label, {k: v for k, v in s.method_values.items() if k == "variant"}),
        lambda s: f"{s.label} on {s.task}",
        lambda s: s.name,
    ]
    facts = [fact(setting) for setting in settings]
    for name in namers:
        if len(set(zip(map(name, settings), facts, strict=True))) == len(set(map(name, settings))):
            return name
    return lambda s: f"{s.name} on {s.task}"


def _stated(
    opening: str,
    settings: Sequence[Setting],
    fact: Callable[..., str],
    name: Callable[[Setting], str],
    always_named: bool = False,
    rest: str = " in config.yaml",
) -> list[str]:
    """A sentence with each version of a fact and, unless all settings share it, those that have it."""
    groups = group_by(settings, fact)
    if len(groups) == 1 and not always_named:
        return [f"{opening}: {text}." for text in groups if text]
    parts = [f"{text} [{listing(map(name, group))}]" for text, group in groups.items() if text]
    more = f"; and {len(parts) - _LISTED:,} more{rest}" if len(parts) > _LISTED else ""
    return [f"{opening}: {'; '.join(parts[:_LISTED])}{more}."] if parts else []


def units(study: Study, metrics: Sequence[str]) -> list[str]:
    known = study.info["units"]
    groups = group_by([metric for metric in metrics if known.get(metric)], known.get)
    text = "; ".join(f"{listing(group)}: {unit}" for unit, group in groups.items())
    return [f"Units of {text}."] if text else []


def missing_runs(settings: Sequence[Setting]) -> list[str]:
    statuses = sum((setting.statuses for setting in settings), Counter[str]())
    if statuses["ok"] == statuses.total():
        return []
    opening = "Unfinished: of" if statuses["pending"] else "Of"
    return [f"{opening} {statuses.total():,} runs, {not_ok(statuses)}; means leave these out."]


def not_ok(statuses: Counter[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in sorted(statuses.items()) if status != "ok")
