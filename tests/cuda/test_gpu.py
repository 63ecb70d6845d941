"""The commands with a CUDA target, on the stand-in for the driver."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from decoders import decoder
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    ROOT,
    TUNE,
    assert_right,
    dense_model,
    error_of,
    node,
    output_of,
    random,
    run,
    save_data,
    save_model,
    sources,
    tune,
    tune_json,
)
from raw_api import Api
from service import WORKER

STAND_IN = Path(TUNE).parents[1] / "stand-in"
CUDA = ("--target", "cuda")


@pytest.fixture(autouse=True)
def on_the_stand_in(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))


def hide(monkeypatch, library):
    """An empty file stops the loader's search, so an installed library is not found either."""
    Path("hiding").mkdir(exist_ok=True)
    Path("hiding", library).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path('hiding').resolve()}:{STAND_IN}")


def use_a_poor_nvrtc(monkeypatch):
    """It takes NVRTC's name, so it has to need the real one by its path."""
    nvrtc = distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib/libnvrtc.so.13")
    output_of("cc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,{nvrtc}", "-o", "real.so")
    link = ("-Wl,--no-as-needed", "real.so", "-o", "libnvrtc.so.13")
    output_of("cc", "-shared", "-fPIC", Path(__file__).with_name("poor_nvrtc.c"), *link)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path.cwd()}:{nvrtc.parent}:{STAND_IN}")


def trials(columns):
    with closing(sqlite3.connect("tune.db")) as database:
        return set(database.execute(f"SELECT {columns} FROM trials"))


def test_tuning_on_the_local_gpu():
    result = tune_json(dense_model(), "--trials", 8, "--no-early-stop", *CUDA)
    assert (result["trials"], result["target"], result["threads"]) == (8, "cuda:sm_90", 1)
    assert trials("device, outcome") == {("stand-in 0, not a GPU", "ok")}
    assert sources("model.onnx", "--target", "cuda:sm_90", "--require-tuned") == {"tuned"}
    assert tune_json("bench", "m.so", "--profile")["kernels"][0]["calls"] == 1
    for other in ("cpu", "cuda:sm_80"):
        flags = ("--target", other, "--require-tuned")
        assert "cuda:sm_90" in error_of("compile", "model.onnx", "-o", "m.so", *flags, status=4)
    assert tune_json("doctor", *CUDA)["target"] == "cuda:sm_90"
    tune("report", "model.onnx", "-o", "report.html", *CUDA)
    assert "the best that these kernels reached" in Path("report.html").read_text()


def test_tuning_through_a_server_then_compiling_without_a_gpu(service, monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "90,80")
    service.serve()
    service.work()
    worker = service.work(*CUDA, "--device", 1)
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "")
    result = service.tune(EXAMPLE, 14, *CUDA).ends()
    assert (result["trials"], result["target"]) == (14, "cuda:sm_80")
    service.assert_holds_each_once(14)
    assert service.query("SELECT DISTINCT device FROM trials") == [("stand-in 1, not a GPU",)]

    worker.send(signal.SIGTERM)
    worker.ends()
    built = tune_json("compile", EXAMPLE, "--require-tuned", "-o", "m.so", *CUDA, *service.flags)
    assert built["target"] == "cuda:sm_80"
    for device in ("80", "86", "90"):
        monkeypatch.setenv("CUDA_STAND_IN_DEVICES", device)
        assert "right" in tune("run", "m.so", "--inputs", EXAMPLE_DATA, "--check").stdout


def test_private_inputs_are_judged_on_the_clients_gpu_or_said_to_go_unused(service, monkeypatch):
    service.serve()
    service.work(*CUDA)
    # Only real inputs hold an index out of range, so the refusal shows that they were run.
    nodes = [node("Gather", "table i", "t"), node("Tanh", "t")]
    model = save_model(nodes, {"i": np.int64([0])}, {"table": random(4, 8)})
    command = (model, "--inputs", save_data([np.int64([9])]), "--trials", 1, *CUDA, *service.flags)
    assert "index" in error_of(*command)
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "")
    assert "--inputs go unused" in tune(*command).stderr


