"""Products of bytes: exact sums, the specification's rounding, and no floats in between."""

import numpy as np
import pytest
from driver import error_of, node, random, run, save_data, save_model, tune, tune_json
from graphs import choice
from peer import agree, peer_session, save_for_both
from steps import Network, assert_rounded, convolve, integers, keys_of

TYPES = [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.uint8)]


def wide(x):
    return np.asarray(x, np.int64)


def save(network, inputs, **options):
    outputs = options.pop("outputs", network.nodes[-1].output[0])
    return save_for_both(network.nodes, inputs, network.weights, outputs=outputs, **options)


@pytest.mark.parametrize(("first", "second"), TYPES)
@pytest.mark.parametrize("constant", [True, False])
def test_matmul_integer_is_exact_with_zero_points_by_row_and_by_column(first, second, constant):
    a, b = integers((2, 19, 135), first), integers((135, 37), second)
    a_zero, b_zero = integers((2, 19, 1), first), integers((37,), second)
    rest = {"b": b, "a_zero": a_zero, "b_zero": b_zero}
    inputs = {"a": a} | ({} if constant else rest)
    model = save_model([node("MatMulInteger", "a b a_zero b_zero")], inputs, constant and rest)
    (actual,) = run(model, inputs.values())
    np.testing.assert_array_equal(actual, (wide(a) - a_zero) @ (wide(b) - b_zero))
    assert any(key.startswith("matmul(u8") for key in keys_of(model))


