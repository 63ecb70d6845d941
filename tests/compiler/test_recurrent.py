"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from driver import assert_right, error_of, node, random, run, save_data, save_model, tune_json
from peer import agree

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZE = 19


def weights_of(kind, directions=1):
    width = GATES[kind] * SIZE
    return {
        "w": random(directions, width, 5) / 2,
        "r": random(directions, width, SIZE) / 5,
        "b": random(directions, 2 * width),
    }


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_each_reversed_item_is_as_if_run_alone(kind):
    x, lengths = random(7, 3, 5), np.int32([7, 4, 2])
    layer = node(kind, "x w r b n", "y h", hidden_size=SIZE, direction="reverse")
    agree([layer], {"x": x, "n": lengths}, weights_of(kind), trials=12, outputs="y h")
    y, h = run("m.so", [x, lengths])
    for item, length in enumerate(lengths):
        alone = x[:length, item : item + 1][::-1]
        forward = node(kind, "x w r b", "y h", hidden_size=SIZE)
        model = save_model([forward], {"x": alone}, weights_of(kind), outputs="y h")
        steps, last = run(model, [alone])
        assert_right(y[:length, 0, item], steps[::-1, 0, 0])
        assert_right(h[0, item], last[0, 0])
        assert not y[length:, 0, item].any()


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", {"activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3]}),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"clip": 0.9}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Softsign", "Tanh"] * 2}),
    ],
)
def test_both_directions_with_every_input(kind, attributes):
    inputs = {"x": random(6, 2, 5), "n": np.int32([3, 6]), "s": random(2, 2, SIZE)}
    weights = weights_of(kind, 2) | {"c": random(2, 2, SIZE, seed=1), "p": random(2, 3 * SIZE)}
    names, outputs = ("x w r b n s c p", "y h m") if kind == "LSTM" else ("x w r b n s", "y h")
    layer = node(kind, names, outputs, hidden_size=SIZE, direction="bidirectional", **attributes)
    agree([layer], inputs, weights, outputs=outputs, opset=14)


@pytest.mark.parametrize(("size", "uses"), [(SIZE, [1, 1]), (200, [1, 33])])
def test_a_small_layer_is_one_kernel_and_a_large_one_a_loop(size, uses):
    weights = {"w": random(1, 4 * size, 5), "r": random(1, 4 * size, size)}
    layer = node("LSTM", "x w r", ["", "y"], hidden_size=size)
    model = save_model([layer], {"x": ["steps", 1, 5]}, weights)
    workloads = tune_json("tasks", model, "--dim", "steps=33")["workloads"]
    assert sorted(w["uses"] for w in workloads if "matmul" in w["key"]) == uses


def test_a_length_past_the_sequence_fails_the_run():
    inputs = {"x": random(4, 1, 5), "n": np.int32([5])}
    model = save_model([node("GRU", "x w r b n", hidden_size=SIZE)], inputs, weights_of("GRU"))
    message = error_of("run", model, "--inputs", save_data(inputs.values()))
    assert "sequence_lens must be from 0 to 4" in message
