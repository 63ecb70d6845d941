"""The operators that ONNX Runtime's quantisers write outside the standard."""

import numpy as np
import pytest
from driver import random
from peer import agree, microsoft

F = np.float32


def integers(dtype, *shape, seed=0):
    """They stay within 7 bits, so ONNX Runtime's products saturate on no processor."""
    least = -60 if dtype == np.int8 else 0
    return np.random.default_rng([seed, *shape]).integers(least, least + 120, shape).astype(dtype)


def within_a_step(actual, expected):
    assert actual.shape == expected.shape
    differences = np.abs(actual.astype(int) - expected)
    assert differences.max() <= 1
    assert differences.mean() < 0.1


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_operators_from_bytes_to_bytes(dtype):
    a, b, out = "a as az", "b bs bz", "ys yz"
    nodes = [
        microsoft("QLinearAdd", f"{a} {b} {out}", "add"),
        microsoft("QLinearMul", f"{a} {b} {out}", "mul"),
        microsoft("QLinearSigmoid", f"{a} fine yz", "sigmoid"),
        microsoft("QLinearLeakyRelu", f"{a} {out}", "leaky", alpha=0.3),
        microsoft("QLinearAveragePool", f"{a} {out}", "pool", kernel_shape=[2, 3], pads=[1] * 4),
        microsoft("QLinearAveragePool", f"{a} {out}", "last", kernel_shape=[2, 2], channels_last=1),
        microsoft("QLinearGlobalAveragePool", f"{a} {out}", "all"),
        microsoft("QLinearConcat", f"{out} {a} {b}", "concat", axis=-4),
        microsoft("QLinearSoftmax", f"{a} fine yz", "softmax", axis=2, opset=13),
        microsoft("QLinearSoftmax", f"{a} fine yz", "flat", axis=2, opset=11),
        microsoft("QLinearWhere", f"which {a} {b} {out}", "where"),
        microsoft("DequantizeLinear", a, "real"),
        microsoft("QuantizeLinear", f"real {out}", "again"),
    ]
    inputs = {"a": integers(dtype, 2, 3, 4, 5), "b": integers(dtype, 1, 3, 4, 5)}
    weights = {"as": F(0.0313), "bs": F(0.0171), "ys": F(0.0437), "fine": F(1 / 256)}
    weights |= {"az": dtype(50), "bz": dtype(7), "yz": dtype(11), "which": random(4, 5) > 0}
    outputs = [item.output[0] for item in nodes if item.output[0] != "real"]
    agree(nodes, inputs, weights, outputs=outputs, compare=within_a_step)


def factors(columns):
    weights = {"w": integers(np.int8, 12, columns), "ws": F(0.004 + abs(random(columns)) / 300)}
    return weights | {"wz": np.zeros(columns, np.int8), "as": F(0.02), "az": np.uint8(55)}


def test_products_that_give_floats():
    nodes = [
        microsoft("QGemm", "a as az w ws wz c", "gemm", alpha=0.5),
        microsoft("MatMulIntegerToFloat", "a w as ws az wz b", "integer"),
        microsoft("MatMulIntegerToFloat", "a w ws as az", "swapped"),
        microsoft("DynamicQuantizeMatMul", "x w ws wz b", "dynamic"),
    ]
    weights = factors(7) | {"c": np.int32(random(7) * 900), "b": random(7)}
    inputs = {"a": integers(np.uint8, 3, 12), "x": random(2, 3, 12)}
    options = {"shapes": {"x": ["batch", "tokens", 12]}, "more": [{"x": random(1, 9, 12)}]}
    agree(nodes, inputs, weights, outputs="gemm integer swapped dynamic", **options)


def test_a_transposed_product_that_gives_bytes():
    nodes = [
        microsoft("QGemm", ["a", "as", "az", "w", "ws", "wz", "", "as", "az"], transA=1, transB=1)
    ]
    weights = factors(7)
    weights["w"] = weights["w"].T
    agree(nodes, {"a": integers(np.uint8, 12, 5)}, weights, compare=within_a_step)


def test_quantised_attention_and_embeddings():
    parameters = "as " * 5 + "az " * 5
    nodes = [
        microsoft("QAttention", "a w b as ws lengths az wz", num_heads=2),
        microsoft("QEmbedLayerNormalization", f"ids ids t t t g g ids {parameters}", "z n"),
    ]
    inputs = {"a": integers(np.uint8, 2, 5, 12), "lengths": np.int32([5, 3])}
    inputs["ids"] = np.int32([[1, 1, 0]])
    weights = factors(24) | {"b": random(24), "t": integers(np.uint8, 4, 8)}
    agree(nodes, inputs, weights | {"g": integers(np.uint8, 8)}, outputs="y z n")


@pytest.mark.parametrize("columns", [(), (16,)])
def test_an_lstm_that_quantises_each_state(columns):
    names = ["x", "w", "r", "b", "", "h", "", "", "ws", "zero", "rs", "zero"]
    nodes = [
        microsoft(
            "DynamicQuantizeLSTM", names, "y last c", hidden_size=4, direction="bidirectional"
        )
    ]
    weights = {"w": integers(np.int8, 2, 6, 16), "r": integers(np.int8, 2, 4, 16)}
    weights |= {"ws": abs(random(2, *columns)) / 99, "rs": abs(random(2, *columns, seed=1)) / 99}
    weights |= {"zero": np.zeros((2, *columns), np.int8), "b": random(2, 32), "h": random(2, 1, 4)}
    options = {"shapes": {"x": ["steps", 1, 6]}, "more": [{"x": random(2, 1, 6)}]}
    agree(nodes, {"x": random(5, 1, 6)}, weights, outputs="y last c", **options)


@pytest.mark.parametrize("kind", [0, 1])
def test_weights_in_the_four_bits_of_bitsandbytes(kind):
    nodes = [microsoft("MatMulBnb4", "x w peaks", K=24, N=5, block_size=16, quant_type=kind)]
    weights = {"w": np.uint8(np.arange(60) * 37 % 256), "peaks": abs(random(8))}
    agree(nodes, {"x": np.eye(24, dtype=F)}, weights)
