"""What a report needs to know of a setting, since it builds neither the task nor the method."""

import json
from collections.abc import Mapping
from typing import Any

import pydantic

_LONGEST_VALUE = 80


class Published(pydantic.BaseModel):
    """What one place in a paper reports for a setting, by metric."""

    source: str
    means: dict[str, float]


class Form(pydantic.BaseModel):
    """The task as policies were trained on it, or as they were scored on it."""

    description: str = ""
    values: dict[str, Any] = {}  # the settings in which the two forms differ


class RandomPlay(pydantic.BaseModel):
    """The main metric under uniform legal play, on the task as policies are scored on it."""

    episodes: int = pydantic.Field(ge=1)
    mean: float
    deviation: float  # the standard deviation between episodes
    cost: float | None = None  # the mean of the task's cost_metric


class ReportFacts(pydantic.BaseModel):
    eval_episodes: int
    exact: dict[str, dict[str, float]]
    random_play: RandomPlay | None = None
    trained_on: Form
    trained_over: str = ""  # the range of tasks that the method played in place of that one
    scored_on: Form | None = None  # unless it is what was trained on
    held_out: bool = False  # whether training never saw it, so that nothing may be picked on it
    task_changes: dict[str, Any]  # the settings that are not at their defaults
    method_changes: dict[str, Any] | None = None  # those that are not the preset's, if that is known
    main_metric: str
    table_metrics: list[str]
    units: dict[str, str]
    lower_is_better: list[str]
    prices: dict[str, list[str]] = {}
    cost_metric: str | None = None
    evaluation_mode: str
    settles: bool = False
    privileges: list[str]
    published: list[Published] = []


def spell(values: Mapping[str, Any]) -> str:
    """Settings as a command line gives them: "p_on=0.1, idle_action=true"."""

    def text(value: Any) -> str:
        whole = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
        is_long_list = isinstance(value, list) and len(whole) > _LONGEST_VALUE
        return f"{whole[:_LONGEST_VALUE]}...]" if is_long_list else whole

    return ", ".join(f"{name}={text(value)}" for name, value in values.items())


def file_version(name: str, digest: str) -> str:
    """What to call one of two files that have the same name."""
    return f"{name}#{digest[:6]}"
