"""A run directory as a source of the user's code and files."""

import warnings
from pathlib import Path
from typing import NamedTuple

from jaxdsa.store.inputs import KeptCode, kept_file
from jaxdsa.store.meta import Meta
from jaxdsa.store.outcomes import read_outcomes


class Stored(NamedTuple):
    """A run directory, whose copies stand in for the user's files."""

    directory: Path
    meta: Meta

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
        for name in code.used_by:
            for path in code.inputs_of(name):
                if not (code.unchanged(root, path) if name in binding else (root / path).is_file()):
                    return self.using_copy(code, path)
        return root

    def using_copy(self, code: KeptCode, lost: str) -> Path:
        copy = code.folder(self.directory).resolve()
        warnings.warn(
            f"{Path(code.root, lost)} has changed or is gone. Using the copy in {copy}.", stacklevel=2
        )
        return copy
