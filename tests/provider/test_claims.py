"""Which nodes the provider claims, and that the outputs are right however it divides a model."""

import numpy as np
import onnxruntime as ort
import pytest
from driver import node, random, tune_json
from graphs import choice, graph
from onnx import TensorProto, helper, numpy_helper
from sessions import inverse, model_of, needs_provider, run_checked, save, start

pytestmark = needs_provider

# Far from singular, so that its inverse magnifies no rounding.
WEIGHTS = {
    "w": random(64, 64) / 64,
    "v": random(64, 64, seed=1),
    "eye": 4 * np.eye(64, dtype=np.float32),
}
BEFORE = [node("MatMul", "x w", "t"), node("Add", "t eye", "a")]
X = {"x": random(64, 64)}


def test_onnx_runtime_runs_the_operator_that_we_lack_and_the_log_says_so(capfd):
    nodes = [*BEFORE, inverse("a", "b"), node("MatMul", "b v", "c"), node("Add", "c a")]
    model = model_of(nodes, {"x": ["batch", 64, 64]}, WEIGHTS)
    feeds = [{"x": random(batch, 64, 64)} for batch in (1, 3)]
    assert run_checked(model, *feeds) == {"part": 2, "Inverse": 1}
    assert 'node "invert_a": Tunesmith lacks com.microsoft.Inverse' in capfd.readouterr().err


def test_a_whole_model_is_one_part_however_small_and_logs_nothing(capfd):
    model = model_of([node("Neg", "x")], {"x": [2]})
    assert run_checked(model, {"x": random(2)}) == {"part": 1}
    assert not capfd.readouterr().err


def test_a_part_with_little_work_is_left(capfd):
    nodes = [*BEFORE, inverse("a", "b"), node("Neg", "b", "c"), inverse("c", "y")]
    assert run_checked(model_of(nodes, X, WEIGHTS), X) == {"part": 1, "Inverse": 2, "Neg": 1}
    assert "too little work" in capfd.readouterr().err


def test_branches_that_cross_make_no_cycle():
    nodes = [
        *BEFORE,
        inverse("a", "b"),
        node("Add", "u eye", "shifted"),
        inverse("shifted", "c"),
        node("MatMul", "a c", "d"),
        node("MatMul", "b shifted", "e"),
        node("Sum", "d e eye eye eye", "f"),
        inverse("f", "g"),
        node("MatMul", "g a"),
    ]
    feed = {**X, "u": random(64, 64, seed=2) / 64}
    assert run_checked(model_of(nodes, feed, WEIGHTS), feed) == {"part": 3, "Inverse": 3}


def test_a_supported_operator_is_left_for_an_input_that_must_be_fixed(capfd):
    nodes = [*BEFORE, node("CumSum", "a axis", "b"), node("MatMul", "b v")]
    feeds = [{**X, "axis": np.array(axis)} for axis in (0, 1)]
    assert run_checked(model_of(nodes, feeds[0], WEIGHTS), *feeds) == {"part": 2, "CumSum": 1}
    assert "must be known at compile time" in capfd.readouterr().err


def test_a_node_is_left_for_a_type_or_an_unknown_rank(capfd):
    nodes = [node("Cast", "text", "u", to=TensorProto.FLOAT), node("Neg", "any", "z")]
    nodes += [*BEFORE, node("Mul", "a u")]
    model = model_of(nodes, X, WEIGHTS, outputs="y z")
    model.graph.input.append(helper.make_tensor_value_info("text", TensorProto.STRING, [1]))
    model.graph.input.append(helper.make_tensor_value_info("any", TensorProto.FLOAT, None))
    feeds = [{**X, "text": np.array(["1.5"]), "any": random(*shape)} for shape in ([2], [2, 3])]
    assert run_checked(model, *feeds) == {"part": 1, "Cast": 1, "Neg": 1}
    assert 'tensor "any": its rank is not known' in capfd.readouterr().err


def test_a_sequence_or_packed_elements_never_cross_a_border():
    nodes = [*BEFORE, node("SplitToSequence", "a", "rows"), node("QuantizeLinear", "a one zero")]
    model = model_of(nodes, X, {**WEIGHTS, "one": np.float32(1)}, outputs="rows y", opset=21)
    model.graph.initializer.append(helper.make_tensor("zero", TensorProto.INT4, [], [0]))
    session = start(model)
    np.testing.assert_allclose(
        np.concatenate(session.run(["rows"], X)[0]),
        X["x"] @ WEIGHTS["w"] + WEIGHTS["eye"],
        atol=1e-5,
    )
    left = tune_json("partition", save(model))["left"]
    assert [item["description"].split()[0] for item in left] == [
        "SplitToSequence",
        "QuantizeLinear",
    ]


