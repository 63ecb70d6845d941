"""Weights of 2 to 16 bits under float activations. They stay as narrow as their file has them."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from driver import assert_right, error_of, node, random, run, save_model, tune
from peer import agree, microsoft, save_for_both
from steps import convolve, integers, keys_of


def packed(codes, bits):
    """Along the last axis, with the earlier in the lower bits."""
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return sum(codes[..., part::each] << (part * bits) for part in range(each)).astype(np.uint8)


def blocked_layer(bits, size, depth, columns, zeros, **attributes):
    """A MatMulNBits node, its weights, and what those stand for."""
    blocks = -(-depth // size)
    codes = integers((columns, blocks, size)) >> (8 - bits)
    scales = random(columns, blocks) / 10
    weights = {"b": packed(codes, bits), "scales": scales}
    zero = np.full((columns, blocks), 2 ** (bits - 1))
    if zeros == "packed":
        zero = integers((columns, blocks)) >> (8 - bits)
        weights["zeros"] = packed(zero, bits)
    elif zeros == "float":
        zero = weights["zeros"] = 3 + random(columns, blocks, seed=1)
    real = (codes - zero.astype(float)[..., None]) * scales[..., None]
    attributes |= {"K": depth, "N": columns, "bits": bits, "block_size": size}
    layer = microsoft("MatMulNBits", ["x", *weights], **attributes)
    return layer, weights, real.reshape(columns, -1)[:, :depth].T


def in_bytes(x, size):
    filled = np.pad(x, [(0, 0), (0, -x.shape[1] % size)])
    blocks = filled.reshape(len(x), filled.shape[1] // size, size)
    steps = abs(blocks).max(-1, keepdims=True) / np.float32(127)
    rounded = np.rint(blocks / np.where(steps == 0, 1, steps)) * steps
    return rounded.reshape(filled.shape)[:, : x.shape[1]]


def library_share(model):
    tune("compile", model, "-o", "m.so")
    return Path("m.so").stat().st_size / Path(model).stat().st_size


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("bits", "size", "depth", "zeros"),
    [(4, 32, 96, "packed"), (4, 16, 70, None), (8, 128, 256, "packed"), (2, 64, 192, "float")],
)
def test_matmul_nbits_honours_its_accuracy_level_at_any_count_of_rows(
    bits, size, depth, zeros, level
):
    layer, weights, real = blocked_layer(bits, size, depth, 45, zeros, accuracy_level=level)
    model = save_for_both([layer], {"x": random(1, depth)}, weights, shapes={"x": ["rows", depth]})
    tune("compile", model, "-o", "m.so", "--dim", "rows=1,20")
    for rows in (0, 1, 7, 101):
        x = random(rows, depth)
        x[:, :16] = 0
        assert_right(run("m.so", [x])[0], (in_bytes(x, size) if level == 4 else x) @ real)


def test_matmul_nbits_agrees_with_its_makers_on_flat_parameters_and_a_bias():
    layer, weights, _ = blocked_layer(4, 32, 96, 20, "packed")
    layer.input.extend(["", "bias"])
    weights |= {name: weights[name].ravel() for name in ("scales", "zeros")}
    agree([layer], {"x": random(2, 3, 96)}, weights | {"bias": random(20)}, trials=10)


def test_layers_that_read_one_tensor_round_it_once():
    first, weights, _ = blocked_layer(4, 32, 64, 16, None, accuracy_level=4)
    second = microsoft("MatMulNBits", "x b scales", "z")
    second.attribute.extend(first.attribute)
    model = save_for_both([first, second], {"x": random(3, 64)}, weights, outputs="y z")
    tune("compile", model, "-o", "m.so", "--dump-ir", "ir")
    (graph,) = Path("ir").glob("graph-*-form-chains.txt")
    assert graph.read_text().count("block_quantize") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight_prepacked": 1}, "packed for CUDA"),
        ({"bits": 3}, "must be 2, 4 or 8"),
        ({"block_size": 24}, "power of two"),
        ({"K": 128}, "expected"),
    ],
)
def test_matmul_nbits_refuses_what_it_cannot_read(change, message):
    _, weights, _ = blocked_layer(4, 32, 64, 16, None)
    layer = microsoft("MatMulNBits", "x b scales", **{"K": 64, "N": 16, "block_size": 32} | change)
    assert message in error_of("tasks", save_for_both([layer], {"x": random(1, 64)}, weights))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "size", "depth"),
    [(ml_dtypes.int4, 32, 1024), (np.uint8, 64, 1000), (np.int8, 0, 1020)],
)
def test_dequantised_weights_stay_narrow_in_a_product(dtype, size, depth, transposed):
    narrow = dtype == ml_dtypes.int4
    codes = integers((depth, 2048), np.int8 if narrow else dtype) >> (4 if narrow else 0)
    blocks = -(-depth // size) if size else 1
    scales, zeros = random(blocks, 2048) / 10, codes[:blocks]
    real = (codes - np.repeat(zeros.astype(float), size or depth, 0)[:depth]) * np.repeat(
        scales, size or depth, 0
    )[:depth]
    weights = {"q": codes.astype(dtype), "scales": scales, "zeros": zeros.astype(dtype)}
    weights = {name: value.T if transposed else value for name, value in weights.items()}
    axis = int(transposed)
    if not size:
        weights |= {name: weights[name].ravel() for name in ("scales", "zeros")}
        axis = 1 - axis
    nodes = [
        node("DequantizeLinear", "q scales zeros", "w", axis=axis, block_size=size),
        node("Gemm", "x w", transB=int(transposed)),
    ]
    x = random(5, depth)
    assert library_share(save_model(nodes, {"x": x}, weights, opset=21)) < 1.2
    assert_right(run("m.so", [x])[0], x @ real)


@pytest.mark.parametrize("ids", [[[3, -1, 0], [2047, 3, 9]], [[77]]])
@pytest.mark.parametrize("form", ["packed", "int4"])
def test_an_embedding_stays_narrow(form, ids):
    codes, scales = integers((2048, 1024)) >> 4, random(2048, 32)
    data = packed(codes, 4) if form == "packed" else (codes.astype(int) - 8).astype(ml_dtypes.int4)
    lookup = microsoft("GatherBlockQuantized", "data ids scales", block_size=32)
    model = save_for_both([lookup], {"ids": np.int64(ids)}, {"data": data, "scales": scales})
    assert library_share(model) < 1.2
    expected = (codes - 8.0) * np.repeat(scales, 32, 1)
    assert_right(run("m.so", [np.int64(ids)])[0], expected[np.int64(ids)])


def test_a_float16_model_keeps_its_blocks_too():
    codes, scales = integers((64, 24), np.int8) >> 4, random(2, 24).astype(np.float16)
    nodes = [
        node("DequantizeLinear", "q scales", "w", axis=0, block_size=32),
        node("MatMul", "x w"),
    ]
    x = random(3, 64).astype(np.float16)
    model = save_model(nodes, {"x": x}, {"q": codes, "scales": scales}, opset=21)
    assert keys_of(model)[0].startswith("coded_matmul(f16")
    expected = x.astype(float) @ (codes * np.repeat(scales.astype(float), 32, 0))
    np.testing.assert_allclose(run(model, [x])[0], expected, rtol=2e-3, atol=1e-3)


def test_a_convolution_reads_its_bytes_and_scales_its_results():
    codes, scales, x = integers((24, 16, 3, 3)), random(24) / 100, random(1, 16, 9, 9)
    nodes = [node("DequantizeLinear", "q scales zeros", "w", axis=0), node("Conv", "x w")]
    weights = {"q": codes, "scales": scales, "zeros": np.full(24, 128, np.uint8)}
    model = save_model(nodes, {"x": x}, weights)
    assert any("const i8[24,16,3,3]" in key for key in keys_of(model))
    assert_right(run(model, [x])[0], convolve(x, (codes - 128.0) * scales[:, None, None, None]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_precision_rounds_both_factors_and_sums_in_float32(dtype):
    x, w = random(21, 1024), random(1024, 1024)
    model = save_model([node("MatMul", "x w")], {"x": x}, {"w": w})
    flags = ["--precision", np.dtype(dtype).name]
    assert set(keys_of(model)).isdisjoint(keys_of(model, *flags))
    assert " ".join(flags) in tune("compile", model, "-o", "m.so", *flags).stdout
    assert Path("m.so").stat().st_size < 0.6 * w.nbytes
    expected = x.astype(dtype).astype(float) @ w.astype(dtype).astype(float)
    assert_right(run("m.so", [x])[0], expected)
    assert_right(run(model, [x])[0], x.astype(float) @ w)


def test_an_unknown_precision_is_a_usage_error():
    model = save_model([node("Neg", "x")], {"x": [2]})
    assert "bfloat16" in error_of("tasks", model, "--precision", "int8", status=2)
