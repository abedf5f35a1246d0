"""Run the experiments behind the studies in docs/, and keep their tables and figures in results/.

python benchmarks/study.py [--runs DIR] [NAME ...]      # hours on a CPU, and resumable

A NAME is a bundled config or a folder of them. The default is every one that has results.
"""

import argparse
import json
import shutil
from pathlib import Path

from learning_speed import speed_table

import jaxdsa
from jaxdsa.experiments.config.bundled import find_suite
from jaxdsa.store.meta import TOTALS

RESULTS = Path(__file__).parents[1] / "results"
QDN = ("smax-small", "grid-small", "grid-shaped", "grid-sparse", "ablation-small", "ablation-dsa")
NAMES = ("dsa-paper", "dsa-study", "tuning", "spectrum-study", *(f"qdn-paper/{name}" for name in QDN))
# The file in results/, and the experiment's figure that it is a copy of.
FIGURES = {
    "dsa-paper/main": {".png": "dsa-curves.png"},
    "dsa-paper/density": {".png": "dsa-sweep-env-n_agents.png"},
    "dsa-study/ablation": {".png": "dsa-variants.png"},
    "dsa-study/tuned": {".png": "dsa-curves.png"},
    "qdn-paper/smax-small": {".png": "smax-curves.png"},
    "qdn-paper/grid-shaped": {".gif": "secret_room-episode.gif"},
    "qdn-paper/ablation-small": {"-pass.png": "pass-curves.png", "-island.png": "island-curves.png"},
}


def keep(name: str, directory: Path) -> float:
    """Copies an experiment's summary, and returns the seconds that it took."""
    kept = RESULTS / name
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(directory / "summary.csv", kept.with_suffix(".csv"))
    tables = sorted(directory.glob("tables/*-published-*.md"), key=lambda path: "throughput" not in path.name)
    texts = [path.read_bytes() for path in tables or sorted(directory.glob("tables/*-evaluation.md"))]
    if name.startswith("qdn-paper/"):
        texts.append(speed_table(jaxdsa.load(directory)).encode())
    kept.with_suffix(".md").write_bytes(b"\n".join(texts))
    for ending, figure in FIGURES.get(name, {}).items():
        shutil.copyfile(directory / "figures" / figure, f"{kept}{ending}")
    meta = json.loads((directory / "meta.json").read_bytes())
    return sum(meta[total] for total in TOTALS if total.endswith("_seconds"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    parser.add_argument("names", nargs="*", default=NAMES)
    arguments = parser.parse_args()
    for given in arguments.names:
        jaxdsa.run(given, out=arguments.runs / given)
        for name in [f"{given}/{config.stem}" for config in find_suite(given)] or [given]:
            print(f"{name}: {keep(name, arguments.runs / name) / 60:.1f} minutes")
