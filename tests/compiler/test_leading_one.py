"""An input whose first dimension is fixed at 1, and is given as more."""

import re

import numpy as np
import onnxruntime
import pytest
from driver import (
    TUNE,
    assert_right,
    error_of,
    make_model,
    node,
    random,
    run,
    save_data,
    save_model,
)
from graphs import choice, graph

import tunesmith

F = np.float32
N = 5
WEIGHTS = {
    "w": random(1, 16, 8) / 2,
    "r": random(1, 16, 4) / 2,
    "m": random(8, 8) / 3,
    "k": random(3, 3, 3),
    "gain": random(8),
    "token": random(1, 1, 8),
    "table": random(8, 6),
    "scales": F([1, 1, 2]),
    "yes": np.array(True),
    "zero": 0,
    "one": 1,
    "two": 2,
    "at0": [0],
    "at1": [1],
    "at2": [2],
    "rest": [-1],
    "heads": [3, 2, 4],
    "merged": [-1, 8],
    "split": [-1, 3, 8],
    "time_first": [3, -1, 8],
    "flat": [1, -1],
    "ones": [1, 1],
    "both": [1, 2],
    "start": random(3, 8),
    "pads": [0, 1, 0, 0, 0, 2],
    "shift": [1, 0, 0, -1, 0, 0],
    "longer": [3, 16],
    "image": [-1, 3, 4, 2],
    "at3": [3],
}
SIZE = [node("Shape", "x", "shape"), node("Gather", "shape zero", "n")]
COUNT = [*SIZE, node("Cast", "n", "count", to=1)]
REAL_SHAPE = [node("Shape", "x", "shape"), node("Cast", "shape", "real", to=1)]
FLATTEN_BY_FLOATS = [
    *REAL_SHAPE,
    node("Slice", "real at0 at1", "first"),
    node("Cast", "first", "batch", to=7),
    node("Concat", "batch rest", "new", axis=0),
    node("Reshape", "x new", "rows"),
]
STEP = [node("MatMul", "state m", "next"), node("Identity", "go", "again")]
TOTAL = graph(
    [node("Add", "state item", "next"), node("Neg", "next", "out")], "state item", "next out"
)

# Each takes x of [1, 3, 8], and is named for what it does along the first axis.
MIXING = {
    "lstm": [node("LSTM", "x w r", hidden_size=4)],
    "softmax": [node("Softmax", "x", axis=0)],
    "mean": [node("ReduceMean", "x", "t"), node("Sub", "x t")],
    "cumsum": [node("CumSum", "x zero")],
    "top": [node("TopK", "x at1", "y z", axis=0)],
    "first": [node("Slice", "x at0 at1 at0")],
    "last": [node("Gather", "x rest", "t"), node("Add", "x t")],
    "delay": [node("Pad", "x shift")],
    "attention": [
        node("Transpose", "x", "q", perm=[1, 0, 2]),
        node("Transpose", "x", "keys", perm=[1, 2, 0]),
        node("MatMul", "q keys", "scores"),
        node("MatMul", "scores q", "t"),
        node("Transpose", "t", perm=[1, 0, 2]),
    ],
    "convolution": [
        node("Transpose", "x", "t", perm=[2, 1, 0]),
        node("Conv", "t k", "u", pads=[1, 1]),
        node("Transpose", "u", perm=[2, 1, 0]),
    ],
    "flattened": [node("Reshape", "x flat", "t"), node("Softmax", "t")],
    "scan": [node("Scan", "start x", "z y", body=TOTAL, num_scan_inputs=1)],
    "length": [*COUNT, node("Div", "x count")],
    "position": [
        *SIZE,
        node("Range", "zero n one", "steps"),
        node("Cast", "steps", "real", to=1),
        node("Unsqueeze", "real both", "t"),
        node("Add", "x t"),
    ],
    "branch": [
        *SIZE,
        node("Equal", "n one", "single"),
        choice("single", [node("Neg", "x", "a")], [node("Abs", "x", "b")]),
    ],
    "trips": [
        *SIZE,
        node("Loop", "n yes x", body=graph(STEP, "i go state", "again next")),
    ],
    "squeezed": [
        node("Squeeze", "x", "t"),
        node("Softmax", "t", "u", axis=0),
        node("Reshape", "u split"),
    ],
    "softmax_after_squeeze": [
        node("Squeeze", "x", "t"),
        node("Softmax", "t", "u", axis=1),
        node("Reshape", "u split"),
    ],
    "maximum_after_squeeze": [
        node("Squeeze", "x", "t"),
        node("ReduceMax", "t", "u", axes=[1]),
        node("Sub", "t u", "v"),
        node("Reshape", "v split"),
    ],
    "cumsum_after_squeeze": [
        node("Squeeze", "x", "t"),
        node("CumSum", "t one", "u"),
        node("Reshape", "u split"),
    ],
    "one_row": [node("Tanh", "x", "t"), node("Reshape", "t flat")],
    "new_axis": [node("Unsqueeze", "x at0", "t"), node("MatMul", "t m")],
    "length_as_float": [*FLATTEN_BY_FLOATS, node("Mul", "rows first")],
    "length_in_a_scale": [
        *REAL_SHAPE,
        node("Slice", "real at0 at1", "first"),
        node("Slice", "scales at0 at2", "same"),
        node("Concat", "same first", "factors", axis=0),
        node("Resize", ["x", "", "factors"], "t"),
        node("Slice", "t at0 at3 at2"),
    ],
    "scatter": [
        node("Less", "x gain", "below"),
        node("Cast", "below", "bit", to=7),
        node("Mul", "bit zero", "at"),
        node("ScatterElements", "x at x", axis=0, reduction="add"),
    ],
    "scale": [node("DynamicQuantizeLinear", "x", "q s o"), node("DequantizeLinear", "q s o")],
}

