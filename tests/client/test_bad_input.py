"""Bad input gets one clear message and the right status, and damages nothing."""

import os
import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    assert_right,
    error_of,
    make_model,
    node,
    random,
    run,
    save_data,
    save_model,
    tune,
)

MODEL_COMMANDS = [
    [],
    ["tasks"],
    ["compile", "-o", "m.so"],
    ["bench"],
    ["run", "--inputs", EXAMPLE_DATA],
]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (EXAMPLE.read_bytes()[:50_000], "truncated"),
        (b"Hello, world\n", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"PK\x03\x04", "export it"),
        ((EXAMPLE_DATA / "output_0.pb").read_bytes(), "not an ONNX model"),
    ],
    ids=["empty", "truncated", "text", "lfs", "zip", "tensor"],
)
def test_a_file_that_is_no_model(content, words):
    Path("bad.onnx").write_bytes(content)
    for command in MODEL_COMMANDS:
        message = error_of(*command, "bad.onnx")
        assert words in message
        assert "bad.onnx" in message
    assert os.listdir() == ["bad.onnx"]


def test_a_path_that_is_no_file():
    assert "No such file" in error_of("missing.onnx")
    assert "folder" in error_of("tasks", ".")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (
            [
                node("Add", "x b", "a", name="loop"),
                node("Relu", "a", "b", name="loop2"),
                node("Relu", "b"),
            ],
            ["cycle", "loop"],
        ),
        ([node("Add", "x ghost", name="adder")], ["adder", "ghost"]),
        ([node("Relu", "x", "z")], ['output "y"']),
        ([node("Relu", "x"), node("Tanh", "x")], ["already exists"]),
        ([node("Add", "x w", name="clash")], ["clash", "[2, 3]", "[4, 5]"]),
        ([node("MatMul", "x w", name="clash")], ["clash", "[2, 3]", "[4, 5]"]),
        ([node("Relu", "x", surprise=1)], ["surprise"]),
        ([node("Transpose", "x", perm=[0, 0])], ["permutation"]),
        ([node("Softmax", "x", axis=2)], ["axis 2"]),
        ([node("Concat", "x x", axis="one")], ["wrong type"]),
        ([node("Add", "x")], ["input 1 is missing"]),
        ([node("Expand", "x huge")], ["limit"]),
    ],
)
def test_a_malformed_graph(nodes, words):
    model = save_model(nodes, {"x": [2, 3]}, {"w": random(4, 5), "huge": [2**40, 2**40, 2, 3]})
    message = error_of(model)
    assert all(word in message for word in words), message
    assert not Path("tune.db").exists()


def test_all_unsupported_operators_are_listed_at_once():
    nodes = [
        node("Foo", "x", "a"),
        node("Foo", "a", "b"),
        node("Relu", "b", "c", domain="com.acme"),
        node("Bar", "c"),
    ]
    message = error_of(save_model(nodes, {"x": ["open"]}))
    assert all(word in message for word in ["Foo (2 nodes)", "Bar (1 node)", "com.acme.Relu"])


def test_external_data_is_read_beside_the_model_and_only_there():
    x, a, b = random(2, 40), random(40, 40), random(40, 40, seed=1)
    model = make_model(
        [node("MatMul", "x a", "t"), node("MatMul", "t b")], {"x": x}, {"a": a, "b": b}
    )
    Path("there").mkdir()
    onnx.save(model, "there/model.onnx", save_as_external_data=True, location="weights.bin")
    assert_right(run("there/model.onnx", [x])[0], x @ a @ b)

    Path("outside.bin").write_bytes(Path("there/weights.bin").read_bytes())
    os.truncate("there/weights.bin", 7000)
    message = error_of("tasks", "there/model.onnx")
    assert all(word in message for word in ['"b"', "weights.bin", "6400", "7000"])

    Path("there/link.bin").symlink_to("../outside.bin")
    for location in ["../outside.bin", str(Path("outside.bin").resolve()), "link.bin"]:
        model.graph.initializer[0].external_data[0].value = location
        Path("there/model.onnx").write_bytes(model.SerializeToString())
        assert "not in the model's folder" in error_of("tasks", "there/model.onnx")


