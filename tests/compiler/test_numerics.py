"""Numbers at the ends of their types, where a shortcut in the compiler would show."""

import numpy as np
import pytest
from driver import assert_right, node, random, run, save_model, tune, tune_json
from onnx import TensorProto, helper
from peer import agree

F, H = np.float32, np.float16


def keys_of(model):
    return [item["key"] for item in tune_json("tasks", model)["workloads"]]


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_an_integer_to_a_float_power_is_exact(kind, folded):
    cases = [
        (3, 33, 3**33),
        (3, 39, 3**39),
        (10**15, 1, 10**15),
        (2**62 + 1, 1, 2**62 + 1),
        (-7, 19, -(7**19)),
        (-1, 2**20 + 1, -1),
        (-1, -3, -1),
        (2, -1, 0),
        (0, 0, 1),
        (10**10, 1.5, 10**15),
        (3**32, 33 / 32, 3**33),
        (10**14 - 1, 0.5, 10**7 - 1),
        (10, 2.5, 316),
        (16, -0.25, 0),
    ]
    x, n, expected = zip(*cases, strict=True)
    tensors = {"x": np.int64(x), "n": kind(n)}
    inputs, weights = ({}, tensors) if folded else (tensors, {})
    y = run(
        save_model([node("Pow", "x n")], inputs | {"unused": F(0)}, weights),
        [*inputs.values(), F(0)],
    )[0]
    assert y.tolist() == list(expected)


def test_a_whole_cube_root_is_not_truncated_from_just_below():
    x, n = np.int64([26, 27, 28, 125, 10**9]), np.float64(1 / 3)
    y = run(save_model([node("Pow", "x n")], {"x": x, "n": n}), [x, n])[0]
    assert y.tolist() == [2, 3, 3, 5, 1000]


def test_adding_and_subtracting_a_large_number_still_rounds_a_product():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p k", "s"), node("Sub", "s k")]
    x = F([[1.3, 0], [2.6, -7]])
    model = save_model(nodes, {"x": x}, {"w": F([[1], [1]]), "k": F(1.5 * 2**23)})
    assert run(model, [x])[0].tolist() == [[1], [-4]]


def test_the_least_integer_to_the_first_power_is_itself():
    x, n = np.int32([-(2**31), -1, 3]), np.int32([1, 101, 19])
    y = run(save_model([node("Pow", "x n")], {"x": x, "n": n}), [x, n])[0]
    assert y.tolist() == [-(2**31), -1, 3**19]


