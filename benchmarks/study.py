"""Run the DSA paper's experiments and the study that goes past them, and keep their tables and figures.

python benchmarks/study.py [DIR]      # hours on a CPU, and resumable; writes results/
"""

import json
import shutil
import sys
from pathlib import Path

import jaxdsa
from jaxdsa.experiments.bundled import find_suite
from jaxdsa.store.meta import TOTALS

RESULTS = Path(__file__).parents[1] / "results"
SUITES = ("dsa-paper", "dsa-study", "tuning")
FIGURES = {
    "dsa-paper/main": "dsa-curves.png",
    "dsa-paper/density": "dsa-sweep-env-n_agents.png",
    "dsa-study/ablation": "dsa-variants.png",
    "dsa-study/tuned": "dsa-curves.png",
}


def keep(name: str, directory: Path) -> float:
    """Copies an experiment's summary, and returns the seconds that it took."""
    kept = RESULTS / name
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(directory / "summary.csv", kept.with_suffix(".csv"))
    tables = sorted(directory.glob("tables/*-published-*.md"), key=lambda path: "throughput" not in path.name)
    texts = [path.read_bytes() for path in tables or directory.glob("tables/*-evaluation.md")]
    kept.with_suffix(".md").write_bytes(b"\n".join(texts))
    if name in FIGURES:
        shutil.copyfile(directory / "figures" / FIGURES[name], kept.with_suffix(".png"))
    meta = json.loads((directory / "meta.json").read_bytes())
    return sum(meta[total] for total in TOTALS if total.endswith("_seconds"))


if __name__ == "__main__":
    runs = Path(sys.argv[1] if sys.argv[1:] else "runs")
    for suite in SUITES:
        jaxdsa.run(suite, out=runs / suite)
        for name in (f"{suite}/{config.stem}" for config in find_suite(suite)):
            print(f"{name}: {keep(name, runs / name) / 60:.1f} minutes")
