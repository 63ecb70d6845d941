"""Graphs that lie within a node."""

from onnx import TensorProto, ValueInfoProto, helper


def graph(nodes, inputs="", outputs="out"):
    """An input's name says what it is: `i...` a counter, `go...` a condition, `list...` a sequence.

    Other inputs are float32.
    """

    def declare(name):
        if name.startswith("list"):
            return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
        if name.startswith("go"):
            return helper.make_tensor_value_info(name, TensorProto.BOOL, [])
        if name.rstrip("0123456789") == "i":
            return helper.make_tensor_value_info(name, TensorProto.INT64, [])
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    results = [ValueInfoProto(name=name) for name in outputs.split()]
    return helper.make_graph(nodes, "body", list(map(declare, inputs.split())), results)


def choice(condition, then, otherwise, output="y", **attributes):
    """An If whose branches give what their last nodes do."""
    return helper.make_node(
        "If",
        [condition],
        [output],
        then_branch=graph(then, outputs=then[-1].output[0]),
        else_branch=graph(otherwise, outputs=otherwise[-1].output[0]),
        **attributes,
    )
