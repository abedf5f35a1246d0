"""Runs notebooks in this Python, each from its own install cell. Started by .ci/colab."""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]
# What may be loaded before a user's first cell.
BEFORE = "import absl.app, absl.logging, matplotlib.pyplot, numpy, pandas, PIL.Image, psutil"
UPGRADED = "absl-py"  # distrax asks for a newer one than Colab has
AFTER = """
assert jaxdsa.__file__.startswith(sys.prefix), jaxdsa.__file__
if "results" in globals():
    assert set(results.runs["status"]) == {"ok"}, results
"""


def installed() -> dict[str, str]:
    importlib.invalidate_caches()
    return {package.name: package.version for package in importlib.metadata.distributions()}


def uninstall(*names: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", "uninstall", "-qqy", *names], check=True)


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    first = notebook.cells[0]
    first.source = first.source.replace('SOURCE = ".."', f"SOURCE = {str(ROOT)!r}")
    notebook.cells = [nbformat.v4.new_code_cell(BEFORE), *notebook.cells, nbformat.v4.new_code_cell(AFTER)]
    before = installed()
    try:
        with tempfile.TemporaryDirectory() as folder:
            NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    finally:
        after = installed()
        if added := sorted(after.keys() - before.keys()):
            uninstall(*added)  # the next notebook gets a fresh runtime too
        pinned = f"{UPGRADED}=={before.pop(UPGRADED)}"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", pinned], check=True)
    if replaced := [f"{name} {before[name]}" for name in before if after.get(name) != before[name]]:
        sys.exit(f"{path.name} replaced {', '.join(replaced)}.")
    print(f"{path.name} ran. It added {', '.join(added)}, and replaced only {UPGRADED}.", flush=True)


if __name__ == "__main__":
    if sys.version_info[:2] != (3, 13):
        sys.exit(f"Colab has Python 3.13, and this is {sys.version}.")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for the kernel
    uninstall("jaxdsa")  # which a run that was killed leaves behind
    for path in [Path(name) for name in sys.argv[1:]] or sorted(ROOT.glob("notebooks/*.ipynb")):
        run(path)
