"""Files that appear whole or not at all, and CSV that a spreadsheet will not execute."""

import os
import uuid
from pathlib import Path
from typing import Any

import pandas as pd

PARTIAL = ".partial"


class DamagedFile(Exception):
    """A stored file is not what was saved."""


def folders_in(parent: Path, prefix: str = "") -> list[Path]:
    """Unlike `glob`, this does not take a folder that cannot be listed for an empty one."""
    found = parent.iterdir() if parent.exists() else ()
    return sorted(path for path in found if path.name.startswith(prefix) and path.is_dir())


def partial_path(path: Path) -> Path:
    """A hidden, unique name beside `path`, to write under until the content is complete."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")


def write_atomic(path: str | Path, data: bytes) -> None:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """`frame` as CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""
    safe = frame.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_defuse)
    return safe.rename(columns=_defuse).to_csv(index=False, lineterminator="\n").encode()


def _defuse(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