def test_a_gpu_job_reaches_neither_its_workers_token_nor_its_files(service, monkeypatch):
    # Not even beside the driver.
    shutil.copytree(STAND_IN, "driver")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("driver").resolve()))
    tune("credentials", "driver", "--host", "localhost")
    identity = ["--tls-cert", "driver/server.crt", "--tls-key", "driver/server.key"]
    service.serve("--tokens", "driver/tokens", *identity)
    access = ["--tls-ca", "driver/server.crt", "--token-file", "driver/worker.token"]
    worker = service.work(*CUDA, *access)
    api = Api(service.address, Path("driver/server.crt").read_bytes())
    api.metadata = [("authorization", f"Bearer {Path('driver/tune.token').read_text().strip()}")]
    (entry,) = api.call("ListWorkers")[0].workers
    client = api.client(entry.worker.hardware)

    source = ROOT / "tests/server/nosy_library.c"
    for secret in ("driver/worker.token", "team.db", f"/proc/{worker.pid}/environ"):
        files = [f'-DEXISTING="{Path(secret).resolve()}"', f'-DNEW="{Path("new").resolve()}"']
        output_of("cc", "-shared", "-fPIC", *files, source, "-o", "nosy.so")
        library = api.put_file(Path("nosy.so").read_bytes())
        job = {"threads": 1, "libraries": [library], "inputs": api.put_file(b"x")}
        (result,) = client.send(job={"model": job}).ask_until("results", collect={})
        assert result.model.cause.startswith(b"the model crashed: Aborted"), secret
    assert not Path("new").exists()


def test_without_landlock_a_gpu_worker_does_not_start_and_a_local_run_does(service):
    output_of("cc", Path(__file__).with_name("without_landlock.c"), "-lseccomp", "-o", "without")
    service.serve()
    service.start("./without", WORKER, *service.flags, *CUDA).says("Landlock").ends(6)
    service.start("./without", WORKER, *service.flags).says("working for")
    output_of("./without", TUNE, "doctor", *CUDA)


def test_a_fault_of_the_gpu_is_not_blamed_on_the_model(monkeypatch):
    x = random(16, 64)
    tune("compile", dense_model(), "-o", "m.so", *CUDA)
    monkeypatch.setenv("CUDA_STAND_IN_FAULTS", "1")
    save_data([x])
    for command in (("run", "m.so", "--inputs", "data"), ("bench", "m.so"), ("doctor", *CUDA)):
        message = error_of(*command, status=6)
        assert "illegal memory access" in message
        assert "made up" not in message
    program = """
import numpy, tunesmith
try:
    tunesmith.InferenceSession("m.so").run(None, {"x": numpy.load("data/input_0.npy")})
except tunesmith.Error as error:
    print(error.status)
"""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    assert output_of(sys.executable, "-B", "-c", program) == b"6\n"


def test_a_candidate_that_spills_is_never_measured(monkeypatch):
    use_a_poor_nvrtc(monkeypatch)
    tune(dense_model(), "--trials", 4, *CUDA)
    assert trials("schedule = anchor, outcome, cause") == {
        (1, "ok", ""),
        (0, "not-built", "it spills 8 bytes of registers"),
    }


def test_loops_and_irregular_operators_agree_with_the_cpu():
    nodes = [
        node("LSTM", "x w r", "all", hidden_size=6),
        node("Reshape", "all flat", "values"),
        node("Greater", "values zero", "positive"),
        node("Compress", "values positive", "kept"),
        node("TopK", "kept k", "y where"),
        node("CumSum", "kept axis", "sums"),
    ]
    weights = {
        "w": random(1, 24, 5),
        "r": random(1, 24, 6),
        "flat": [-1],
        "zero": np.float32(0),
        "k": [3],
        "axis": 0,
    }
    x = random(9, 2, 5)
    model = save_model(nodes, {"x": x}, weights, outputs="y where sums")
    for actual, expected in zip(run(model, [x], *CUDA), run(model, [x]), strict=True):
        assert_right(actual, expected)


def test_narrow_types_convert_as_on_the_cpu():
    kinds = {"e4m3fn": 17, "e5m2fnuz": 20, "int4": 22, "e2m1": 23, "e8m0": 24}
    nodes = [node("Cast", "x", name, to=code) for name, code in kinds.items()]
    nodes += [node("Cast", name, f"from_{name}", to=1) for name in kinds]
    x = np.append(random(500) ** 7, np.float32([np.inf, np.nan, -0.0]))
    model = save_model(nodes, {"x": x}, outputs=[each.output[0] for each in nodes], opset=24)
    for actual, expected in zip(run(model, [x], *CUDA), run(model, [x]), strict=True):
        assert actual.tobytes() == expected.tobytes()