def test_weights_are_dequantised_in_the_part_that_uses_them():
    codes = np.random.default_rng(0).integers(-60, 60, (64, 64)).astype(np.int8)
    nodes = [node("DequantizeLinear", "codes scale", "q"), *BEFORE, inverse("a", "b")]
    nodes.append(node("Einsum", "b q", equation="ij,jk->ik"))
    model = model_of(nodes, X, {**WEIGHTS, "codes": codes, "scale": np.float32(0.1)})
    assert run_checked(model, X) == {"part": 2, "Inverse": 1}
    assert tune_json("partition", save(model))["parts"][0]["outputs"] == ["a"]


def test_blocked_weights_are_claimed_although_their_codes_are_not_looked_at():
    codes = np.random.default_rng(0).integers(0, 256, (256, 2, 16)).astype(np.uint8)
    settings = {"K": 64, "N": 256, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    nodes = [node("MatMulNBits", "x codes scales", **settings)]
    model = model_of(nodes, X, {"codes": codes, "scales": random(256, 2)})
    assert run_checked(model, X) == {"part": 1}


def test_a_shape_that_two_parts_share_leaves_the_later_one_tunable():
    nodes = [
        node("Shape", "x", "leading", end=1),
        node("Concat", "leading rest", "folded", axis=0),
        node("Reshape", "x folded", "squares"),
        node("MatMul", "squares w", "t"),
        node("Add", "t eye", "a"),
        inverse("a", "b"),
        node("Add", "b squares", "c"),
        node("Reshape", "c folded", "d"),
        node("MatMul", "d v"),
    ]
    model = model_of(nodes, {"x": ["rows", 4096]}, {**WEIGHTS, "rest": np.array([64, 64])})
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    feeds = [{"x": random(rows, 4096)} for rows in (1, 5)]
    ran = run_checked(model, *feeds, settings=settings, save_parts="parts")
    assert ran == {"part": 2, "Inverse": 1}
    later = tune_json("tasks", "parts/part-2/model.onnx")
    assert [port["name"] for port in later["inputs"]] == ["b", "squares"]
    assert all(port["shape"][1:] == [64, 64] for port in later["inputs"])


def sized_by(source, z_rows, before=()):
    """A part reads the shape of `source`, which ONNX Runtime works out for an Inverse."""
    nodes = [
        *before,
        node("Shape", source, "sizes"),
        node("Cast", "sizes", "floats", to=TensorProto.FLOAT),
        node("Mul", "floats eye", "diagonal"),
        inverse("diagonal", "other"),
        node("MatMul", "x w", "t"),
        node("ReduceProd", "sizes", "count"),
        node("Cast", "count", "shift", to=TensorProto.FLOAT),
        node("Add", "t shift"),
    ]
    inputs = {"x": ["n", 256], "z": [z_rows, 3]}
    weights = {"w": random(256, 256), "eye": np.eye(2, dtype=np.float32)}
    return model_of(nodes, inputs, weights, outputs="y other")


def rows(of_x, of_z):
    return {"x": random(of_x, 256), "z": random(of_z, 3)}


def assert_only_agreeing_sizes_run(model, good, bad, real, assumed, **options):
    assert run_checked(model, good, **options)["part"] == 1
    message = rf'INVALID_ARGUMENT.*"sizes" holds the sizes \[{real}, 3\].* \[{assumed}, 3\]'
    with pytest.raises(Exception, match=message):
        start(model, **options).run(None, bad)


def test_a_shape_from_outside_is_held_to_the_dimension_of_its_name():
    model = sized_by("z", "n")
    assert_only_agreeing_sizes_run(model, rows(8, 8), rows(8, 5), real=5, assumed=8)
    apart = {"shape.x": "1..16,256", "shape.z": "1..9,3"}
    assert run_checked(model, rows(8, 5), **apart)["part"] == 1


def test_a_shape_from_outside_is_held_to_the_size_that_an_option_fixes():
    model = sized_by("z", "m")
    assert_only_agreeing_sizes_run(model, rows(8, 4), rows(8, 5), 5, 4, **{"dim.m": "4"})


def test_a_shape_from_outside_is_held_to_what_is_declared_for_a_refused_node():
    model = sized_by("hash", None, [node("MurmurHash3", "z", "hash", domain="com.microsoft")])
    wrong = helper.make_tensor_value_info("hash", TensorProto.UINT32, ["n", 3])
    model.graph.value_info.append(wrong)
    assert_only_agreeing_sizes_run(model, rows(8, 8), rows(8, 5), real=5, assumed=8)


def test_control_flow_is_claimed_whole_with_what_it_reads_from_outside():
    body = graph(
        [node("MatMul", "h local", "m"), node("Add", "m a", "out"), node("Identity", "go", "more")],
        "i go h",
        "more out",
    )
    body.initializer.append(numpy_helper.from_array(random(64, 64, seed=3) / 16, "local"))
    nodes = [
        *BEFORE,
        inverse("a", "b"),
        node("Loop", ["count", "", "b"], "c", body=body),
        choice("go", [node("MatMul", "c v", "yes")], [node("Mul", "c x", "no")]),
    ]
    feeds = [{**X, "count": np.array(n), "go": np.array(n > 1)} for n in (0, 3)]
    assert run_checked(model_of(nodes, feeds[0], WEIGHTS), *feeds) == {"part": 2, "Inverse": 1}


def test_control_flow_that_holds_what_we_lack_is_left_whole():
    nodes = [*BEFORE, choice("go", [inverse("a", "yes")], [node("MatMul", "a v", "no")])]
    feeds = [{**X, "go": np.array(go)} for go in (True, False)]
    ran = run_checked(model_of(nodes, feeds[0], WEIGHTS), *feeds)
    assert ran == {"part": 1, "If": 1, "Inverse": 1, "MatMul": 1}


def test_local_functions_are_claimed_once_they_are_inlined():
    model = model_of([*BEFORE, node("Twice", "a", domain="local")], X, WEIGHTS)
    model.opset_import.append(helper.make_opsetid("local", 1))
    body = [node("Add", "p p", "q")]
    model.functions.append(
        helper.make_function("local", "Twice", ["p"], ["q"], body, model.opset_import[:1])
    )
    assert run_checked(save(model), X) == {"part": 1}


def test_attributes_of_every_kind_come_through():
    half = numpy_helper.from_array(np.float32([0.5]))
    gates = {"activations": ["LeakyRelu"], "activation_alpha": [0.25], "direction": "reverse"}
    nodes = [
        node("RNN", "x w r", "states", hidden_size=3, clip=0.5, **gates),
        node("Transpose", "states", "turned", perm=[3, 0, 2, 1]),
        node("Shape", "turned", "shape"),
        node("ConstantOfShape", "shape", "halves", value=half),
        node("Add", "turned halves"),
    ]
    model = model_of(nodes, {"x": ["steps", 2, 4]}, {"w": random(1, 3, 4), "r": random(1, 3, 3)})
    assert run_checked(model, {"x": random(5, 2, 4)}) == {"part": 1}


def test_the_data_may_decide_an_outputs_size():
    nodes = [node("Relu", "x", "t"), node("NonZero", "t")]
    feeds = [{"x": sign * np.abs(random(7))} for sign in (1, -1, np.float32([1, -1] * 3 + [1]))]
    assert run_checked(model_of(nodes, feeds[0]), *feeds) == {"part": 1}


def test_an_initializer_that_is_an_input_can_still_be_overridden():
    model = model_of([node("MatMul", "x w")], {**X, "w": [64, 64]}, {"w": WEIGHTS["w"]})
    assert run_checked(save(model), X, {**X, "w": WEIGHTS["v"]}) == {"part": 1}


@pytest.mark.parametrize("divided", [False, True])
def test_random_numbers_are_not_repeated(divided):
    nodes = [*BEFORE, node("RandomNormalLike", "a", "first"), node("Add", "first a", "b")]
    nodes += [inverse("b", "c") if divided else node("Neg", "b", "c"), node("MatMul", "c v", "d")]
    nodes += [node("RandomNormalLike", "d", "second")]
    session = start(model_of(nodes, X, WEIGHTS, outputs="first second"))
    draws = [draw for _ in range(2) for draw in session.run(None, X)]
    assert len({draw.tobytes() for draw in draws}) == 4
