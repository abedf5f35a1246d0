"""Settings that name a file."""

import os
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from jaxdsa.settings.declare import Declaration


class DataFile(str):
    """The type of a setting that names a file. It is that name, and equal only if the contents are too."""

    digest: str
    path: Path

    def read(self, path: Path) -> str:
        """Keep what is needed of the file, and return a hash of it."""
        raise NotImplementedError

    def identity(self) -> tuple:
        return (self.digest,)

    @staticmethod
    def locate(name: str | Path, folders: Sequence[Path]) -> Path:
        """In the first of `folders` that has it, or else in the current one."""
        path = Path(name).expanduser()
        return next((folder / path for folder in folders if os.path.exists(folder / path)), path)

    @classmethod
    def open(cls, name: str | Path, path: Path | None = None) -> Self:
        opened, path = cls(name), path or cls.locate(name, ())
        opened.path, opened.digest = path.absolute(), opened.read(path)
        return opened

    # Compiled programs are cached by their static settings, and must not outlive the file's content.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataFile) and (str(self), self.identity()) == (str(other), other.identity())

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.identity())


def file_type(declaration: "Declaration") -> type[DataFile] | None:
    kinds = (declaration.type, *typing.get_args(declaration.type))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, DataFile)), None)
