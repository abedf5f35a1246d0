"""Importing the user's modules afresh, and noting every file of the user's that they run or read."""

import ast
import contextlib
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from jaxdsa.store.inputs import Content

# Never the user's code, even in a checkout: a second copy of one of these would not work with the first.
FRAMEWORK = ("jaxdsa", "jax", "jaxlib", "flax", "optax", "chex", "orbax", "numpy", "scipy", "jaxmarl")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_SYSTEM_FOLDERS = ("dev", "etc", "proc", "run", "sys", "usr", "var", "private", "Library", "System")
_watches: list["ImportWatch"] = []


class ImportWatch(importlib.abc.MetaPathFinder):
    """The user's code is whatever is not installed, and any package that a setting names."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = [folder.resolve() for folder in folders]
        self.redirects: dict[str, Path] = {}  # where to find these modules, wherever else they may be
        self.modules: dict[str, Path] = {}
        self.contents: dict[Path, Content] = {}  # as first read, whatever happens to the file later
        self.uses: dict[Path, set[Path]] = defaultdict(set)
        self.written: set[Path] = set()  # by the user's code before it read them, so they are no inputs
        self._claimed: set[str] = set()
        self._hidden: dict[str, ModuleType] = {}
        self._reading = False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Meanwhile the user's modules that were already imported are set aside, since they may be stale."""
        _install_audit_hook()
        importlib.invalidate_caches()
        before = sys.path, sys.dont_write_bytecode
        self._hidden |= self._take_out_modules()
        sys.path, sys.dont_write_bytecode = [*map(str, self.folders), *sys.path], True
        sys.meta_path.insert(0, self)
        _watches.append(self)
        try:
            yield
        finally:
            _watches.remove(self)
            sys.meta_path.remove(self)
            self._take_out_modules()
            sys.modules.update(self._hidden)
            sys.path, sys.dont_write_bytecode = before

    @property
    def is_active(self) -> bool:
        return self in _watches

    def keep_loaded(self) -> Callable[[], contextlib.AbstractContextManager]:
        """For code that runs after the watch has ended: a context in which its modules are imported again.

        Outside it, the program's own modules of those names stay as they are.
        """
        names = {name.rsplit(".", up)[0] for name in self.modules for up in range(name.count(".") + 1)}
        return functools.partial(_imported, {name: sys.modules[name] for name in names & sys.modules.keys()})

    def claim(self, name: str) -> None:
        """Count the package of this module as the user's, even if it is installed."""
        package = name.partition(".")[0]
        if package not in (*self._claimed, *FRAMEWORK, *sys.stdlib_module_names):
            self._claimed.add(package)
            self._hidden |= self._take_out_modules(package)

    def content(self, file: Path) -> Content:
        if file not in self.contents:
            self._reading = True
            try:
                self.contents[file] = Content.of(file)
            finally:
                self._reading = False
        return self.contents[file]

    def reached_from(self, name: str, files: Iterable[Path]) -> list[Path]:
        """A module's files, with all that they use, however they got at it."""
        found = dict.fromkeys([*files, *sorted(self._files_of([name]))])
        names = {file: module for module, file in self.modules.items()}
        for file in (todo := list(found)):
            used = set(self.uses[file])
            if module := names.get(file):
                # A module that another had imported first was not sought again, so its use went unseen.
                held = [*vars(sys.modules[module]).values()] if module in sys.modules else []
                used |= self._files_of(each.__name__ for each in held if isinstance(each, ModuleType))
                used |= self._files_of(self.import_statements(module, file))
            todo += (new := sorted(used - found.keys()))
            found |= dict.fromkeys(new)
        return list(found)

    def import_statements(self, name: str, file: Path) -> Iterator[str]:
        """All that may be a module among the names that this one imports."""
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(self.content(file).data or b"", file)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))

    def _files_of(self, names: Iterable[str]) -> set[Path]:
        """The user's files among those of these modules and their packages."""
        with_packages = (name.rsplit(".", up)[0] for name in names for up in range(name.count(".") + 1))
        return {self.modules[name] for name in with_packages if name in self.modules}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name in self.redirects:
            spec = importlib.util.spec_from_file_location(name, self.redirects[name])
        else:
            others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None:  # a folder without __init__.py, perhaps, that is no longer there
            is_package = any(module.startswith(f"{name}.") for module in self.redirects)
            return importlib.machinery.ModuleSpec(name, None, is_package=True) if is_package else None
        if spec.origin and spec.origin.endswith(".py") and os.path.isfile(spec.origin):
            file = Path(spec.origin).resolve()
            if name in self.redirects or self._is_users(name, file):
                self.modules[name] = file
                self.note(file, sys._getframe())
                if isinstance(spec.loader, importlib.machinery.SourceFileLoader):  # not, say, pytest's
                    spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def note(self, file: Path, frame: FrameType | None) -> None:
        """Count `file` as used by the user's code that is running in `frame` or has called it."""
        self.content(file)
        if user := self._calling_file(frame)[0]:
            self.uses[user].add(file)

    def opened(self, name: str, writing: bool, frame: FrameType) -> None:
        """Code can also be run from its path, and a module can take its constants from a data file."""
        user, through = (None, set()) if self._reading else self._calling_file(frame)
        if user is None or through & {"jax", "linecache"}:  # the compilation cache, and tracebacks
            return
        file = Path(name).resolve()
        if file.parent.name == "__pycache__":
            file = file.parent.with_name(f"{file.name.partition('.')[0]}.py")
        if file.suffix == ".py":
            if file.is_file() and not _is_library(file):
                self.note(file, frame)
        elif not through & {"importlib", "_frozen_importlib_external"} and self._is_data(file, user):
            if writing:
                self.written |= {file} - self.contents.keys()
            elif file.is_file() and file not in self.written:
                self.note(file, frame)
                # It counts towards the hash, but what is guarded more than the code stays out of the folder.
                if _is_hidden(file.relative_to(os.path.commonpath([file, user]))) or (
                    user.stat().st_mode & ~file.stat().st_mode & 0o044
                ):
                    self.contents[file] = self.contents[file]._replace(data=None)

    def _is_data(self, file: Path, user: Path) -> bool:
        """Any file beside the user's code is. Elsewhere, the system's and other programs' are not."""
        if _is_library(file) and not _is_library(user):
            return False
        beside = any(file.parent == folder for folder in (user.parent, *self.folders))
        shared = Path(os.path.commonpath([file, user]))
        of_system = shared == Path(file.anchor) and file.parts[1] in _SYSTEM_FOLDERS
        return beside or not (of_system or _is_hidden(file.relative_to(shared)))

    def _calling_file(self, frame: FrameType | None) -> tuple[Path | None, set[str]]:
        """The user's file that is nearest on the stack, and the packages that it called on the way here."""
        through = set[str]()
        while frame is not None:
            file = _resolved(frame.f_code.co_filename)
            if file in self.contents:
                return file, through
            through.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        return None, through

    def _is_users(self, name: str, location: Path) -> bool:
        package = name.partition(".")[0]
        if package in (*FRAMEWORK, *sys.stdlib_module_names, "__main__", "__mp_main__"):
            return False
        if package in self._claimed or self.modules.get(name) == location:
            return True
        # `pip install --target` leaves no sign but its records, beside the packages.
        root = next(
            (folder.parent for folder in (location, *location.parents) if folder.stem == package), None
        )
        targeted = root is not None and root not in self.folders and _has_installs(root)
        return not (_is_library(location) or targeted)

    def _take_out_modules(self, package: str | None = None) -> dict[str, ModuleType]:
        """Compiled extensions stay, since they cannot be imported twice."""
        taken = {}
        for name, module in list(sys.modules.items()):
            spec = module.__dict__.get("__spec__") if type(module) is ModuleType else None
            if spec is None or package not in (None, name.partition(".")[0]):
                continue
            if spec.origin is None:
                found = [*(spec.submodule_search_locations or ())]
                ours = all(self._is_users(name, _resolved(folder)) for folder in found) and (
                    found or any(each.startswith(f"{name}.") for each in self.redirects)
                )
            else:
                ours = spec.origin.endswith(".py") and self._is_users(name, _resolved(spec.origin))
            if ours:
                taken[name] = module
        for name in taken:
            del sys.modules[name]
        return taken


