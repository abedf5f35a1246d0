"""Times `jaxdsa report` on run directories of made-up scores, start-up and reading included.

python benchmarks/report_scale.py [FOLDER]     # FOLDER keeps the reports, to look at
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from jaxdsa.store.meta import Meta, run_id
from jaxdsa.store.outcomes import Outcomes

METRICS = ["throughput", "jain_long_run", "collision", "su_collision", "pu_collision", "utilization", "jain"]
METRICS += ["return"]
DIAGNOSTICS = ["loss", "grad_norm", "td_error", "q", "target", "target_gap", "epsilon"]
POINTS, STEPS = 200, 24_000
METHODS = ["ippo", "mappo", "vdn", "qmix", "qdn"]
RATES = [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3]
GRID = {"env.p_on": [0.1, 0.2, 0.3, 0.4, 0.5], "method.lr": RATES, "method.gamma": [0.0, 0.9]}
# Seeds, and the values of each swept key.
CASES = {
    "small": (16, {}),
    "many-seeds": (2000, {}),
    "many-settings": (20, GRID),
    "two-seeds-each": (2, GRID | {"method.hidden": [8 * 2**power for power in range(10)]}),
}


def describe(method: str, values: dict[str, float]) -> dict:
    free = 0.5 / (0.5 + values.get("env.p_on", 0.3))
    cells = {"env": "dsa", "env_label": "dsa", "method": method, "method_label": method, "preset": "tuned"}
    settings = {
        kind: {key.partition(".")[2]: value for key, value in values.items() if key.startswith(kind)}
        for kind in ("env", "method")
    }
    return {
        "cells": cells | {"steps": STEPS, "steps_taken": STEPS} | values,
        **settings,
        "trained_on": {"description": f"10 users, 8 channels, busy {1 - free:.1%} of the time"},
        "task_changes": settings["env"],
        "method_changes": settings["method"],
        "eval_episodes": 32,
        "exact": {
            "Random": {"throughput": 1.769 * free},
            "Best fixed assignment": {"throughput": 4.119 * free},
        },
        "main_metric": "throughput",
        "table_metrics": METRICS[:3],
        "units": {"throughput": "bit/s/Hz"},
        "lower_is_better": ["collision"],
        "evaluation_mode": "greedy",
        "privileges": [],
    }


def make_directory(directory: Path, n_seeds: int, sweeps: dict[str, list]) -> int:
    """Writes a finished experiment, and returns its number of settings."""
    rng = np.random.default_rng(0)
    settings, levels = {}, []
    for method, *combination in itertools.product(METHODS, *sweeps.values()):
        values = dict(zip(sweeps, combination, strict=True))
        settings[f"{len(settings):012x}"] = record = describe(method, values)
        skill = 0.7 + 0.06 * METHODS.index(method) - 0.1 * abs(np.log10(values.get("method.lr", 1e-3)) + 3)
        stuck = rng.random(n_seeds) < 0.2
        best = record["exact"]["Best fixed assignment"]["throughput"]
        levels.append(best * (skill - 0.2 * stuck + rng.normal(0, 0.02, n_seeds)))
    level = np.concatenate(levels)
    runs = pd.Series([run_id(setting, seed) for setting in settings for seed in range(n_seeds)])
    scores = pd.DataFrame(
        {"run": runs, "status": "ok", "version": "0", "batch": "batch-0", "row": runs.index}
    )
    steps = np.arange(1, POINTS + 1) * STEPS // POINTS
    curves = pd.DataFrame({"run": runs.repeat(POINTS).array, "steps": np.tile(steps, len(runs))})
    for index, metric in enumerate(METRICS):
        final = level / (1 + 2 * index)
        scores[f"train_{metric}"], scores[f"eval_{metric}"] = 0.95 * final, final
        curve = np.outer(final, 1 - 0.6 * np.exp(-5 * steps / STEPS))
        curves[metric] = (curve * rng.normal(1, 0.05, curve.shape)).astype(np.float32).ravel()
    for name in DIAGNOSTICS:
        curves[f"learn_{name}"] = rng.lognormal(size=len(curves)).astype(np.float32)
    episode = {"actions": rng.integers(8, size=(100, 10)), "busy": rng.random((100, 8)) < 0.375}
    Outcomes(scores, curves, dict.fromkeys(settings, episode)).write(directory)
    plan = {"config": {}, "swept": list(sweeps), "seeds": list(range(n_seeds)), "settings": settings}
    Meta.model_validate({"versions": {}, "devices": [], **plan}).write(directory)
    return len(settings)


def main(root: Path) -> None:
    print(f"{'case':<16}{'settings':>9}{'runs':>8}{'seconds':>9}{'CPU, s':>8}{'page, MB':>10}")
    for name, (n_seeds, sweeps) in CASES.items():
        directory = root / name
        directory.mkdir(parents=True)
        n_settings = make_directory(directory, n_seeds, sweeps)
        command = [Path(sys.executable).with_name("jaxdsa"), "report", directory, "--against", "ippo"]
        start, before = time.perf_counter(), os.times()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, after = time.perf_counter() - start, os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        megabytes = (directory / "report.html").stat().st_size / 1e6
        n_runs = n_settings * n_seeds
        print(f"{name:<16}{n_settings:>9,}{n_runs:>8,}{seconds:>9.1f}{cpu:>8.1f}{megabytes:>10.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
