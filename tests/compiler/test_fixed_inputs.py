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
CARRIES = graph(
    [
        node("Cast", "i1", "scales", to=1),
        node("Resize", ["x", "", "scales"], "next"),
        node("Identity", "go", "again"),
        node("Identity", "i1", "same"),
    ],
    "i go state i1",
    "again next same",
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
        ([node("Loop", ["one", "", "x", "k"], "y z", body=CARRIES)], [1, 1, 2, 2], DOUBLED),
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
    ids=["cast", "gather", "ratio", "body", "carried", "axes", "size", "rank"],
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


def test_a_large_input_does_not_matter_if_it_decides_only_another_output_of_an_if():
    then = graph([node("Identity", "twice", "a"), node("Neg", "z", "b")], outputs="a b")
    otherwise = graph([node("Abs", "twice", "d"), node("Abs", "z", "e")], outputs="d e")
    nodes = [node("If", "c", "scales u", then_branch=then, else_branch=otherwise), RESIZE]
    inputs = {"x": X, "c": np.array(True), "z": random(100)}
    model = save_model(nodes, inputs, {"twice": np.float32([1, 1, 2, 2])}, outputs="y u")
    resized, other = run(model, inputs.values())
    assert_right(resized, DOUBLED)
    assert_right(other, -inputs["z"])


def test_a_carried_value_that_changes_is_not_taken_for_its_first():
    steps = [
        node("Resize", ["x", "", "scales"], "next"),
        node("Mul", "scales scales", "more"),
        node("Identity", "go", "again"),
    ]
    body = graph(steps, "i go state scales", "again next more")
    loop = node("Loop", ["two", "", "x", "k"], "y z", body=body)
    inputs = {"x": X, "k": np.float32([1, 1, 2, 2])}
    model = save_model([loop], inputs, {"two": 2})
    assert "no loop computes it" in error_of("run", model, "--inputs", save_data(inputs.values()))