class _Loader(importlib.machinery.SourceFileLoader):
    """Runs the very bytes that were noted. Cached bytecode can hide an edit made within the same second."""

    def __init__(self, name: str, path: str, watch: ImportWatch) -> None:
        super().__init__(name, path)
        self.watch = watch

    def get_code(self, fullname: str) -> CodeType:
        source = self.watch.content(Path(self.path).resolve()).data
        return self.source_to_code(self.get_data(self.path) if source is None else source, self.path)


@contextlib.contextmanager
def _imported(modules: dict[str, ModuleType]) -> Iterator[None]:
    hidden = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


@functools.cache
def _resolved(name: str) -> Path:
    return Path(name).resolve() if os.path.isabs(name) else Path(name)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _is_library(path: Path) -> bool:
    loaded = (getattr(sys.modules.get(name), "__path__", ()) for name in FRAMEWORK)
    homes = [_STANDARD_LIBRARY, *(folder for folders in loaded for folder in folders)]
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return installed or any(path.is_relative_to(_resolved(home)) for home in homes)


@functools.cache
def _has_installs(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


@functools.cache
def _install_audit_hook() -> None:
    """Python cannot remove such a hook, so there is one, which does nothing while no watch is active."""

    def audit(event: str, arguments: tuple) -> None:
        if event == "open" and _watches:
            name, _, flags = arguments
            if isinstance(name, str | os.PathLike):
                _watches[-1].opened(
                    os.fsdecode(name), bool(flags & (os.O_WRONLY | os.O_RDWR)), sys._getframe()
                )

    sys.addaudithook(audit)
