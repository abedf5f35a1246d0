"""Format 1 of the run directory as today's. Reading changes nothing on disk; continuing writes today's."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

# Arrays of a training state that format 1 did not have. Each starts at 0.
_ADDED_TO_STATE = {"broken_rule", "safest"}


def migrate_meta(meta: dict[str, Any]) -> dict[str, Any]:
    """From the content of meta.json."""
    for record in meta["settings"].values():
        if _has_queues(record["env"]):
            record["env"]["delay_over"] = (
                "delivered" if record["env"]["arrival_rate"] is not None else "arrived"
            )
    migrate_config(meta["config"].get("trained_with", meta["config"]))
    return meta


def _has_queues(settings: Collection[str]) -> bool:
    return {"traffic", "arrival_rate", "arrivals", "queue_size"} <= set(settings)


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """From the content of config.yaml. `delay` counted only the packets that were delivered."""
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
    if list(arrays) != [str(number) for number in range(len(kept))]:
        return arrays
    width = len(arrays["0"])
    added = {name: np.zeros((width, *blank[name].shape), blank[name].dtype) for name in blank.keys() - kept}
    return dict(zip(kept, arrays.values(), strict=True)) | added
