"""Which version of ONNX's operators a node means."""

import numpy as np
import onnx
import pytest
from driver import assert_right, error_of, make_model, node, random, run, save_model
from graphs import choice
from onnx import helper
from onnx.reference import ReferenceEvaluator

NEWEST = onnx.defs.onnx_opset_version()
F = np.float32


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def calling(body, function_opsets, model_opsets):
    model = make_model([node("F", "x", domain="own")], {"x": [2, 3, 4]})
    imports = [helper.make_opsetid("", version) for version in function_opsets]
    model.functions.append(helper.make_function("own", "F", ["x"], ["y"], body, imports))
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid("", version) for version in model_opsets)
    model.opset_import.add(domain="own", version=1)
    onnx.save(model, "model.onnx")
    return "model.onnx"


def test_an_opset_that_is_not_known_yet_is_refused():
    x = random(3)
    assert_right(run(save_model([node("Neg", "x")], {"x": x}, opset=NEWEST), [x])[0], -x)
    message = error_of("tasks", save_model([node("Neg", "x")], {"x": x}, opset=NEWEST + 1))
    assert all(word in message for word in [f"opset {NEWEST + 1}", f"is {NEWEST}", "Neg"])


@pytest.mark.parametrize("version", [5, NEWEST + 1])
def test_so_is_one_that_only_a_function_imports(version):
    branches = choice("x", [node("Neg", "x", "a")], [node("Abs", "x", "b")])
    for body in ([node("Neg", "x")], [branches]):
        assert f"opset {version}" in error_of("tasks", calling(body, [version], [13]))


@pytest.mark.parametrize("versions", [[11, 13], [13, 11]])
def test_the_highest_import_counts(versions):
    x = random(2, 3, 4)
    for imports in ((versions, [11]), ([], versions)):
        assert_right(run(calling([node("Softmax", "x")], *imports), [x])[0], softmax(x, 2))


def test_a_model_needs_no_opset_that_only_its_functions_use():
    x = random(2, 3, 4)
    assert_right(run(calling([node("Softmax", "x")], [11], []), [x])[0], softmax(x, (1, 2)))
    assert "names no ONNX opset" in error_of("tasks", calling([node("Softmax", "x")], [], []))


@pytest.mark.parametrize(
    ("opset", "attributes", "alpha"),
    [(28, {}, 25 / 46), (29, {}, 0.54), (29, {"alpha": 0.75, "beta": 0.25}, 0.75)],
)
def test_a_hamming_window_has_the_coefficients_of_its_opset(opset, attributes, alpha):
    nodes = [node("HammingWindow", "n", "t", **attributes), node("Mul", "x t")]
    model = save_model(nodes, {"x": [16]}, {"n": 16}, opset=opset)
    expected = alpha - (1 - alpha) * np.cos(np.arange(16) * np.pi / 8)
    assert_right(run(model, [np.ones(16, F)])[0], expected)


SPECIAL = F([0, -0.0, 5.5, -5.5, 2, -2, np.inf, -np.inf, np.nan])
SHIFTS = {"a": np.int8([[-128], [-5], [0], [77]]), "b": np.int8([-1, 0, 1, 7, 8, 100])}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        (node("BitShift", "a b", direction="LEFT"), SHIFTS),
        (node("BitShift", "a b", direction="RIGHT"), SHIFTS),
        (node("Mod", "a b"), {"a": SPECIAL[:, None], "b": SPECIAL}),
        (node("SpaceToDepth", "a", blocksize=2, mode="CRD"), {"a": random(1, 3, 4, 4)}),
        (node("Gemm", "a b", transA=1), {"a": random(2, 3, 4), "b": random(3, 5)}),
        (node("MeanVarianceNormalization", "a", epsilon=0.5), {"a": random(2, 3, 4, 5)}),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_an_operator_that_changed_lately_has_its_newest_meaning(operator, inputs):
    model = save_model([operator], inputs, opset=NEWEST)
    assert_right(run(model, inputs.values())[0], ReferenceEvaluator(model).run(None, inputs)[0])
