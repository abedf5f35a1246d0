"""A JAX function of one row as an ONNX model of any number of rows, by jax2onnx."""

import bisect
import contextlib
import importlib
import logging
import pkgutil
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.export
import numpy as np
import onnx
import onnxruntime
from onnx import helper

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.policies.simplify import Program, simplify, trace

OPSET, IR_VERSION = 18, 8  # the oldest that jax2onnx writes correctly, for the runtimes of small devices
ACTIONS = "actions"  # as a width, it leaves their number open
_OPEN = dict(zip(("rows", ACTIONS), jax.export.symbolic_shape(f"rows, {ACTIONS}"), strict=True))
_MAX_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the nodes


class Port(NamedTuple):
    """An input or output. `widths` follow the axis of rows."""

    name: str
    type: str
    widths: tuple[int | str, ...]
    meaning: str

    def in_jax(self, *rows: str) -> jax.ShapeDtypeStruct:
        shape = [_OPEN[width] if isinstance(width, str) else width for width in (*rows, *self.widths)]
        return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(self.type))


def convert(function: Callable, inputs: Sequence[Port], outputs: Sequence[Port]) -> onnx.ModelProto:
    """`function` takes an array for each input and returns one for each output, without the axis of rows."""
    one_row = simplify(function, [port.in_jax() for port in inputs])
    if sum(np.asarray(constant).nbytes for constant in one_row.traced.consts) > _MAX_BYTES:
        raise ConfigError("its weights pass the 2 GiB that an ONNX file holds. Train with a lower `hidden`.")
    errors = []
    with _jax2onnx() as to_onnx:

        def attempt(program: Program) -> onnx.ModelProto | None:
            """The model, if onnxruntime can run it."""
            try:
                shapes = [port.in_jax("rows") for port in inputs]
                model = to_onnx(trace(jax.vmap(program), shapes), shapes, model_name="policy", opset=OPSET)
                zeros = [np.zeros([n if isinstance(n, int) else 2 for n in x.shape], x.dtype) for x in shapes]
                runner(model)({port.name: x for port, x in zip(model.graph.input, zeros, strict=True)})
            except Exception as error:  # the converter and the runtime raise errors of many kinds
                errors.append(textwrap.shorten(f"{type(error).__name__}: {error}", 200))
                return None
            return model

        if model := attempt(one_row):
            return _with_ports(model, inputs, outputs)
        steps = range(1, len(one_row.equations))
        fault = bisect.bisect(steps, False, key=lambda count: attempt(one_row.first(count)) is None)
    name = one_row.equations[fault].primitive.name
    raise ConfigError(
        f"jax2onnx cannot convert its use of JAX's `{name}` ({errors[0]}). Write that step in another way."
    )


def runner(model: onnx.ModelProto) -> Callable[[dict[str, Any]], dict[str, np.ndarray]]:
    """The model as a function from named arrays to named arrays."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(known: dict[str, Any]) -> dict[str, np.ndarray]:
        results = session.run(None, {port.name: known[port.name] for port in session.get_inputs()})
        return {port.name: rows for port, rows in zip(session.get_outputs(), results, strict=True)}

    return run


@contextlib.contextmanager
def _jax2onnx() -> Iterator[Callable]:
    """Its `to_onnx`, with only the plug-ins for JAX's own operations.

    The others take several seconds to import, print tracebacks, and replace `jnp.cumsum` for good.
    """
    # Without a handler on the root logger, jax2onnx would add one and leave it there.
    with warnings.catch_warnings(), mock.patch.object(logging.root, "handlers", [logging.NullHandler()]):
        import jax2onnx

        for name in ("jax2onnx.plugins.jax.lax", "jax2onnx.plugins.jax.core"):
            for module in pkgutil.iter_modules(importlib.import_module(name).__path__, f"{name}."):
                with contextlib.suppress(AttributeError):  # it is for an operation that this JAX lacks
                    importlib.import_module(module.name)
        with mock.patch("jax2onnx.converter.conversion_api.import_all_plugins"):
            yield jax2onnx.to_onnx


def _with_ports(model: onnx.ModelProto, inputs: Sequence[Port], outputs: Sequence[Port]) -> onnx.ModelProto:
    """Give the inputs and outputs their names and types. Inside, integers have JAX's 32 bits."""

    def declare(port: Port) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.type))
        return helper.make_tensor_value_info(port.name, kind, ["rows", *port.widths], port.meaning)

    def casts(sources: Sequence[onnx.ValueInfoProto], targets: Sequence[onnx.ValueInfoProto]) -> list:
        return [
            helper.make_node("Cast", [source.name], [target.name], to=target.type.tensor_type.elem_type)
            for source, target in zip(sources, targets, strict=True)
        ]

    inner, taken, given = model.graph, [*map(declare, inputs)], [*map(declare, outputs)]
    nodes = [*casts(taken, inner.input), *inner.node, *casts(inner.output, given)]
    graph = helper.make_graph(nodes, inner.name, taken, given, inner.initializer)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=IR_VERSION)
