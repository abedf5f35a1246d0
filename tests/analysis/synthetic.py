"""Made-up results with known scores, shaped like those of a run directory."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd

from jaxdsa.store import Results

DSA = {
    "exact": {
        "Random": {"throughput": 1.1057, "collision": 0.8121},
        "Best fixed assignment": {"throughput": 2.5743},
        "Upper bound": {"throughput": 2.645},
    },
    "main_metric": "throughput",
    "table_metrics": ["throughput", "jain_long_run", "collision"],
    "units": {"throughput": "bit/s/Hz"},
    "lower_is_better": ["collision"],
}
OTHER = {
    "exact": {},
    "main_metric": "return",
    "table_metrics": ["return"],
    "units": {},
    "lower_is_better": [],
}


def setting(label, scores, *, env="dsa", env_label=None, seeds=None, statuses=None, values=None, **extra):
    """One setting, whose main metric is `scores` in evaluation and 0.9 times that in training.

    `values` are resolved settings such as {"method.lr": 0.1}; `extra` overrides a cell or a recorded fact,
    and its `columns` give further scores.
    """
    n, columns = len(scores), extra.pop("columns", {})
    values = values or {}
    cells = {"env": env, "method": label, "env_label": env_label or env, "method_label": label}
    cells |= {"preset": extra.pop("preset", "tuned"), "steps": extra.pop("steps", 24_000)}
    info = {
        part: {key.split(".", 1)[1]: v for key, v in values.items() if key.startswith(f"{part}.")}
        for part in ("env", "method")
    }
    info |= {"eval_episodes": 32, "evaluation_mode": "greedy", "privileges": [], "sources": {}}
    info |= {"trained_over": "", "settles": False}
    info |= {"files": {}, "pbt": None, "task_changes": info["env"], "method_changes": info["method"]}
    info |= {"trained_on": {"description": "", "values": {}}, "scored_on": None, "held_out": False}
    info |= {"prices": {}, "cost_metric": None, "start_from": None}
    info |= (DSA if env == "dsa" else OTHER) | extra
    identity = hashlib.sha256(json.dumps([cells, info]).encode()).hexdigest()[:12]
    seeds = list(seeds or range(n))
    statuses = np.array(statuses or ["ok"] * n)
    runs = pd.DataFrame({"run": [f"{identity}-{seed}" for seed in seeds], "seed": seeds, "status": statuses})
    runs = runs.assign(**cells, setting=identity, steps_taken=cells["steps"], version="1.0")
    main = np.where(np.isin(statuses, ["ok", "diverged"]), np.array(scores, dtype=float), np.nan)
    metrics = {"return": 100 * main} if env == "dsa" else {}
    metrics[info["main_metric"]] = main
    if env == "dsa":
        metrics |= {"jain_long_run": 1 - main / 8, "collision": 1 - main / 5.884}
    for phase, scale in (("train", 0.9), ("eval", 1)):
        runs = runs.assign(**{f"{phase}_{name}": scale * x for name, x in metrics.items()})
    return {"id": identity, "runs": runs.assign(**columns), "info": info, "values": values}


def results(*settings, swept=(), points=8, directory="made-up"):
    rng = np.random.default_rng(0)
    runs = pd.concat(
        [s["runs"].assign(**{k: v for k, v in s["values"].items() if k in swept}) for s in settings],
        ignore_index=True,
    ).dropna(axis="columns", how="all")
    done = runs[runs["status"].isin(["ok", "diverged"])]
    progress = np.arange(1, points + 1) / points
    curves = pd.DataFrame({"run": done["run"].repeat(points).array})
    curves["steps"] = np.outer(done["steps"], progress).round().astype(int).ravel()
    for column in done.filter(like="train_"):
        curves[column.removeprefix("train_")] = np.outer(done[column], 1 - np.exp(-5 * progress)).ravel()
    episodes = {
        s["id"]: {"actions": rng.integers(9, size=(30, 10)), "busy": rng.random((30, 8)) < 0.375}
        for s in settings
        if s["info"]["main_metric"] == "throughput"
    }
    return Results(
        Path(directory), {}, {}, runs, list(swept), curves, {s["id"]: s["info"] for s in settings}, episodes
    )
