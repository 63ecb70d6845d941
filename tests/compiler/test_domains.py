"""Operators are told apart by their domain, and ONNX Runtime's fused ones are taken apart."""

import numpy as np
import pytest
from driver import assert_right, error_of, make_model, node, random, run, save_model
from onnx import helper, save
from peer import agree, microsoft


def test_a_model_may_import_only_another_domain_up_to_its_known_version():
    x = random(5)
    model = make_model([microsoft("QuickGelu", "x", alpha=1.0)], {"x": x})
    model.opset_import[0].CopyFrom(helper.make_opsetid("com.microsoft", 1))
    save(model, "model.onnx")
    assert_right(run("model.onnx", [x])[0], x / (1 + np.exp(-x)))
    model.opset_import[0].version = 2
    save(model, "model.onnx")
    assert "version 2 of com.microsoft" in error_of("tasks", "model.onnx")


def test_a_models_own_function_comes_before_an_operator_of_another_domain():
    x = random(5)
    model = make_model([microsoft("Gelu", "x")], {"x": x})
    opsets = list(model.opset_import)
    body = [node("Neg", "a", "b")]
    model.functions.append(helper.make_function("com.microsoft", "Gelu", "a", "b", body, opsets))
    save(model, "model.onnx")
    assert_right(run("model.onnx", [x])[0], -x)


@pytest.mark.parametrize(
    ("only", "words"),
    [
        (microsoft("Relu", "x"), "com.microsoft.Relu (1 node)"),
        (node("QuickGelu", "x"), "QuickGelu (1 node)"),
        (microsoft("Gelu", "x", approximate="tanh"), '"approximate" is not supported'),
        (microsoft("Gelu", "x x"), "input 1 is not supported"),
        (microsoft("FusedGemm", "x x", activation="ScaledTanh"), "ScaledTanh"),
        (node("ZipMap", "x", domain="ai.onnx.ml"), '"zipmap": False'),
    ],
)
def test_what_a_domain_lacks_is_refused(only, words):
    assert words in error_of("tasks", save_model([only], {"x": [2, 2]}))


def test_the_gelus():
    nodes = [
        microsoft("Gelu", "x", "a"),
        microsoft("BiasGelu", "x bias", "b"),
        microsoft("FastGelu", "x bias", "c"),
        microsoft("FastGelu", "x", "d"),
        microsoft("QuickGelu", "x", "e"),
    ]
    agree(nodes, {"x": random(2, 3, 8)}, {"bias": random(8)}, outputs="a b c d e")


def test_fused_products():
    nodes = [
        microsoft("FusedMatMul", "x x", "a", transB=1, alpha=0.5),
        microsoft("FusedMatMul", "x x", "b", transA=1, transBatchA=1, transBatchB=1),
        microsoft("FusedGemm", "m m c", "d", transA=1, activation="Elu", activation_alpha=0.3),
    ]
    agree(nodes, {"x": random(2, 3, 4, 5), "m": random(3, 4)}, {"c": random(4)}, outputs="a b d")


def test_fused_convolutions():
    nodes = [
        microsoft("FusedConv", "x w b", "t", activation="Clip", activation_params=[0.0, 6.0]),
        microsoft("FusedConv", "x w b t", activation="LeakyRelu", activation_params=[0.2]),
    ]
    agree(nodes, {"x": random(1, 3, 6, 7)}, {"w": random(4, 3, 3, 2), "b": random(4)})


def test_those_that_onnx_runtime_has_only_for_gpus():
    x, w, m, b = random(2, 3, 5, 4), random(6, 1, 1, 4), random(4, 6), random(6)
    nodes = [
        microsoft("NhwcConv", "x w b", "conv"),
        microsoft("BiasAdd", "conv b conv", "sum"),
        microsoft("BiasSplitGelu", "conv b", "gated"),
        microsoft("BiasGelu", "conv b", "gate"),
        microsoft("GemmFastGelu", "x m b", "fast"),
    ]
    model = save_model(nodes, {"x": x}, {"w": w, "m": m, "b": b}, outputs="sum gated gate fast")
    total, gated, gate, fast = run(model, [x])
    conv, dense = x @ w[:, 0, 0].T + b, x @ m + b
    assert_right(total, 2 * conv + b)
    assert_right(gated, (conv + b)[..., :3] * gate[..., 3:])
    assert_right(fast, dense / 2 * (1 + np.tanh(0.7978846 * (dense + 0.044715 * dense**3))))
