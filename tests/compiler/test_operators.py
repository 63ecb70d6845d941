"""Cases that have broken other compilers, and operators beside ONNX's reference evaluator."""

import numpy as np
import pytest
from driver import assert_right, make_model, node, random, run, save_model, tune, tune_json
from onnx import TensorProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator
from peer import agree

F = np.float32


def check(nodes, inputs, weights=None, expected=None, trials=6, **options):
    """Runs a model with its fallbacks, then after tuning, which checks sampled schedules too."""
    if expected is None:
        expected = ReferenceEvaluator(make_model(nodes, inputs, weights, **options)).run(
            None, inputs
        )
    model = save_model(nodes, inputs, weights, **options)
    for tuned in (False, True) if trials else (False,):
        if tuned:
            assert "failed" not in tune(model, "--trials", trials).stderr
        for actual, wanted in zip(run(model, inputs.values()), expected, strict=True):
            assert_right(actual, wanted)


def check_untuned(*arguments, **options):
    check(*arguments, trials=0, **options)


def test_gemm_bias_goes_by_column_when_the_output_is_square():
    bias = np.arange(58, dtype=F)
    nodes = [node("Gemm", "a b c", transB=1)]
    check(
        nodes,
        {"a": np.zeros((58, 96), F)},
        {"b": random(58, 96), "c": bias},
        [np.tile(bias, (58, 1))],
    )


@pytest.mark.parametrize("columns", [1, 2, 3, 5])
def test_an_output_narrower_than_a_vector(columns):
    weights = {"b": np.ones((768, columns), F)}
    check([node("Gemm", "a b")], {"a": np.ones((8, 768), F)}, weights, [np.full((8, columns), 768)])


def test_a_full_constant_after_a_grouped_convolution_is_no_bias():
    nodes = [node("Conv", "x w", "t", group=4), node("Add", "t c")]
    check(
        nodes,
        {"x": random(1, 136, 28, 28)},
        {"w": random(136, 34, 1, 1), "c": random(1, 136, 28, 28)},
    )


def test_convolutions_that_differ_only_in_padding_have_two_records():
    keys = set()
    for pad in (0, 1):
        check(
            [node("Conv", "x w", pads=[pad] * 4)],
            {"x": random(1, 80, 73, 73)},
            {"w": random(192, 80, 3, 3)},
        )
        workloads = tune_json("compile", "model.onnx", "--require-tuned", "-o", "m.so")["workloads"]
        keys |= {item["key"] for item in workloads if item["key"].startswith("conv")}
    assert len(keys) == 2


def test_depthwise_convolution_with_uneven_padding():
    nodes = [node("Conv", "x w", group=128, strides=[2, 2], pads=[1, 1, 2, 2])]
    check(nodes, {"x": random(1, 128, 16, 16)}, {"w": random(128, 1, 5, 5)}, trials=20)


@pytest.mark.parametrize("fill", [0, 1])
def test_only_a_zero_pad_folds_into_a_convolution(fill):
    nodes = [
        node("Pad", "x pads fill", "t"),
        node("Conv", "t w", pads=[1, 0, 0, 1], strides=[2, 1]),
    ]
    weights = {"pads": [0, 0, 0, 2, 0, 0, 1, 1], "fill": F(fill), "w": random(1, 9, 3, 3)}
    check(nodes, {"x": random(1, 9, 6, 7)}, weights)
    assert ("pad [" in tune("tasks", "model.onnx").stdout) == bool(fill)


def test_a_zero_pad_does_not_fold_into_max_pool():
    nodes = [node("Pad", "x pads", "t"), node("MaxPool", "t", kernel_shape=[3, 3], strides=[3, 3])]
    check(
        nodes,
        {"x": -np.ones((1, 1, 4, 4), F)},
        {"pads": [0, 0, 1, 1] * 2},
        [np.zeros((1, 1, 2, 2))],
    )


