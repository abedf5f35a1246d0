"""The modules and files that settings name: where they are, which may be imported, and their hashes."""

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.import_watch import FRAMEWORK, ImportWatch
from jaxdsa.settings import DataFile
from jaxdsa.store.inputs import Content, KeptCode, kept_file, short_hash
from jaxdsa.store.meta import Meta
from jaxdsa.store.outcomes import read_outcomes
from jaxdsa.training.job import Job


class Stored(NamedTuple):
    """A run directory, whose copies stand in for the user's files."""

    directory: Path
    meta: Meta

    @property
    def hashes(self) -> dict[str, str]:
        return {name: code for each in self.meta.settings.values() for name, code in each.sources.items()}

    def copy_of(self, name: str) -> tuple[Path, str] | None:
        for record in self.meta.settings.values():
            for key, digest in record.files.items():
                kind, _, setting = key.partition(".")
                if getattr(record, kind, {}).get(setting) == name:
                    path = kept_file(self.directory, name, digest)
                    return (path, digest) if path.exists() else None
        return None

    def code_base(self, code: KeptCode) -> Path:
        """The code's first place, unless it has changed in more than modules that only ever failed."""
        mendable = read_outcomes(self.directory).only_failed
        binding = {
            name for key, each in self.meta.settings.items() if key not in mendable for name in each.sources
        }
        root = Path(code.root)
        for name, paths in code.used_by.items():
            for path in paths:
                if not (code.unchanged(root, path) if name in binding else (root / path).is_file()):
                    copy = code.folder(self.directory).resolve()
                    warnings.warn(
                        f"{root / path} has changed or is gone. Using the copy in {copy}.", stacklevel=2
                    )
                    return copy
        return root