def test_whatever_is_missing_is_named(monkeypatch):
    model = dense_model()
    compile_for = ("compile", model, "-o", "m.so", "--target")
    tune(*compile_for, "cuda:sm_90")

    monkeypatch.setenv("CUDA_STAND_IN_MEMORY", "1000")
    assert "out of memory" in error_of("bench", "m.so", status=6)
    assert "out of memory" in error_of(model, *CUDA, status=6)
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "80")
    for command in (("bench", "m.so"), (model, "--target", "cuda:sm_90")):
        assert "is sm_80, and cannot run code for cuda:sm_90" in error_of(*command, status=6)
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "70")
    assert "oldest that is supported is sm_75" in error_of(model, *CUDA, status=6)
    use_a_poor_nvrtc(monkeypatch)
    assert "cannot compile for sm_121" in error_of(*compile_for, "cuda:sm_121", status=6)

    commands = (("bench", "m.so"), (model, *CUDA), ("doctor", *CUDA), (*compile_for, "cuda"))
    monkeypatch.setenv("CUDA_STAND_IN_DEVICES", "")
    assert all("no GPU" in error_of(*command, status=6) for command in commands)
    hide(monkeypatch, "libcuda.so.1")
    assert all("no NVIDIA driver" in error_of(*command, status=6) for command in commands)

    os.remove("m.so")
    hide(monkeypatch, "libnvrtc.so.13")
    hide(monkeypatch, "libnvrtc.so.12")
    for variable in ("CUDA_HOME", "VIRTUAL_ENV", "PATH", "HOME", "PYTHONPATH"):
        monkeypatch.setenv(variable, "hiding")
    assert "cannot find NVRTC" in error_of(*compile_for, "cuda:sm_90", status=6)
    assert not Path("m.so").exists()


@pytest.mark.parametrize(
    ("variable", "value", "folder"),
    [
        ("CUDA_HOME", "toolkit", "toolkit/lib64"),
        ("PATH", "venv/bin", "venv/lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("PYTHONPATH", "site", "site/nvidia/cuda_nvrtc/lib"),
    ],
)
def test_nvrtc_and_its_builtins_are_found_off_the_loaders_path(
    monkeypatch, variable, value, folder
):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64")
    for name in (value, folder):
        Path(name).mkdir(parents=True, exist_ok=True)
    for library in toolkit.glob("libnvrtc*.so.*"):
        Path(folder, library.name).symlink_to(library)
        hide(monkeypatch, library.name)
    monkeypatch.setenv("CUDA_HOME", "hiding")
    monkeypatch.setenv(variable, str(Path(value).resolve()))
    tune("compile", dense_model(), "-o", "m.so", "--target", "cuda:sm_90")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ((*CUDA, "--device", "1"), 6, "no GPU number 1"),
        (("--target", "cuda:sm_80"), 2, "GPU 0 is cuda:sm_90"),
        (("--device", "0"), 2, "needs --target cuda"),
    ],
)
def test_a_worker_refuses_a_gpu_that_it_does_not_have(service, flags, status, message):
    result = subprocess.run([WORKER, *service.flags, *flags], capture_output=True, text=True)
    assert result.returncode == status
    assert message in result.stderr


def test_one_library_takes_every_open_size():
    nodes = [node("MatMul", "x w", "t"), node("Gemm", "t x", "u", transB=1), node("Softmax", "u")]
    w = random(8, 8) / 3
    model = save_model(nodes, {"x": ["length", 8]}, {"w": w})
    tune(model, "--trials", 1, "--dim", "length=2,5", *CUDA)
    tune("compile", model, "-o", "m.so", "--dim", "length=2,5", "--require-tuned", *CUDA)
    for x in (random(0, 8), random(1, 8), random(37, 8)):
        powers = np.exp(x @ w @ x.T)
        assert_right(run("m.so", [x])[0], powers / powers.sum(1, keepdims=True))


def test_a_session_keeps_its_cache_on_the_gpu(monkeypatch):
    tune("compile", decoder(), "-o", "m.so", "--keep-cache", *CUDA)
    program = """
import decoders, tunesmith
session = tunesmith.InferenceSession("m.so")
for batch in (2, 1):
    decoders.Conversation(session, batch).say(3, 1, 1, 1, 1, 20, 1)
    session.reset()
print("right")
"""
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'python'}:{ROOT / 'tests'}")
    assert output_of(sys.executable, "-B", "-c", program) == b"right\n"
