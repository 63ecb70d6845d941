import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from driver import (
    EXAMPLE,
    OTHER_TARGET,
    ROOT,
    assert_right,
    dense_model,
    node,
    random,
    save_model,
    tune,
)

import tunesmith

pytestmark = pytest.mark.usefixtures("programs_on_path")


def session_of(*arguments, name=None, threads=None, **options):
    tunesmith.compile(save_model(*arguments, **options), "m.so", name=name, threads=threads)
    return tunesmith.InferenceSession("m.so")


def adder(amount, **options):
    return session_of([node("Add", "x k")], {"x": [2, 3]}, {"k": np.float32(amount)}, **options)


def failure_of(function, *arguments, **options):
    with pytest.raises(tunesmith.Error) as caught:
        function(*arguments, **options)
    return caught.value


def test_the_main_job_agrees_with_onnx_runtime():
    model = dense_model(rows="batch", path="compile")
    flags = {"dims": {"batch": 5}, "threads": 1, "db": Path("-my.db")}
    miss = failure_of(tunesmith.compile, model, "m.so", require_tuned=True, dims={"batch": 5})
    assert (miss.status, pickle.loads(pickle.dumps(miss)).status) == (4, 4)
    assert "to tune them" in str(miss)

    tuned = tunesmith.tune(model, trials=4, time=600, seed=1, early_stop=False, **flags)
    assert tuned["trials"] == 4
    assert tuned.keys() == tunesmith.TuneResult.__required_keys__
    built = tunesmith.compile(model, Path("out/m.so"), require_tuned=True, name="net", **flags)
    assert [workload["source"] for workload in built["workloads"]] == ["tuned"]
    assert built.keys() == tunesmith.CompileResult.__required_keys__

    ours, theirs = tunesmith.InferenceSession(built["library"]), onnxruntime.InferenceSession(model)
    assert ours.get_inputs() == [tunesmith.NodeArg("x", theirs.get_inputs()[0].type, [5, 64])]
    assert ours.get_outputs() == [tunesmith.NodeArg("y", theirs.get_outputs()[0].type, [5, 48])]
    feed = {"x": random(5, 64)}
    assert_right(ours.run(None, feed)[0], theirs.run(None, feed)[0])


def test_names_and_shapes_reach_the_program_as_they_are():
    names = ["--json", "a=b c"]
    model = save_model([node("Add", names)], {names[0]: [None, None], names[1]: []})
    tunesmith.compile(model, "m.so", shapes={names[0]: (1, 2), names[1]: ()}, winograd=False)
    (y,) = tunesmith.InferenceSession("m.so").run(["y"], {names[0]: [[1, 2]], names[1]: 10})
    assert y.tolist() == [[11, 12]]


def test_a_misspelt_option_or_a_missing_program_is_named():
    with pytest.raises(TypeError, match="thread'"):
        tunesmith.tune(EXAMPLE, thread=1)
    assert failure_of(tunesmith.tune, EXAMPLE, program="./absent").status == 6
    assert "status 1, and gave no result" in str(
        failure_of(tunesmith.tune, EXAMPLE, program="false")
    )


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int64, np.float16, ml_dtypes.bfloat16, np.float64]
)
def test_each_type_goes_in_and_comes_out(dtype):
    x = np.array([[1, 0, 1], [1, 1, 0]]).astype(dtype)
    (y,) = session_of([node("Transpose", "x")], {"x": x}).run(None, {"x": x})
    assert y.dtype == x.dtype
    assert y.tolist() == x.T.tolist()


