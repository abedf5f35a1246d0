"""One step of the agent network as ONNX nodes. Each row of an input is one agent, so any number can run."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Old enough for the runtimes of small devices.
OPSET, IR_VERSION = 17, 8


class Port(NamedTuple):
    """An input or output. `widths` follow the axis of rows."""

    name: str
    type: str
    widths: tuple[int, ...]
    meaning: str


class Graph:
    """Collects nodes. A value is its name, and an array given in its place becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [*map(self._value, operands)], [name], **attributes))
        return name

    def _value(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype({"f": np.float32, "i": np.int64}[array.dtype.kind])
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def floats(self, flags: str) -> str:
        return self("Cast", flags, to=TensorProto.FLOAT)

    def column(self, value: str) -> str:
        return self("Unsqueeze", value, [1])

    def one_hot(self, index: str, count: int) -> str:
        """All zeros for -1, which ONNX's own operator would take for the last index."""
        return self.floats(self("Equal", self.column(index), np.arange(count)))

    def model(self, inputs: Iterable[Port], outputs: Iterable[Port], **fields: Any) -> onnx.ModelProto:
        def declare(port: Port) -> onnx.ValueInfoProto:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.type))
            return helper.make_tensor_value_info(port.name, kind, ["rows", *port.widths], port.meaning)

        ports = [[declare(port) for port in side] for side in (inputs, outputs)]
        graph = helper.make_graph(self.nodes, "policy", ports[0], ports[1], self.constants)
        versions = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
        return helper.make_model(graph, **versions, **fields)


class AgentNodes:
    """Mirrors `AgentNetwork`, given its weights. Noisy layers keep their mean weights, as in evaluation."""

    def __init__(self, graph: Graph, weights: dict[str, Any], agent: str, shared: bool) -> None:
        self.graph, self.weights, self.agent, self.shared = graph, weights, agent, shared

    def body(self, x: str) -> str:
        for depth, layer in enumerate(_dense_layers(self.weights["body"])):
            x = self._affine(x, layer["kernel"], layer["bias"])
            if depth == 0 and "identity" in self.weights:
                x = self.graph("Add", x, self.graph("Gather", self.weights["identity"], self.agent))
            x = self.graph("Relu", x)
        return x

    def gru(self, x: str, hidden: str, name: str) -> str:
        node, weights = self.graph, self.weights["body"]["GRU_0"]
        input_kernels, input_biases, kernels = (
            np.split(weights[key], 3, axis=-1) for key in ("input_kernel", "input_bias", "kernel")
        )
        x_reset, x_update, x_new = (
            self._affine(x, *pair) for pair in zip(input_kernels, input_biases, strict=True)
        )
        reset = node("Sigmoid", node("Add", x_reset, self._product(hidden, kernels[0])))
        update = node("Sigmoid", node("Add", x_update, self._product(hidden, kernels[1])))
        h_new = self._affine(hidden, kernels[2], weights["bias"])
        new = node("Tanh", node("Add", x_new, node("Mul", reset, h_new)))
        return node("Add", new, node("Mul", update, node("Sub", hidden, new)), name=name)

    def head(self, x: str) -> str:
        *inner, last = _dense_layers(self.weights["output"])
        for layer in inner:
            x = self.graph("Relu", self._affine(x, layer["kernel"], layer["bias"]))
        return self._affine(x, last["kernel"], last["bias"])

    def _own(self, array: np.ndarray) -> Any:
        """Unshared weights start with an axis of agents, from which each row takes its own."""
        return array if self.shared else self.graph("Gather", array, self.agent)

    def _product(self, x: str, kernel: np.ndarray) -> str:
        if self.shared:
            return self.graph("MatMul", x, kernel)
        return self.graph("Squeeze", self.graph("MatMul", self.graph.column(x), self._own(kernel)), [1])

    def _affine(self, x: str, kernel: np.ndarray, bias: np.ndarray) -> str:
        return self.graph("Add", self._product(x, kernel), self._own(bias))


def _dense_layers(weights: dict[str, Any]) -> list[dict[str, np.ndarray]]:
    return [weights[f"Dense_{depth}"] for depth in range(sum(key.startswith("Dense_") for key in weights))]
