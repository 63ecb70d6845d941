"""Writes a network, or a single layer, as an ONNX model."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .networks import Array, Network, Step


class Graph:
    """Its input is "x". With `form` "int8", floats are float32 between quantisations."""

    def __init__(self, form: str) -> None:
        self.quantised = form == "int8"
        self.dtype = np.dtype("float32" if self.quantised else form)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def cast(self, values: Array) -> Array:
        return values.astype(self.dtype) if values.dtype.kind == "f" else values

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def save(self, folder: Path, x: Array, rank: int) -> None:
        """Writes model.onnx, whose output is the last node's, and its input."""
        x = self.cast(x)
        type_of = helper.np_dtype_to_tensor_dtype
        given = helper.make_tensor_value_info("x", type_of(x.dtype), x.shape)
        last = self._nodes[-1].output[0]
        result = helper.make_tensor_value_info(last, type_of(self.dtype), [None] * rank)
        graph = helper.make_graph(self._nodes, folder.name, [given], [result], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        onnx.save(model, folder / "model.onnx")
        np.save(folder / "input_0.npy", x)

    def _constant(self, values: Array) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(self.cast(values), name))
        return name


# Every network's activations are near 1, so one scale serves them all without calibration.
ACTIVATION_SCALE = np.array(1 / 16, np.float32)


def rounded(graph: Graph, x: str) -> str:
    if not graph.quantised:
        return x
    grid = ACTIVATION_SCALE, np.array(0, np.int8)
    return graph.node("DequantizeLinear", graph.node("QuantizeLinear", x, *grid), *grid)


def parameters(graph: Graph, w: Array, bias: Array, axis: int) -> tuple[str | Array, str | Array]:
    """The output's axis of `w` moves from the front to `axis`."""
    if not graph.quantised:
        return np.moveaxis(w, 0, axis), bias
    scales = np.abs(w).reshape(len(w), -1).max(1) / np.float32(127)
    codes = np.moveaxis(np.rint(w.T / scales).T.astype(np.int8), 0, axis)
    steps = scales * ACTIVATION_SCALE
    return (
        graph.node("DequantizeLinear", codes, scales, axis=axis),
        graph.node("DequantizeLinear", np.rint(bias / steps).astype(np.int32), steps, axis=0),
    )


def linear(graph: Graph, x: str, w: Array, bias: Array) -> str:
    factor, term = parameters(graph, w, bias, 1)
    return graph.node("Add", graph.node("MatMul", x, factor), term)


def conv(graph: Graph, step: Step, x: str, shortcut: str | None = None) -> str:
    w, bias = step.weights
    shape = {"pads": [w.shape[2] // 2] * 4, "strides": [step.stride] * 2}
    y = graph.node("Conv", x, *parameters(graph, w, bias, 0), **shape)
    if shortcut:
        y = graph.node("Add", rounded(graph, y), shortcut)
    return graph.node("Relu", y) if step.relu else y


def attention(graph: Graph, step: Step, x: str) -> str:
    """Spelled out, as an exporter does it."""

    def heads(part: int, order: list[int]) -> str:
        y = linear(graph, x, *(np.split(each, 3)[part] for each in step.weights))
        y = graph.node("Reshape", y, np.array([0, 0, step.heads, -1]))
        return graph.node("Transpose", y, perm=order)

    scale = np.array((step.weights[0].shape[1] / step.heads) ** -0.5)
    scores = graph.node("MatMul", heads(0, [0, 2, 1, 3]), heads(1, [0, 2, 3, 1]))
    shares = graph.node("Softmax", graph.node("Mul", scores, scale))
    y = graph.node("MatMul", shares, heads(2, [0, 2, 1, 3]))
    y = graph.node("Transpose", y, perm=[0, 2, 1, 3])
    return graph.node("Reshape", y, np.array([0, 0, -1]))


def add_step(graph: Graph, step: Step, x: str, other: str | None = None) -> str:
    match step.kind:
        case "conv":
            return conv(graph, step, x, other)
        case "linear":
            return linear(graph, x, *step.weights)
        case "attention":
            return attention(graph, step, x)
        case "max_pool":
            return graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        case "mean_pool":
            return graph.node("Flatten", graph.node("GlobalAveragePool", x))
        case "gelu":
            return graph.node("Gelu", x)
        case "embed":
            return graph.node("Add", graph.node("Gather", step.weights[0], x), step.weights[1])
        case "layer_norm":
            total = graph.node("Add", x, other) if other else x
            return graph.node("LayerNormalization", total, *step.weights)
        case "lstm":
            w, w_bias, r, r_bias = (each[None] for each in step.weights)
            y = graph.node("LSTM", x, w, r, np.hstack([w_bias, r_bias]), hidden_size=r.shape[2])
            return graph.node("Squeeze", y, np.array([1]))
    raise ValueError(step.kind)


def save_network(network: Network, form: str, folder: Path) -> None:
    graph = Graph(form)
    values = [rounded(graph, "x") if network.input.dtype.kind == "f" else "x"]
    for step in network.steps:
        y = add_step(graph, step, *(values[index] for index in step.inputs))
        values.append(y if step is network.steps[-1] else rounded(graph, y))
    graph.save(folder, network.input, rank=2 if network.input.ndim == 4 else 3)


def save_layer(x: Array, w: Array, stride: int, form: str, folder: Path) -> None:
    """A product, or a convolution with its channels last, as gpu-kernels reads them."""
    graph = Graph(form)
    if x.ndim == 2:
        graph.node("MatMul", "x", w)
    else:
        image = graph.node("Transpose", "x", perm=[0, 3, 1, 2])
        pads, groups = [w.shape[2] // 2] * 4, x.shape[3] // w.shape[1]
        y = graph.node("Conv", image, w, pads=pads, strides=[stride] * 2, group=groups)
        # Unless it is spelled out, the rounding to float16 follows the view, as another kernel.
        for dtype in (np.dtype("float32"), graph.dtype):
            y = graph.node("Cast", y, to=helper.np_dtype_to_tensor_dtype(dtype))
        graph.node("Transpose", y, perm=[0, 2, 3, 1])
    graph.save(folder, x, x.ndim)
    np.save(folder / "weights.npy", graph.cast(w))
