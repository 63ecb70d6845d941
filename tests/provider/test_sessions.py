"""The provider as an application sees it: its library, its options, its cache and its failures."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from driver import ROOT, TUNE, assert_right, node, output_of, random, tune, tune_json
from sessions import LIBRARY, NAME, inverse, model_of, needs_provider, run_checked, save, start

import tunesmith

pytestmark = needs_provider

X = {"x": random(64, 64)}
W = random(64, 64, seed=1) / 64


def dense(weights=W, rows=64):
    return model_of(
        [node("MatMul", "x w", "t"), node("Tanh", "t")], {"x": [rows, 64]}, {"w": weights}
    )


def divided(weights=W):
    nodes = [node("MatMul", "x w", "t"), node("Add", "t eye", "a"), inverse("a", "y")]
    return model_of(nodes, X, {"w": weights, "eye": 4 * np.eye(64, dtype=np.float32)})


def libraries_of(model, capfd, settings=None, **options):
    """The content of each library that a session loads."""
    settings = settings or ort.SessionOptions()
    settings.log_severity_level = 1
    capfd.readouterr()
    start(model, settings, **options)
    paths = re.findall(r'Tunesmith runs .*? in "(.*?)"', capfd.readouterr().err)
    return [Path(path).read_bytes() for path in paths]


def compiled(model, *flags):
    tune("compile", model, "-o", "out/model.so", *flags)
    return Path("out/model.so").read_bytes()


def test_the_library_exports_two_functions_and_brings_no_protobuf_or_onnx_runtime():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
    assert symbols == [b"CreateEpFactories", b"ReleaseEpFactory"]
    assert not re.search(rb"lib(protobuf|onnx|LLVM|grpc)", output_of("ldd", LIBRARY))


def test_the_package_finds_the_library_or_says_that_it_was_not_built(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(TUNE))
    assert tunesmith.provider_library() == str(LIBRARY)
    Path("bin").mkdir()
    Path("bin/tune").touch(0o700)
    monkeypatch.setenv("PATH", os.path.abspath("bin"))
    with pytest.raises(tunesmith.Error, match="built without the provider"):
        tunesmith.provider_library()


def test_the_manuals_programs_work(programs_on_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    shutil.copy(ROOT / "examples/small_cnn/model.onnx", "model.onnx")
    page = (ROOT / "docs/onnx-runtime.md").read_text()
    blocks = dict(re.findall(r"^```(python|c)\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    output_of(
        sys.executable, "-B", "-c", blocks["python"] + f"assert {NAME!r} in session.get_providers()"
    )

    Path("manual.h").write_text(blocks["c"])
    cache = (LIBRARY.parents[1] / "CMakeCache.txt").read_text()
    headers = re.search(r"^ONNXRUNTIME_HEADERS:\w+=(.*)", cache, re.MULTILINE)[1]
    runtime = next(Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*"))
    Path("libonnxruntime.so.1").symlink_to(runtime)
    source = Path(__file__).with_name("application.c")
    output_of("cc", source, "-I.", f"-I{headers}", runtime, f"-Wl,-rpath,{Path.cwd()}", "-o", "app")
    model = save(model_of([node("Mul", "x x")], {"x": [3]}))
    assert output_of("./app", LIBRARY, model) == b"1 4 9\n"


@pytest.mark.parametrize("external", [False, True])
def test_a_whole_model_gets_the_library_of_its_file_with_its_records(external, capfd):
    # ONNX Runtime would turn this into a Gemm between two Reshapes.
    nodes = [node("MatMul", "x w", "t"), node("Add", "t b", "u"), node("Tanh", "u")]
    model = model_of(nodes, {"x": [2, 8, 64]}, {"w": W, "b": random(64)})
    path = save(model, save_as_external_data=external)
    assert libraries_of(path, capfd) == [compiled(path)]
    tune(path, "--trials", "2", "--db", "own.db", "--threads", "1")
    tuned = compiled(path, "--db", "own.db", "--threads", "1", "--require-tuned")
    assert libraries_of(path, capfd, db="own.db", threads="1") == [tuned]


def test_options_and_overridden_dimensions_reach_the_compiler(capfd):
    path = save(dense(rows="rows"))
    settings = ort.SessionOptions()
    settings.add_free_dimension_override_by_name("rows", 5)
    assert libraries_of(path, capfd, settings) == [compiled(path, "--dim", "rows=5")]
    options = {"dim.rows": "2..4", "precision": "bfloat16", "winograd": "0"}
    flags = ["--dim", "rows=2..4", "--precision", "bfloat16", "--no-winograd"]
    assert libraries_of(path, capfd, **options) == [compiled(path, *flags)]


def test_weights_that_the_session_replaces_are_not_taken_from_the_file():
    path = save(dense(), save_as_external_data=True)
    other = ort.OrtValue.ortvalue_from_numpy(-W)
    settings = ort.SessionOptions()
    settings.add_external_initializers(["w"], [other])
    assert_right(start(path, settings).run(None, X)[0], np.tanh(X["x"] @ -W))


def test_a_weight_that_the_session_shares_is_left_to_onnx_runtime(capfd):
    other = ort.OrtValue.ortvalue_from_numpy(-W)
    settings = ort.SessionOptions()
    settings.add_initializer("w", other)
    assert_right(start(save(dense()), settings).run(None, X)[0], np.tanh(X["x"] @ -W))
    assert 'data of its own for weight "w"' in capfd.readouterr().err


def test_the_saved_script_tunes_exactly_the_parts():
    start(divided(), save_parts="saved parts", threads="1")
    output_of("sh", "saved parts/tune.sh", "--trials", "2")
    workloads = tune_json("tasks", "saved parts/part-1/model.onnx", "--threads", "1")["workloads"]
    assert {workload["source"] for workload in workloads} == {"tuned"}


def test_a_second_start_runs_no_program_and_other_weights_get_their_own_library():
    def children():
        return os.times().children_user + os.times().children_system

    for model in (divided(), save(dense())):
        assert run_checked(model, X)["part"] == 1
        before = children()
        assert run_checked(model, X)["part"] == 1
        assert children() == before
    assert run_checked(divided(2 * W), X)["part"] == 1
    assert run_checked(save(dense(2 * W)), X)["part"] == 1


def test_runs_at_once_each_get_their_own_outputs():
    session = start(dense(rows="rows"))
    inputs = [random(rows, 64) for rows in range(200)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs))
    for x, y in zip(inputs, outputs, strict=True):
        assert_right(y, np.tanh(x @ W))


def test_a_run_that_fails_names_the_node_and_leaves_the_session_usable():
    nodes = [node("Gather", "w at", name="look_up")]
    session = start(model_of(nodes, {"at": np.array([0])}, {"w": W}))
    with pytest.raises(Exception, match=r'INVALID_ARGUMENT.*Gather node "look_up"'):
        session.run(None, {"at": np.array([64])})
    assert_right(session.run(None, {"at": np.array([63])})[0], W[63:])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"thread": "2"}, 'has no option "thread"'),
        ({"threads": "many"}, "--threads"),
        ({"precision": "float8"}, "--precision"),
        ({"target": "cpu:abacus"}, "abacus"),
        ({"winograd": "no"}, "must be 0 or 1"),
        ({"db": "absent.db"}, "no such file"),
        ({"server": "127.0.0.1:notaport"}, "needs HOST:PORT"),
        ({"wait": "abc"}, "--wait"),
        ({"dim.absent": "1"}, "names no dimension"),
    ],
)
def test_a_mistake_in_an_option_fails_the_session(options, message):
    with pytest.raises(Exception, match=message):
        start(dense(), **options)


def test_onnx_runtime_runs_a_part_that_does_not_compile_and_the_log_says_why(capfd):
    Path("tune.db").write_text("This is no database, though it is long enough to be one. " * 10)
    assert "part" not in run_checked(dense(), X)
    assert re.search(r"did not compile: .*tune\.db", capfd.readouterr().err)


def test_a_library_without_its_program_leaves_the_model_to_onnx_runtime():
    Path("lib").mkdir()
    script = f"""
import numpy, onnxruntime as ort
ort.register_execution_provider_library({NAME!r}, {os.path.abspath(shutil.copy(LIBRARY, "lib"))!r})
session = ort.InferenceSession({save(dense())!r}, providers=[{NAME!r}])
assert session.run(None, {{"x": numpy.zeros((64, 64), "f")}})[0].shape == (64, 64)
del session
ort.unregister_execution_provider_library({NAME!r})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(r"ONNX Runtime runs the whole model: .*bin/tune", result.stderr)
