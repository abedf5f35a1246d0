"""The sentences that tables and figures need in order to stand alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from jaxdsa.analysis.study import Setting, Study, group_by

_LISTED = 12


def listing(items: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, items)))
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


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
    """How the scores came about: budget, preset, evaluation, privileges, and the runs that are missing."""
    settings = study.settings
    sentences = [
        f"Steps: {span(s.row['steps'] for s in settings)}.",
        f"Preset: {by_method(settings, lambda s: s.row['preset'])}.",
    ]
    sentences += _conditions(settings)
    for own, group in group_by(settings, _own_parts).items():
        if own:
            sentences.append(f"With {own}: {listing(s.label for s in group)}.")
    for size, group in group_by(settings, lambda s: (s.info.get("pbt") or {}).get("size")).items():
        if size:
            labels = listing(s.label for s in group)
            sentences.append(f"Best of a population of {size}, at {size} times these steps: {labels}.")
    if phase == "eval":
        episodes = span(s.info["eval_episodes"] for s in settings)
        modes = by_method(settings, lambda s: s.info["evaluation_mode"])
        sentences.append(f"Evaluation episodes: {episodes} a seed. Policy in evaluation: {modes}.")
    else:
        sentences.append("Scores are from the last quarter of training, exploration included.")
    for told, group in group_by(settings, lambda s: ", ".join(s.info["privileges"])).items():
        if told:
            sentences.append(f"Told to {listing(s.label for s in group)}: {told}.")
    return sentences + missing_runs(settings)


def _conditions(settings: Sequence[Setting]) -> list[str]:
    """What makes rows unlike, and is in none of their names."""
    sentences = []
    tasks = dict.fromkeys(filter(None, (setting.info.get("description") for setting in settings)))
    if len(tasks) == 1:  # otherwise the rows' names tell them apart
        sentences.append(f"Task: {next(iter(tasks))}.")
    if len(budgets := group_by(settings, lambda s: s.row["steps"])) > 1:
        sentences.append(
            "Budgets: "
            + "; ".join(f"{steps:,} on {listing(s.task for s in group)}" for steps, group in budgets.items())
            + "."
        )
    for limit, group in group_by(settings, lambda s: s.info.get("method", {}).get("cost_limit")).items():
        if limit:
            sentences.append(f"Trained to keep the cost within {limit:g}: {listing(s.label for s in group)}.")
    on_traces = [setting for setting in settings if setting.info.get("env", {}).get("trace")]
    for share, group in group_by(on_traces, lambda s: s.info["env"]["held_out"]).items():
        stretch = (
            f"the last {share:.0%} of the trace, which is held out"
            if share
            else "the whole trace, with nothing held out"
        )
        sentences.append(f"Evaluation replays {stretch}: {listing(s.task for s in group)}.")
    return sentences


def _own_parts(setting: Setting) -> str:
    """The user's classes in place of a built-in part, which a method's name would hide."""
    given = (*setting.info.get("env", {}).items(), *setting.info.get("method", {}).items())
    modules = tuple(f"{module}:" for module in setting.info.get("sources", ()))
    return ", ".join(f"{name}={value}" for name, value in given if str(value).startswith(modules))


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