@pytest.mark.parametrize(("first", "second"), TYPES[::3] + TYPES[2:3])
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (32, 1), (12, 3), (24, 24)])
def test_conv_integer_pads_with_a_zero_point_that_each_run_gives(first, second, channels, groups):
    x, w = integers((2, channels, 13, 11), first), integers((24, channels // groups, 3, 3), second)
    x_zero, w_zero = np.array(101, first), integers((24,), second)
    conv = node("ConvInteger", "x w x_zero w_zero", pads=[1] * 4, group=groups)
    model = save_model([conv], {"x": x, "x_zero": x_zero}, {"w": w, "w_zero": w_zero})
    expected = convolve(wide(x) - x_zero, wide(w) - w_zero[:, None, None, None], 1, 1, groups)
    np.testing.assert_array_equal(run(model, [x, x_zero])[0], expected)


@pytest.mark.parametrize(("first", "second"), TYPES)
@pytest.mark.parametrize("bias_scale", [1, 0.37])
def test_a_qdq_convolution_is_one_kernel_that_rounds_as_specified(first, second, bias_scale):
    x, w = integers((1, 9, 10, 20), first), integers((18, 20, 3, 3), second)
    w_zero = np.full(18, 0 if second == np.int8 else 128, second)
    scales = np.linspace(-1e-3, 2e-3, 18, dtype=np.float32)
    bias, b_scales = integers((18,), np.int16).astype(np.int32), np.float32(0.03) * scales
    b_scales *= np.float32(bias_scale)
    n = Network()
    y = n.add(
        "Conv",
        n.dequantize(n.add("Transpose", "x", perm=[0, 3, 1, 2]), 0.03, first(77)),
        n.dequantize(w, scales, w_zero, axis=0),
        n.dequantize(bias, b_scales, axis=0),
        pads=[1] * 4,
    )
    n.add("Transpose", n.quantize(y, 0.1, first(33)), perm=[0, 2, 3, 1])
    model = save(n, {"x": x})
    real = convolve(
        (wide(x).transpose(0, 3, 1, 2) - 77) * float(np.float32(0.03)),
        (wide(w) - w_zero[0]) * scales.astype(float)[:, None, None, None],
        1,
    )
    real += (bias * b_scales.astype(float))[:, None, None]
    assert_rounded(run(model, [x])[0], real.transpose(0, 2, 3, 1) / float(np.float32(0.1)), 33)
    (key,) = [key for key in keys_of(model) if not key.startswith("flip_sign")]
    assert key.startswith("conv(u8")
    assert "quantize(%" in key


def test_ties_round_to_even_before_an_odd_zero_point_is_added():
    one, half, zero = np.float32(1), np.float32(0.5), np.uint8(0)
    n = Network()
    n.add("QLinearMatMul", "a", half, zero, np.ones((1, 16), np.uint8), one, zero, one, np.uint8(1))
    a = np.uint8([[1], [3], [5]])
    assert run(save(n, {"a": a}), [a])[0][:, 0].tolist() == [1, 3, 3]


def assert_near(actual, expected):
    """A tie that goes the other way moves a few elements."""
    assert actual.shape == expected.shape
    assert np.count_nonzero(~np.isclose(actual, expected, 1e-4, 1e-5)) <= actual.size / 50


def image_network(dtype):
    """A residual block, and each operator that only moves elements."""
    n = Network()
    low, middle = dtype(np.iinfo(dtype).min), dtype(np.iinfo(dtype).min + 131)
    x = n.round("x", 0.03, middle)
    x = n.round(n.convolve(x, integers((16, 3, 3, 3), np.int8), pads=[1] * 4), 0.02, low)
    x = n.round(n.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 0.02, low)
    y = n.convolve(x, integers((16, 1, 3, 3), np.int8), pads=[1] * 4, group=16)
    y = n.convolve(n.round(y, 0.031, middle), integers((16, 16, 1, 1), np.int8))
    y = n.round(n.add("Relu", n.add("Add", n.round(y, 0.033, middle), x)), 0.027, low)
    y = n.round(n.add("Concat", x, y, axis=1), 0.027, low)
    y = n.round(n.add("Resize", y, "", np.float32([1, 1, 2, 2])), 0.027, low)
    y = n.round(n.add("Pad", y, np.int64([0, 0, 1, 0, 0, 0, 0, 2])), 0.027, low)
    n.round(n.add("AveragePool", y, kernel_shape=[3, 3], pads=[1] * 4), 0.0213, middle)
    return n


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_tensors_stay_bytes_from_the_first_rounding_to_the_last(dtype):
    n, image = image_network(dtype), random(1, 3, 20, 24)
    model = save(n, {"x": image})
    results = [key.rpartition("-> ")[2] for key in keys_of(model)]
    assert all(result.startswith("u8") for result in results[:-2])
    assert sum("dequantizes" in key and "conv" in key for key in keys_of(model)) == 1
    assert_near(run(model, [image])[0], peer_session(model).run(None, {"x": image})[0])


def test_a_quantised_network_tunes_and_takes_open_sizes():
    n = image_network(np.uint8)
    model = save(n, {"x": random(1, 3, 20, 24)}, shapes={"x": ["n", 3, "h", "w"]})
    flags = ["--dim", "n=1", "--dim", "h=20,33", "--dim", "w=24,40"]
    messages = tune(model, "--trials", 40, *flags).stderr
    assert "failed" not in messages
    assert "magnif" not in messages
    tune("compile", model, "-o", "m.so", *flags[2:])
    for image in (random(1, 3, 20, 24), random(3, 3, 37, 5), random(1, 3, 1, 1)):
        assert_near(run("m.so", [image])[0], peer_session(model).run(None, {"x": image})[0])


def test_a_batch_fixed_at_one_gives_each_sample_its_own_dynamic_scale():
    n, images = Network(), random(3, 4, 40) * np.float32([1, 9, 0.1])[:, None, None]
    n.nodes.append(node("DynamicQuantizeLinear", "x", "q scale zero"))
    sums = n.add("MatMulInteger", "q", integers((40, 24), np.int8) // 2, "zero")
    n.add("Mul", n.add("Cast", sums, to=1), "scale")
    model = save(n, {"x": images[:1]})
    expected = [peer_session(model).run(None, {"x": image[None]})[0] for image in images]
    assert_near(run(model, [images], "--per-sample")[0], np.concatenate(expected))


def test_each_sample_pads_with_its_own_zero_point():
    n, images = Network(), random(3, 8, 6, 6) + np.float32([0, 2, -1])[:, None, None, None]
    n.nodes.append(node("DynamicQuantizeLinear", "x", "q scale zero"))
    n.add("ConvInteger", "q", integers((5, 8, 3, 3)), "zero", np.uint8(120), pads=[1] * 4)
    model = save(n, {"x": images[:1]})
    expected = [peer_session(model).run(None, {"x": image[None]})[0] for image in images]
    np.testing.assert_array_equal(run(model, [images], "--per-sample")[0], np.concatenate(expected))


def test_signed_bytes_stay_unsigned_while_they_are_only_moved():
    n, x, zero = Network(), random(1, 8, 6, 6), np.int8(-9)
    y = n.add("MaxPool", n.quantize("x", 0.03, zero), kernel_shape=[2, 2])
    y = n.add("Pad", y, np.int64([0, 0, 1, 0, 0, 0, 0, 2]), np.int8(5))
    n.dequantize(n.add("Transpose", n.add("Concat", y, y, axis=1)), 0.03, zero)
    agree(n.nodes, {"x": x}, n.weights, outputs="t5")
    assert not any("flip_sign" in key for key in keys_of("model.onnx"))


@pytest.mark.parametrize("form", ["float16", "unsqueezed", "pruned"])
def test_a_product_is_of_bytes_whatever_its_scales_are_like(form):
    real = np.float16 if form == "float16" else np.float32
    x, w = integers((1, 12, 1, 30)), integers((10, 12, 3), np.int8)
    scales = np.linspace(0 if form == "pruned" else 1e-3, 2e-3, 10).astype(real)
    n = Network()
    weights = n.add(
        "DequantizeLinear", w if form == "unsqueezed" else w[:, :, None], scales, axis=0
    )
    if form == "unsqueezed":
        weights = n.add("Unsqueeze", weights, np.int64([2]))
    n.add("Cast", n.add("Conv", n.add("DequantizeLinear", "x", real(0.25)), weights), to=1)
    model = save(n, {"x": x}, opset=21)
    assert any(key.startswith("conv(u8") for key in keys_of(model))
    expected = convolve(x / 4, (w * scales.astype(float)[:, None, None])[:, :, None])
    np.testing.assert_allclose(run(model, [x])[0], expected, atol=1e-3 * abs(expected).max())


def test_dynamic_quantisation_takes_any_count_of_rows():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("MatMulInteger", "q w zero", "sums"),
        node("Cast", "sums", "real", to=1),
        node("Mul", "real scale"),
    ]
    # Of 7 bits, which the peer's kernels cannot saturate on.
    weights = {"w": integers((72, 40), np.int8) // 2}
    others = [random(1, 72), random(0, 72), -abs(random(45, 72)), np.zeros((3, 72), np.float32)]
    more = [{"x": x} for x in others]
    agree(nodes, {"x": random(9, 72)}, weights, more=more, shapes={"x": ["rows", 72]})


def test_a_negative_scale_keeps_its_pool_in_floats():
    n, x = Network(), integers((1, 8, 6, 6))
    n.add("MaxPool", n.dequantize("x", -0.5, np.uint8(9)), kernel_shape=[2, 2])
    agree(n.nodes, {"x": x}, n.weights, outputs="t1")


def test_scales_along_the_depth_leave_a_product_in_floats():
    n, scales = Network(), np.linspace(0.01, 0.05, 24)
    x = n.dequantize("x", scales, integers((24,)), axis=1)
    n.add("MatMul", x, n.dequantize(integers((24, 9), np.int8), scales, axis=0))
    agree(n.nodes, {"x": integers((5, 24))}, n.weights, outputs="t2")


def test_a_sum_too_deep_for_32_bits_stays_in_floats():
    n, x = Network(), np.full((1, 70_000), 255, np.uint8)
    n.add("MatMul", n.dequantize("x", 1), n.dequantize(np.full((70_000, 2), -128, np.int8), 1))
    np.testing.assert_allclose(run(save(n, {"x": x}), [x])[0], -70_000 * 255 * 128, rtol=1e-4)


def test_dequantised_weights_stay_narrow_within_a_branch():
    nodes = [
        node("DequantizeLinear", "q scale", "w"),
        choice("go", [node("MatMul", "x w", "a")], [node("Neg", "x", "b")]),
    ]
    inputs = {"x": random(3, 32), "go": np.array(True)}
    agree(nodes, inputs, {"q": integers((32, 32), np.int8), "scale": np.float32(0.01)})
    assert any(key.startswith("coded_matmul") for key in keys_of("model.onnx"))


def deep_case():
    n, x = Network(), "x"
    for layer in range(12):
        x = n.convolve(n.round(x, 0.03, np.uint8(128)), integers((8, 8, 1, 1), np.int8, layer))
    image = random(1, 8, 16, 16)
    model = save(n, {"x": image})
    return model, image, run(model, [image])[0]


def with_noise(y, share, seed=1):
    return y + share * y.std() * random(*y.shape, seed=seed)


def test_check_allows_a_quantised_model_the_noise_of_its_roundings_and_no_more():
    model, image, y = deep_case()
    report = tune_json(
        "run", model, "--inputs", save_data([image], [with_noise(y, 0.02)]), "--check"
    )
    assert report["outputs"][0]["relative_error"] == pytest.approx(0.02, rel=0.1)
    folder = save_data([image], [with_noise(y, 0.06)])
    assert "RMS distance" in error_of("run", model, "--inputs", folder, "--check", status=5)


def test_check_allows_one_rounding_no_whole_step_everywhere():
    n, x = Network(), random(40, 40)
    n.quantize("x", 0.03, np.uint8(128))
    model = save(n, {"x": x})
    folder = save_data([x], [run(model, [x])[0] ^ (np.arange(40) == 0).astype(np.uint8)])
    error_of("run", model, "--inputs", folder, "--check", status=5)


@pytest.mark.parametrize(("peer_share", "status"), [(0.09, 0), (0.07, 5)])
def test_the_float32_original_holds_a_result_to_the_distance_of_the_expected_one(
    peer_share, status
):
    model, image, y = deep_case()
    original = with_noise(y, 0.1)
    save_data([], [original], "float32")
    folder = save_data([image], [with_noise(original, peer_share, seed=2)])
    tune("run", model, "--inputs", folder, "--original", "float32", status=status)
