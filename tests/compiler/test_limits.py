"""Models at and past the stated limits."""

import numpy as np
import onnx
import pytest
from driver import assert_right, error_of, make_model, node, random, run, save_model, tune_json
from onnx import ValueInfoProto, helper


def with_functions(bodies):
    model = make_model([node("F0", "x", domain="own")], {"x": [2]})
    for index, body in enumerate(bodies):
        model.functions.append(helper.make_function("own", f"F{index}", ["x"], ["y"], body, []))
    onnx.save(model, "model.onnx")
    return "model.onnx"


def test_a_function_that_calls_itself():
    assert "calls itself" in error_of("tasks", with_functions([[node("F0", "x", domain="own")]]))


def test_functions_that_double_at_each_level():
    bodies = [
        [node(f"F{n}", "x", "t", domain="own"), node(f"F{n}", "t", domain="own")]
        for n in range(1, 30)
    ]
    assert "limit of 1000000 nodes" in error_of(
        "tasks", with_functions([*bodies, [node("Relu", "x")]])
    )


def test_graphs_nested_too_deeply():
    model = make_model([], {"x": [2], "c": np.array(True)})
    graph = model.graph
    other = helper.make_graph([], "other", [], [ValueInfoProto(name="x")])
    for _ in range(40):
        graph.node.append(node("If", "c", else_branch=other))
        graph = graph.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name="y")
    with open("model.onnx", "wb") as file:
        file.write(model.SerializeToString())
    assert "limit of 32 levels" in error_of("tasks", "model.onnx")


@pytest.mark.parametrize(
    ("shape", "words"), [([1] * 17, "16"), ([2**30, 2**30], "2^40"), ([2**62, 4], "2^40")]
)
def test_a_tensor_that_is_too_large(shape, words):
    model = save_model([node("Expand", "x k")], {"x": [1]}, {"k": shape})
    assert words in error_of("tasks", model)


def test_folding_that_would_fill_the_memory():
    nodes = [node("HannWindow", "k", "t"), node("Add", "x t")]
    model = save_model(nodes, {"x": [1]}, {"k": 2**33}, opset=17)
    assert "folding constants would allocate" in error_of("tasks", model)


def test_a_large_tensor_made_from_a_small_constant_is_left_to_a_kernel():
    model = save_model([node("Tile", "w k")], {}, {"w": random(2, 2), "k": [2, 2**23 + 2]})
    assert tune_json("tasks", model)["workloads"][0]["key"].startswith("tile(")


def test_a_long_chain_compiles():
    count = 5000
    nodes = [node("Neg" if n % 2 else "Identity", f"t{n}", f"t{n + 1}") for n in range(count)]
    x = random(5)
    model = save_model(nodes[::-1], {"t0": x}, outputs=f"t{count}")
    assert len(tune_json("tasks", model)["workloads"]) < 5
    assert_right(run(model, [x])[0], x)


def test_every_blocker_is_named_at_once():
    nodes = [
        node("Det", "x", "a"),
        node("Relu", "a", "b"),
        node("Conv", "x x", "c", name="flat"),
        node("Cast", "x", "d", to=onnx.TensorProto.STRING, name="text"),
    ]
    message = error_of("tasks", save_model(nodes, {"x": [2, 2]}, outputs="b c d"))
    assert all(word in message for word in ["Det", '"flat"', '"text"', "string"])
    assert "Relu" not in message
