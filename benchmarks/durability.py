"""Kill a sweep with SIGKILL at random moments, resume each time, and compare runs.csv with an unbroken run.

    python benchmarks/durability.py [--kills 20] [--seed 0] [key=value ...]

Prints JSON, with the share of its time that the unbroken run spent saving, and exits 1 on a difference.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

JAXDSA = (sys.executable, "-m", "jaxdsa")
SWEEP = ("method=vdn,mappo", "env.p_on=0.1,0.3", "n_seeds=70", "steps=9600")
START_SECONDS = 6  # a kill this early falls in imports, planning or compiling


def measure(sweep: Sequence[str], kills: int, seed: int, scratch: Path) -> dict[str, Any]:
    unbroken = scratch / "unbroken"
    subprocess.run([*JAXDSA, "run", *sweep, "--out", unbroken], check=True, stdout=subprocess.DEVNULL)
    meta = json.loads((unbroken / "meta.json").read_bytes())
    chance, stretch = random.Random(seed), meta["run_seconds"] / kills

    killed, with_state, equal = 0, 0, []
    while killed < kills:
        # A sweep that ends before the kills are used up is followed by another.
        out = scratch / f"killed-{len(equal)}"
        while True:
            first = ["run", *sweep, f"checkpoint_seconds={stretch / 4}", "--out", out]
            command = [*JAXDSA, *(["resume", out] if (out / "meta.json").exists() else first)]
            before = _checkpoints(out)
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                if killed < kills:
                    early = killed % 4 == 3
                    while not early and process.poll() is None and _checkpoints(out) <= before:
                        time.sleep(0.02)
                    time.sleep(chance.uniform(0, START_SECONDS if early else stretch))
                    process.kill()
            if process.returncode == 0:
                break
            if process.returncode != -9:
                raise subprocess.CalledProcessError(process.returncode, command)
            killed += 1
            with_state += any(path.parent.name.startswith("state-") for path in _checkpoints(out))
        equal.append((out / "runs.csv").read_bytes() == (unbroken / "runs.csv").read_bytes())

    working = meta["run_seconds"] + meta["evaluation_seconds"] + meta["saving_seconds"]
    return {
        "sweep": " ".join(sweep),
        "kills": killed,
        "kills_with_a_block_in_training": with_state,
        "sweeps_completed": len(equal),
        "identical": all(equal),
        "unbroken_seconds": round(working, 1),
        "share_spent_saving": round(meta["saving_seconds"] / working, 4),
    }


def _checkpoints(out: Path) -> set[Path]:
    return {*out.glob("checkpoints/state-*/[0-9]*"), *out.glob("checkpoints/batch-*/scores.parquet")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", nargs="*", default=SWEEP)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcome = measure(options.sweep, options.kills, options.seed, Path(scratch))
    print(json.dumps(outcome, indent=1))
    sys.exit(not outcome["identical"])


if __name__ == "__main__":
    main()
