"""If, Loop, Scan, sequences and functions."""

import numpy as np
import pytest
from driver import assert_right, node, random, run, save_model, tune_json
from graphs import graph
from onnx import AttributeProto, helper
from peer import agree

F = np.float32


def keys():
    return [item["key"] for item in tune_json("tasks", "model.onnx")["workloads"]]


def counts(*values):
    return [{"n": np.int64(value)} for value in values]


def test_an_if_on_a_bound_dimension_folds_away():
    branches = {
        "then_branch": graph([node("Squeeze", "x ones", "out")]),
        "else_branch": graph([node("Identity", "x", "out")]),
    }
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape ones", "size"),
        node("Equal", "size ones", "single"),
        node("If", "single", "t", **branches),
        node("MatMul", "t w"),
    ]
    agree(nodes, {"x": random(4, 1, 8)}, {"ones": [1], "w": random(8, 9)}, trials=6)
    assert keys() == ["matmul(f32[4,8], const f32[8,9]) -> f32[4,9]"]


def test_branches_may_give_other_sizes_and_are_tuned():
    branches = {
        "then_branch": graph([node("MatMul", "x a", "out")]),
        "else_branch": graph([node("MatMul", "x b", "out")]),
    }
    nodes = [node("If", "c", "t", **branches), node("Softmax", "t")]
    weights = {"a": random(8, 9), "b": random(8, 33)}
    inputs = {"x": random(4, 8), "c": np.array(True)}
    agree(nodes, inputs, weights, trials=10, more=[{"c": False}])
    workloads = tune_json("compile", "model.onnx", "--require-tuned", "-o", "m.so")["workloads"]
    assert sum(item["key"].startswith("matmul") for item in workloads) == 2


def test_a_loop_ends_on_its_count_or_its_condition():
    steps = [
        node("MatMul", "state w", "t"),
        node("Add", "t state", "next"),
        node("ReduceL1", "next", "norm", keepdims=0),
        node("Less", "norm most", "again"),
    ]
    body = graph(steps, "i go state", "again next norm")
    inputs = {"x": random(3, 8), "n": np.int64(1000), "c": np.array(True)}
    weights = {"w": random(8, 8) / 4, "most": F(300)}
    loop = node("Loop", "n c x", "y z", body=body)
    agree([loop], inputs, weights, trials=8, more=[*counts(2, 0), {"c": False}], outputs="y z")


def test_carried_values_may_swap_and_grow():
    steps = [node("Identity", "b", "first"), node("Concat", "a b", "second", axis=0)]
    body = graph([*steps, node("Identity", "go", "again")], "i go a b", "again first second")
    loop = node("Loop", ["n", "", "x", "x"], "y z", body=body)
    agree([loop], {"x": random(2, 3), "n": np.int64(9)}, more=counts(0, 1, 2), outputs="y z")


def test_a_loop_within_a_loop_reads_from_both_graphs_around_it():
    inner = [node("Add", "total row", "sum"), node("Mul", "sum k", "grown")]
    inner_body = graph([*inner, node("Identity", "go", "more")], "i go total", "more grown")
    inner_body.input[0].name, inner_body.input[1].name = "j", "on"
    inner_body.node[-1].input[0] = "on"
    outer = [
        node("Gather", "x i", "row"),
        node("Loop", ["i", "", "row"], "item", body=inner_body),
        node("Identity", "go", "again"),
    ]
    loop = node("Loop", ["n", ""], body=graph(outer, "i go", "again item"))
    agree([loop], {"x": random(6, 5), "n": np.int64(6)}, {"k": F(0.9)}, more=counts(1))


def test_scan_goes_along_any_axis_in_either_direction():
    steps = [node("Add", "state item", "next"), node("Tanh", "next", "shown")]
    scan = node(
        "Scan",
        "s x",
        "y z",
        body=graph(steps, "state item", "next shown"),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        scan_output_axes=[2],
        scan_output_directions=[1],
    )
    x, s = random(3, 5, 4), random(3, 4)
    sums = s[:, None] + np.cumsum(x[:, ::-1], axis=1)
    y, z = run(save_model([scan], {"s": s, "x": x}, outputs="y z"), [s, x])
    assert_right(y, sums[:, -1])
    assert_right(z, np.tanh(sums)[:, ::-1].transpose(0, 2, 1))


@pytest.mark.parametrize("known", [False, True])
def test_a_loop_fills_a_sequence(known):
    steps = [node("Gather", "x i", "row"), node("SequenceInsert", "list row", "longer")]
    body = graph([*steps, node("Identity", "go", "again")], "i go list", "again longer")
    nodes = [
        node("SequenceEmpty", "", "empty"),
        node("Loop", ["n", "", "empty"], "full", body=body),
        node("ConcatFromSequence", "full", axis=1),
        node("SequenceAt", "full last", "z"),
    ]
    count = {"n": np.int64(4)}
    inputs = {"x": random(5, 2, 3)} | ({} if known else count)
    agree(nodes, inputs, {"last": -1} | (count if known else {}), outputs="y z")


def test_functions_nest_and_take_attributes():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("own", 1)]
    usual = [helper.make_attribute("slope", 0.25)]
    inner = helper.make_function("own", "Inner", ["a"], ["b"], [leaky], opsets, [], usual)
    calls = [
        node("Inner", "a", "t", domain="own"),
        node("Inner", "t", "b", domain="own", slope=3.0),
    ]
    outer = helper.make_function("own", "Outer", ["a"], ["b"], calls, opsets)
    agree([node("Outer", "x", domain="own")], {"x": random(9)}, functions=[inner, outer])
