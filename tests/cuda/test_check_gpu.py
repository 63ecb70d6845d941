"""check-gpu's three runs, at small sizes on the stand-in."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import ROOT, TUNE, tune
from onnx.reference import ReferenceEvaluator

sys.path.append(str(ROOT / "scripts"))
from gpu_check.cases import SMALL  # noqa: E402

PROGRAMS = Path(TUNE).parent
LAYER = "dense_16x32x24_float16"


@pytest.fixture(autouse=True)
def on_the_stand_in(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(PROGRAMS.parent / "stand-in"))


def check_gpu(run, folder, *flags, status=0, programs=PROGRAMS):
    """Returns the log."""
    shared = "--small", "--only", LAYER, "--programs", programs
    command = sys.executable, ROOT / "scripts/check-gpu", run, folder, *shared, *flags
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return Path(folder, f"{run}.log").read_text()


def count_trials(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM trials WHERE outcome = 'ok'").fetchone()[0]


def test_the_first_run_checks_results_and_keeps_its_trials():
    log = check_gpu("right", "out")
    for step in (LAYER, "GpuSessionTest.ReplaysAGraphOnNewInputs", "sampled schedules"):
        assert f"ok      {step}\n" in log
    assert "right (relative error" in log
    assert sorted(os.listdir("out")) == ["right.db", "right.log"]
    assert count_trials("out/right.db") >= 4


def test_the_third_run_times_what_the_second_has_tuned():
    log = check_gpu("tune", "second")
    assert "working for" in log and "locally" not in log and "Estimates" in log
    assert sorted(os.listdir("second")) == ["tune.db", "tune.log", "winners.db"]
    if not (PROGRAMS / "gpu-kernels").exists():
        pytest.skip("gpu-kernels is built only with the headers of cuBLAS and cuDNN")
    log = check_gpu("compare", "third", "--db", "second/winners.db", "--no-peers")
    assert f"| {LAYER} | tuned |" in log


def test_a_run_goes_on_after_failures_and_lists_them(monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_FAULTS", "1")
    log = check_gpu("right", "out", status=1)
    for step in ("doctor", LAYER, f"schedules of {LAYER}"):
        assert f"\nFAILED {step}: status" in log
    assert "illegal memory access" in log


def test_tuning_is_local_if_no_worker_starts():
    Path("bin").mkdir()
    Path("bin/tune").symlink_to(TUNE)
    Path("bin/tune-worker").symlink_to("/bin/false")
    log = check_gpu("tune", "out", status=1, programs="bin")
    assert "FAILED server and worker" in log
    assert f"ok      {LAYER}, locally" in log
    assert count_trials("out/tune.db") >= 6


def test_a_step_that_never_ends_is_stopped_at_the_deadline():
    Path("bin").mkdir()
    Path("bin/tune").write_text("#!/bin/sh\nexec sleep infinity\n")
    Path("bin/tune").chmod(0o755)
    log = check_gpu("compare", "out", "--minutes", "0.02", status=1, programs="bin")
    assert "FAILED doctor" in log
    assert f"FAILED {LAYER}: there was no time left" in log


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_a_generated_model_is_valid_and_means_what_onnx_says(case):
    case.save(Path.cwd())
    onnx.checker.check_model("model.onnx", full_check=True)
    (y,) = ReferenceEvaluator("model.onnx").run(None, {"x": np.load("input_0.npy")})
    assert 0.1 < y.std() < 2
    np.save("output_0.npy", y)
    assert "right" in tune("run", "model.onnx", "--inputs", ".", "--check").stdout
