"""Keras and TensorFlow files. A stand-in records how the converter is called."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from driver import EXAMPLE, EXAMPLE_DATA, error_of, tune

STAND_IN = f"""
import json, shutil, sys
json.dump(sys.argv[1:], open("arguments.json", "w"))
shutil.copy({str(EXAMPLE)!r}, sys.argv[-1])
"""


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def graph_node(name, op, *inputs):
    return field(1, field(1, name) + field(2, op) + b"".join(field(3, i) for i in inputs))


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