def test_wrong_input_files():
    x = random(2, 3)
    model = save_model([node("Relu", "x")], {"x": x})
    tune("compile", model, "-o", "m.so")
    for subject in (model, "m.so"):
        assert "1 input" in error_of("run", subject, "--inputs", save_data([]))
        assert "2 input files" in error_of("run", subject, "--inputs", save_data([x, x]))
        assert "int32" in error_of("run", subject, "--inputs", save_data([x.astype(np.int32)]))
        assert "[6]" in error_of("run", subject, "--inputs", save_data([x.ravel()]))
        assert "nothing to compare" in error_of(
            "run", subject, "--inputs", save_data([x]), "--check"
        )
        assert "nowhere" in error_of("run", subject, "--inputs", "nowhere")
    os.truncate("data/input_0.npy", 140)
    assert "input_0.npy" in error_of("run", model, "--inputs", "data")
    Path("data/input_0.npy").rename("data/input_0.pb")
    assert "input_0.pb" in error_of("run", model, "--inputs", "data")


def test_arrays_are_read_as_numpy_saves_them():
    x = random(2, 3, 4)
    model = save_model([node("Identity", "x")], {"x": x})
    for variant in (np.asfortranarray(x), x.astype(">f4"), x.astype(np.float64)):
        assert_right(run(model, [variant])[0], x)


def test_a_wrong_result_has_its_own_status_and_keeps_the_evidence():
    x = random(2, 3)
    model = save_model([node("Identity", "x")], {"x": x})
    data = save_data([x], [x + 1])
    assert '"y"' in error_of("run", model, "--inputs", data, "--outputs", data, "--check", status=5)
    assert sorted(os.listdir(data)) == ["input_0.npy", "output_0.npy"]


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.mark.parametrize("kind", ["text", "foreign", "newer", "cut"])
def test_a_database_that_is_not_ours_is_left_untouched(kind):
    model = save_model([node("Relu", "x")], {"x": [4]})
    if kind == "text":
        Path("x.db").write_text("my notes")
    elif kind == "foreign":
        execute("x.db", "PRAGMA journal_mode = WAL; CREATE TABLE trials (name)")
    else:
        tune(model, "--db", "x.db", "--trials", 1)
        execute("x.db", "PRAGMA user_version = 999") if kind == "newer" else os.truncate(
            "x.db", 5000
        )
    before = Path("x.db").read_bytes()
    for command in MODEL_COMMANDS[:4]:
        message = error_of(*command, model, "--db", "x.db")
        assert "x.db" in message
        assert ("newer" in message) == (kind == "newer")
    assert Path("x.db").read_bytes() == before
    assert sorted(os.listdir()) == ["model.onnx", "x.db"]


def test_reading_a_named_database_that_is_missing_is_refused():
    assert "typo.db" in error_of("tasks", EXAMPLE, "--db", "typo.db")
    assert "typo.db" in error_of("tasks", EXAMPLE, env=os.environ | {"TUNE_DB": "typo.db"})
    tune("tasks", EXAMPLE)
    assert not os.listdir()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [EXAMPLE, "--trials", "-1"],
        [EXAMPLE, "--trials", "many"],
        [EXAMPLE, "--time", "soon"],
        [EXAMPLE, "--threads", "0"],
        [EXAMPLE, "--target", "cpu:pentium9"],
        [EXAMPLE, "--db", "x.db", "--server", "127.0.0.1:7070"],
        [EXAMPLE, "--unheard-of"],
        ["complie", EXAMPLE],
        ["compile", EXAMPLE],
        ["compile", EXAMPLE, "-o", "m.h"],
        ["compile", EXAMPLE, "-o", "m.so", "--name", "a;b"],
        ["run", EXAMPLE],
    ],
)
def test_usage_errors(arguments):
    assert error_of(*arguments, status=2)
    assert not os.listdir()


def test_compile_never_overwrites_its_model():
    model = save_model([node("Relu", "x")], {"x": [4]})
    assert "overwrite" in error_of("compile", model, "-o", model, status=2)


def test_a_failed_write_leaves_the_old_library():
    tune("compile", EXAMPLE, "-o", "out/m.so")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "cannot write" in error_of(
        "compile", EXAMPLE, "-o", "out/m.so", "--name", "new", preexec_fn=limit_file_size
    )
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_library_that_is_cut_short_or_not_ours():
    tune("compile", EXAMPLE, "-o", "m.so")
    os.truncate("m.so", 60_000)
    assert "truncated" in error_of("bench", "m.so")
    assert "not a library that" in error_of("bench", "/bin/sh")
