"""inputs/: the run directory's own copies of the user's code and of the files that settings name."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, NamedTuple

import pydantic

from jaxdsa.errors import ConfigError
from jaxdsa.store.files import folders_in, write_atomic

MAX_COPIED_BYTES = 64 * 2**20  # of one file that the user's code reads


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]  # Git changes line ends


class Content(NamedTuple):
    digest: str
    data: bytes | None  # None if it is too large or too private to copy

    @classmethod
    def of(cls, file: Path) -> "Content":
        if file.stat().st_size <= MAX_COPIED_BYTES:
            return cls(short_hash(data := file.read_bytes()), data)
        with file.open("rb") as stream:
            return cls(hashlib.file_digest(stream, "sha256").hexdigest()[:16], None)


def _inside(path: str) -> str:
    if PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts:  # it knows both separators
        raise ValueError(f"{path!r} is not a path inside the folder")
    return path


Relative = Annotated[str, pydantic.AfterValidator(_inside)]


class KeptCode(pydantic.BaseModel):
    """The user's files that an experiment ran or read, by their paths under `root`, where they were then."""

    root: str
    digests: dict[Relative, str]
    modules: dict[str, Relative]  # by the name under which each was imported
    used_by: dict[str, list[Relative]]  # by each module that a setting names
    uncopied: list[Relative] = []
    written: list[str] = []  # the names of files that the code makes itself, such as a cache

    def inputs_of(self, module: str) -> list[str]:
        return [path for path in self.used_by[module] if Path(path).name not in self.written]

    def folder(self, directory: Path) -> Path:
        """Named by its content, so that a new copy never replaces the one that meta.json still names."""
        return directory / "inputs" / f"code-{short_hash(repr(sorted(self.digests.items())).encode())}"

    def unchanged(self, base: Path, path: str) -> bool:
        file = base / path
        return file.is_file() and Content.of(file).digest == self.digests.get(path)


def keep_code(directory: Path, code: KeptCode, contents: Mapping[str, Content]) -> None:
    for path, content in contents.items():
        if content.data is not None and not code.unchanged(code.folder(directory), path):
            write_atomic(code.folder(directory) / path, content.data)


def drop_other_code(directory: Path, code: KeptCode | None) -> None:
    for folder in folders_in(directory / "inputs", "code-"):
        if code is None or folder != code.folder(directory):
            shutil.rmtree(folder)


def kept_file(directory: Path, name: str, digest: str) -> Path:
    """The place of the copy of a file that a setting calls `name`."""
    if not digest.isalnum():
        raise ConfigError(f"{directory / 'meta.json'} is damaged: {digest!r:.40} is no hash.")
    return directory / "inputs" / f"{digest}{Path(name).suffix}"


def keep_file(directory: Path, name: str, digest: str, source: Path) -> None:
    if not (path := kept_file(directory, name, digest)).exists():
        write_atomic(path, source.read_bytes())
