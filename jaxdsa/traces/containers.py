"""A recording's file as text, whatever holds it, so that each layout is read by the same code in all."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxdsa.errors import ConfigError
from jaxdsa.traces import arrays
from jaxdsa.traces.source import Source, whole_lines

_PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def bare_name(path: Path) -> Path:
    """scan.csv for scan.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in _PACKED else path


@contextlib.contextmanager
def open_source(path: Path, table: str | None) -> Iterator[Source]:
    kind = bare_name(path).suffix.lower()
    try:
        with _PACKED.get(path.suffix.lower(), open)(path, "rb") as file:
            if kind in (".xlsx", ".xlsm"):
                yield _sheet(file, table)
            elif kind in (".npy", ".npz", ".mat"):
                lines = arrays.as_lines(_variables(file, kind), table)
                yield Source(lines, arrays.SEPARATOR, is_array=True)
            elif table is not None:
                raise ConfigError("--table picks a sheet or a variable, and a text file has none.")
            else:
                is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
                with io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", "replace") as text:
                    yield Source(whole_lines(text))
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise ConfigError(
            f"It is damaged or cut off ({error}). Unpack what is left, and give that."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot read it: {error.strerror or error}.") from None


def _sheet(file: Any, table: str | None) -> Source:
    import pandas as pd  # slow to import, and text needs none of it

    try:
        book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise ConfigError(f"It is no workbook, or is damaged ({error}).") from None
    filled = {name: sheet for name, sheet in book.items() if sheet.size}
    # Beside the readings there is often a sheet of notes.
    numeric = [name for name, sheet in filled.items() if _is_mostly_numbers(sheet.to_numpy())]
    sheet = filled[arrays.choose(list(filled), numeric or list(filled), table, "sheet")]
    text = sheet.to_csv(sep="\t", header=False, index=False, na_rep="nan", lineterminator="\n")
    return Source(whole_lines(io.StringIO(text)), "\t")


def _is_mostly_numbers(cells: Any) -> bool:
    filled = [cell for cell in cells[:100].flat if cell != ""]
    return 2 * sum(not isinstance(cell, str) for cell in filled) > len(filled)


def _variables(file: Any, kind: str) -> dict[str, Any]:
    import scipy.io

    try:
        if kind == ".mat":
            return scipy.io.loadmat(file, simplify_cells=True)
        loaded = np.load(file, allow_pickle=False)
        return {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except NotImplementedError:
        raise ConfigError("MATLAB's format 7.3 is not read. Save it with save(name, '-v7').") from None
    except (ValueError, TypeError, IndexError, zipfile.BadZipFile, scipy.io.matlab.MatReadError) as error:
        raise ConfigError(f"It is no {kind} file of numbers, or is damaged ({error}).") from None
