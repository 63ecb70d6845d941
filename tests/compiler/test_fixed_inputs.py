"""--inputs fixes the small inputs that decide what must be known at compile time."""

import numpy as np
import pytest
from driver import assert_right, error_of, node, random, run, save_data, save_model, tune
from graphs import choice, graph

X = random(1, 2, 3, 3)
DOUBLED = X.repeat(2, 2).repeat(2, 3)
RESIZE = node("Resize", ["x", "", "scales"])
WEIGHTS = {"ones": np.float32([1, 1]), "order": [0, 0, 1, 1], "one": 1}
CAST = node("Cast", "k", "scales", to=1)
RESIZES = graph(
    [CAST, node("Resize", ["x", "", "scales"], "next"), node("Identity", "go", "again")],
    "i go state",
    "again next",
)


@pytest.mark.parametrize(
    ("nodes", "k", "expected"),
    [
        ([CAST, RESIZE], [1, 1, 2, 2], DOUBLED),
        (
            [node("Gather", "k order", "t"), node("Cast", "t", "scales", to=1), RESIZE],
            [1, 2],
            DOUBLED,
        ),
        (
            [
                node("Shape", "x", "shape"),
                node("Cast", "shape", "old", to=1),
                node("Cast", "k", "new", to=1),
                node("Div", "new old", "scales"),
                RESIZE,
            ],
            [1, 2, 6, 6],
            DOUBLED,
        ),
        ([node("Loop", ["one", "", "x"], body=RESIZES)], [1, 1, 2, 2], DOUBLED),
        ([node("Neg", "k", "axes"), node("ReduceSum", "x axes")], [1], X.sum(3, keepdims=True)),
        ([node("Reshape", "x k", "t"), node("Squeeze", "t")], [1, 18], X.ravel()),
        (
            [
                node("Equal", "k one", "c"),
                choice("c", [node("Flatten", "x", "a")], [node("Neg", "x", "b")]),
            ],
            1,
            X.reshape(1, 18),
        ),
    ],
    ids=["cast", "gather", "ratio", "body", "axes", "size", "rank"],
)
def test_an_input_is_fixed_through_other_nodes(nodes, k, expected):
    k = np.int64(k)
    model = save_model(nodes, {"x": X, "k": k}, WEIGHTS)
    assert "--inputs" in error_of("compile", model, "-o", "m.so")
    tune("compile", model, "--inputs", save_data([X, k]), "-o", "m.so")
    assert_right(run("m.so", [2 * X, k])[0], 2 * expected)
    message = error_of("run", "m.so", "--inputs", save_data([X, k + 1]))
    assert 'input "k": it must be' in message


def test_several_inputs_are_fixed_and_no_others():
    nodes = [
        node("Concat", "ones a b", "scales", axis=0),
        node("Resize", ["x", "", "scales"], "t"),
        node("Abs", "c", "axes"),
        node("ReduceSum", "t axes", "u"),
        node("Mul", "u gain"),
    ]
    two = np.float32([2])
    inputs = {"x": X, "a": two, "b": two, "c": np.int64([-1]), "gain": two}
    model = save_model(nodes, inputs, WEIGHTS)
    tune("compile", model, "--inputs", save_data(inputs.values()), "-o", "m.so")
    result = run("m.so", (inputs | {"gain": 3 * two}).values())[0]
    assert_right(result, 6 * DOUBLED.sum(1, keepdims=True))


def test_a_large_input_is_never_fixed():
    nodes = [node("ArgMax", "x", "axes"), node("Unsqueeze", "x axes")]
    x = np.zeros(65, np.float32)
    message = error_of("run", save_model(nodes, {"x": x}), "--inputs", save_data([x]))
    assert "depends on the data" in message
