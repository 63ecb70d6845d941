"""Operators on tensors whose sizes depend on the data, and the checks that a run makes."""

import numpy as np
import pytest
from driver import error_of, node, random, run, save_data, save_model, tune
from peer import agree

F = np.float32
END = 2**63 - 1
CASES = [
    (node("Conv", "x k", strides=[2, 2], auto_pad="SAME_LOWER"), {"k": random(9, 8, 3, 3)}),
    (node("Conv", "x k", group=8, pads=[1, 1, 1, 1]), {"k": random(8, 1, 3, 3)}),
    (node("ConvTranspose", "x k", strides=[2, 2]), {"k": random(8, 3, 3, 3)}),
    (node("MaxPool", "x", ["z", "y"], kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1), {}),
    (node("AveragePool", "x", kernel_shape=[3, 3], pads=[1, 1, 1, 1]), {}),
    (node("MatMul", "x k"), {"k": random(6, 20)}),
    (node("Einsum", "x x", equation="bchw,bdhw->bdc"), {}),
    (node("Softmax", "x", axis=2), {}),
    (node("InstanceNormalization", "x k k"), {"k": random(8)}),
    (node("Reshape", "x k"), {"k": [-1, 4, 3]}),
    (node("Slice", "x s e a k"), {"s": [-2, 1], "e": [-END, END], "a": [2, 0], "k": [-2, 1]}),
    (node("Split", "x", ["z", "y"], axis=2, num_outputs=2), {}),
    (node("Pad", "x k", mode="edge"), {"k": [1, 0, 2, 0, 0, 0, 1, 1]}),
    (node("Tile", "x k"), {"k": [2, 1, 2, 1]}),
    (node("Gather", "x k", axis=2), {"k": [-1, 0]}),
    (node("Resize", ["x", "", "k"], mode="linear"), {"k": F([1, 1, 1.5, 2])}),
    (node("Resize", ["x", "", "", "k"], axes=[2, 3]), {"k": [8, 4]}),
    (node("TopK", "x k", "y z", axis=2), {"k": [2]}),
    (node("CumSum", "x k", reverse=1), {"k": 2}),
    (node("ArgMax", "x", axis=2), {}),
    (node("Trilu", "x"), {}),
]


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize(("operator", "weights"), CASES, ids=lambda v: getattr(v, "op_type", ""))
def test_an_operator_follows_a_size_that_is_found_at_run_time(operator, weights, axis):
    nodes = [node("Slice", "whole zero n axis", "x"), operator]
    inputs = {"whole": random(9, 8, 9, 6), "n": np.int64([9])}
    weights = weights | {"zero": [0], "axis": [axis]}
    agree(nodes, inputs, weights, more=[{"n": [2]}, {"n": [-4]}], opset=19)


def test_a_size_of_one_broadcasts_when_only_the_run_shows_it():
    nodes = [node("Slice", "x zero n", "t"), node("Add", "t x")]
    agree(nodes, {"x": random(4, 3), "n": np.int64([4])}, {"zero": [0]}, more=[{"n": [1]}])
    data = save_data([random(4, 3), [2]])
    assert "[2, 3] and [4, 3] do not broadcast" in error_of("run", "m.so", "--inputs", data)


def test_a_shape_that_is_an_input_may_copy_and_leave_open():
    inputs = {"x": random(4, 6), "k": np.int64([2, 12])}
    agree([node("Reshape", "x k")], inputs, more=[{"k": [0, -1]}, {"k": [-1, 3]}])
    for shape in ([5, 5], [-1, -1], [-2, -12], [2**32, 2**32], [2**61 + 3, 8]):
        assert "the model failed" in error_of(
            "run", "m.so", "--inputs", save_data([inputs["x"], shape])
        )


def test_sizes_whose_product_overflows_fail_the_run():
    inputs = {"k": np.int64([2, 2, 2])}
    nodes = [node("ConstantOfShape", "k", "t"), node("Exp", "t")]
    tune("compile", save_model(nodes, inputs), "-o", "m.so")
    for shape in ([2**32, 2**32, 1], [2**30] * 3, [2**20, 2**20, 2**20], [-1, -1, 1]):
        assert "the model failed" in error_of("run", "m.so", "--inputs", save_data([shape]))


@pytest.mark.parametrize("index", [5, -6, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "operator",
    [
        node("Gather", "x i"),
        node("GatherElements", "x i"),
        node("GatherND", "x i"),
        node("ScatterElements", "x i u"),
        node("ScatterND", "x i u"),
    ],
    ids=lambda operator: operator.op_type,
)
def test_an_index_out_of_range_fails_the_run(operator, index):
    inputs = {"x": random(5, 1), "i": np.int64([[0], [index]])}
    model = save_model([operator], inputs, {"u": random(2, 1)})
    message = error_of("run", model, "--inputs", save_data(inputs.values()))
    assert f"index {index} is out of range for a size of 5" in message
    assert operator.op_type in message


def test_an_input_that_decides_axes_is_fixed_and_checked():
    x = random(3, 4)
    model = save_model([node("ReduceSum", "x axes")], {"x": x, "axes": np.int64([1])})
    assert "--inputs" in error_of("compile", model, "-o", "m.so")
    tune("compile", model, "--inputs", save_data([x, [1]]), "-o", "m.so")
    assert run("m.so", [np.ones_like(x), [1]])[0].tolist() == [[4]] * 3
    assert "must be [1]" in error_of("run", "m.so", "--inputs", save_data([x, [0]]))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_detector_head_works_on_any_number_of_boxes(mode):
    corners = np.abs(random(1, 30, 2)) * 5
    boxes = np.concatenate([corners, corners + np.abs(random(1, 30, 2, seed=1)) * 6 + 0.5], axis=2)
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap least", "kept"),
        node("Gather", "kept two", "chosen", axis=1),
        node("Gather", "kept zero", "items", axis=1),
        node("Gather", "boxes zero", "all"),
        node("Gather", "all chosen", "rois"),
        node("RoiAlign", "x rois items", "cut", output_height=3, output_width=2, mode=mode),
        node("Flatten", "cut", "flat"),
        node("Gemm", "flat w"),
    ]
    inputs = {
        "x": random(1, 8, 12, 12),
        "boxes": boxes,
        "scores": random(1, 2, 30),
        "least": F([0]),
    }
    weights = {"most": [10], "overlap": F([0.4]), "zero": 0, "two": 2, "w": random(48, 17)}
    agree(nodes, inputs, weights, more=[{"least": F([1])}, {"least": F([9])}], opset=16)
