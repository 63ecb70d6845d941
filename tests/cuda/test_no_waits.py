"""Checks of indices, TopK and CumSum run on the GPU, with the CPU's results and errors."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from counted import as_on_the_cpu, runs, with_integers
from decoders import WIDTH, decoder
from driver import assert_right, node, random, save_model, tune
from onnx import helper, numpy_helper

LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def exactly(model, feeds):
    results = as_on_the_cpu(model, feeds, compare=np.testing.assert_array_equal)
    assert all(run.waits == 1 for run in results if not run.error)
    return results


def test_the_first_bad_index_of_the_first_check_is_reported_at_the_end():
    nodes = [node("Gather", "table i"), node("GatherND", "table pairs", "z")]
    inputs = {"i": np.int64([0, 0, 0]), "pairs": np.int32([[0, 0], [0, 0]])}
    model = save_model(nodes, inputs, {"table": random(4, 8)}, outputs="y z")
    cases = [
        ([-4, 3, 0], [[3, -8], [-1, 7]], None),
        ([0, LEAST, MOST], [[9, 9], [9, 9]], f"index {LEAST} is out of range for a size of 4"),
        ([0, 1, 2], [[3, 8], [4, 0]], "index 8 is out of range for a size of 8"),
        ([0, 1, 4], [[0, 0], [0, 0]], "index 4 is out of range for a size of 4"),
        ([1, 1, 1], [[0, 0], [0, 0]], None),
    ]
    feeds = [{"i": np.int64(i), "pairs": np.int32(pairs)} for i, pairs, _ in cases]
    for run, (_, _, message) in zip(exactly(model, feeds), cases, strict=True):
        assert message in run.error[1] if message else not run.error


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_single_index_needs_no_wait_either(dtype):
    table = random(3, 4, 8).astype(dtype)
    model = save_model(
        [node("Gather", "table i", axis=1)], {"i": np.int32([[0]])}, {"table": table}
    )
    results = exactly(model, [{"i": np.int32([[i]])} for i in (3, -4, 4)])
    assert [bool(run.error) for run in results] == [False, False, True]


def test_any_number_of_indices_into_a_table_that_may_be_empty():
    model = save_model([node("Gather", "table i")], {"table": ["rows"], "i": ["count"]})
    many = np.arange(40_000) % 5
    bad = many.copy()
    bad[[20_001, 33_000]] = 5, -6
    cases = [(5, many), (5, bad), (5, many[:7]), (0, many[2:4]), (0, many[:0])]
    results = exactly(with_integers(model, "i"), [{"table": random(n), "i": i} for n, i in cases])
    assert [bool(run.error) for run in results] == [False, True, False, True, False]
    assert [run.launches for run in results[:3]] == [3, 3, 2]


def test_a_bad_index_is_reported_before_a_routine_on_the_host_would_use_it():
    inputs = {"x": random(4), "i": np.int64([0, 0])}
    model = save_model([node("ScatterElements", "x i u")], inputs, {"u": random(2)})
    feeds = [inputs | {"i": np.int64(i)} for i in ([1, 1 << 40], [1, -1])]
    assert [bool(run.error) for run in as_on_the_cpu(model, feeds)] == [True, False]


def test_a_long_loop_reports_a_bad_index_of_any_iteration():
    def port(name, kind, shape):
        return helper.make_tensor_value_info(name, kind, shape)

    kinds = onnx.TensorProto
    body = helper.make_graph(
        [node("Gather", "table at", "next"), node("Identity", "go", "again")],
        "body",
        [port("n", kinds.INT64, []), port("go", kinds.BOOL, []), port("at", kinds.INT64, [2])],
        [port("again", kinds.BOOL, []), port("next", kinds.INT64, [2])],
    )
    loop = node("Loop", ["count", "", "first"], body=body)
    weights = {"table": np.arange(1, 401), "count": 300}
    model = save_model([loop], {"first": np.int64([0, 0])}, weights)
    feeds = [{"first": np.int64([0, start])} for start in (100, 390, 101)]
    right, early, late = as_on_the_cpu(model, feeds)
    assert right.waits == 2
    assert "index 400" in early.error[1]
    assert "index 400" in late.error[1]


def test_a_bad_token_leaves_a_kept_cache_as_it_was():
    model = onnx.load(decoder())
    model.graph.input[0].CopyFrom(
        helper.make_tensor_value_info("tokens", onnx.TensorProto.INT64, ["batch", "new"])
    )
    model.graph.initializer.append(numpy_helper.from_array(random(9, WIDTH), "table"))
    model.graph.node.insert(0, node("Gather", "table tokens", "x"))
    onnx.save(model, "model.onnx")

    def feed(past, *tokens):
        return {"tokens": np.int64([tokens]), "mask": random(1, 1, 1, past + len(tokens))}

    good = [feed(0, 1, 2), feed(2, 3), feed(3, 4, 5)]
    # The first failure also makes the cache grow.
    feeds = [good[0], feed(2, 1, 9, 1, 1, 1), good[1], feed(3, -10), good[2]]
    actual = runs("model.onnx", feeds, "--keep-cache")
    assert all("out of range for a size of 9" in run.error[1] for run in actual[1::2])
    expected = runs("model.onnx", good, "--keep-cache", target="cpu")
    for ours, theirs in zip(actual[::2], expected, strict=True):
        assert_right(ours.outputs[0], theirs.outputs[0])


def awkward(dtype, *shape):
    """Many ties, and the values at which orders differ."""
    generator = np.random.default_rng(shape)
    if np.issubdtype(dtype, np.floating):
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = generator.integers(-99, 100, shape).astype(dtype)
    if x.size > 0:
        x.flat[generator.integers(0, x.size, 3 * len(special))] = np.array(3 * special, dtype)
    return x


@pytest.mark.parametrize(
    ("dtype", "shape", "k", "attributes"),
    [
        (np.float32, (1, 50_000), 50, {}),
        (np.float32, (3, 37), 37, {"largest": 0}),
        (np.float64, (9, 5), 1, {"axis": 0}),
        (np.float16, (2, 40), 3, {}),
        (np.int64, (2, 100), 90, {}),
        (np.uint64, (1, 9000), 600, {"largest": 0}),
        (np.int8, (2, 4500), 1100, {}),
    ],
)
def test_top_k_is_exactly_the_cpus(dtype, shape, k, attributes):
    x = awkward(dtype, *shape)
    model = save_model([node("TopK", "x k", "y at", **attributes)], {"x": x}, {"k": [k]}, "y at")
    exactly(model, [{"x": x}])


def test_top_k_takes_open_sizes():
    model = save_model([node("TopK", "x k", "y at")], {"x": ["rows", "n"]}, {"k": [5]}, "y at")
    shapes = [(2, 5), (1, 2049), (0, 9), (1, 4)]
    results = exactly(model, [{"x": awkward(np.float32, *shape)} for shape in shapes])
    assert "top 5 of 4" in results[-1].error[1]


@pytest.mark.parametrize(
    ("kind", "dtype", "shape", "axis", "attributes"),
    [
        ("CumSum", np.int64, (2, 5000), 1, {}),
        ("CumSum", np.int32, (3, 70, 2), 1, {"exclusive": 1, "reverse": 1}),
        ("CumSum", np.float32, (40, 300), 1, {"exclusive": 1}),
        ("CumSum", np.float64, (5, 4100), 0, {"reverse": 1}),
        ("CumProd", np.uint64, (130, 9), 1, {}),
        ("CumProd", np.float32, (3, 50), 1, {}),
    ],
)
def test_running_totals_are_exactly_the_cpus(kind, dtype, shape, axis, attributes):
    x = awkward(dtype, *shape)
    model = save_model([node(kind, "x axis", **attributes)], {"x": x}, {"axis": axis}, opset=26)
    exactly(model, [{"x": x}])


@pytest.mark.parametrize("target", ["cuda:sm_75", "cuda:sm_90"])
def test_the_largest_blocks_do_not_spill(target):
    nodes = [
        node("TopK", "x k", "y at"),
        node("TopK", "x many", "most where"),
        node("CumSum", "x axis", "sums"),
        node("GatherElements", "x at", "again", axis=1),
    ]
    inputs = {"x": np.zeros((2, 50_000))}
    model = save_model(nodes, inputs, {"k": [50], "many": [5000], "axis": 1}, "most sums again")
    tune("compile", model, "-o", "m.so", "--target", target, "--dump-ir", "ir")
    listings = "".join(path.read_text() for path in Path("ir").glob("*.cu"))
    assert "__launch_bounds__(1024" in listings
    assert set(re.findall(r"(\d+) bytes spill stores", listings)) == {"0"}


def test_running_sums_take_open_sizes_and_keep_small_terms():
    model = save_model([node("CumSum", "x axis")], {"x": ["rows", "n"]}, {"axis": 1})
    ones = np.ones((1, 3000), np.float32)
    ones[0, 0] = 2**24
    results = exactly(model, [{"x": x} for x in (ones, ones[:, :1], ones[:, :0], ones[:0])])
    assert results[0].outputs[0][0, -2] == 2**24 + 2998