APART = {
    "dense": [node("MatMul", "x m", "t"), node("LayerNormalization", "t gain")],
    "convolution": [
        node("Conv", "x k", "t", pads=[1, 1]),
        node("MaxPool", "t", "u", kernel_shape=[2]),
        node("GlobalAveragePool", "u", "v"),
        node("Flatten", "v", "s"),
        node("Softmax", "s"),
    ],
    "resize": [node("Pad", "x pads", "t"), node("Resize", ["t", "", "scales"], mode="linear")],
    "attention": [
        *SIZE,
        node("Unsqueeze", "n at0", "batch"),
        node("Concat", "batch heads", "new", axis=0),
        node("Reshape", "x new", "q"),
        node("Einsum", "q q", "scores", equation="bthd,bshd->bhts"),
        node("Softmax", "scores"),
    ],
    "token": [
        *SIZE,
        node("Unsqueeze", "n at0", "batch"),
        node("Concat", "batch ones", "new", axis=0),
        node("Expand", "token new", "t"),
        node("Concat", "t x", axis=1),
    ],
    "rows": [
        node("Reshape", "x merged", "t"),
        node("Gemm", "t m", "u"),
        node("Reshape", "u split"),
    ],
    "time_first": [
        node("Transpose", "x", "s", perm=[1, 0, 2]),
        node("Reshape", "s merged", "t"),
        node("Gemm", "t m", "u"),
        node("Reshape", "u time_first", "v"),
        node("Transpose", "v", perm=[1, 0, 2]),
    ],
    "lstm": [
        node("Transpose", "x", "t", perm=[1, 0, 2]),
        node("LSTM", "t w r", "u", hidden_size=4),
        node("Transpose", "u", perm=[2, 0, 1, 3]),
    ],
    "embedding": [node("ArgMax", "x", "t", axis=2), node("Gather", "table t")],
    "top": [node("TopK", "x at2", "y z", axis=1)],
    "cumsum": [node("CumSum", "x one", "t"), node("Mod", "t gain", fmod=1)],
    "scatter": [
        node("TopK", "x at2", "best at"),
        node("Neg", "best", "new"),
        node("ScatterElements", "x at new", axis=2),
    ],
    "flatten_by_floats": [*FLATTEN_BY_FLOATS, node("Softmax", "rows")],
    "resize_by_float_sizes": [
        *REAL_SHAPE,
        node("Mul", "real scales", "product"),
        node("Cast", "product", "sizes", to=7),
        node("Resize", ["x", "", "", "sizes"]),
    ],
    "resize_by_computed_scales": [
        *REAL_SHAPE,
        node("Slice", "shape at0 at1", "batch"),
        node("Concat", "batch longer", "sizes", axis=0),
        node("Cast", "sizes", "wanted", to=1),
        node("Div", "wanted real", "factors"),
        node("Resize", ["x", "", "factors"], "t", mode="linear"),
        node("Conv", "t k", "u"),
        node("CumSum", "u two"),
    ],
    "squeezed_pool": [
        node("GlobalAveragePool", "x", "t"),
        node("Squeeze", "t", "u"),
        node("Softmax", "u", "v", axis=-1),
        *SIZE,
        node("Unsqueeze", "n at0", "batch"),
        node("Concat", "batch rest", "new", axis=0),
        node("Reshape", "v new"),
    ],
    "squeezed_dense": [
        node("Squeeze", "x", "t"),
        node("MatMul", "t m", "u"),
        node("Reshape", "u split"),
    ],
    "grid_sample": [node("Reshape", "x image", "t"), node("GridSample", "t t")],
    "loop": [node("Loop", "two yes x", body=graph(STEP, "i go state", "again next"))],
}


