"""A traced function as one flat list of plain operations, which is what jax2onnx converts reliably."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Operations that only wrap a function, and the parameter that holds it. Exports need no gradients.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """A function of arrays that returns a list of arrays."""

    traced: Any  # its jaxpr, with the constants
    equations: list[Any]  # those that the outputs need
    outputs: list[Any]
    reads: list[bool]  # whether the outputs need each input
    folds: bool = False  # a call computes at once whatever depends on no input

    def __call__(self, *inputs: Any) -> list[Any]:
        return _evaluate(self.traced, inputs, self)

    def first(self, count: int) -> "Program":
        """The first `count` operations, with all their results as outputs."""
        equations = self.equations[:count]
        results = [each for equation in equations for each in equation.outvars]
        return dataclasses.replace(self, equations=equations, outputs=results)


def trace(function: Callable, inputs: Sequence[Any]) -> Program:
    traced = jax.make_jaxpr(function)(*inputs)
    needed, equations = set(map(id, traced.jaxpr.outvars)), []
    for equation in reversed(traced.jaxpr.eqns):
        if needed.intersection(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            equations.append(equation)
    reads = [id(each) in needed for each in traced.jaxpr.invars]
    return Program(traced, equations[::-1], traced.jaxpr.outvars, reads)


def simplify(function: Callable, inputs: Sequence[Any]) -> Program:
    """`function` with its calls inlined, its scans unrolled and its constants folded."""
    # Inlining comes first, since it uncovers dead code, which need not be folded.
    inlined = trace(trace(function, inputs), inputs)
    return trace(dataclasses.replace(inlined, folds=True), inputs)


def _evaluate(function: Any, inputs: Sequence[Any], part: Program | None = None) -> list[Any]:
    """A jaxpr, or that `part` of it."""
    jaxpr = getattr(function, "jaxpr", function)
    given = [*getattr(function, "consts", ()), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [each.val if hasattr(each, "val") else values[each] for each in variables]

    for equation in part.equations if part else jaxpr.eqns:
        folds = part and part.folds and not _has_open_axis(equation)
        with jax.ensure_compile_time_eval() if folds else contextlib.nullcontext():
            values.update(zip(equation.outvars, _apply(equation, *read(equation.invars)), strict=True))
    return read(part.outputs if part else jaxpr.outvars)


def _has_open_axis(equation: Any) -> bool:
    """Whether it needs a length that is known only when the model runs."""
    lengths = [length for each in equation.outvars for length in each.aval.shape]
    return equation.primitive.name == "dim_as_value" or any(map(jax.export.is_symbolic_dim, lengths))


def _apply(equation: Any, *inputs: Any) -> Sequence[Any]:
    name, params, outputs = equation.primitive.name, equation.params, [v.aval for v in equation.outvars]
    if name in _CALLS:
        return _evaluate(params[_CALLS[name]], inputs)
    if all(0 in each.shape for each in outputs):
        return [np.zeros(each.shape, each.dtype) for each in outputs]
    if name == "scan":
        return _unroll(params["jaxpr"], params["length"], params["reverse"], inputs, outputs)
    # jax2onnx lacks the rest, or gets them wrong once there is an axis of rows.
    if name == "stack":
        return [lax.concatenate([lax.expand_dims(x, [params["axis"]]) for x in inputs], params["axis"])]
    if name in ("pad", "tile", "unstack"):
        return _rearrange(equation, inputs)
    if name == "concatenate":
        return _bind(equation, [x for x in inputs if 0 not in np.shape(x)])
    if name == "dynamic_slice":
        return [_slice(inputs[0], inputs[1:], params["slice_sizes"])]
    if name == "rem" and outputs[0].dtype.kind == "i":
        return [lax.sub(inputs[0], lax.mul(lax.div(*inputs), inputs[1]))]
    if name == "select_n" and outputs[0].dtype == bool:  # onnxruntime cannot select among booleans
        return [lax.ne(lax.select_n(inputs[0], *map(jnp.int32, inputs[1:])), np.int32(0))]
    return _bind(equation, inputs)


def _bind(equation: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    results = equation.primitive.bind(*inputs, **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _unroll(body: Any, length: int, reverse: bool, inputs: Sequence[Any], outputs: Sequence[Any]) -> list:
    """A scan's inputs are constants, carries and sequences, and only sequences lose an axis inside it."""
    n_carries = sum(inner.shape == outer.shape for inner, outer in zip(body.out_avals, outputs, strict=True))
    n_whole = sum(inner.shape == np.shape(outer) for inner, outer in zip(body.in_avals, inputs, strict=True))
    constants, carries = inputs[: n_whole - n_carries], inputs[n_whole - n_carries : n_whole]
    steps: list[Any] = [None] * length
    for t in reversed(range(length)) if reverse else range(length):
        now = [lax.index_in_dim(sequence, t, keepdims=False) for sequence in inputs[n_whole:]]
        results = _evaluate(body, [*constants, *carries, *now])
        carries, steps[t] = results[:n_carries], [jnp.expand_dims(y, 0) for y in results[n_carries:]]
    return [*carries, *(jnp.concatenate(each) for each in zip(*steps, strict=True))]


def _rearrange(equation: Any, inputs: Sequence[Any]) -> list[Array]:
    """An operation that only moves numbers, as a look-up. Run on their positions, it says where they go."""
    ends = np.cumsum([np.size(x) for x in inputs])
    positions = [
        np.arange(end - np.size(x), end, dtype=np.int32).reshape(np.shape(x))
        for x, end in zip(inputs, ends, strict=True)
    ]
    with jax.ensure_compile_time_eval():
        moved = _bind(equation, positions)
    numbers = jnp.concatenate([jnp.ravel(x) for x in inputs])
    return [numbers.at[each].get(mode="promise_in_bounds") for each in moved]


def _slice(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        if size < x.shape[axis]:
            x = jnp.take(x, jnp.clip(start, 0, x.shape[axis] - size) + np.arange(size), axis, mode="clip")
    return x
