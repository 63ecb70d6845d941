"""Makes models and runs `tune` on them, in the current folder."""

import json
import os
import platform
import shutil
import sqlite3
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).parents[1]
TUNE = os.environ.get("TUNE", str(ROOT / "build/bin/tune"))
EXAMPLE = ROOT / "examples/small_cnn/model.onnx"
EXAMPLE_DATA = ROOT / "examples/small_cnn/test_data_set_0"
OTHER, OTHER_TARGET = (
    ("aarch64", "cpu:neoverse-n1")
    if platform.machine() == "x86_64"
    else ("x86_64", "cpu:x86-64-v3")
)


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout


def tune(*arguments, status=0, **options):
    command = [TUNE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == status, result.stderr
    return result


def tune_json(*arguments, **options):
    return json.loads(tune(*arguments, "--json", **options).stdout)


def error_of(*arguments, status=3, **options):
    error = tune_json(*arguments, status=status, **options)["error"]
    assert error["status"] == status
    return error["message"]


def sources(model, *flags):
    return {
        item["source"] for item in tune_json("compile", model, "-o", "m.so", *flags)["workloads"]
    }


def keys_of(*models):
    """Fails unless each key gives its workload back."""
    return output_of(Path(TUNE).with_name("check-keys"), *models).decode().splitlines()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while True:
        with suppress(sqlite3.OperationalError):
            if result := condition():
                return result
        assert time.monotonic() < deadline
        time.sleep(0.02)


def children_of(pid):
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True)
    return list(map(int, listing.stdout.split()))


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def node(kind, inputs, outputs="y", **attributes):
    """Names may be given as one string, with spaces between them."""
    inputs, outputs = (v.split() if isinstance(v, str) else v for v in (inputs, outputs))
    return helper.make_node(kind, inputs, outputs, **attributes)


def make_model(nodes, inputs, weights=None, outputs="y", opset=13):
    """Each input is an array, or the shape of a float32 tensor."""

    def declare(name, like):
        if isinstance(like, list):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, like)
        kind = helper.np_dtype_to_tensor_dtype(like.dtype)
        return helper.make_tensor_value_info(name, kind, like.shape)

    names = outputs.split() if isinstance(outputs, str) else outputs
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, like) for name, like in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in names],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def save_model(*arguments, path="model.onnx", **options):
    onnx.save(make_model(*arguments, **options), path)
    return path


def dense_model(rows=16, **options):
    nodes = [node("Gemm", "x w", "t"), node("Tanh", "t")]
    return save_model(nodes, {"x": [rows, 64]}, {"w": random(64, 48)}, **options)


def save_data(inputs, outputs=(), folder="data"):
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir()
    for stem, arrays in (("input", inputs), ("output", outputs)):
        for index, array in enumerate(arrays):
            np.save(f"{folder}/{stem}_{index}.npy", array)
    return folder


def run(model, inputs, *flags):
    count = len(
        tune_json("run", model, "--inputs", save_data(inputs), "--outputs", "out", *flags)[
            "outputs"
        ]
    )
    return [numpy_helper.to_array(onnx.load_tensor(f"out/output_{i}.pb")) for i in range(count)]


def assert_right(actual, expected):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4 * scale + 1e-7)