def reference(nodes, x):
    model = make_model(nodes, {"x": x}, WEIGHTS, opset=17)
    model.ir_version = 10
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, {"x": x})[0]


def separate_runs(nodes, x):
    return np.concatenate([reference(nodes, sample[None]) for sample in x])


@pytest.mark.parametrize("name", MIXING)
def test_a_size_that_can_mean_two_things_needs_a_flag_for_either(name):
    nodes, x = MIXING[name], random(N, 3, 8)
    model = save_model(nodes, {"x": [1, 3, 8]}, WEIGHTS, opset=17)
    message = error_of("run", model, "--inputs", save_data([x]), status=2)
    assert re.findall("--[a-z-]+", message) == ["--per-sample", "--whole-input"]
    assert_right(run(model, [x], "--per-sample")[0], separate_runs(nodes, x))
    assert_right(run(model, [x], "--whole-input")[0], reference(nodes, x))


@pytest.mark.parametrize("name", APART)
def test_a_size_that_means_one_thing_needs_no_flag(name):
    nodes, x = APART[name], random(N, 3, 8)
    model = save_model(nodes, {"x": [1, 3, 8]}, WEIGHTS, opset=17)
    assert_right(run(model, [x])[0], separate_runs(nodes, x))


def test_a_graph_that_takes_no_other_size_runs_per_sample():
    nodes = [node("Softmax", "x", "t", axis=0), node("Mul", "t x", "u"), node("Reshape", "u k")]
    x = random(N, 8)
    assert_right(
        run(save_model(nodes, {"x": [1, 8]}, {"k": [1, 2, 4]}), [x])[0], x.reshape(N, 2, 4)
    )


def test_a_limit_of_the_compiler_does_not_choose_the_meaning():
    x = random(4100, 1, 1)
    model = save_model([node("DFT", "x", axis=0)], {"x": [1, 1, 1]}, opset=17)
    assert "--per-sample" in error_of("run", model, "--inputs", save_data([x]), status=2)
    assert_right(run(model, [x], "--per-sample")[0], np.concatenate([x, 0 * x], axis=2))


def test_the_refusal_names_the_input_and_the_node():
    nodes = [node("Tanh", "x", "t", name="bystander"), node("LSTM", "t w r", name="memory")]
    model = save_model(nodes, {"x": [1, 1, 8]}, WEIGHTS)
    message = error_of("compile", model, "--shape", "x=5x1x8", "-o", "m.so", status=2)
    assert 'input "x"' in message
    assert 'LSTM node "memory"' in message
    assert error_of("tasks", model, "--per-sample", "--whole-input", status=2)


def test_whole_inputs_may_differ_in_length():
    a, b = random(5, 8), random(3, 8)
    model = save_model([node("Gemm", "a b", transB=1)], {"a": [1, 8], "b": [1, 8]})
    assert "--whole-input" in error_of("run", model, "--inputs", save_data([a, b]))
    assert_right(run(model, [a, b], "--whole-input")[0], a @ b.T)


@pytest.mark.parametrize("meaning", ["per_sample", "whole_input"])
def test_the_python_package_takes_either_meaning(meaning):
    x = random(N, 8)
    model = save_model([node("CumSum", "x zero")], {"x": [1, 8]}, {"zero": 0})
    tunesmith.compile(model, "m.so", shapes={"x": x.shape}, program=TUNE, **{meaning: True})
    (y,) = tunesmith.InferenceSession("m.so").run(None, {"x": x})
    assert_right(y, x if meaning == "per_sample" else x.cumsum(0))
