"""The tables of docs/defaults.md, into results/defaults/. It is resumable, and copies can share the work.

    python benchmarks/defaults.py [spread] [unseen] [units] [causes] [tuning]     # two hours of one core

Every run has no setting but the task, the method and `steps`, except those of `causes`.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import platformdirs
from unlike_tasks import REPORTING, TUNING, Guide, played

import jaxdsa
from jaxdsa.analysis.statistics import mean_band
from jaxdsa.methods import METHODS
from jaxdsa.methods.learner import Learner
from jaxdsa.settings import as_arrays

RESULTS = Path(__file__).parents[1] / "results" / "defaults"
SEEDS = range(8)  # tuning used seeds from 1,000
SEVEN = ("ippo", "mappo", "vdn", "qmix", "qplex", "qdn", "pqn")
LEARNERS = (
    *SEVEN,
    *(n for n, row in METHODS.items() if issubclass(row.cls, Learner) and n not in (*SEVEN, "adhoc")),
)
UNITS = {
    "as it is": {},
    "obs × 1e-4, rewards × 1e4": {"obs_scale": 1e-4, "pay": 1e4},
    "obs × 1e4, rewards × 1e-4": {"obs_scale": 1e4, "pay": 1e-4},
    "obs + 1,000": {"obs_offset": 1e3},
    "both × 1e-7": {"obs_scale": 1e-7, "pay": 1e-7},
    "both × 1e7": {"obs_scale": 1e7, "pay": 1e7},
}
# Each changes one thing of the settings that do not adapt.
CAUSES: dict[str, dict[str, dict[str, Any]]] = {
    "qmix": {
        "none": {},
        "target_period=6_000": {"target_period": 6_000},
        "gamma=0.92": {"gamma": 0.92},
        "normalize_rewards=true": {"normalize_rewards": True},
    },
    "mappo": {"none": {}, "gamma=0.92": {"gamma": 0.92}, "n_envs=8": {"n_envs": 8}},
}
WATCHED = {"qmix": ("q", "td_error"), "mappo": ("entropy", "explained_variance")}

Rows = Iterator[tuple[str, ...]]


def measured(name: str, measure: Callable[[], Any]) -> Any:
    """What `measure` gave, now or earlier; None while another copy of this script is at it."""
    path = RESULTS / "runs" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(platformdirs.user_cache_path("jaxdsa") / f"{name}.lock", blocking=False):
            if not path.exists():
                path.write_text(json.dumps(measure(), ensure_ascii=False), encoding="utf-8")
                print(name, path.read_text(encoding="utf-8"), flush=True)
            return json.loads(path.read_bytes())
    except filelock.Timeout:
        return None


def trained(env: jaxdsa.Env, method: jaxdsa.Method, steps: int, seeds: range = SEEDS) -> list:
    return [jaxdsa.train(jax.random.key(seed), *as_arrays((env, method)), steps, 256) for seed in seeds]


def scores(env: jaxdsa.Env, name: str, steps: int) -> list[float]:
    results = trained(env, jaxdsa.make_method(name, env), steps)
    return [float(f"{result.evaluation[env.main_metric]:.5g}") for result in results]


def band(values: Any, digits: int) -> str:
    return "{:.{d}f} ± {:.{d}f}".format(*mean_band(np.asarray(values)), d=digits)


def way(task: jaxdsa.Env, found: Any, best: float = -np.inf) -> np.ndarray:
    """Percentages of the way from Random to the script, or to `best` if that is better."""
    chance, script = played(task, False), played(task, True)
    return 100 * (np.array(found) - chance) / (max(script, best) - chance)


def spread() -> Rows:
    env = jaxdsa.make_env("jaxmarl", task="MPE_simple_spread_v3")
    yield "Method", "Return an agent", "Worst seed"
    for name in ("random", *LEARNERS):
        if found := measured(f"spread-{name}", lambda name=name: scores(env, name, 300_000)):
            yield f"`{name}`", band(found, 1), f"{min(found):.1f}"


def half(tasks: tuple) -> Rows:
    yield "Task", *(f"`{name}`" for name in SEVEN)
    means = []
    for task in map(jaxdsa.make_env, tasks):
        label = type(task).__name__
        found = [measured(f"{label}-{name}", lambda n=name, t=task: scores(t, n, 100_000)) for name in SEVEN]
        if all(found):
            shares = way(task, found, np.mean(found, axis=1).max())
            means.append(shares.mean(axis=1))
            yield label, *(f"{row.mean():.0f} ({row.min():.0f})" for row in shares)
    yield "Mean", *(f"{mean:.0f}" for mean in np.mean(means, axis=0))


def units() -> Rows:
    def measure(name: str) -> list:
        return [scores(jaxdsa.make_env(Guide, **changes), name, 6_000) for changes in UNITS.values()]

    yield "Method", *UNITS
    for name in LEARNERS:
        if found := measured(f"units-{name}", lambda name=name: measure(name)):
            first, *others = way(Guide(), found).mean(axis=1)
            yield f"`{name}`", f"{first:.1f}", *(f"{other - first:+.1f}" for other in others)


def causes() -> Rows:
    env = jaxdsa.make_env("jaxmarl", task="MPE_simple_spread_v3")

    def measure(name: str, changes: dict[str, Any]) -> list:
        results = trained(env, jaxdsa.make_method(name, env, "paper", **changes), 300_000, range(4))
        last = [[r.curve[f"learn_{each}"][-10:].mean() for each in WATCHED[name]] for r in results]
        return [
            [float(f"{x:.4g}") for x in (r.evaluation["return"], *ends)]
            for r, ends in zip(results, last, strict=True)
        ]

    yield "Method", "Change", "Return of each seed", "Diagnostics at the end"
    for name, variants in CAUSES.items():
        for label, changes in variants.items():
            if found := measured(f"causes-{name}-{label}", lambda n=name, c=changes: measure(n, c)):
                returns, *ends = np.transpose(found)
                shown = (
                    f"`{each}` {min(end):.3g} to {max(end):.3g}"
                    for each, end in zip(WATCHED[name], ends, strict=True)
                )
                yield f"`{name}`", f"`{label}`", ", ".join(f"{x:.1f}" for x in returns), ", ".join(shown)


TABLES: dict[str, Callable[[], Rows]] = {
    "spread": spread,
    "unseen": lambda: half(REPORTING),
    "units": units,
    "causes": causes,
    "tuning": lambda: half(TUNING),
}

if __name__ == "__main__":
    jaxdsa.setup()
    for table in sys.argv[1:] or ("spread", "unseen", "units", "causes"):
        header, *rows = TABLES[table]()
        lines = [header, ("---", *["--:"] * (len(header) - 1)), *rows]
        text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        (RESULTS / f"{table}.md").write_text(text, encoding="utf-8")
        print(text)
