"""The modules and files that settings name: where they are, which may be imported, and their hashes."""

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Collection, Hashable, Iterable, Iterator
from pathlib import Path

from jaxdsa.compute.job import Job
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.import_watch import FRAMEWORK, ImportWatch
from jaxdsa.experiments.config.stored import Stored
from jaxdsa.settings import DataFile
from jaxdsa.store.inputs import Content, KeptCode, short_hash
from jaxdsa.store.meta import Meta, read_meta
from jaxdsa.store.migration import matches_format_1


class UserModules(contextlib.ExitStack):
    """Use it in a `with` that lasts as long as the user's code may run.

    `allowed` is None where the user named the modules, and the folder in `stored` then serves only for what
    is gone. It is a list where that folder named them.
    """

    def __init__(
        self, folders: list[Path], allowed: Collection[str] | None = None, stored: Stored | None = None
    ) -> None:
        super().__init__()
        self.folders, self.allowed, self.stored = folders, allowed, stored
        self.destination: Path | None = None  # the folder that a plan is to continue, if that is known
        self.files: dict[str, DataFile] = {}
        self.watch = ImportWatch(folders)
        self._named: dict[str, list[Path]] = {}  # with the files that their import statements name
        self._pinned: set[str] = set()  # those that are just as the stored folder has them
        self._base: Path | None = None
        self._hashes: dict[str, str] = {}
        self._traced: set[Hashable] = set()

    @property
    def home(self) -> Path:
        """Where the experiment's modules and files were first sought."""
        original = self.stored and self.stored.meta.module_folder
        return Path(original) if original else self.folders[0]

    @functools.cached_property
    def for_new_files(self) -> "UserModules":
        """A file that the user names now is their own, even if the stored folder has one of that name."""
        return UserModules([Path.cwd(), *self.folders])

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
            if name in self._pinned:
                self.watch.modules |= self.watch.redirects
            else:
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

    def admit_task(self, name: str) -> None:
        """For the module of an outside task. It is kept as the user's code unless it is installed."""
        code = self.stored and self.stored.meta.code
        if self._find(name) or (code and name in code.used_by):
            self.load(name)
        else:
            self._admit(name)

    def loaded(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self._named]

    def trace(self, jobs: Iterable[Job]) -> None:
        """Run the jobs' code once, since it may import or read more only then. Call it before `hashes`."""
        for job in jobs if self._named else ():
            if (shape := job.shape()) not in self._traced:
                self._hashes.clear()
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
        if self.stored and names and self._pinned >= set(names):
            return self.stored.meta.code, {}
        used = {name: self._files_of(name) for name in sorted(names)}
        files = sorted({file for each in used.values() for file in each})
        if not files:
            return None, {}
        root = Path(os.path.commonpath([file.parent for file in files]))
        paths = {file: file.relative_to(root).as_posix() for file in files}
        contents = {paths[file]: self.watch.content(file) for file in files}
        written = (name for meta in self._metas() if meta.code for name in meta.code.written)
        return KeptCode(
            root=str(root),
            digests={path: content.digest for path, content in contents.items()},
            modules={name: paths[file] for name, file in sorted(self.watch.modules.items()) if file in paths},
            used_by={name: [paths[file] for file in each] for name, each in used.items()},
            uncopied=[path for path, content in contents.items() if content.data is None],
            written=sorted({*written, *(file.name for file in self.watch.written)}),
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
        if self.allowed is None:
            for module, path in code.modules.items():
                if path in code.used_by[name] and not self._find(module):
                    gone = not Path(code.root, path).is_file()
                    base = self.stored.using_copy(code, path) if gone else Path(code.root)
                    self.watch.redirects[module] = self.watch.modules[module] = base / path
            return
        if self._base is None:
            self._base = self.stored.code_base(code)
            self.watch.redirects = {module: self._base / path for module, path in code.modules.items()}
        copied = self._base != Path(code.root)
        needed = [path for path in code.inputs_of(name) if not (copied and path in code.uncopied)]
        if not (changed := [path for path in needed if not code.unchanged(self._base, path)]):
            self._pinned.add(name)
        elif copied:
            raise ConfigError(
                f"{Path(code.root, changed[0])} is not as it was in training, and the folder has no "
                f"whole copy of it at {self._base / changed[0]}. Restore one of the two."
            )

    def _hash(self, name: str) -> str:
        """A module that uses the files which it used for a folder keeps the hash that it has there."""
        content, reached = self.watch.content, self._files_of(name)
        stated = [content(file).data or b"" for file in self._named[name]]
        for meta in self._metas():
            then = next((r.sources[name] for r in meta.settings.values() if name in r.sources), None)
            if then and meta.code and name in meta.code.used_by:
                known = {(Path(path).name, meta.code.digests.get(path)) for path in meta.code.used_by[name]}
                now = {file: (file.name, content(file).digest) for file in reached}
                # A cache is read by one run and made by another. A name that both read is an input's.
                caches = {*meta.code.written, *(file.name for file in self.watch.written)}
                caches -= {each for each, _ in known} & {file.name for file in now}
                known = {each for each in known if each[0] not in caches}
                now = {file: each for file, each in now.items() if file.name not in caches}
                strays = [file for file in now if now[file] not in known]
                if strays and name in self._pinned:
                    raise ConfigError(
                        f"{name} reads {strays[0]}, which has changed since training. Restore it."
                    )
                if name in self._pinned or {*now.values()} == known:
                    return then
            elif then and self.stored and meta is self.stored.meta and matches_format_1(then, stated):
                return then
        further = [file for file in reached if file not in self._named[name] and content(file).data != b""]
        named = (f"{f.name} {content(f).digest}" for f in further)
        return short_hash(b"\0".join([*stated, *map(os.fsencode, sorted(named))]))

    def _metas(self) -> Iterator[Meta]:
        if self.stored:
            yield self.stored.meta
        if self.destination and (self.destination / "meta.json").is_file():
            yield read_meta(self.destination)

    def _files_of(self, name: str) -> list[Path]:
        return self.watch.reached_from(name, self._named[name])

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
            for imported in self.watch.import_statements(name, file):
                self._collect(imported, files)


def modules_of(directory: Path, meta: Meta, allowed: Collection[str]) -> UserModules:
    """For a run directory. What it has no copy of is sought where its run found it, in it, and here."""
    first = [Path(meta.module_folder)] if meta.module_folder else []
    allowed = [allowed] if isinstance(allowed, str) else allowed  # `in` would take any part of a string
    return UserModules([*first, directory.absolute(), Path.cwd()], allowed, Stored(directory, meta))
