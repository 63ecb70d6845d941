"""What `tune` makes of a model whose kernels each pass their check, and are wrong together."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    TUNE,
    assert_right,
    dense_model,
    node,
    random,
    run,
    save_data,
    save_model,
    sources,
    tune,
    tune_json,
)
from onnx import TensorProto

ROWS, DEPTH, COLUMNS = 24, 128, 32

# What follows the product `t`, and what that makes of it.
ENDINGS = {
    "nothing": ([node("Identity", "t")], lambda t: t),
    "argmax": ([node("ArgMax", "t", axis=1, keepdims=0)], lambda t: t.argmax(axis=1)),
    "float16": (
        [node("Cast", "t", "h", to=TensorProto.FLOAT16), node("Cast", "h", to=TensorProto.FLOAT)],
        lambda t: t.astype(np.float16),
    ),
    "noise": (
        [node("RandomNormalLike", "t", "n", scale=1e-9), node("Add", "t n")],
        lambda t: t,
    ),
}


def trials(*flags):
    return [row for row in tune_json("db", "export", *flags)["rows"] if row["kind"] == "trial"]


def barred(*flags):
    return [row for row in trials(*flags) if row["outcome"] == "wrong"]


def cancelling_product(partner, ending=ENDINGS["nothing"]):
    """Two huge terms cancel, and swallow whatever is added to one before they do.

    A sum in order loses nothing if they are neighbours. One in the lanes of vectors loses nothing
    if they share a lane, as they do 64 apart.
    """
    x, w = np.round(random(ROWS, DEPTH) * 4), np.round(random(COLUMNS, DEPTH) * 4)
    x[:, ::4] = 0
    x[:, 0], x[:, partner] = 2.0**40, -(2.0**40)
    w[:, 0] = w[:, partner] = 1
    nodes, finish = ending
    save_model([node("Gemm", "x w", "t", transB=1), *nodes], {"x": x}, {"w": w})
    return x, finish(x.astype(np.float64) @ w.T)


def make_lanes_win():
    """As if the schedule that sums in lanes, which any workload has, were by far the fastest."""
    tune(save_model([node("Relu", "x")], {"x": [4]}, path="relu.onnx"), "--trials", 1)
    (plain,) = trials()
    tune("model.onnx", "--trials", 1)
    anchor = next(row for row in trials() if row["workload"].startswith("matmul"))
    winner = {"id": "1" * 32, "schedule": plain["schedule"], "timing": "in-model", "ratio": 0.01}
    tune("db", "import", "-", input=json.dumps(anchor | winner))
    return plain["schedule"]


def assert_strict_build_gives(x, expected, *flags):
    assert sources("model.onnx", "--require-tuned", *flags) == {"tuned"}
    assert_right(run("m.so", [x])[0], expected)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_winner_that_makes_the_model_wrong_is_barred(ending):
    x, expected = cancelling_product(1, ENDINGS[ending])
    winner = make_lanes_win()
    result = tune("model.onnx", "--inputs", save_data([x]), "--trials", 1)
    assert "recorded as wrong" in result.stderr
    assert [(row["schedule"], row["timing"]) for row in barred()] == [(winner, "in-model")]
    assert_strict_build_gives(x, expected)


def test_a_fallback_that_makes_the_model_wrong_is_barred():
    x, expected = cancelling_product(64)
    tune("model.onnx", "--inputs", save_data([x]), "--trials", 1)
    (fault,) = barred()
    assert fault["schedule"] == fault["anchor"]
    assert_strict_build_gives(x, expected)


def test_a_barred_fallback_is_no_part_of_the_untuned_model():
    x, _ = cancelling_product(64)
    for _ in range(2):
        result = tune("model.onnx", "--inputs", save_data([x]), "--trials", 1)
        assert len(barred()) == 1
        assert "same outputs" in result.stdout


def test_a_schedule_that_other_data_has_barred_is_no_witness():
    x, _ = cancelling_product(64)
    model = onnx.load("model.onnx")
    w = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    w[:, 1] = 1
    other, _ = cancelling_product(1)
    save_model([node("Gemm", "x w", transB=1)], {"x": x}, {"w": w})
    for count, data in enumerate((x, other), 1):
        tune("model.onnx", "--inputs", save_data([data], folder=f"data{count}"), "--trials", 1)
        assert len(barred()) == count
        assert_strict_build_gives(data, data.astype(np.float64) @ w.T)


def test_a_kernel_that_is_sized_at_run_time_is_judged_too():
    x, expected = cancelling_product(64)
    model = onnx.load("model.onnx")
    weights = {"w": onnx.numpy_helper.to_array(model.graph.initializer[0])}
    inputs = {"x": x, "rows": np.ones(ROWS, bool)}
    nodes = [node("Compress", "x rows", "some", axis=0), node("Gemm", "some w", transB=1)]
    save_model(nodes, inputs, weights)
    tune("model.onnx", "--inputs", save_data(inputs.values()), "--trials", 1)
    assert len(barred()) == 1
    assert_right(run("model.onnx", inputs.values())[0], expected)


def test_real_data_that_workers_never_get_is_judged_all_the_same(service):
    service.serve()
    service.work()
    x, expected = cancelling_product(64)
    tune("model.onnx", "--inputs", save_data([x]), "--trials", 1, *service.flags)
    assert len(barred(*service.flags)) == 1
    assert_strict_build_gives(x, expected, *service.flags)


def test_a_client_with_no_worker_beside_it_says_that_its_inputs_go_unused(service):
    service.serve()
    service.work()
    alone = shutil.copy(TUNE, Path("tune").resolve())
    command = [alone, dense_model(), "--inputs", save_data([random(16, 64)]), "--trials", "1"]
    result = subprocess.run([*command, *service.flags], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "--inputs go unused: there is no tune-worker" in result.stderr
    assert "same outputs" in result.stdout


def test_filters_that_cancel_on_a_flat_image_give_zeros():
    image = np.full((1, 64, 36, 36), 1000, np.float32)
    w = np.round(random(64, 64, 3, 3) * 4)
    w[:, :, 1, 1] -= w.sum(axis=(2, 3))
    nodes = [node("Conv", "x w", "t"), node("Tanh", "t"), node("ArgMax", "y", "z", axis=1)]
    save_model(nodes, {"x": image}, {"w": w}, outputs="y z")
    result = tune("model.onnx", "--inputs", save_data([image]), "--trials", 4)
    assert "--no-winograd" not in result.stderr
    assert_strict_build_gives(image, np.zeros((1, 64, 34, 34)))


@pytest.mark.parametrize(
    ("ending", "magnifies"),
    [
        ([node("Mul", "t big", "u"), node("Sin", "u")], False),
        ([node("MatMul", "x v", "u"), node("Sub", "t u", "d"), node("Mul", "d big")], True),
        ([node("Mul", "t big", "u"), node("Floor", "u", "f"), node("Sin", "f")], False),
        ([node("RandomNormalLike", "t", "n"), node("Mul", "t n")], False),
    ],
    ids=["chaos", "cancellation", "rounding", "noise"],
)
def test_no_schedule_is_blamed_for_what_the_model_does_to_rounding(ending, magnifies):
    w = random(COLUMNS, DEPTH)
    weights = {"w": w, "v": w.T * np.float32(1 + 2**-20), "big": np.float32(1e5)}
    save_model([node("Gemm", "x w", "t", transB=1), *ending], {"x": [ROWS, DEPTH]}, weights)
    make_lanes_win()
    result = tune("model.onnx", "--trials", 1)
    assert ("magnifies rounding" in result.stderr) == magnifies
    assert barred() == []
