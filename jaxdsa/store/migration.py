"""Format 1 of the run directory as today's. Reading changes nothing on disk; continuing writes today's."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxdsa.store import states
from jaxdsa.store.inputs import short_hash

if TYPE_CHECKING:
    from jaxdsa.store.meta import Meta

# Arrays of a training state that format 1 did not have. Each starts at 0.
_ADDED_TO_STATE = {"broken_rule", "safest", "diagnostics"}

# What a learner of format 1 did, where today's has a setting.
PLAIN_LEARNER = {"normalize_inputs": False, "normalize_rewards": False, "layer_norm": False}

# The defaults that a record is read against. That of any other setting is None.
_DSA: dict[str, Any] = {
    **{"n_agents": 10, "n_channels": 8, "p_on": 0.3, "p_off": 0.5, "mean_gain": 10, "noise": 0.1},
    **{"history": 5, "episode_length": 120, "idle_action": False, "pu_sensing": False, "pu_penalty": 0},
    **{"held_out": 0.25, "occupancy": "markov", "group_size": 1, "p_switch": 0.9, "propagation": "rayleigh"},
    **{"sensing": "detector", "traffic": "queues", "arrivals": "bernoulli", "queue_size": 20},
    **{"reward": "rate", "alpha": 4, "head_start": 10, "delay_over": "arrived"},
}
_OTHERS: dict[str, dict[str, Any]] = {
    "matrix": {"game": "anti_coordination"},
    "pass": {"size": 30, "shaping": False},
    "secret_room": {"size": 25, "shaping": False},
    "push_box": {"size": 15, "shaping": False},
    "island": {"size": 10},
    "smax": {"map": "2s3z"},
}
_PRICES = {
    **{name: ["delivered", "dropped", "worst_user"] for name in ("delay", "queue")},
    **{
        name: ["throughput", "worst_user"]
        for name in ("collision", "su_collision", "pu_collision", "pu_hit", "switches")
    },
}


def migrate_meta(meta: dict[str, Any]) -> dict[str, Any]:
    """From the content of meta.json."""
    for record in meta["settings"].values():
        if _has_queues(record["env"]):
            record["env"]["delay_over"] = (
                "delivered" if record["env"]["arrival_rate"] is not None else "arrived"
            )
        record |= _facts(record, meta["config"])
        record["method"] = implied_parts(record["method"]) | record["method"]
    migrate_config(meta["config"].get("trained_with", meta["config"]))
    return meta


def implied_parts(method: Collection[str]) -> dict[str, Any]:
    """The parts and switches that format 1 did not name, for a method that has these settings."""
    if not _is_learner(method):
        return {}
    parts = PLAIN_LEARNER | {
        "encoder": "dense",
        "head": "dense",
        "auxiliary": "none",
        "reward_term": "none",
        "tasks": "given",
    }
    if {"heads", "imagine_weight"} <= set(method):
        parts |= {"encoder": "entities", "auxiliary": "imagined_groups"}
    return parts | ({"replay": "uniform"} if "replay_ratio" in method else {})


def _is_learner(settings: Collection[str]) -> bool:
    """By settings that no population can search, since a record lacks those that one did."""
    return {"id_scale", "head_layers", "optimizer"} <= set(settings)


def without_implied(env: Mapping[str, Any], method: Mapping[str, Any]) -> tuple[dict, dict]:
    """The settings less those that the migration would put back, so that a run keeps the id that it had."""
    idle = "delay_over" if env.get("arrival_rate", True) is None else None  # it needs queues to matter
    implied = implied_parts(method).items()
    return (
        {name: value for name, value in env.items() if name != idle},
        {name: value for name, value in method.items() if (name, value) not in implied},
    )


def _facts(record: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """What reports need of a record. In a folder of `jaxdsa evaluate`, `config` has what was trained on."""
    env, cells, lower = record["env"], record["cells"], record["lower_is_better"]
    on_dsa = "pu_collision" in lower  # a user's subclass too
    defaults = _DSA if on_dsa else _OTHERS.get(cells["env"], {})
    description = scored = record.get("description", "")
    facts: dict[str, Any] = {
        "task_changes": {name: value for name, value in env.items() if value != defaults.get(name)},
        "trained_on": {"description": description},
    }
    if on_dsa:
        added = [name for name in ("pu_hit",) if name in lower] + ["dropped"] * bool(env.get("arrival_rate"))
        table_metrics = list(dict.fromkeys([*record["table_metrics"], *added]))
        facts |= {"table_metrics": table_metrics, "prices": _PRICES, "cost_metric": "pu_collision"}
    if on_trace := on_dsa and bool(env.get("trace")):
        stretch = (
            f"the last {100 * env['held_out']:g}% of the trace" if env["held_out"] else "the whole trace"
        )
        scored = f"{description.partition(', trained on')[0]}, {stretch}"
        if env["held_out"]:
            facts |= {"scored_on": {"description": scored}, "held_out": True}

    if "trained_with" not in config:
        return facts
    changed = [key.removeprefix("env.") for key in config if key.startswith("env.")]
    entries = config["trained_with"]["env"]
    entry: dict = next((each for each in entries if each["label"] == cells["env_label"]), {})
    before = {name: cells.get(f"trained.env.{name}", entry[name]) for name in changed if name in entry}
    return facts | {
        "trained_on": {"description": "the task under trained_with in config.yaml", "values": before},
        "scored_on": {"description": scored, "values": {name: env[name] for name in before if name in env}},
        "held_out": on_trace and (env["held_out"] > 0 or "trace" in changed),
    }


def _has_queues(settings: Collection[str]) -> bool:
    return {"traffic", "arrival_rate", "arrivals", "queue_size"} <= set(settings)


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """From the content of config.yaml. `delay` counted only the packets that were delivered."""
    methods = config.get("method")
    for entry in methods if isinstance(methods, list) else ():
        if isinstance(entry, dict) and _is_learner(
            [*entry, *(k for case in entry.get("cases", []) for k in case)]
        ):
            entry |= PLAIN_LEARNER | entry
    then = {"delay_over": "delivered"}
    entries = config.get("env")
    for entry in entries if isinstance(entries, list) else ():
        cases = entry.get("cases", []) if isinstance(entry, dict) else None
        if cases is None or not _has_queues([key for keys in (entry, *cases) for key in keys]):
            continue
        for keys in (entry, *cases):
            rates = keys.get("arrival_rate")
            if isinstance(rates, list) and None in rates:  # a sweep, in which some tasks have no queues
                swept = [{"when": {"env.arrival_rate": rate}} | then for rate in rates if rate is not None]
                entry["cases"] = cases + swept
            elif rates is not None:
                keys.update(then)
    return config


def blocks_of(
    runs: Sequence[str], layout: dict[str, int], versions: Mapping[str, str]
) -> Iterator[tuple[str, list[str]]]:
    """The id and the runs of each block, from the unfinished runs of one shape. A state did not name them."""
    width = layout["devices"] * layout["side_by_side"] * layout["in_turn"]
    packages = [versions.get(package) for package in ("jaxdsa", "jax", "optax")]
    for start in range(0, len(runs), width):
        block = list(runs[start : start + width])
        yield (
            hashlib.sha256(json.dumps([block, layout, packages], sort_keys=True).encode()).hexdigest()[:16],
            block,
        )


def migrate_state(arrays: dict[str, np.ndarray], blank: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """A state's arrays had numbers for names. `blank` has the name, shape and type of each for one run."""
    kept = [name for name in blank if _ADDED_TO_STATE.isdisjoint(name.split("."))]
    # REFIL's share of imagined groups was the last of the method's numbers, and is now one of a part's.
    for name in [name for name in kept if name.endswith("method.auxiliary.imagine_weight")]:
        prefix = name.removesuffix("auxiliary.imagine_weight")
        last = max(index for index, other in enumerate(kept) if other.startswith(prefix))
        kept.insert(last, kept.pop(kept.index(name)))
    if list(arrays) != [str(number) for number in range(len(kept))]:
        return arrays
    width = len(arrays["0"])
    added = {name: np.zeros((width, *blank[name].shape), blank[name].dtype) for name in blank.keys() - kept}
    return dict(zip(kept, arrays.values(), strict=True)) | added


def current_config(config: dict[str, Any], format_version: int) -> dict[str, Any]:
    """From the content of the config.yaml of a folder that has this format."""
    return migrate_config(config) if format_version == 1 else config


def matches_format_1(stored_hash: str, sources: list[bytes]) -> bool:
    """Format 1 kept no copy of a module, and hashed only the sources that its import statements name."""
    return not sources or stored_hash == short_hash(b"\0".join(sources))


def unnamed_blocks(
    directory: Path, meta: "Meta", shapes: list[list[str]], finished: Collection[str]
) -> dict[str, list[str]]:
    """The runs of each block whose state does not name them. `shapes` groups the settings' ids by shape."""
    blocks: dict[str, list[str]] = {}
    for shape in map(set, shapes if meta.format_version == 1 else ()):
        keys = [key for key in meta.settings if key in shape]
        if keys and (layout := meta.settings[keys[0]].layout):
            runs = [run for key in keys for seed in meta.seeds if (run := f"{key}-{seed}") not in finished]
            blocks |= blocks_of(runs, layout, meta.versions)
    return {block: runs for block, runs in blocks.items() if states.has_state(directory, block)}
