"""Putting a report into a folder that may hold an earlier report and the user's own files."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxdsa.errors import ConfigError
from jaxdsa.store import write_atomic

# In the format of sha256sum. A file belongs to the report only while its content is the one listed.
LISTING = "report.sha256"
DIAGNOSTICS = "diagnostics.html"
_FILES = ("report.html", DIAGNOSTICS, "marl-eval.json")
_FOLDERS = ("figures", "tables", "tensorboard")


def check_place(out: Path, reported: Sequence[Path]) -> None:
    """Refuses a place that is no folder, or that belongs to a run which the report is not about."""
    for folder in (out, out / "figures", out / "tables"):
        if folder.exists() and not folder.is_dir():
            raise ConfigError(
                f"{folder} is a file, and the report needs a folder there. Choose another --out."
            )
    place = out.resolve()
    if _holds_a_run(place) and not any(each.is_dir() and each.samefile(place) for each in reported):
        raise ConfigError(
            f"{out} is another run's folder, whose report this one would replace. "
            "Nothing was changed. Choose another folder with --out."
        )
    for folder in (place, *place.parents):
        if folder.name in (*_FOLDERS, "checkpoints") and _holds_a_run(folder.parent):
            raise ConfigError(f"{out} is among the files of the run {folder.parent}. Choose another --out.")


def _holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("meta.json", "scores.parquet"))


def publish(out: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Writes `files` and removes the rest of the last report. Returns the user's files that had to move."""
    listing = out / LISTING
    old = set(listing.read_text("utf-8", "replace").splitlines()) if listing.is_file() else set()
    new = {_entry(name, data) for name, data in files.items()}
    # Listed before they are written, so that after an interruption they are still known as ours.
    _write_listing(listing, old | new)
    listed = {line.partition("  ")[2] for line in old}
    moved, unchanged = [], set()
    for path in list(_present(out)):
        name = path.relative_to(out).as_posix()
        if name not in files and name not in listed:
            continue
        entry = _entry(name, path.read_bytes())
        if entry in new:
            unchanged.add(name)
        elif entry not in old and name in files:
            moved.append(_move_aside(path))
        elif entry in old and name not in files:
            _remove(path, out)
    for name, data in files.items():
        if name not in unchanged:
            write_atomic(out / name, data)
    _write_listing(listing, new)
    return moved


def _entry(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}"


def _write_listing(path: Path, entries: set[str]) -> None:
    write_atomic(path, "".join(f"{entry}\n" for entry in sorted(entries)).encode())


def _present(out: Path) -> Iterator[Path]:
    """Found by looking, never by following the listing, which may have come with somebody else's folder."""
    inside = (path for folder in _FOLDERS for path in (out / folder).rglob("*"))
    return (path for path in [*(out / name for name in _FILES), *inside] if path.is_file())


def _move_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.yours-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _remove(path: Path, out: Path) -> None:
    path.unlink()
    with contextlib.suppress(OSError):  # raised by the first folder that is not empty
        for folder in path.relative_to(out).parents[:-1]:
            (out / folder).rmdir()
