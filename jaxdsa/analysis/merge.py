"""Several run directories as one set of results."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from jaxdsa.analysis.study import group_by, names_the_task
from jaxdsa.store import Results
from jaxdsa.store.facts import file_version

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
    _name_files(facts)
    swept += _task_keys(facts, swept)
    swept += _method_keys(facts, swept)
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
    """All that is known of a setting, flat. Resolved values fill the keys that only other folders swept.

    `changed` holds the keys that are known not to be at a default or a preset's value.
    """
    columns = ["setting", "env_label", "method_label", "env", "method", "steps", "preset", *swept]
    facts = {key: row[key] for key in columns if not pd.isna(row[key])}
    facts |= {
        "eval_episodes": info["eval_episodes"],
        "files": {k.lower(): v for k, v in info["files"].items()},
    }
    facts.setdefault("start_from", info["start_from"] and info["start_from"]["folder"])
    parts = {part: info[part] or {} for part in ("env", "method", "pbt")}
    for part, values in (parts | {"trained.env": info["trained_on"]["values"]}).items():
        for key, value in values.items():
            facts[f"{part}.{key.lower()}"] = json.dumps(value) if isinstance(value, list | dict) else value
    # Two versions of a user's module differ in nothing but its hash.
    for part in ("env", "method"):
        named = {str(value).split(":")[0] for value in (row[part], *parts[part].values())}
        if hashes := [code[:6] for source, code in info["sources"].items() if source in named]:
            facts[f"{part}.code"] = "+".join(hashes)
    of_method = parts["method"] if info["method_changes"] is None else info["method_changes"]
    changed = {"env": info["task_changes"], "method": of_method, "pbt": parts["pbt"]}
    return facts | {"changed": {f"{part}.{key.lower()}" for part in changed for key in changed[part]}}


def _name_files(facts: list[Facts]) -> None:
    """A file is its content: one content gets one name, and two contents never share one."""
    names: dict[tuple[str, str], str] = {}
    for fact in facts:
        for key, digest in fact["files"].items():
            names.setdefault((key, digest), fact[key])
    uses = Counter((key, name) for (key, _), name in names.items())
    for fact in facts:
        for key, digest in fact["files"].items():
            name = names[key, digest]
            fact[key] = file_version(name, digest) if uses[key, name] > 1 else name


def _task_keys(facts: list[Facts], swept: list[str]) -> list[str]:
    """Every further key in which tasks that share a label differ."""
    keys = [key for key in _keys(facts) if names_the_task(key) and key not in swept]
    groups = _alike(facts, ["env", "env_label"])
    return [key for key in keys if any(_differ(group, key) for group in groups)]


def _method_keys(facts: list[Facts], swept: list[str]) -> list[str]:
    """The same for methods. A preset or a variant stands for all that it changes, on whatever task."""
    keys = [
        key for key in _keys(facts) if key.startswith(("method.", "pbt.", "start_from")) and key not in swept
    ]
    label = ["env", "method_label"]
    added = ["preset"] * ("preset" not in swept and any(_differ(g, "preset") for g in _alike(facts, label)))
    for group in _alike(facts, [*label, "preset", "variant"]):
        changed = {"method.code"}.union(*(fact["changed"] for fact in group))
        added += [key for key in keys if key in changed and key not in added and _differ(group, key)]
    # What is left comes from changes to a preset or a variant, from another version of it, or from training.
    for key in (*keys, *(key for key in _keys(facts) if key.startswith("trained.") and key not in swept)):
        groups = _alike(facts, [*label, "env_label", *swept, *added])
        if any(len({fact.get(key) for fact in group}) > 1 for group in groups):
            added.append(key)
    return added


def _keys(facts: list[Facts]) -> list[str]:
    """With the budget last, since it often follows from the rest."""
    return sorted(dict.fromkeys(key for fact in facts for key in fact), key=lambda key: "." not in key)


def _differ(group: list[Facts], key: str) -> bool:
    """A setting that some lack, as of another part or a later jaxdsa, differs only if it was changed."""
    having = [fact for fact in group if key in fact]
    if len({fact[key] for fact in having}) > 1:
        return True
    return len(having) < len(group) and any(key in fact["changed"] for fact in having)


def _alike(facts: list[Facts], keys: list[str]) -> list[list[Facts]]:
    return list(group_by(facts, lambda fact: tuple(fact.get(key) for key in keys)).values())


def _number_lookalikes(facts: list[Facts], swept: list[str]) -> None:
    """Numbers the labels of settings that no recorded value tells apart."""
    for group in _alike(facts, ["env", "env_label", "method_label", *swept]):
        for number, fact in enumerate(group[1:], start=2):
            fact["method_label"] = f"{fact['method_label']} ({number})"
