"""Speed, compile time, memory and share of the matrix-product rate, for every family of methods.

python benchmarks/speed.py      # about ten minutes; writes benchmarks/results/speed-DEVICE.json and .png
"""

import dataclasses
import json
import sys
import time
from pathlib import Path
from typing import Any

from record import in_new_process, save

FAMILIES = {
    "Task alone (random)": "random",
    "Bandit (mctopm)": "mctopm",
    "Actor-critic, MLP (mappo)": "mappo",
    "Actor-critic, GRU (ippo, paper)": "ippo preset=paper",
    "Q-learning, MLP (vdn)": "vdn warmup=0",
    "Q-learning, GRU (qmix, paper)": "qmix preset=paper warmup=0",
}
SIZES = [(1, 10, 8), (8, 10, 8), (256, 10, 8), (4096, 10, 8), (8, 50, 20), (8, 200, 80)]  # runs, N, K
GOAL, GOAL_SEEDS = 2.5, 16


def product_rate() -> float:
    """FLOP/s of all local devices in a 2048² float32 product: the best of ten."""
    import jax
    import jax.numpy as jnp

    matrix, seconds = jnp.ones((2048, 2048)), []
    for _ in range(10):
        began = time.perf_counter()
        jnp.matmul(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return jax.local_device_count() * 2 * 2048**3 / min(seconds)


def time_to_goal(name: str) -> dict[str, Any]:
    """Training time until the seeds' mean evaluation reaches GOAL, looked at every 1,200 steps."""
    from cell import make_job

    import jaxdsa
    from jaxdsa.compute.blocks import choose_layout
    from jaxdsa.compute.engine import Engine

    jaxdsa.setup()
    job = make_job(name, [], 24_000)
    layout = choose_layout(job, GOAL_SEEDS)
    engine = Engine(job, dataclasses.replace(layout, in_turn=-(-GOAL_SEEDS // layout.width)))
    state, seconds = engine.start([job] * GOAL_SEEDS, range(GOAL_SEEDS)), 0.0
    for look in range(1, 21):
        began = time.perf_counter()
        state = engine.advance(state, job.n_updates // 20)
        seconds += time.perf_counter() - began
        if engine.finish(state).evaluation["throughput"][:GOAL_SEEDS].mean() >= GOAL:
            return {"seeds": GOAL_SEEDS, "steps": 1_200 * look, "seconds": round(seconds, 2)}
    return {"not_reached": GOAL}


def plot(cells: list[dict[str, Any]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.style.use("tableau-colorblind10")
    figure, (by_runs, by_agents) = plt.subplots(1, 2, figsize=(9, 4.4), sharey=True, layout="constrained")
    for family, marker in zip(FAMILIES, "osD^vP", strict=True):
        ran = [cell for cell in cells if cell["family"] == family and "not_run" not in cell]
        for axes, x, fixed in ((by_runs, "runs", ("n_agents", 10)), (by_agents, "n_agents", ("runs", 8))):
            points = [(cell[x], cell["steps_per_second"]) for cell in ran if cell[fixed[0]] == fixed[1]]
            axes.loglog(*zip(*points, strict=True), marker=marker, label=family)
    by_runs.set(xlabel="Runs, at 10 users", ylabel="Environment steps per second, all runs")
    by_agents.set(xlabel="Users, at 8 runs")
    for axes, ticks in ((by_runs, [1, 8, 256, 4096]), (by_agents, [10, 50, 200])):
        axes.set_xticks(ticks, map(str, ticks))
        axes.grid(alpha=0.3)
    figure.legend(*by_runs.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    rate, cells = in_new_process("speed.py", "rate"), []
    for family, arguments in FAMILIES.items():
        name, *settings = arguments.split()
        for runs, n, k in SIZES:
            cell = in_new_process(
                "cell.py", name, runs, f"env.n_agents={n}", f"env.n_channels={k}", *settings
            )
            if "not_run" not in cell:
                cell["share_of_product_rate"] = round(
                    cell["flop_per_step"] * cell["steps_per_second"] / rate, 3
                )
            cells.append({"family": family, "runs": runs, "n_agents": n, "n_channels": k, **cell})
    goals = {name: in_new_process("speed.py", name) for name in ("mappo", "vdn")}
    path = save("speed", {"product_gflops": round(rate / 1e9), "time_to_goal": goals, "cells": cells})
    plot(cells, path.with_suffix(".png"))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps(product_rate() if sys.argv[1] == "rate" else time_to_goal(sys.argv[1])))
