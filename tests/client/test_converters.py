"""Keras and TensorFlow files. A stand-in records how the converter is called."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from driver import EXAMPLE, EXAMPLE_DATA, error_of, node, save_model, tune, tune_json

STAND_IN = f"""
import json, os, shutil, sys
json.dump(dict(os.environ), open("environment.json", "w"))
json.dump(sys.argv[1:], open("arguments.json", "w"))
shutil.copy({str(EXAMPLE)!r}, sys.argv[-1])
"""


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def graph_node(name, op, *inputs, **attributes):
    """An attribute is a small number, or a list of types."""
    content = field(1, name) + field(2, op) + b"".join(field(3, i) for i in inputs)
    for key, value in attributes.items():
        held = (
            bytes([3 << 3, value]) if isinstance(value, int) else field(1, field(6, bytes(value)))
        )
        content += field(5, field(1, key.encode()) + field(2, held))
    return field(1, content)


GRAPH_DEF = (
    graph_node(b"in put", b"Placeholder")
    + graph_node(b"unused", b"Const")
    + graph_node(b"a", b"Split", b"in put")
    + graph_node(b"b", b"Relu", b"a:1")
)
FILES = {
    "my model/saved_model.pb": (b"\x08\x01", "my model", ["--saved-model=my model"]),
    "frozen é.pb": (GRAPH_DEF, "frozen é.pb", ["--inputs=in put:0", "--outputs=b:0"]),
    "a'$(b).keras": (b"PK\x03\x04", "a'$(b).keras", ["a'$(b).keras"]),
    "old.h5": (b"\x89HDF\r\n", "old.h5", ["old.h5"]),
}


def with_python(program):
    Path("bin").mkdir(exist_ok=True)
    Path("bin/python3").write_text(f"#!{sys.executable}\n{program}")
    Path("bin/python3").chmod(0o755)
    return os.environ | {"PATH": str(Path("bin").resolve())}


@pytest.fixture(params=FILES)
def model(request, in_empty_folder):
    content, name, words = FILES[request.param]
    Path(request.param).parent.mkdir(exist_ok=True)
    Path(request.param).write_bytes(content)
    return name, words


def test_the_converter_gets_each_name_as_one_word(model):
    name, words = model
    tune("run", name, "--inputs", EXAMPLE_DATA, "--check", env=with_python(STAND_IN))
    arguments = json.loads(Path("arguments.json").read_text())
    assert set(words) <= set(arguments)
    assert not Path(arguments[-1]).exists()


@pytest.mark.parametrize("program", ["import a_converter_that_is_missing", None])
def test_without_a_converter_the_message_has_the_command(model, program):
    name, words = model
    message = error_of(name, env=with_python(program) if program else {"PATH": ""})
    assert "pip install" in message
    assert set(words) <= set(shlex.split(message.splitlines()[-1]))
    assert not Path("tune.db").exists()


def test_a_failed_conversion_shows_its_cause(model):
    message = error_of("tasks", model[0], env=with_python("raise ValueError('no such layer')"))
    assert "failed: ValueError: no such layer" in message


def test_the_converter_gets_no_secret(model):
    secrets = dict.fromkeys(["TUNE_TOKEN", "HF_TOKEN", "TF_TOKEN_host", "PYTHON_KEY"], "secret")
    needed = {"HOME": "/home/someone", "PYTHONPATH": "/opt/a:/opt/b", "KERAS_BACKEND": "jax"}
    tune("tasks", model[0], env=with_python(STAND_IN) | secrets | needed)
    environment = json.loads(Path("environment.json").read_text())
    assert "secret" not in environment.values()
    assert needed.items() <= environment.items()


# Stands for both converters, as a package that a real Python imports.
PACKAGE = f"""
import shutil, sys
from unittest.mock import MagicMock as Sequential
saving = Sequential()
shutil.copy({str(EXAMPLE)!r}, sys.argv[-1])
"""


@pytest.mark.parametrize("before", ["", ":", ".:"])
def test_the_converter_imports_nothing_from_the_current_folder(model, before):
    for folder, program in ("installed", PACKAGE), (".", "open('imported', 'w')"):
        Path(folder, "tf2onnx").mkdir(parents=True)
        for name in "keras.py", "tf2onnx/__init__.py", "tf2onnx/convert.py", "sitecustomize.py":
            is_used = folder == "." or name != "sitecustomize.py"
            Path(folder, name).write_text(program if is_used else "")
    Path("bin").mkdir()
    Path("bin/python3").symlink_to(sys.executable)
    paths = {
        "PATH": Path("bin").absolute(),
        "PYTHONPATH": f"{before}{Path('installed').absolute()}",
    }
    tune("tasks", model[0], env=paths)
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        ([graph_node(b"t", b"TopKV2", b"x", b"k")], "t:0,t:1"),
        ([graph_node(b"s", b"Split", b"k", b"x", num_split=3)], "s:0,s:1,s:2"),
        ([graph_node(b"i", b"IdentityN", b"x", b"k", T=[1, 3])], "i:0,i:1"),
        ([graph_node(b"n", b"FusedBatchNormV3", b"x")], "n:0"),
        (
            [graph_node(b"u", b"Unpack", b"x", num=3), graph_node(b"y", b"Add", b"u", b"u:2")],
            "y:0,u:1",
        ),
        (
            [
                graph_node(b"s", b"Shape", b"x"),
                graph_node(b"u", b"Unpack", b"s", num=3),
                graph_node(b"y", b"Neg", b"u:1"),
            ],
            "y:0",
        ),
        (
            [
                graph_node(b"while/s", b"Switch", b"x", b"k"),
                graph_node(b"while/t", b"TopKV2", b"while/s:1", b"k"),
                graph_node(b"y", b"Exit", b"while/t"),
            ],
            "y:0",
        ),
    ],
)
def test_a_graph_def_keeps_every_output(nodes, outputs):
    sources = graph_node(b"x", b"Placeholder") + graph_node(b"k", b"Const")
    Path("frozen.pb").write_bytes(sources + b"".join(nodes))
    tune("tasks", "frozen.pb", env=with_python(STAND_IN))
    assert f"--outputs={outputs}" in json.loads(Path("arguments.json").read_text())


@pytest.mark.parametrize("flags", [["batch=3"], ["unk__6=3", "unk__7=3"], ["unk__6=3", "batch=3"]])
def test_the_open_first_dimension_of_a_converted_model_is_its_batch(model, flags):
    inputs = {"a": ["unk__6", 4], "b": ["unk__7", 4], "c": [1, 4]}
    save_model([node("Sum", "a b c")], inputs, path="converted.onnx")
    environment = with_python("import shutil, sys; shutil.copy('converted.onnx', sys.argv[-1])")
    tasks = tune_json("tasks", model[0], *(f"--dim={flag}" for flag in flags), env=environment)
    assert tasks["workloads"][0]["key"].startswith("add(f32[3,4], f32[3,4])")
