"""Several run directories as one set of results."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jaxdsa.analysis.study import group_by, names_the_task
from jaxdsa.store import Results

# Of two copies of a run the finished one counts. Between finished ones it is the first, not the luckier.
_PROGRESS = {"ok": 0, "diverged": 0, "failed": 1, "pending": 2}

Facts = dict[str, Any]


def merge(parts: Sequence[Results]) -> Results:
    """Each run once. Settings that share a label get the keys in which they differ as swept columns."""
    if len(parts) == 1:
        return parts[0]
    every = pd.concat([part.runs.assign(part=i) for i, part in enumerate(parts)], ignore_index=True)
    runs = every.sort_values("status", key=lambda status: status.map(_PROGRESS), kind="stable")
    runs = runs.drop_duplicates("run").sort_index()
    curves = [part.curves[part.curves.run.isin(runs.run[runs.part == i])] for i, part in enumerate(parts)]
    settings = {key: info for part in reversed(parts) for key, info in part.settings.items()}

    swept = list(dict.fromkeys(key for part in parts for key in part.swept))
    rows = every.drop_duplicates("setting").to_dict("records")
    facts = [_facts(row, settings[row["setting"]], swept) for row in rows]
    swept += _telling_keys(facts, swept, of_task=True)
    swept += _telling_keys(facts, swept, of_task=False)
    _number_lookalikes(facts, swept)
    for key in dict.fromkeys(["env_label", "method_label", "preset", *swept]):
        column = pd.Series({fact["setting"]: fact.get(key) for fact in facts}, dtype=object)
        runs[key] = runs.setting.map(column).infer_objects()
    order = {fact["setting"]: index for index, fact in enumerate(facts)}
    runs = runs.sort_values("setting", key=lambda setting: setting.map(order), kind="stable")
    return replace(
        parts[0],
        runs=runs.drop(columns="part").reset_index(drop=True),
        swept=swept,
        curves=pd.concat([part for part in curves if len(part)] or curves, ignore_index=True),
        settings=settings,
        episodes={key: episode for part in reversed(parts) for key, episode in part.episodes.items()},
    )


def _facts(row: Facts, info: Facts, swept: list[str]) -> Facts:
    """All that is known of a setting, flat. Resolved values fill the keys that only other folders swept."""
    columns = ["setting", "env_label", "method_label", "env", "method", "steps", "preset", *swept]
    facts = {key: row[key] for key in columns if not pd.isna(row[key])}
    facts["eval_episodes"] = info["eval_episodes"]
    for part in ("env", "method", "pbt"):
        values = info.get(part) or {}
        for key, value in values.items():
            facts[f"{part}.{key}"] = json.dumps(value) if isinstance(value, list | dict) else value
        # Two versions of a user's module or file differ in nothing but its hash.
        named = {name for v in (row.get(part), *values.values()) for name in (str(v), str(v).split(":")[0])}
        hashes = [code[:6] for source, code in info["sources"].items() if source in named]
        facts[f"{part}.code"] = "+".join(hashes) or None
    return facts


def _telling_keys(facts: list[Facts], swept: list[str], of_task: bool) -> list[str]:
    """The further keys that it takes to tell apart the tasks, or the methods, that share a label."""
    keys = dict.fromkeys(key for fact in facts for key in fact)
    keys_of_part = [key for key in keys if names_the_task(key) == of_task and _is_setting(key)]
    shown = ["env", "env_label" if of_task else "method_label", *(k for k in swept if k in keys_of_part)]
    added: list[str] = []
    # `preset` comes before the method's own keys, so that one word stands for all that it changes.
    for key in keys_of_part:
        if any(len({fact.get(key) for fact in group}) > 1 for group in _alike(facts, shown + added)):
            added.append(key)
    return added


def _is_setting(key: str) -> bool:
    return "." in key or key in ("steps", "eval_episodes", "preset")


def _alike(facts: list[Facts], keys: list[str]) -> list[list[Facts]]:
    return list(group_by(facts, lambda fact: tuple(fact.get(key) for key in keys)).values())


def _number_lookalikes(facts: list[Facts], swept: list[str]) -> None:
    """Numbers the labels of settings that no recorded value tells apart."""
    for group in _alike(facts, ["env", "env_label", "method_label", *swept]):
        for number, fact in enumerate(group[1:], start=2):
            fact["method_label"] = f"{fact['method_label']} ({number})"
