"""The table of docs/adhoc.md and its picture, into results/adhoc-study/. It is resumable.

    python benchmarks/adhoc_study.py [--runs DIR] [--trace FILE]      # about an hour of one core

It runs the configs of adhoc-study, and scores the policies of `general` on each task of `rule`. FILE is a
trace, such as the 802.15.4 recording of docs/traces.md, for one user.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

import jaxdsa
from jaxdsa.analysis.statistics import mean_band
from jaxdsa.experiments.config.bundled import find_config
from jaxdsa.experiments.policies.rescore import evaluate

RESULTS = Path(__file__).parents[1] / "results" / "adhoc-study"
BEST = "Best fixed assignment"


def runs_in(directory: Path) -> pd.DataFrame:
    """With each run's throughput as a percentage of the best fixed assignment's, where that is known."""
    settings = json.loads((directory / "meta.json").read_bytes())["settings"]
    best = {key: each["exact"].get(BEST, {}).get("throughput") for key, each in settings.items()}
    runs = jaxdsa.load(directory).runs
    return runs.assign(share=100 * runs["eval_throughput"] / runs["setting"].map(best).astype(float))


def scored_elsewhere(folder: Path, task: dict) -> pd.DataFrame:
    """The general policies on one task of the config `rule`."""
    values = {name: value if isinstance(value, list) else [value] for name, value in task.items()}
    arguments = [
        f"{'' if name == 'eval_episodes' else 'env.'}{name}={','.join(json.dumps(v) for v in swept)},"
        for name, swept in values.items()
        if name not in ("name", "label")
    ]
    out = folder / "scored" / task["label"]
    if not (out / "runs.csv").exists():
        evaluate(folder / "general", arguments, out, quiet=True)
    return runs_in(out).assign(env_label=task["label"])


def mean(runs: pd.DataFrame, column: str, digits: int) -> str:
    middle, half_width = mean_band(runs.groupby("seed")[column].mean().to_numpy())
    return f"{middle:.{digits}f} ± {half_width:.{digits}f}"


def pair(name: str, runs: pd.DataFrame, column: str, digits: int) -> tuple[str, ...]:
    ours, rule = (runs[runs["method"] == method] for method in ("adhoc", "hold_and_probe"))
    worst = ours.groupby("seed")[column].mean().min()
    return name, mean(rule, column, digits), mean(ours, column, digits), f"{worst:.{digits}f}"


def rows(folder: Path, trace: str | None) -> Iterator[tuple[str, ...]]:
    tasks = yaml.safe_load(find_config("adhoc-study/rule").read_bytes())["env"]
    both = pd.concat([runs_in(folder / "rule"), *(scored_elsewhere(folder, task) for task in tasks)])
    for slots in (2_400, 120):
        for label, runs in both[both["env.episode_length"].fillna(2_400) == slots].groupby(
            "env_label", sort=False
        ):
            yield pair(f"{label}, {slots:,} slots: share", runs, "share", 1)

    defaults = runs_in(folder / "defaults")
    yield pair("default task: throughput", defaults[defaults["env_label"] == "dsa"], "eval_throughput", 3)
    yield pair("pattern: ack_rate", defaults[defaults["env_label"] == "pattern"], "eval_ack_rate", 3)
    if trace:
        arguments = f"env.trace={trace}", "env.n_agents=1", "n_seeds=8", "eval_episodes=512"
        recorded = jaxdsa.run("method=greedy,hold_and_probe,adhoc", *arguments, out=folder / "trace")
        yield pair("recording: ack_rate", recorded.runs, "eval_ack_rate", 3)

    turns = runs_in(folder / "turns")
    for (label, users), runs in turns.groupby(["env_label", turns["env.n_agents"].fillna(10)], sort=False):
        name, efficiency = f"turns, {label}, {users:.0f} users", ("share", 1)
        efficiency = ("eval_utilization", 3) if label == "one channel" else efficiency
        yield pair(f"{name}: {efficiency[0].removeprefix('eval_')}", runs, *efficiency)
        yield pair(f"{name}: jain_long_run", runs, "eval_jain_long_run", 3)

    for label, runs in runs_in(folder / "models").groupby("env_label", sort=False):
        ours, others = runs[runs["method"] == "adhoc"], runs[runs["method"] != "adhoc"]
        best = others[others["setting"] == others.groupby("setting")["eval_throughput"].mean().idxmax()]
        theirs = f"{mean(best, 'eval_throughput', 3)} (`{best['method'].iloc[0]}`)"
        worst = f"{ours['eval_throughput'].min():.3f}"
        yield f"{label}: throughput", theirs, mean(ours, "eval_throughput", 3), worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("--trace")
    given = parser.parse_args()
    folder = given.runs / "adhoc-study"
    jaxdsa.run("adhoc-study", out=folder)
    header = [("Task: measure", "`hold_and_probe`", "`adhoc`", "Its worst seed"), ("---", *["--:"] * 3)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [*header, *rows(folder, given.trace)])
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "table.md").write_bytes(table.encode())
    shutil.copyfile(folder / "defaults" / "figures" / "dsa-settling.png", RESULTS / "settling.png")
    print(table)