def test_average_pool_counts_padding_but_not_the_overhang():
    pool = node(
        "AveragePool",
        "x",
        kernel_shape=[7],
        strides=[3],
        pads=[3, 3],
        ceil_mode=1,
        count_include_pad=1,
    )
    check([pool], {"x": np.ones((1, 1, 9), F)}, expected=[[[[4 / 7, 1, 6 / 7, 1 / 2]]]], opset=19)


@pytest.mark.parametrize(("opset", "value"), [(11, 1 / 60), (13, 1 / 5)])
def test_softmax_default_axis_follows_the_opset(opset, value):
    x = np.zeros((1, 3, 4, 5), F)
    check([node("Softmax", "x")], {"x": x}, expected=[x + value], opset=opset)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(0, 2**63 - 1, 1), (-1, -(2**63), -1), (1, 2**63 - 1, 2**63 - 1), (5, 0, -(2**63)), (4, 2, 1)],
)
def test_slice_bounds_are_not_narrowed(start, end, step):
    x = random(7, 3)
    weights = {"s": [start], "e": [end], "a": [0], "k": [step]}
    check_untuned([node("Slice", "x s e a k")], {"x": x}, weights, [x[start:end:step]])


def test_layer_normalization_survives_a_large_offset():
    signs = np.tile(F([1, -1]), 128)
    x = np.stack([np.full(256, 1234, F), 1234 + signs / 4])
    expected = [np.stack([0 * signs, 0.99992 * signs])]
    check([node("LayerNormalization", "x s")], {"x": x}, {"s": np.ones(256, F)}, expected, opset=17)


def test_old_gemm_flattens_an_image():
    x, w, c = random(2, 9, 3, 3), random(4, 81), random(4)
    nodes = [node("Gemm", "x w c", transB=1, broadcast=1)]
    check_untuned(nodes, {"x": x}, {"w": w, "c": c}, [x.reshape(2, -1) @ w.T + c], opset=6)


def test_nan_from_finite_inputs_is_not_swallowed():
    nodes = [node("Log", "x", "t"), node("Relu", "t", "y"), node("ReduceMax", "t", "z", axes=[1])]
    check_untuned(nodes, {"x": F([[2, -1, 3], [0, 1, 4]])}, outputs="y z")


@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 6, 19), (9, 2, 4), {"group": 3, "strides": [2], "dilations": [2], "pads": [3, 1]}),
        ((1, 9, 10, 11), (5, 9, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [3, 2]}),
        ((1, 9, 10, 11), (18, 1, 4, 2), {"auto_pad": "SAME_LOWER", "group": 9}),
        ((1, 4, 5, 6, 7), (10, 4, 2, 3, 2), {"pads": [1, 0, 2, 0, 1, 1], "strides": [1, 2, 1]}),
        ((1, 8, 2, 2), (8, 8, 3, 3), {"pads": [5, 0, 0, 4]}),
    ],
)
def test_convolution_with_batch_normalization(shape, weights, attributes):
    filters = weights[0]
    constants = {name: random(filters, seed=seed) for seed, name in enumerate("bsom")}
    constants |= {"w": random(*weights), "v": np.exp(random(filters))}
    nodes = [node("Conv", "x w b", "t", **attributes), node("BatchNormalization", "t s o m v")]
    check_untuned(nodes, {"x": random(*shape)}, constants, opset=15)


