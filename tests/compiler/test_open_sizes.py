"""One library for every size of a model's inputs."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    assert_right,
    error_of,
    make_model,
    node,
    random,
    run,
    save_data,
    save_model,
    sources,
    tune,
    tune_json,
)
from onnx.reference import ReferenceEvaluator

import tunesmith

WIDTH = 24


def compiled(model, *flags):
    tune("compile", model, "-o", "m.so", *flags)
    return tunesmith.InferenceSession("m.so")


def dense(x, y):
    return [node("MatMul", [x, "w"], f"{y}.t"), node("Add", [f"{y}.t", "bias"], y)]


def attention(x, y):
    return [
        node("Reshape", [x, "heads"], f"{y}.split"),
        node("Transpose", f"{y}.split", f"{y}.q", perm=[0, 2, 1, 3]),
        node("Transpose", f"{y}.split", f"{y}.k", perm=[0, 2, 3, 1]),
        node("MatMul", f"{y}.q {y}.k", f"{y}.scores"),
        node("Softmax", f"{y}.scores", f"{y}.weights"),
        node("MatMul", f"{y}.weights {y}.q", f"{y}.mixed"),
        node("Transpose", f"{y}.mixed", f"{y}.joined", perm=[0, 2, 1, 3]),
        node("Reshape", [f"{y}.joined", "whole"], y),
    ]


def positions(x, y):
    return [
        node("Shape", x, f"{y}.n", start=1, end=2),
        node("Slice", f"table zero {y}.n zero", f"{y}.t"),
        node("Add", [x, f"{y}.t"], y),
    ]


def convolution(x, y):
    return [
        node("Transpose", x, f"{y}.t", perm=[0, 2, 1]),
        node("Conv", f"{y}.t filters", f"{y}.u", pads=[2, 1], strides=[2]),
        node("Transpose", f"{y}.u", y, perm=[0, 2, 1]),
    ]


def centred(x, y):
    return [node("ReduceSum", [x, "one"], f"{y}.t"), node("Sub", [x, f"{y}.t"], y)]


LAYERS = [
    dense,
    attention,
    positions,
    convolution,
    centred,
    lambda x, y: [node("LayerNormalization", [x, "bias"], y)],
    lambda x, y: [node("Concat", [x, x], y, axis=1)],
    lambda x, y: [node("Slice", [x, "one", "end", "one"], y)],
    lambda x, y: [node("Transpose", x, y, perm=[1, 0, 2])],
    lambda x, y: [node("CumSum", [x, "axis"], y)],
    lambda x, y: [node("Tanh", x, y)],
]
WEIGHTS = {
    "w": random(WIDTH, WIDTH) / 5,
    "bias": random(WIDTH),
    "table": random(1024, WIDTH),
    "filters": random(WIDTH, WIDTH, 3) / 9,
    "heads": [0, 0, 3, WIDTH // 3],
    "whole": [0, 0, WIDTH],
    "zero": [0],
    "one": [1],
    "end": [2**63 - 1],
    "axis": 0,
}


@pytest.mark.parametrize("seed", range(12))
def test_a_random_model_gives_what_its_fixed_builds_give(seed):
    draws = np.random.default_rng([seed, int(os.environ.get("TUNESMITH_TEST_SEED", 0))])
    names = ["x", "a", "b", "c", "y"]
    picks = draws.choice(len(LAYERS), 4)
    nodes = [n for at, pick in enumerate(picks) for n in LAYERS[pick](*names[at : at + 2])]
    model = save_model(nodes, {"x": ["batch", "length", WIDTH]}, WEIGHTS, opset=18)
    session = compiled(model)
    drawn = (draws.integers(2, 5), draws.integers(2, 60))
    for sizes in (drawn, (1, 1), draws.permutation([0, 3]), (1, draws.integers(2, 20))):
        x = random(*sizes, WIDTH) / 2
        assert_right(session.run(None, {"x": x})[0], run(model, [x])[0])


def test_the_signature_names_the_open_dimensions():
    model = save_model([node("Concat", "x x", axis=1)], {"x": ["batch", None, 3]})
    session = compiled(model)
    assert session.get_inputs()[0].shape == ["batch", None, 3]
    assert session.get_outputs()[0].shape == ["batch", None, 3]


def test_sizes_that_clash_name_the_input_and_leave_the_session_usable():
    inputs = {"a": ["batch", 4], "b": ["batch", 4], "c": ["other", 4]}
    session = compiled(save_model([node("Sum", "a b c")], inputs))

    def total(*shapes):
        return session.run(
            None, {n: np.ones(s, np.float32) for n, s in zip("abc", shapes, strict=True)}
        )[0]

    with pytest.raises(tunesmith.Error, match='"b" has size 3 on axis 0.*"batch" is 2'):
        total((2, 4), (3, 4), (2, 4))
    with pytest.raises(tunesmith.Error, match='do not broadcast.*"a" and "c"'):
        total((2, 4), (2, 4), (3, 4))
    with pytest.raises(tunesmith.Error, match=r'"c" has shape \[2, 5\], expected \[any, 4\]'):
        total((2, 4), (2, 4), (2, 5))
    for rows, other in ((5, 1), (1, 5), (5, 5)):
        assert_right(total((rows, 4), (rows, 4), (other, 4)), np.full((5, 4), 3))


@pytest.mark.parametrize("shape", [(2**31, 1, 0), (2**21, 2**21, 0)])
def test_sizes_past_the_limits_fail_the_call(shape):
    session = compiled(save_model([node("Relu", "x")], {"x": [None, None, None]}))
    with pytest.raises(tunesmith.Error, match='"x" .* past the limits'):
        session.run(None, {"x": np.zeros(shape, np.float32)})


@pytest.mark.parametrize("total", ["past + new", "past + 1"])
def test_a_decoder_takes_its_own_cache_from_an_empty_one_on(total):
    nodes = [node("Concat", "cache x", "present", axis=0), node("Mul", "present mask")]
    inputs = {"x": ["new", 2], "mask": [total, 1], "cache": ["past", 2]}
    session = compiled(save_model(nodes, inputs, outputs="y present"))
    cache = seen = random(0, 2)
    for count in (5, 1, 1):
        x, mask = random(count, 2, seed=len(seen)), random(len(seen) + count, 1)
        seen = np.concatenate([seen, x])
        y, cache = session.run(None, {"x": x, "mask": mask, "cache": cache})
        assert_right(y, seen * mask)


def test_a_sum_of_fixed_dimensions_is_fixed():
    inputs = {"x": ["new"], "mask": ["past + new"], "cache": ["past"]}
    model = save_model([node("Concat", "cache x mask", axis=0)], inputs)
    tasks = tune_json("tasks", model, "--dim", "new=2", "--dim", "past=5")
    assert [port["shape"] for port in tasks["inputs"]] == [[2], [7], [5]]


def test_a_range_in_place_of_a_leading_one_is_a_batch_of_any_size():
    parts = (
        [node("Conv", "x w", "t"), node("Reshape", "t k")],
        {"x": [1, 3, 6, 6]},
        {"w": random(8, 3, 3, 3), "k": [1, 128]},
    )
    session = compiled(save_model(*parts), "--shape", "x=1..4x3x6x6")
    single = ReferenceEvaluator(make_model(*parts))
    for x in (random(1, 3, 6, 6), random(7, 3, 6, 6)):
        expected = np.concatenate([single.run(None, {"x": sample[None]})[0] for sample in x])
        assert_right(session.run(None, {"x": x})[0], expected)


def test_an_input_with_no_rank_asks_for_its_shape():
    model = make_model([node("Relu", "x")], {"x": [2]})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "model.onnx")
    assert "--shape x=" in error_of("tasks", "model.onnx", status=2)


def dense_layer(width=WIDTH):
    weights = {"w": random(width, width), "bias": random(width)}
    return save_model(dense("x", "y"), {"x": ["length", width]}, weights), weights


def test_tuning_an_open_model_serves_it_and_the_fixed_builds_at_its_samples():
    (model, weights), flags = dense_layer(), ["--dim", "length=2,40"]
    assert "--dim length=2,40" in error_of(
        "compile", model, "-o", "m.so", "--require-tuned", *flags, status=4
    )
    tuned = tune_json(model, "--trials", 12, *flags)
    assert len(tuned["workloads"]) == 2
    assert sources(model, "--dim", "length=40") == {"tuned"}
    assert sources(model, "--dim", "length=2,50") == {"nearest"}
    session = compiled(model, "--require-tuned", *flags)
    for x in (random(1, WIDTH), random(300, WIDTH)):
        assert_right(session.run(None, {"x": x})[0], x @ weights["w"] + weights["bias"])
    tune("report", model, "-o", "page.html", *flags)
    page = Path("page.html").read_text()
    assert "LENGTH" in page and "Latency against size" in page and "length=40" in page


def test_the_weights_are_in_the_library_once():
    model, _ = dense_layer(1024)
    tune("compile", model, "-o", "m.so", "--dim", "length=1..512")
    assert Path("m.so").stat().st_size < 1.1 * Path(model).stat().st_size


def test_guessed_sizes_are_printed_as_flags_and_bench_takes_others():
    model, _ = dense_layer()
    assert "--dim length=1,16,128" in tune("compile", model, "-o", "m.so").stderr
    assert '"x" [128, 24]' in tune("bench", "m.so").stderr
    assert '"x" [7, 24]' in tune("bench", "m.so", "--dim", "length=7").stderr


def test_bench_times_an_open_model_at_its_samples_or_at_the_sizes_listed():
    def sizes(*arguments):
        return [size["shapes"]["x"][0] for size in tune_json("bench", *arguments).get("sizes", [])]

    model, _ = dense_layer()
    tune("compile", model, "-o", "m.so", "--dim", "length=2,40")
    assert sizes("m.so") == [2, 40]
    assert sizes("m.so", "--dim", "length=5") == []
    assert "length=9" in tune("bench", "m.so", "--dim", "length=3,9").stdout


def test_bench_leaves_out_a_sample_that_the_model_does_not_take():
    model = save_model([node("Conv", "x w")], {"x": [1, 2, "length"]}, {"w": random(2, 2, 9)})
    sizes = tune_json("bench", model)["sizes"]
    assert [size["shapes"]["x"][2] for size in sizes] == [16, 128]


def test_files_fix_only_the_sizes_that_no_flag_leaves_open():
    model = save_model([node("Relu", "x")], {"x": ["batch", "length"]})
    flags = ["--inputs", save_data([random(2, 5)]), "--dim", "length=1..9"]
    assert tune_json("tasks", model, *flags)["inputs"][0]["shape"] == [2, None]


def test_open_channels_are_timed_at_the_count_that_the_weights_take():
    inputs = {"x": ["batch", "channels", "height", "width"]}
    model = save_model([node("Conv", "x w")], inputs, {"w": random(4, 3, 3, 3)})
    assert '"x" [1, 3, 224, 224]' in tune("bench", model).stderr
