import numpy as np
import pytest
from driver import assert_right, error_of, make_model, node, random, run, save_model, tune_json
from onnx.reference import ReferenceEvaluator


def shapes_of(*arguments):
    return [item["shape"] for item in tune_json("tasks", *arguments)["inputs"]]


def test_a_dimension_stays_open_until_it_is_given_one_size():
    model = save_model([node("Relu", "x")], {"x": [None, "steps", 120]})
    assert shapes_of(model) == [[None, None, 120]]
    assert shapes_of(model, "--dim", "steps=4") == [[None, 4, 120]]
    assert shapes_of(model, "--shape", "x=2x1..150x120") == [[2, None, 120]]
    assert shapes_of(model, "--shape", "x=2x150x120") == [[2, 150, 120]]


def test_a_named_dimension_is_shared_between_inputs():
    model = save_model([node("Add", "a b")], {"a": ["batch", 4], "b": ["batch", 1]})
    assert shapes_of(model, "--dim", "batch=8") == [[8, 4], [8, 1]]
    assert shapes_of(model, "--shape", "a=3x4") == [[3, 4], [3, 1]]
    assert "--dim" in error_of("tasks", model, "--shape", "a=3x4", "--dim", "batch=8", status=2)


def test_a_mistyped_name_lists_the_real_ones():
    model = save_model([node("Add", "a b")], {"a": ["batch", 4], "b": ["batch", 1]})
    assert '"a", "b"' in error_of("tasks", model, "--shape", "c=1x4", status=2)
    assert '"batch"' in error_of("tasks", model, "--dim", "bacth=1", status=2)
    assert "[batch, 4]" in error_of("tasks", model, "--shape", "a=4", status=2)


FIXED_BATCH = {
    "reshape": (
        [node("Reshape", "t k", "u"), node("MatMul", "u m")],
        {"k": [1, 128], "m": random(128, 5)},
    ),
    "open_reshape": ([node("Reshape", "t k")], {"k": [1, -1]}),
    "shuffle": (
        [
            node("Reshape", "t k", "u"),
            node("Transpose", "u", "v", perm=[1, 0, 2]),
            node("Reshape", "v l"),
        ],
        {"k": [2, 4, 16], "l": [1, 8, 4, 4]},
    ),
    "class_token": ([node("Concat", "k t", axis=1)], {"k": random(1, 1, 4, 4)}),
    "squeezed": (
        [node("Squeeze", "t", "u"), node("Relu", "u", "v"), node("Unsqueeze", "v k")],
        {"k": [0]},
    ),
}


@pytest.mark.parametrize("name", FIXED_BATCH)
def test_a_model_fixed_at_batch_one_gives_what_single_runs_give(name):
    nodes, weights = FIXED_BATCH[name]
    parts = (
        [node("Conv", "x w", "t"), *nodes],
        {"x": [1, 3, 6, 6]},
        weights | {"w": random(8, 3, 3, 3)},
    )
    x = random(64, 3, 6, 6)
    single = ReferenceEvaluator(make_model(*parts))
    expected = np.concatenate([single.run(None, {"x": sample[None]})[0] for sample in x])
    model, flags = save_model(*parts), ["--shape", "x=64x3x6x6"]
    if name in ("open_reshape", "squeezed"):  # One run on all 64 gives another shape.
        assert 'shape of output "y"' in error_of("tasks", model, *flags, status=2)
        flags.append("--per-sample")
    assert_right(run(model, [x], *flags)[0], expected)


def test_an_input_left_at_batch_one_is_shared_by_the_samples():
    model = save_model([node("Add", "a b")], {"a": [1, 5], "b": [1, 5]})
    a, b = random(3, 5), random(1, 5)
    assert_right(run(model, [a, b])[0], a + b)


def test_a_graph_that_loses_its_batch_axis_names_the_node():
    nodes = [node("Reshape", "x k", "t", name="the_culprit"), node("Relu", "t", name="bystander")]
    model = save_model(nodes, {"x": [1, 32]}, {"k": [4, 8]})
    assert "the_culprit" in error_of("tasks", model, "--shape", "x=64x32")


def test_another_image_size_works_or_names_the_node():
    nodes = [node("Conv", "x w", "t"), node("Reshape", "t k", name="flatten")]
    weights = {"w": random(2, 3, 1, 1), "k": [1, 32]}
    assert "flatten" in error_of(
        "tasks", save_model(nodes, {"x": [1, 3, 4, 4]}, weights), "--shape", "x=1x3x5x5"
    )
    assert shapes_of("model.onnx", "--shape", "x=1x3x2x8") == [[1, 3, 2, 8]]


def test_an_open_dimension_is_not_taken_for_a_fixed_batch():
    model = save_model([node("Gemm", "x k", transB=1)], {"x": [1, 3], "k": ["M", 3]})
    x, k = random(4, 3), random(5, 3)
    assert_right(run(model, [x, k])[0], x @ k.T)
    assert '"k"' in error_of("tasks", model, "--shape", "x=4x3", "--dim", "M=4")


def test_a_name_with_two_sizes_decides_nothing():
    model = save_model([node("Sum", "a b c")], dict.fromkeys("abc", ["n"]))
    assert shapes_of(model, "--shape", "a=4", "--shape", "b=1") == [[4], [1], [None]]
