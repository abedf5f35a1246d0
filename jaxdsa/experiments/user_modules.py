"""The user's own modules, named as module:Class: where they are sought, and which may be imported."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from jaxdsa.errors import ConfigError
from jaxdsa.settings import DataFile
from jaxdsa.store.meta import Meta

# The hash of each module's code when it was imported, so that an edit is noticed in a notebook too.
_imported: dict[str, str] = {}


@dataclasses.dataclass
class UserModules:
    """`allowed` is None where the user named the modules, and a list where a run directory did."""

    folders: list[Path]
    allowed: Collection[str] | None = None
    hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    files: dict[str, DataFile] = dataclasses.field(default_factory=dict)

    def open(self, kind: type[DataFile], name: str) -> DataFile:
        """A file that a setting names is sought where modules are, and read once."""
        if name not in self.files:
            self.files[name] = kind.open(name, self.folders)
        return self.files[name]

    def load(self, reference: str) -> dict[str, str]:
        """Import the module of `module:Class` as it is on disk now, and return {module: hash of its code}."""
        name = reference.partition(":")[0]
        if name not in self.hashes:
            self._admit(name)
            try:
                self.hashes[name] = self._import(name)
            except Exception as error:  # the user's code can raise anything
                if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                    places = " or ".join(dict.fromkeys(map(str, self.folders)))
                    raise ConfigError(f"Cannot find the module {name!r}. Put it in {places}.") from None
                raise ConfigError(f"Importing {name!r} failed: {type(error).__name__}: {error}") from error
        return {name: self.hashes[name]}

    def _admit(self, name: str) -> None:
        if not all(part.isidentifier() for part in name.split(".")):
            raise ConfigError(f"{name!r} is not a module name. Write my_module:MyClass for my_module.py.")
        if name == "__main__":
            raise ConfigError(
                "A resume could not find a class of __main__ again. Put it in a file of its own."
            )
        if self.allowed is not None and name not in self.allowed:
            raise ConfigError(
                f"This folder names the Python module {name!r}, and importing it runs its code. "
                f"If you trust it, add --allow-import {name}"
            )

    def _import(self, name: str) -> str:
        importlib.invalidate_caches()
        files: dict[str, Path] = {}
        self._collect(name, files)
        code = _hash(files.values())
        if files and _imported.get(name) != code:
            for stale in files:
                sys.modules.pop(stale, None)
        with _searching(self.folders):
            module = importlib.import_module(name)
        # An installed module is never reloaded, so the hash from its first import stays right.
        _imported[name] = code if files else _imported.get(name) or _hash([Path(inspect.getfile(module))])
        return _imported[name]

    def _collect(self, name: str, files: dict[str, Path]) -> None:
        """Add the file of `name` and those that it imports, as far as they lie in the user's folders."""
        if name in files or name.partition(".")[0] in ("jaxdsa", *sys.stdlib_module_names):
            return
        stems = [folder.joinpath(*name.split(".")) for folder in self.folders]
        candidates = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
        if (file := next(filter(Path.is_file, candidates), None)) is None:
            return
        files[name] = file
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(file.read_bytes(), file)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._collect(alias.name, files)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for imported in (base, *(f"{base}.{alias.name}" for alias in node.names)):
                    self._collect(imported, files)


def modules_of(directory: Path, meta: Meta, allowed: Collection[str]) -> UserModules:
    """For a run directory: sought where its run found them, in the directory, then in the current folder."""
    first = [Path(meta.module_folder)] if meta.module_folder else []
    return UserModules([*first, directory.absolute(), Path.cwd()], allowed)


def _hash(files: Iterable[Path]) -> str:
    # Git changes line ends between systems.
    code = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(code).hexdigest()[:16]


@contextlib.contextmanager
def _searching(folders: list[Path]) -> Iterator[None]:
    """Cached bytecode is not written: it would hide an edit made within the same second."""
    before = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [*map(str, folders), *sys.path], True
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = before