def cast(source, target, dtype):
    return node("Cast", source, target, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@pytest.mark.parametrize("trips_known", [False, True])
@pytest.mark.parametrize("cast_first", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_integers_from_a_loop_index_wrap(dtype, cast_first, trips_known):
    step = 2 ** (8 * np.dtype(dtype).itemsize - 2) + 1
    product = (
        [cast("i", "narrow", dtype), node("Mul", "narrow step", "p")]
        if cast_first
        else [node("Mul", "i step", "wide"), cast("wide", "p", dtype)]
    )
    # The algebra on sizes settles the first from ranges, and takes the index of the last from it.
    uses = [
        node("Less", "p zero", "negative"),
        node("Clip", "p zero one", "sign"),
        cast("sign", "index", np.int64),
        node("Gather", "table index", "picked"),
    ]
    body = helper.make_graph(
        [node("Identity", "go", "more"), *product, *uses],
        "body",
        [helper.make_empty_tensor_value_info(name) for name in ("i", "go")],
        [helper.make_empty_tensor_value_info(name) for name in ("more", "negative", "picked")],
    )
    weights = {"step": (dtype if cast_first else np.int64)(step), "n": np.int64(7)}
    weights |= {"zero": dtype(0), "one": dtype(1), "table": F([10, 20])}
    loop = node("Loop", ["n" if trips_known else "trips", ""], "a b", body=body)
    model = save_model([loop], {"trips": np.int64(7)}, weights, outputs="a b")
    negative, picked = run(model, [np.int64(7)])
    p = (np.arange(7) * step).astype(dtype)
    assert negative.tolist() == (p < 0).tolist()
    assert picked.tolist() == np.where(p > 0, 20, 10).tolist()


@pytest.mark.parametrize(("count", "wraps"), [(40_000, False), (50_000, True)])
def test_int32_arithmetic_on_a_run_time_size_wraps(count, wraps):
    nodes = [
        node("NonZero", "x", "found"),
        node("Size", "found", "count"),
        cast("count", "n", np.int32),
        node("Mul", "n n", "square"),
        node("Less", "square zero"),
    ]
    x = np.arange(50_000) < count
    assert run(save_model(nodes, {"x": x}, {"zero": np.int32(0)}), [x])[0] == wraps


def test_an_unbounded_size_still_passes_through_int32_into_a_shape():
    nodes = [
        node("Expand", "x wanted", "wide"),
        node("Shape", "wide", "shape", end=1),
        cast("shape", "narrow", np.int32),
        node("Concat", "narrow rest", "listed", axis=0),
        cast("listed", "sizes", np.int64),
        node("Reshape", "wide sizes", "rows"),
        node("MatMul", "rows w"),
    ]
    inputs, w = {"x": random(1, 2, 3), "wanted": np.int64([5, 1, 1])}, random(6, 4)
    model = save_model(nodes, inputs, {"rest": np.int32([-1]), "w": w}, opset=15)
    assert_right(run(model, inputs.values())[0], inputs["x"].reshape(1, 6).repeat(5, 0) @ w)


@pytest.mark.parametrize("folded", [False, True])
def test_a_range_may_take_huge_steps(folded):
    ends = {"start": np.int64(5), "limit": np.int64(2**60), "step": np.int64(2**58)}
    inputs, weights = ({}, ends) if folded else (ends, {})
    model = save_model([node("Range", list(ends))], inputs | {"unused": F(0)}, weights)
    assert run(model, [*inputs.values(), F(0)])[0].tolist() == list(range(5, 2**60, 2**58))


def assert_relatively_right(actual, expected):
    scale = np.abs(expected).max()
    assert_right(actual / scale, expected / scale)


@pytest.mark.parametrize(
    ("size", "weight", "steps"),
    [
        (1e-30, 1e20, [("Mul", 1e20)]),
        (1e-30, 1e36, [("Mul", 1e4)]),
        (1e30, 1e-20, [("Mul", 1e-25)]),
        (1e30, 1e-20, [("Div", 1e25)]),
        (1e-30, 1, [("Div", 1e-39)]),
        (1e-30, 1, [("Mul", 1e25), ("Mul", 1e25)]),
        (1e8, 1e28, [("Mul", 1e-25), ("Mul", 1e-25)]),
    ],
)
@pytest.mark.parametrize("product", ["MatMul", "Conv"])
def test_a_scale_is_not_folded_out_of_range(product, size, weight, steps):
    x, w = random(4, 16) * F(size), random(16, 8) * F(weight)
    expected = x.astype(float) @ w
    nodes, weights = [node(product, "x w", "t0")], {}
    for index, (kind, constant) in enumerate(steps):
        nodes.append(node(kind, f"t{index} c{index}", f"t{index + 1}"))
        weights[f"c{index}"] = F(constant)
        expected *= float(F(constant)) ** (1 if kind == "Mul" else -1)
    if product == "Conv":
        x, w = x[:, :, None], np.ascontiguousarray(w.T[:, :, None])
    model = save_model(nodes, {"x": x}, weights | {"w": w}, outputs=nodes[-1].output)
    assert_relatively_right(run(model, [x])[0].reshape(4, 8), expected)


def test_terms_that_cancel_are_not_scaled_past_the_range():
    x, w = F([[2**60, 2**60], [1, 0]]), F([[2**40], [-(2**40)]])
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale")]
    model = save_model(nodes, {"x": x}, {"w": w, "scale": F(2**40)})
    assert run(model, [x])[0].tolist() == [[0], [2**80]]


def test_a_shift_is_not_scaled_past_the_range():
    nodes = [node("MatMul", "x w", "p"), node("Sub", "p mean", "d"), node("Mul", "d scale")]
    x = F([[2**126]])
    model = save_model(nodes, {"x": x}, {"w": F([[1]]), "mean": F(2**126), "scale": F(8)})
    assert run(model, [x])[0].tolist() == [[0]]


@pytest.mark.parametrize("extreme", [1e30, 1e-30])
def test_batch_normalisation_keeps_its_two_factors_apart_if_it_must(extreme):
    x = random(2, 3, 4) / F(extreme)
    gain, variance = F([1, 2, 3]) * F(extreme), F([1, 4, 9]) / F(extreme)
    nodes = [node("BatchNormalization", "x gain zero zero variance", epsilon=0.0)]
    weights = {"gain": gain, "variance": variance, "zero": np.zeros(3, F)}
    expected = x.astype(float) / np.sqrt(variance.astype(float))[:, None] * gain[:, None]
    if extreme > 1:
        x, expected = x * F(1e10), expected * 1e10
    assert_relatively_right(run(save_model(nodes, {"x": x}, weights), [x])[0], expected)


def test_an_ordinary_scale_is_still_folded():
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale")]
    weights = {"w": np.triu(random(16, 8)), "scale": F([0, 1e-9, 300, -2, 1, 1, 1, 1])}
    assert keys_of(save_model(nodes, {"x": [4, 16]}, weights)) == [
        "matmul(f32[4,16], const f32[16,8]) -> f32[4,8]"
    ]


def over_root(numerator, square):
    return [
        node("Add", f"{square} epsilon", "sum"),
        node("Sqrt", "sum", "root"),
        node("Div", f"{numerator} root"),
    ]


def mean_of(source, target):
    return node("ReduceMean", source, target, axes=[-1])


def root_mean_square(x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True))


def standardized(x):
    return root_mean_square(x - x.mean(-1, keepdims=True))


SPELLED_OUT = {
    "layer": (
        [mean_of("x", "m"), node("Sub", "x m", "d"), node("Pow", "d two", "s"), mean_of("s", "v")]
        + over_root("d", "v"),
        standardized,
    ),
    "moments": (
        [mean_of("x", "m"), node("Mul", "x x", "s"), mean_of("s", "ms"), node("Mul", "m m", "mm")]
        + [node("Sub", "ms mm", "v"), node("Sub", "x m", "d"), *over_root("d", "v")],
        standardized,
    ),
    "through views": (
        [node("Mul", "x x", "s"), node("Transpose", "s", "t"), node("Concat", "t t", "c", axis=0)]
        + [node("Transpose", "c", "u"), node("Flatten", "u", "f"), mean_of("f", "v")]
        + over_root("x", "v"),
        root_mean_square,
    ),
    "by a product": (
        [node("Mul", "x x", "s"), node("MatMul", "s shares", "v"), *over_root("x", "v")],
        root_mean_square,
    ),
    "clipped": (
        [node("Mul", "x x", "s"), mean_of("s", "m"), node("Clip", "m epsilon", "v")]
        + over_root("x", "v"),
        root_mean_square,
    ),
}


@pytest.mark.parametrize(("size", "folded"), [(400, False), (400, True), (1e-4, False)])
@pytest.mark.parametrize("kind", SPELLED_OUT)
def test_a_normalisation_spelled_out_in_float16_is_computed_in_float32(kind, size, folded):
    nodes, function = SPELLED_OUT[kind]
    x = (random(4, 64) * size).astype(H)
    weights = {"two": H(2), "epsilon": H(0), "shares": np.full((64, 1), 1 / 64, H)}
    inputs = {"unused" if folded else "x": x}
    y = run(save_model(nodes, inputs, weights | ({"x": x} if folded else {})), [x])[0]
    assert y.dtype == H
    np.testing.assert_allclose(y, function(x.astype(float)), rtol=1e-3, atol=1e-4)


def test_moments_in_bfloat16_do_not_cancel():
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    x = (random(4, 64) + 20).astype(bfloat16)
    nodes = [node("Cast", "f", "x", to=TensorProto.BFLOAT16), *SPELLED_OUT["moments"][0]]
    model = save_model(nodes, {"f": x.astype(F)}, {"epsilon": np.zeros((), bfloat16)})
    y = run(model, [x.astype(F)])[0]
    np.testing.assert_allclose(y.astype(F), standardized(x.astype(float)), rtol=5e-3, atol=1e-4)


def test_float16_results_are_compared_as_float16():
    x = H([0.1, 0.3, 300])
    nodes = [node("Mul", "x x", "s"), node("Equal", "s stored", "y"), node("IsInf", "s", "z")]
    with np.errstate(over="ignore"):
        model = save_model(nodes, {"x": x}, {"stored": x * x}, outputs="y z")
    assert [y.tolist() for y in run(model, [x])] == [[True] * 3, [False, False, True]]


@pytest.mark.parametrize(
    ("opset", "dtype", "largest"),
    [
        (6, F, np.finfo(F).max),
        (6, np.float64, np.finfo(F).max),
        (13, F, np.finfo(F).max),
        (13, H, 65504),
        (13, np.float64, np.finfo(float).max),
    ],
)
def test_a_bound_that_clip_leaves_out_is_the_largest_number(opset, dtype, largest):
    x = dtype([-np.inf, -1, 2, np.inf, np.nan])
    nodes = (
        [node("Clip", "x", "a", min=0.0), node("Clip", "x", "b", max=0.0)]
        if opset < 11
        else [node("Clip", "x zero", "a"), node("Clip", ["x", "", "zero"], "b")]
    )
    model = save_model(nodes, {"x": x}, {"zero": dtype(0)}, outputs="a b", opset=opset)
    above, below = run(model, [x])
    np.testing.assert_array_equal(above, dtype([0, 0, 2, largest, np.nan]))
    np.testing.assert_array_equal(below, dtype([-largest, -1, 0, 0, np.nan]))


def test_float32_results_meet_float16_weights_in_every_sketch():
    weights = {"a": random(16, 16, 3, 3) / 8, "b": random(16, 1, 3, 3), "c": random(8, 24)}
    nodes = [
        node("Relu", "x", "r"),
        node("Conv", "r a", "dense", pads=[1] * 4),
        node("Conv", "dense b", "depthwise", pads=[1] * 4, group=16),
        node("MatMul", "depthwise c"),
    ]
    x, halves = random(1, 16, 8, 8).astype(H), {name: w.astype(H) for name, w in weights.items()}
    widened = {name: w.astype(F) for name, w in halves.items()}
    expected = run(save_model(nodes, {"x": x.astype(F)}, widened), [x.astype(F)])[0]
    model = save_model(nodes, {"x": x}, halves)
    assert sum("const f16[" in key for key in keys_of(model)) == 3
    assert "failed" not in tune(model, "--trials", 16).stderr
    np.testing.assert_allclose(run(model, [x])[0], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("ending", "is_hard_swish"),
    [
        ([("Mul", "x gate", "p"), ("Div", "p six")], True),
        ([("Mul", "gate x", "p"), ("Mul", "sixth p")], True),
        ([("Div", "gate six", "p"), ("Mul", "x p")], True),
        ([("Mul", "x gate", "p"), ("Div", "p three")], False),
        ([("Mul", "x gate", "p"), ("Div", "six p")], False),
        ([("Mul", "shifted gate", "p"), ("Div", "p six")], False),
    ],
)
def test_hard_swish_is_known_however_it_is_spelled(ending, is_hard_swish):
    nodes = [("Add", "three x", "shifted"), ("Clip", "shifted zero six", "gate"), *ending]
    numbers = {"zero": F(0), "three": F(3), "six": F(6), "sixth": F(1 / 6)}
    x = F([-1e30, -4, -3, -2.999, -1, 1e-20, 2.999, 3, 7, 1e30 if is_hard_swish else 9])
    agree([node(*each) for each in nodes], {"x": x}, numbers)
    assert ("hard_swish" in keys_of("model.onnx")[0]) == is_hard_swish
