"""Writes model.onnx, a small CNN with seeded weights, and one input with its expected output.

Needs numpy and onnx. The expected output comes from ONNX's reference evaluator.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

INPUT_SHAPE = [1, 3, 64, 64]
CLASSES = 10


class Network:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, values: NDArray[Any]) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, shape: list[int], stride: int = 1, groups: int = 1) -> str:
        """A convolution with "same" padding, then batch normalisation."""
        weights = self.weight(self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape))
        pads = [shape[2] // 2] * 4
        y = self.node("Conv", x, weights, strides=[stride] * 2, pads=pads, group=groups)
        ranges = [(0.5, 1.5), (-0.2, 0.2), (-0.2, 0.2), (0.5, 1.5)]  # Scale, bias, mean, variance.
        statistics = [self.weight(self.random.uniform(*bounds, shape[0])) for bounds in ranges]
        return self.node("BatchNormalization", y, *statistics)


def make_model() -> onnx.ModelProto:
    net = Network()
    x = net.node("Relu", net.conv("image", [32, 3, 3, 3]))
    x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net.node("Relu", net.conv(x, [32, 32, 3, 3])), [32, 32, 3, 3])
    x = net.node("Relu", net.node("Add", x, y))
    x = net.node("Relu", net.conv(x, [96, 32, 1, 1]))
    x = net.node("Relu", net.conv(x, [96, 1, 3, 3], stride=2, groups=96))
    x = net.node("Relu", net.conv(x, [64, 96, 1, 1]))
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    dense = net.weight(net.random.normal(0, 0.05, [CLASSES, 64]))
    x = net.node("Gemm", x, dense, net.weight(net.random.normal(0, 0.1, CLASSES)), transB=1)
    net.nodes.append(helper.make_node("Softmax", [x], ["scores"]))
    graph = helper.make_graph(
        net.nodes,
        "small_cnn",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, INPUT_SHAPE)],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, CLASSES])],
        net.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    folder = Path(__file__).parent
    data = folder / "test_data_set_0"
    data.mkdir(exist_ok=True)
    model = make_model()
    image = np.random.default_rng(1).normal(size=INPUT_SHAPE).astype(np.float32)
    (scores,) = ReferenceEvaluator(model).run(None, {"image": image})
    onnx.save(model, folder / "model.onnx")
    onnx.save_tensor(numpy_helper.from_array(image, "image"), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.asarray(scores), "scores"), data / "output_0.pb")


if __name__ == "__main__":
    main()
