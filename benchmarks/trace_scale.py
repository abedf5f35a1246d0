"""Time and peak memory of `jaxdsa trace` on made-up recordings of 500 MB, which are deleted afterwards.

python benchmarks/trace_scale.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from record import save

FILE_BYTES = 500_000_000
rng = np.random.default_rng(0)


def levels(*shape: int) -> np.ndarray:
    return rng.normal(-90, 2, shape) + 30 * (rng.random(shape) < 0.3)


def sweep_lines(n_sweeps: int, n_rows: int, n_bins: int) -> list[str]:
    """As rtl_power writes them, in rows of 1 MHz."""
    return [
        f"2026-01-01, 12:00:00, {low}, {low + 10**6}, {1e6 / n_bins:.2f}, 16, "
        + ", ".join(f"{level:.2f}" for level in [*row, row[-1]])
        for sweep in levels(n_sweeps, n_rows, n_bins)
        for low, row in zip(range(80 * 10**6, 10**10, 10**6), sweep, strict=False)
    ]


def table_lines(table: np.ndarray) -> list[str]:
    return [",".join(map(str, row)) for row in table.astype(int)]


def long_lines() -> list[str]:
    """As rtl_power_fftw writes them."""
    return [
        f"{868e6 + 1e5 * n:.8e} {level:.4f}" for sweep in levels(5_000, 16) for n, level in enumerate(sweep)
    ]


# A stretch of lines, which is repeated to fill the file, and the options.
CASES = {
    "sweeps of 2,048 bins": (lambda: sweep_lines(200, 8, 256), []),
    "sweeps of 920 rows of one bin": (lambda: sweep_lines(50, 920, 1), []),
    "table of 0/1, 16 channels": (lambda: table_lines(levels(50_000, 16) > -75), ["--one-means", "busy"]),
    "table of dBm, 1 channel": (lambda: table_lines(levels(500_000, 1)), []),
    "a row for each reading, 16 channels": (long_lines, []),
}


def measure(lines: list[str], options: list[str], folder: Path) -> dict[str, float]:
    stretch = ("\n".join(lines) + "\n").encode()
    with (folder / "scan.csv").open("wb") as file:
        while file.tell() < FILE_BYTES:
            file.write(stretch)
    command = [sys.executable, "-c", "from jaxdsa.cli import main; main()", "trace", "scan.csv", *options]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("The conversion failed.")
    return {
        "file_mb": round((folder / "scan.csv").stat().st_size / 1e6),
        "wall_seconds": round(seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mib": round(usage.ru_maxrss / 1024),
    }


if __name__ == "__main__":
    figures = {}
    for name, (make_lines, options) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            figures[name] = measure(make_lines(), options, Path(folder))
    print(figures)
    save("trace", figures)
