"""A branch or a body that does not fit the shapes fails only the run that enters it."""

import numpy as np
import pytest
from driver import assert_right, error_of, node, random, run, save_data, save_model, tune, tune_json
from graphs import choice, graph
from onnx import TensorProto

WEIGHTS = {
    "wide": random(16, 4),
    "narrow": random(8, 4),
    "filters": random(2, 1, 3),
    "four": [4, 4],
    "seven": 7,
    "zero": 0,
    "frame": [1, 16, 1],
}
X = random(1, 16)
FITS = [node("MatMul", "x wide", "a")]
CLASHES = [node("MatMul", "x narrow", "b", name="culprit")]


def failure(*inputs):
    return error_of("run", "m.so", "--inputs", save_data(inputs))


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize(
    "misfit",
    [
        CLASHES[0],
        node("Conv", "x filters", "b", name="culprit"),
        node("Transpose", "x", "b", perm=[0, 2, 1], name="culprit"),
        node("Softmax", "x", "b", axis=2, name="culprit"),
        node("Gather", "x seven", "b", name="culprit"),
    ],
    ids=lambda misfit: misfit.op_type,
)
def test_only_the_run_that_takes_it_fails(misfit, taken):
    branches = (FITS, [misfit]) if taken else ([misfit], FITS)
    model = save_model([choice("c", *branches)], {"x": X, "c": np.array(taken)}, WEIGHTS)
    tune("compile", model, "-o", "m.so")
    assert_right(run("m.so", [X, taken])[0], X @ WEIGHTS["wide"])
    assert f'{misfit.op_type} node "culprit"' in failure(X, not taken)


def test_what_follows_it_keeps_known_sizes():
    nodes = [choice("c", FITS, CLASHES, "t"), node("Gemm", "t narrow", transB=1)]
    model = save_model(nodes, {"x": X, "c": np.array(True)}, WEIGHTS)
    workloads = tune_json("compile", model, "-o", "m.so")["workloads"]
    assert sum(item["key"].startswith("matmul") for item in workloads) == 2


def test_an_if_of_which_no_branch_fits_is_one_that_does_not():
    other = [node("Add", "x narrow", "e", name="other")]
    inputs = {"x": X, "c": np.array(True), "d": np.array(True)}
    message = error_of("tasks", save_model([choice("d", CLASHES, other)], inputs, WEIGHTS))
    assert '"culprit"' in message
    assert '"other"' in message

    nested = choice("c", FITS, [choice("d", CLASHES, other, "inner")])
    tune("compile", save_model([nested], inputs, WEIGHTS), "-o", "m.so")
    assert_right(run("m.so", [X, True, False])[0], X @ WEIGHTS["wide"])
    assert '"culprit"' in failure(X, False, True)


def test_within_another_branch_it_fails_only_if_both_are_taken():
    inner = choice("d", CLASHES, [node("MatMul", "x wide", "e"), node("Neg", "e", "f")], "inner")
    inputs = {"x": X, "c": np.array(True), "d": np.array(True)}
    tune("compile", save_model([choice("c", FITS, [inner])], inputs, WEIGHTS), "-o", "m.so")
    assert_right(run("m.so", [X, True, True])[0], X @ WEIGHTS["wide"])
    assert_right(run("m.so", [X, False, False])[0], -X @ WEIGHTS["wide"])
    assert '"culprit"' in failure(X, False, True)


def test_in_a_loop_it_may_fit_from_a_later_iteration_on():
    doubles = [node("Concat", "state state", "a", axis=1)]
    shrinks = [node("MatMul", "state wide", "b", name="culprit")]
    steps = [
        node("Less", "i turn", "early"),
        choice("early", doubles, shrinks, "next"),
        node("Identity", "go", "again"),
    ]
    loop = node("Loop", ["n", "", "x"], body=graph(steps, "i go state", "again next"))
    x = random(1, 4)
    inputs = {"x": x, "n": np.int64(3), "turn": np.int64(2)}
    tune("compile", save_model([loop], inputs, WEIGHTS), "-o", "m.so")
    assert_right(run("m.so", [x, 3, 2])[0], np.tile(x, 4) @ WEIGHTS["wide"])
    assert_right(run("m.so", [x, 3, 9])[0], np.tile(x, 8))
    assert '"culprit"' in failure(x, 3, 1)


@pytest.mark.parametrize(
    ("unsupported", "words"),
    [
        (node("Det", "x", "b"), "Det"),
        (node("Relu", "x", "b", surprise=1), "surprise"),
        (node("Cast", "x", "b", to=TensorProto.STRING), "string"),
        (node("Add", "x ghost", "b"), "ghost"),
        (node("Squeeze", "x axes", "b"), "--inputs"),
    ],
)
def test_what_no_shapes_would_mend_is_refused_at_once(unsupported, words):
    inputs = {"x": X, "c": np.array(True), "axes": np.int64([0])}
    model = save_model([choice("c", FITS, [unsupported])], inputs, WEIGHTS)
    assert words in error_of("tasks", model)


def test_a_transform_of_no_length_is_a_misfit():
    empty = [node("Reshape", "x frame", "t"), node("DFT", "t zero", "b", name="culprit")]
    inputs = {"x": X, "c": np.array(True)}
    tune("compile", save_model([choice("c", FITS, empty)], inputs, WEIGHTS, opset=17), "-o", "m.so")
    assert_right(run("m.so", [X, True])[0], X @ WEIGHTS["wide"])
    assert '"culprit"' in failure(X, False)


def misfit_loop(count, condition):
    body = graph([*CLASHES, node("Identity", "go", "again")], "i go state", "again b")
    return [*FITS, node("Loop", [count, condition, "a"], body=body)]


def test_only_the_run_that_enters_a_loop_fails():
    inputs = {"x": X, "n": np.int64(0), "c": np.array(True)}
    tune("compile", save_model(misfit_loop("n", "c"), inputs, WEIGHTS), "-o", "m.so")
    for count, condition in [(0, True), (-1, True), (3, False)]:
        assert_right(run("m.so", [X, count, condition])[0], X @ WEIGHTS["wide"])
    assert '"culprit"' in failure(X, 1, True)


def test_a_loop_with_a_known_count_is_refused_only_if_it_runs():
    model = save_model(misfit_loop("zero", ""), {"x": X}, WEIGHTS)
    assert_right(run(model, [X])[0], X @ WEIGHTS["wide"])
    assert '"culprit"' in error_of("tasks", save_model(misfit_loop("seven", ""), {"x": X}, WEIGHTS))
