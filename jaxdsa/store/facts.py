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


class ReportFacts(pydantic.BaseModel):
    eval_episodes: int
    exact: dict[str, dict[str, float]]
    trained_on: Form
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
    privileges: list[str]
    published: list[Published] = []

    @pydantic.model_validator(mode="before")
    @classmethod
    def _complete(cls, record: Any) -> Any:
        if not isinstance(record, dict) or "task_changes" in record:
            return record
        try:
            return record | facts_of_format_1(record)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"a setting's record is incomplete: {error}") from None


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


# The defaults that a record of format 1 is read against. That of any other setting is None.
_DSA_1: dict[str, Any] = {
    **{"n_agents": 10, "n_channels": 8, "p_on": 0.3, "p_off": 0.5, "mean_gain": 10, "noise": 0.1},
    **{"history": 5, "episode_length": 120, "idle_action": False, "pu_sensing": False, "pu_penalty": 0},
    **{"held_out": 0.25, "occupancy": "markov", "group_size": 1, "p_switch": 0.9, "propagation": "rayleigh"},
    **{"sensing": "detector", "traffic": "queues", "arrivals": "bernoulli", "queue_size": 20},
    **{"reward": "rate", "alpha": 4, "head_start": 10, "delay_over": "arrived"},
}
_OTHERS_1: dict[str, dict[str, Any]] = {
    "matrix": {"game": "anti_coordination"},
    "pass": {"size": 30, "shaping": False},
    "secret_room": {"size": 25, "shaping": False},
    "push_box": {"size": 15, "shaping": False},
    "island": {"size": 10},
    "smax": {"map": "2s3z"},
}
_PRICES_1 = {
    **{name: ["delivered", "dropped", "worst_user"] for name in ("delay", "queue")},
    **{
        name: ["throughput", "worst_user"]
        for name in ("collision", "su_collision", "pu_collision", "pu_hit", "switches")
    },
}


def facts_of_format_1(record: Mapping[str, Any], config: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The facts that a record of format 1 lacks. `config` is that of its meta.json.

    Only `config` tells what the policies in a folder of `jaxdsa evaluate` were trained on.
    """
    env, cells, lower = record["env"], record["cells"], record["lower_is_better"]
    on_dsa = "pu_collision" in lower  # a user's subclass too
    defaults = _DSA_1 if on_dsa else _OTHERS_1.get(cells["env"], {})
    description = scored = record.get("description", "")
    facts: dict[str, Any] = {
        "task_changes": {name: value for name, value in env.items() if value != defaults.get(name)},
        "trained_on": {"description": description},
    }
    if on_dsa:
        added = [name for name in ("pu_hit",) if name in lower] + ["dropped"] * bool(env.get("arrival_rate"))
        table_metrics = list(dict.fromkeys([*record["table_metrics"], *added]))
        facts |= {"table_metrics": table_metrics, "prices": _PRICES_1, "cost_metric": "pu_collision"}
    if on_trace := on_dsa and bool(env.get("trace")):
        stretch = (
            f"the last {100 * env['held_out']:g}% of the trace" if env["held_out"] else "the whole trace"
        )
        scored = f"{description.partition(', trained on')[0]}, {stretch}"
        if env["held_out"]:
            facts |= {"scored_on": {"description": scored}, "held_out": True}

    # Without the config, the mark of `jaxdsa evaluate` is that it laid out no blocks.
    rescored = not record.get("layout") if config is None else "trained_with" in config
    if not rescored:
        return facts
    changed = [key.removeprefix("env.") for key in config or cells if key.startswith("env.")]
    entries = config["trained_with"]["env"] if config else []
    entry: dict = next((each for each in entries if each["label"] == cells["env_label"]), {})
    before = {name: cells.get(f"trained.env.{name}", entry[name]) for name in changed if name in entry}
    return facts | {
        "trained_on": {"description": "the task under trained_with in config.yaml", "values": before},
        "scored_on": {"description": scored, "values": {name: env[name] for name in before if name in env}},
        "held_out": on_trace and (env["held_out"] > 0 or "trace" in changed),
    }
