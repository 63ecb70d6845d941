"""What a GPU's products read in models of 16-bit floats, and under --precision tf32."""

import re

import numpy as np
from counted import STAND_IN, as_on_the_cpu, assert_right_in_halves, runs
from driver import node, random, save_model, tune, tune_json

SHAPE = [1, 16, 6, 6]


def first_factors(model, *flags, target="cuda:sm_90"):
    listed = tune_json("tasks", model, "--target", target, *flags)["workloads"]
    products = (re.match(r"(?:conv|matmul)\((\w+)", item["key"]) for item in listed)
    return {product[1] for product in products if product}


def filters(count, channels, seed):
    return (random(count, channels, 3, 3, seed=seed) / 12).astype(np.float16)


def conv(x, weights, y):
    return node("Conv", [x, weights], y, pads=[1, 1, 1, 1])


def test_a_residual_and_a_concatenation_stay_in_sixteen_bits_with_no_further_launch():
    nodes = [
        conv("x", "a", "first"),
        node("Relu", "first", "trunk"),
        conv("trunk", "b", "branch"),
        node("Add", "branch trunk", "sum"),
        conv("x", "b", "side"),
        node("Concat", "sum side", "both", axis=1),
        conv("both", "c", "y"),
    ]
    weights = {"a": filters(16, 16, 1), "b": filters(16, 16, 2), "c": filters(8, 32, 3)}
    x = random(*SHAPE).astype(np.float16)
    model = save_model(nodes, {"x": x}, weights)
    assert first_factors(model) == {"f16"}
    assert "f32" in first_factors(model, target="cpu")
    (run,) = as_on_the_cpu(model, [{"x": x}], compare=assert_right_in_halves)
    assert run.launches == 6  # Two of them change the layouts of the input and the output.


def test_a_float32_model_with_narrow_weights_keeps_its_range():
    nodes = [
        node("Cast", "a", "wide", to=1),
        conv("x", "wide", "first"),
        conv("first", "wide", "y"),
    ]
    model = save_model(nodes, {"x": SHAPE}, {"a": filters(16, 16, 1)})
    assert first_factors(model) == {"f32"}
    as_on_the_cpu(model, [{"x": 1e6 * random(*SHAPE)}])


def test_a_float32_that_is_concatenated_with_a_factor_keeps_its_range():
    nodes = [
        node("Relu", "x", "a"),
        node("MatMul", "a w", "product"),
        node("Cast", "a", "wide", to=1),
        node("Exp", "large", "larger"),
        node("Concat", "wide larger", "both", axis=1),
        node("Sqrt", "both"),
    ]
    feed = {"x": random(4, 8).astype(np.float16), "large": 20 + random(4, 8)}
    weights = {"w": random(8, 16).astype(np.float16)}
    model = save_model(nodes, feed, weights, outputs="y product")
    assert first_factors(model) == {"f16"}
    as_on_the_cpu(model, [feed], compare=assert_right_in_halves)


def test_a_dense_layer_behind_a_gate_has_sixteen_bit_factors():
    nodes = [node("Softmax", "x", "gate"), node("Mul", "gate x", "z"), node("MatMul", "z w")]
    x = random(4, 8).astype(np.float16)
    assert first_factors(save_model(nodes, {"x": x}, {"w": x.T})) == {"f16"}


def test_attention_is_one_launch_where_its_softmax_is_spelled_in_float32():
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Cast", "scores", "wide", to=1),
        node("Softmax", "wide", "shares"),
        node("Cast", "shares", "rounded", to=10),
        node("MatMul", "rounded v"),
    ]
    shapes = {"q": (2, 20, 16), "k": (2, 16, 24), "v": (2, 24, 16)}
    feed = {name: random(*shape).astype(np.float16) for name, shape in shapes.items()}
    (run,) = as_on_the_cpu(save_model(nodes, feed), [feed], compare=assert_right_in_halves)
    assert run.launches == 1


def dense_layers(rows):
    nodes = [node("MatMul", "x a", "first"), node("Relu", "first", "z"), node("MatMul", "z b")]
    weights = {"a": random(128, 256, seed=1) / 11, "b": random(256, 128, seed=2) / 16}
    return save_model(nodes, {"x": [rows, 128]}, weights)


def test_tf32_rounds_only_where_it_is_asked_for():
    feeds = [{"x": random(512, 128)}]
    model = dense_layers(512)
    (expected,) = runs(model, feeds, target="cpu")[0].outputs

    def error(*flags):
        (actual,) = runs(model, feeds, *flags)[0].outputs
        return np.abs(actual - expected).max() / np.abs(expected).max()

    assert error() < 5e-6
    assert 2e-5 < error("--precision", "tf32") < 1e-3


def test_tf32_is_tuned_and_judged_under_keys_of_its_own(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))
    model = dense_layers(16)
    flags = ["--target", "cuda", "--precision", "tf32"]
    tune(model, *flags, "--trials", 6)
    tune("compile", model, *flags, "--require-tuned", "-o", "m.so")
    strict = tune_json("tasks", model, "--target", "cuda")["workloads"]
    assert "tuned" not in {item["source"] for item in strict}
