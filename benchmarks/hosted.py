"""Training on a simulator in worker processes, against that simulator alone on every core.

    python benchmarks/hosted.py [--runs DIR]      # a quarter of an hour of two cores; needs lbforaging

It trains three seeds of each method for 2,000,000 steps, and writes results/defaults/foraging.md.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import gymnasium
import numpy as np

import jaxdsa
from jaxdsa.machine import cores

TASK = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
RESULT = Path(__file__).parents[1] / "results" / "defaults" / "foraging.md"


def bare_speed(seed: int, steps: int = 60_000) -> float:
    """Of random actions that were drawn beforehand, with no wrapper."""
    env = gymnasium.make(TASK).unwrapped
    actions = np.random.default_rng(seed).integers(6, size=(steps, 2)).tolist()
    env.reset(seed=seed)
    began = time.perf_counter()
    for joint in actions:
        if env.step(joint)[2]:
            env.reset()
    return steps / (time.perf_counter() - began)


def row(method: str, folder: Path) -> str:
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        bare = sum(pool.map(bare_speed, range(cores())))
    arguments = "env=gymnasium", f"env.task={TASK}", "steps=2_000_000", "eval_episodes=128", "n_seeds=3"
    runs = jaxdsa.run(*arguments, f"method={method}", out=folder).runs
    speed = runs["steps_taken"].sum() / json.loads((folder / "meta.json").read_bytes())["run_seconds"]
    scores = ", ".join(f"{score:.3f}" for score in runs["eval_team_return"])
    return f"| `{method}` | {scores} | {speed:,.0f} | {bare:,.0f} | {speed / bare:.0%} |\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    folder = parser.parse_args().runs / "foraging"
    text = "| Method | `team_return` of each seed | Steps a second | Simulator alone | Share |\n"
    text += "|---|--:|--:|--:|--:|\n"
    text += "".join(row(method, folder / method) for method in ("mappo", "qmix"))
    RESULT.write_text(text, encoding="utf-8")
    print(text)
