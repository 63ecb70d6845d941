"""16-bit floats, quantised integers, and operators that ONNX's cases cover thinly."""

import numpy as np
import pytest
from driver import assert_right, node, random, run, save_model, tune, tune_json
from onnx import TensorProto, helper
from peer import agree

F = np.float32


@pytest.mark.parametrize(("kind", "tolerance"), [("FLOAT16", 1e-2), ("BFLOAT16", 5e-2)])
def test_16_bit_floats_are_stored_as_such_and_summed_in_float32(kind, tolerance):
    code = getattr(TensorProto, kind)
    half = helper.tensor_dtype_to_np_dtype(code)
    x, w = np.abs(random(3, 8192)).astype(half), (np.abs(random(8192, 24)) / 8).astype(half)
    nodes = [node("Cast", "x", "h", to=code), node("MatMul", "h w", "t"), node("Relu", "t")]
    model = save_model(nodes, {"x": x.astype(F)}, {"w": w}, opset=14)
    assert any("f16[8192,24]" in item["key"] for item in tune_json("tasks", model)["workloads"])
    assert "failed" not in tune(model, "--trials", 12).stderr
    y = run(model, [x.astype(F)])[0]
    assert y.dtype == half
    np.testing.assert_allclose(y.astype(F), x.astype(F) @ w.astype(F), rtol=tolerance)


@pytest.mark.parametrize("kind", ["FLOAT16", "BFLOAT16"])
def test_casts_to_16_bits_round_to_even(kind):
    code = getattr(TensorProto, kind)
    bits = np.arange(0, 2**32, 2**12, dtype=np.uint64).astype(np.uint32)
    x = np.concatenate([bits, bits + 1]).view(F)
    nodes = [node("Cast", "x", "h", to=code), node("Cast", "h", to=TensorProto.FLOAT)]
    with np.errstate(all="ignore"):
        expected = x.astype(helper.tensor_dtype_to_np_dtype(code)).astype(F)
    np.testing.assert_array_equal(run(save_model(nodes, {"x": x}), [x])[0], expected)


def test_a_quantised_product_saturates():
    a, b = np.int8([[100, 100], [-100, -100], [1, 2]]), np.int8([[100], [20]])
    nodes = [node("QLinearMatMul", "a one zero b one zero one zero")]
    model = save_model(nodes, {"a": a}, {"b": b, "one": F(1), "zero": np.int8(0)})
    assert run(model, [a])[0].tolist() == [[127], [-128], [127]]


def test_a_convolution_between_quantise_and_dequantise():
    nodes = [
        node("QuantizeLinear", "x s z", "q"),
        node("DequantizeLinear", "q s z", "d"),
        node("DequantizeLinear", "w scales", "v", axis=0),
        node("Conv", "d v"),
    ]
    weights = {"s": F(0.01), "z": np.uint8(100), "scales": np.abs(random(9))}
    weights["w"] = (random(9, 4, 3, 3) * 30).astype(np.int8)
    agree(nodes, {"x": random(1, 4, 7, 7)}, weights, trials=8)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("bA,bA,bA->", [(2, 3)] * 3),
        ("ba", [(2, 3)]),
        (",i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = {f"x{n}": random(*shape, seed=n) for n, shape in enumerate(shapes)}
    model = save_model([node("Einsum", list(inputs), equation=equation)], inputs)
    assert_right(run(model, inputs.values())[0], np.einsum(equation, *inputs.values()))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "corners"), [("bilinear", 0), ("bilinear", 1), ("nearest", 0)])
def test_grid_sample_far_outside_the_image(mode, corners, padding):
    sample = node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=corners)
    agree([sample], {"x": random(2, 9, 4, 5), "grid": random(2, 6, 7, 2) * 2}, opset=16)


@pytest.mark.parametrize(
    "exponent", [F(0.5), F(0.75), F(-1), np.int64(5), np.int64(-4), np.int64(2**25 + 1)]
)
def test_a_power_has_the_sign_that_c_gives_it(exponent):
    x = F([-np.inf, -2, -1, -0.0, 0, 1, 16, np.inf])
    y = run(save_model([node("Pow", "x n")], {"x": x}, {"n": exponent}), [x])[0]
    with np.errstate(all="ignore"):
        expected = F([np.float64(base) ** float(exponent) for base in x])
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    real = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(y[real]), np.signbit(expected[real]))


def test_the_remainder_of_floats_is_exact():
    a, b = F([1e30, -1e10, 5.5, 3, 1e-40]), F([3, 0.1, -2, np.inf, 3e-42])
    model = save_model([node("Mod", "a b", fmod=1)], {"a": a, "b": b})
    np.testing.assert_array_equal(run(model, [a, b])[0], np.fmod(a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trigonometry_holds_for_any_magnitude(dtype):
    x = np.concatenate([sign * np.logspace(-20, 38, 400) for sign in (1, -1)]).astype(dtype)
    functions = {"Sin": np.sin, "Cos": np.cos, "Atan": np.arctan, "Asinh": np.arcsinh}
    nodes = [node(name, "x", name) for name in functions]
    outputs = run(save_model(nodes, {"x": x}, outputs=list(functions)), [x])
    for actual, function in zip(outputs, functions.values(), strict=True):
        error = 2e-6 if dtype == np.float32 else 1e-12
        np.testing.assert_allclose(actual, function(x.astype(float)), rtol=error, atol=error)


def test_attention_gives_zeros_for_a_query_that_sees_nothing():
    inputs = {name: random(1, 2, 3, 8, seed=seed) for seed, name in enumerate("qkv")}
    inputs["mask"] = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1]], bool)
    y = run(save_model([node("Attention", "q k v mask")], inputs, opset=23), inputs.values())[0]
    assert_right(y, inputs["v"] * F([1, 0, 1])[:, None])


def test_noise_is_normal_and_new_for_each_node_and_sample():
    nodes = [node("RandomNormalLike", "x", name, mean=3.0, scale=2.0) for name in "yz"]
    model = save_model(nodes, {"x": [1, 20_000]}, outputs="y z")
    rows = np.concatenate(run(model, [np.zeros((2, 20_000), F)]))
    np.testing.assert_allclose(np.cov(rows), 4 * np.eye(4), atol=0.15)
    np.testing.assert_allclose(np.quantile(rows, [0.0228, 0.5, 0.8413]), [-1, 3, 5], atol=0.08)