class UserModules(contextlib.ExitStack):
    """Use it in a `with` that lasts as long as the user's code may run.

    `allowed` is None where the user named the modules, and the folder in `stored` then serves only for what
    is not in `folders`. It is a list where that folder named them.
    """

    def __init__(
        self, folders: list[Path], allowed: Collection[str] | None = None, stored: Stored | None = None
    ) -> None:
        super().__init__()
        self.folders, self.allowed, self.stored = folders, allowed, stored
        self.files: dict[str, DataFile] = {}
        self.watch = ImportWatch(folders)
        self._named: dict[str, list[Path]] = {}  # with the files that their import statements name
        self._pinned: dict[str, list[Path]] = {}  # those that are the stored folder's, with all their files
        self._base: Path | None = None
        self._hashes: dict[str, str] = {}
        self._traced: set[Hashable] = set()

    def open(self, kind: type[DataFile], name: str) -> DataFile:
        """A file that a setting names is sought where modules are, and read once."""
        if name not in self.files:
            path, copy = DataFile.locate(name, self.folders), self.stored and self.stored.copy_of(name)
            if copy and (self.allowed is not None or not path.exists()):
                self.files[name] = kind.open(name, copy[0])
                if self.files[name].digest != copy[1]:
                    raise ConfigError(
                        f"{copy[0]} is not the {name} that was trained on. Restore or delete it."
                    )
            else:
                self.files[name] = kind.open(name, path)
        return self.files[name]

    def load(self, reference: str) -> str:
        """Import the module of `module:Class`, and return its name."""
        name = reference.partition(":")[0]
        if name in self._named:
            return name
        self._admit(name)
        if not self.watch.is_active:
            self.enter_context(self.watch.active())
        self.watch.claim(name)
        self._use_stored(name)
        try:
            files: dict[str, Path] = {}
            if name not in self._pinned:
                self._collect(name, files)
            importlib.import_module(name)
        except Exception as error:  # the user's code can raise anything
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                places = " or ".join(dict.fromkeys(map(str, self.folders)))
                raise ConfigError(f"Cannot find the module {name!r}. Put it in {places}.") from None
            raise ConfigError(f"Importing {name!r} failed: {type(error).__name__}: {error}") from error
        if name not in self.watch.modules and name.partition(".")[0] not in FRAMEWORK:
            raise ConfigError(f"The module {name!r} has no .py file, so a run could keep no copy of it.")
        self.watch.modules = files | self.watch.modules
        self._named[name] = (
            [*files.values()] or [self.watch.modules[name]] if name in self.watch.modules else []
        )
        return name

    def trace(self, jobs: Iterable[Job]) -> None:
        """Run the jobs' code once, since it may import or read more only then. Call it before `hashes`."""
        for job in jobs if self._named else ():
            if (shape := job.shape()) not in self._traced:
                self._traced.add(shape)
                with contextlib.suppress(Exception):  # it fails again, and is shown, when its runs come up
                    job.trace()

    def hashes(self, names: Collection[str]) -> dict[str, str]:
        """For each module, a hash of all the user's files that it ran or read."""
        for name in names:
            if name not in self._hashes:
                self._hashes[name] = self._hash(name)
        return {name: self._hashes[name] for name in names}

    def code(self, names: Collection[str]) -> tuple[KeptCode | None, dict[str, Content]]:
        """What a run directory keeps of these modules."""
        used = {name: self._pinned.get(name) or self._files_of(name) for name in sorted(names)}
        files = sorted({file for each in used.values() for file in each})
        if not files:
            return None, {}
        root = Path(os.path.commonpath([file.parent for file in files]))
        paths = {file: file.relative_to(root).as_posix() for file in files}
        contents = {paths[file]: self.watch.content(file) for file in files}
        modules = self.watch.redirects | self.watch.modules
        kept = self.stored and self.stored.meta.code
        return KeptCode(
            root=kept.root if kept and root == self._base else str(root),
            digests={path: content.digest for path, content in contents.items()},
            modules={name: paths[file] for name, file in sorted(modules.items()) if file in paths},
            used_by={name: [paths[file] for file in each] for name, each in used.items()},
        ), contents

    def _admit(self, name: str) -> None:
        if not all(part.isidentifier() for part in name.split(".")):
            raise ConfigError(f"{name!r} is not a module name. Write my_module:MyClass for my_module.py.")
        if name == "__main__":
            raise ConfigError(
                "A resume could not find a class of __main__ again. Put it in a file of its own."
            )
        if self.allowed is not None and name not in self.allowed:
            raise ConfigError(
                f"This folder names the Python module {name!r}, and importing it can run code that came "
                f"with the folder. If you trust it, add --allow-import {name}"
            )

    def _use_stored(self, name: str) -> None:
        code = self.stored and self.stored.meta.code
        if not (self.stored and code and name in code.used_by):
            return
        if self.allowed is None and self._find(name):
            return
        if self._base is None:
            self._base = self.stored.code_base(code)
            self.watch.redirects = {module: self._base / path for module, path in code.modules.items()}
        changed = [path for path in code.used_by[name] if not code.unchanged(self._base, path)]
        if not changed:
            self._pinned[name] = [self._base / path for path in code.used_by[name]]
        elif self._base != Path(code.root):
            raise ConfigError(
                f"{Path(code.root, changed[0])} is not as it was in training, and the folder has no "
                f"whole copy of it at {self._base / changed[0]}. Restore one of the two."
            )

    def _hash(self, name: str) -> str:
        then, reached = self.stored.hashes.get(name) if self.stored else None, self._files_of(name)
        if then and name in self._pinned:
            known = {self.watch.content(file).digest for file in self._pinned[name]}
            if strays := [file for file in reached if self.watch.content(file).digest not in known]:
                raise ConfigError(f"{name} reads {strays[0]}, which has changed since training. Restore it.")
            return then
        stated = [self.watch.content(file) for file in self._named[name]]
        parts = [each.digest.encode() if each.data is None else each.data for each in stated]
        # A folder that has no copy of its code hashed no more than this. jaxdsa's own code is not hashed.
        if then and self.stored and not self.stored.meta.code and (not parts or then == _joined(parts)):
            return then
        further = (self.watch.content(file).digest for file in reached if file not in self._named[name])
        return _joined([*parts, *(digest.encode() for digest in sorted(further))])

    def _files_of(self, name: str) -> list[Path]:
        """A module's files, with all that they use, however they got at it."""
        watch = self.watch
        found = dict.fromkeys([*self._named[name], *self._loaded([name])])
        names = {file: module for module, file in watch.modules.items()}
        for file in (todo := list(found)):
            used = set(watch.uses[file])
            if module := names.get(file):
                # A module that another had imported first was not sought again, so the watch missed its use.
                held = [*vars(sys.modules[module]).values()] if module in sys.modules else []
                used |= self._loaded(each.__name__ for each in held if isinstance(each, ModuleType))
                used |= self._loaded(self._imports(module, file))
            todo += (new := sorted(used - found.keys()))
            found |= dict.fromkeys(new)
        return list(found)

    def _loaded(self, names: Iterable[str]) -> set[Path]:
        """The user's files among those of these modules and their packages."""
        modules = self.watch.modules
        with_packages = (name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1))
        return {modules[name] for name in with_packages if name in modules}

    def _find(self, name: str) -> Path | None:
        stems = [folder.joinpath(*name.split(".")) for folder in self.folders]
        candidates = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
        return next((path.resolve() for path in candidates if path.is_file()), None)

    def _collect(self, name: str, files: dict[str, Path]) -> None:
        """Add the file of `name` and those that it imports, as far as they lie in the user's folders."""
        if name in files or name.partition(".")[0] in ("jaxdsa", *sys.stdlib_module_names):
            return
        if file := self._find(name):
            files[name] = file
            for imported in self._imports(name, file):
                self._collect(imported, files)

    def _imports(self, name: str, file: Path) -> Iterator[str]:
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(self.watch.content(file).data or b"", file)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _joined(parts: list[bytes]) -> str:
    return short_hash(b"\0".join(parts))


def modules_of(directory: Path, meta: Meta, allowed: Collection[str]) -> UserModules:
    """For a run directory. What it has no copy of is sought where its run found it, in it, and here."""
    first = [Path(meta.module_folder)] if meta.module_folder else []
    return UserModules([*first, directory.absolute(), Path.cwd()], allowed, Stored(directory, meta))