@pytest.mark.parametrize(
    ("operator", "weights"),
    [
        (node("Reshape", "x k"), {"k": [0, -1, 2]}),
        (node("Flatten", "x", axis=2), {}),
        (node("Pad", "x k", mode="reflect"), {"k": [0, 1, 2, 3, 0, 2, 1, 0]}),
        (node("Pad", "x k", mode="wrap"), {"k": [0, 0, 2, 3, 0, 0, 1, 7]}),
        (node("Pad", "x k v"), {"k": [1, 0, 2, 3, 0, 2, 1, 0], "v": F(1.5)}),
        (node("Gather", "x k", axis=1), {"k": [[-1, 0], [3, 3]]}),
        (node("Gather", "x k", axis=2), {"k": 1}),
        (node("Tile", "x k"), {"k": [1, 2, 1, 3]}),
        (node("Expand", "x k"), {"k": [3, 1, 1, 1, 1]}),
        (node("Unsqueeze", "x k"), {"k": [-1, 1]}),
        (node("Slice", "x s e a"), {"s": [2, 1], "e": [11, -1], "a": [1, 3]}),
        (node("ReduceSum", "x k", keepdims=0), {"k": [1, -1]}),
        (node("ReduceL2", "x k"), {"k": [2]}),
        (node("DepthToSpace", "x", blocksize=2, mode="CRD"), {}),
        (node("SpaceToDepth", "x", blocksize=2), {}),
        (node("InstanceNormalization", "x s b"), {"s": random(12), "b": random(12, seed=1)}),
        (node("GroupNormalization", "x s s", num_groups=3), {"s": random(12)}),
        (
            node("ConvTranspose", "x k", strides=[2, 3], pads=[1, 0, 0, 1]),
            {"k": random(12, 5, 3, 3)},
        ),
        (node("Concat", "x x", axis=2), {}),
        (node("MatMul", "k x"), {"k": random(3, 4)}),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_operators_take_channels_last_input(operator, weights):
    nodes = [node("Conv", "image w", "x"), operator]
    model = make_model(
        nodes, {"image": [2, 3, 4, 6]}, weights | {"w": random(12, 3, 1, 1)}, opset=21
    )
    model.graph.output[0].type.tensor_type.elem_type = 1
    inputs = {"image": random(2, 3, 4, 6)}
    expected = ReferenceEvaluator(model).run(None, inputs)
    check_untuned(nodes, inputs, weights | {"w": random(12, 3, 1, 1)}, expected, opset=21)


def test_shape_chains_fold_away():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Unsqueeze", "batch axes", "list"),
        node("Concat", "list rest", "target", axis=0),
        node("Reshape", "x target", "flat"),
        node("MatMul", "flat w"),
    ]
    weights = {"zero": 0, "axes": [0], "rest": [-1], "w": random(12, 5)}
    check_untuned(nodes, {"x": random(2, 3, 4)}, weights)
    assert len(tune_json("tasks", "model.onnx")["workloads"]) == 1


@pytest.mark.parametrize("kept", [0, 1, 40, 3000])
def test_sizes_that_depend_on_the_data_flow_through_kernels(kept):
    x = np.zeros((60, 50), F)
    x.flat[np.random.default_rng(0).permutation(x.size)[:kept]] = 1
    nodes = [
        node("NonZero", "x", "found"),
        node("Cast", "found", "real", to=1),
        node("Transpose", "real", "points"),
        node("MatMul", "points w", "mapped"),
        node("Concat", "mapped mapped", "twice", axis=0),
        node("ReduceSum", "twice axes", "total"),
        node("Shape", "twice", "shape"),
    ]
    weights = {"w": np.abs(random(2, 9)), "axes": [0]}
    check(nodes, {"x": x}, weights, outputs="found twice total shape", trials=int(kept == 40))


def test_a_size_is_found_even_if_the_elements_are_not_needed():
    nodes = [node("NonZero", "x", "t"), node("Cast", "t", "u", to=1), node("Dropout", "u", "v y")]
    check_untuned(nodes, {"x": np.ones(5, F)}, expected=[np.ones((1, 5), bool)])


def test_the_mean_of_integers_does_not_overflow():
    check_untuned([node("ReduceMean", "x")], {"x": np.full(4, 2**30, np.int32)}, expected=[[2**30]])


def test_a_convolution_that_sees_only_padding():
    nodes = [node("Conv", "x w", pads=[1, 0, 1, 0], strides=[3, 1])]
    check(
        nodes, {"x": random(1, 32, 1, 16)}, {"w": random(32, 32, 1, 1)}, [np.zeros((1, 32, 1, 16))]
    )


def test_a_dilation_far_wider_than_the_image():
    x, w = random(1, 4, 4, 4), random(8, 4, 3, 3)
    nodes = [node("Conv", "x w", pads=[100_000] * 4, dilations=[100_000] * 2)]
    check(nodes, {"x": x}, {"w": w}, [np.einsum("nchw,fc->nfhw", x, w[:, :, 1, 1])])


def test_what_magnifies_rounding_does_not_fail_tuning():
    nodes = [
        node("ReduceSum", "x axes", "sum"),
        node("Mul", "sum k", "scaled"),
        node("Exp", "scaled"),
        node("MatMul", "x w", "product"),
        node("Round", "product", "z"),
    ]
    weights = {"axes": [0], "k": random(256) / 1000, "w": random(256, 32) * 100}
    model = save_model(nodes, {"x": [1000, 256]}, weights, outputs="y z")
    assert "failed" not in tune(model, "--trials", 24).stdout


@pytest.mark.parametrize(
    ("attributes", "scales", "sizes"),
    [
        ({"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}, [2, 2], None),
        ({}, None, [7, 3]),
        ({"mode": "linear"}, [2, 1.5], None),
        ({"mode": "linear", "coordinate_transformation_mode": "align_corners"}, None, [9, 4]),
        ({"mode": "linear", "antialias": 1}, None, [2, 4]),
        ({"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}, [2, 2], None),
        ({"mode": "cubic", "keep_aspect_ratio_policy": "not_larger"}, None, [8, 18]),
    ],
)
def test_resize(attributes, scales, sizes):
    inputs = ["x", "", "k"] if scales else ["x", "", "", "k"]
    nodes = [node("Resize", inputs, axes=[2, 3], **attributes)]
    check_untuned(nodes, {"x": random(1, 3, 4, 6)}, {"k": F(scales) if scales else sizes}, opset=19)


@pytest.mark.parametrize("scales", [[0.6, 0.6], [1.5, 0.7]])
def test_resize_in_opset_10_rounds_up_along_an_axis_that_shrinks(scales):
    nodes = [node("Resize", "x k")]
    agree(nodes, {"x": random(1, 2, 4, 21)}, {"k": F([1, 1, *scales])}, opset=10)


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel"])
@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_the_nearest_neighbour_under_an_inexact_scale_is_onnx_runtimes(coordinates, rounding):
    nodes = [
        node(
            "Resize",
            ["x", "", "k"],
            coordinate_transformation_mode=coordinates,
            nearest_mode=rounding,
        )
    ]
    agree(nodes, {"x": random(1, 1, 40, 40)}, {"k": F([1, 1, 1.2, 0.6])}, opset=13)


@pytest.mark.parametrize(
    ("kind", "x", "y"),
    [("ReduceL2", [60_000, 80_000], 100_000), ("ReduceLogSum", [2_000_000_000] * 2, 22)],
)
def test_a_reduction_of_integers_whose_sum_overflows(kind, x, y):
    check_untuned([node(kind, "x")], {"x": np.array(x, np.int32)}, expected=[[y]])


def test_each_sample_gets_its_own_noise_from_a_loop_that_reads_no_input():
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("RandomNormal", "", "noise", shape=[1, 8])],
        "body",
        [
            helper.make_tensor_value_info("i", TensorProto.INT64, []),
            helper.make_tensor_value_info("go", TensorProto.BOOL, []),
        ],
        [ValueInfoProto(name="again"), ValueInfoProto(name="noise")],
    )
    nodes = [node("Loop", ["count", ""], "stack", body=body), node("Add", "x stack")]
    model = save_model(nodes, {"x": [1, 1, 8]}, {"count": 1})
    [y] = run(model, [np.zeros((2, 1, 8), F)])
    assert (y[0] != y[1]).all()


def test_an_epilogue_that_simplifies_to_one_input_reads_that_one():
    nodes = [node("Add", "x x", "t"), node("Dropout", "t", "kept mask"), node("Where", "mask a b")]
    inputs = {name: random(8, seed=seed) for seed, name in enumerate("xab")}
    assert_right(run(save_model(nodes, inputs), inputs.values())[0], inputs["a"])
