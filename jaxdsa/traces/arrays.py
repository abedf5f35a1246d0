"""The variables of a NumPy or MATLAB file, as the lines of one table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.traces.axes import Axis, axis_of_name

SEPARATOR = "\t"
_BLOCK_CELLS = 1 << 19


def choose(names: list[str], likely: list[str], wanted: str | None, noun: str) -> str:
    if not names:
        raise ConfigError("It holds no readings.")
    if wanted is not None:
        if wanted not in names:
            raise unknown(noun, wanted, names)
        return wanted
    if len(likely) > 1:
        raise ConfigError(
            f"It has several {noun}s of numbers: {', '.join(likely[:20])}. Pick one with --table."
        )
    return likely[0]


def as_lines(variables: Mapping[str, Any], wanted: str | None) -> Iterator[str]:
    arrays = dict(_flatten(variables))
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    if wanted is None and 1 < len(vectors) == len(arrays) and len(set(map(len, vectors.values()))) == 1:
        header, parts = list(vectors), [vector[:, None] for vector in vectors.values()]
    else:
        matrices = [name for name in arrays if name not in vectors]
        name = choose(list(arrays), matrices or list(arrays), wanted, "variable")
        header, parts = _with_axes(
            _as_matrix(name, arrays[name]), {key: vectors[key] for key in vectors if key != name}
        )
    top = SEPARATOR.join(header) + "\n" if header else ""
    step = max(_BLOCK_CELLS // sum(part.shape[1] for part in parts), 2)
    for start in range(0, len(parts[0]), step):
        lines = pc.binary_join_element_wise(*(_join(part[start : start + step]) for part in parts), SEPARATOR)
        yield top + "\n".join(lines.to_pylist()) + "\n"
        top = ""


def _flatten(variables: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays, also of a struct or a record array, without single values and MATLAB's own entries."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, dict):
            for inner, array in _flatten(value):
                yield (f"{name}.{inner}" if inner in variables else inner), array
        elif hasattr(value, "toarray"):
            yield name, value.toarray()
        elif isinstance(value, np.ndarray) and value.size > 1 and not name.startswith("__"):
            yield name, value.squeeze()


def _as_matrix(name: str, array: np.ndarray) -> np.ndarray:
    if array.ndim > 2:
        raise ConfigError(f"Its {name!r} has the shape {array.shape}. Save a table of slots by channels.")
    return array.reshape(len(array), -1)


def _with_axes(matrix: np.ndarray, vectors: dict[str, np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
    """A vector of frequencies or times that fits one side of the matrix tells which side that is."""
    for axis, side in ((Axis.CHANNEL, 1), (Axis.CLOCK, 0)):
        for name in vectors:
            named = Axis.CHANNEL if name.lower() == "f" else axis_of_name(name)
            if named is axis and matrix.shape.count(len(vectors[name])) == 1:
                matrix = matrix if matrix.shape[side] == len(vectors[name]) else matrix.T
                names = vectors[name] if axis is Axis.CHANNEL else range(matrix.shape[1])
                return ["slot", *map(str, names)], [np.arange(len(matrix))[:, None], matrix]
    return [], [matrix]


def _join(block: np.ndarray) -> pa.Array:
    """A line for each row."""
    if block.dtype.kind == "c":
        raise ConfigError("It holds complex numbers, such as IQ samples. Give their power in each channel.")
    if block.dtype.kind in "fiub":
        cells = block.astype(np.float32 if block.dtype.str[1:] == "f4" else np.float64)
    else:
        cells = block.astype(str)
    offsets = np.arange(len(block) + 1) * block.shape[1]
    return pc.binary_join(
        pa.ListArray.from_arrays(offsets, pa.array(cells.ravel()).cast("string")), SEPARATOR
    )