@pytest.mark.parametrize(
    "name", ["int4", "uint2", "float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
)
def test_narrow_types_are_those_of_ml_dtypes(name):
    x = np.float32([1, 2, -1 if name == "int4" else 1]).astype(getattr(ml_dtypes, name))
    nodes = [node("Cast", "x", "wide", to=1), node("CastLike", "wide x")]
    wide, y = session_of(nodes, {"x": x}, outputs="wide y", opset=25).run(None, {"x": x})
    assert wide.tolist() == x.astype(np.float32).tolist()
    assert (y.dtype, y.tobytes()) == (x.dtype, x.tobytes())


def test_outputs_come_as_asked_for_with_sizes_from_the_data_and_are_the_callers():
    nodes = [node("NonZero", "x", "where"), node("Neg", "x")]
    session = session_of(nodes, {"x": [3]}, outputs="where y")
    assert session.get_outputs()[0] == tunesmith.NodeArg("where", "tensor(int64)", [1, None])
    y, where = session.run(["y", "where"], {"x": [1, 0, 2]})
    assert session.run([], {"x": [0, 0, 0]})[0].shape == (1, 0)
    del session
    assert (y.tolist(), where.tolist()) == ([-1, 0, -2], [[0, 2]])


def test_an_array_may_lie_in_memory_in_any_way():
    session, x = adder(1), random(2, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    for spelling in (np.asfortranarray(x), x.repeat(2, 1)[:, ::2], x.astype(">f4"), unaligned):
        assert_right(session.run(None, {"x": spelling})[0], x + 1)


def test_a_bad_call_is_named_and_leaves_the_session_usable():
    session, x = adder(1), random(2, 3)
    for outputs, feed, words in [
        (None, {}, "input 'x' is missing"),
        (None, {"x": x, "z": x}, "no input 'z': it has ['x']"),
        (["z"], {"x": x}, "no output 'z'"),
        (None, {"x": x.astype(float)}, "has type float64, expected float32"),
        (None, {"x": x.T}, "has shape [3, 2], expected [2, 3]"),
        (None, {"x": "text"}, "no array of float32"),
    ]:
        assert words in str(failure_of(session.run, outputs, feed))
    assert_right(session.run(None, {"x": x})[0], x + 1)
    for threads in (-1, 2**32 + 1):
        assert "threads" in str(failure_of(tunesmith.InferenceSession, "m.so", threads=threads))


def test_a_file_that_is_no_library_for_this_machine_is_refused():
    tunesmith.compile(EXAMPLE, "other.so", target=OTHER_TARGET)
    Path("cut.so").write_bytes(Path("other.so").read_bytes()[:60_000])
    for path, words in [
        ("other.so", "cannot run"),
        ("cut.so", "truncated"),
        (__file__, "not an ONNX model"),
        ("/bin/sh", "not a library that"),
        ("absent.so", "No such file"),
    ]:
        assert words in str(failure_of(tunesmith.InferenceSession, path))


def test_a_library_that_is_compiled_again_is_loaded_again_and_then_let_go():
    sessions = [adder(1), adder(2), adder(3, name="other")]
    x = np.zeros((2, 3), np.float32)
    assert [session.run(None, {"x": x})[0].max() for session in sessions] == [1, 2, 3]
    assert os.path.abspath("m.so") in Path("/proc/self/maps").read_text()
    del sessions
    gc.collect()
    assert os.path.abspath("m.so") not in Path("/proc/self/maps").read_text()


def test_a_session_serves_many_threads_and_a_forked_child():
    session = session_of([node("MatMul", "x x")], {"x": [200, 200]}, threads=2)

    def is_right(number):
        (y,) = session.run(None, {"x": np.full((200, 200), number, np.float32)})
        return (y == 200 * number**2).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(100)))
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(7 * is_right(3)))
    child.start()
    child.join()
    assert child.exitcode == 7


def test_pip_installs_a_typed_package_that_needs_only_numpy_and_a_library():
    offline = ["--no-index", "--no-build-isolation", "--no-deps"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", "site"]
    subprocess.run([*pip, ROOT / "python"], check=True)
    version = tune("--version").stdout.split()[1]
    assert sorted(os.listdir("site")) == ["tunesmith", f"tunesmith-{version}.dist-info"]
    assert Path("site/tunesmith/py.typed").exists()

    adder(5)
    os.symlink(Path(np.__file__).parent, "site/numpy")
    program = """if True:
        import tunesmith
        print(tunesmith.InferenceSession("m.so").run(None, {"x": [[1] * 3] * 2})[0].sum())"""
    alone = [sys.executable, "-S", "-c", program]
    assert subprocess.check_output(alone, env={"PYTHONPATH": "site"}) == b"36.0\n"
