import os
import pty
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    TUNE,
    assert_right,
    children_of,
    dense_model,
    error_of,
    is_running,
    make_model,
    node,
    random,
    run,
    save_model,
    sources,
    tune,
    tune_json,
    wait_until,
)


def stored_ids():
    with closing(sqlite3.connect("file:tune.db?mode=rw", uri=True, timeout=60)) as database:
        return {row[0] for row in database.execute("SELECT id FROM trials")}


def test_the_main_job():
    assert "to tune them" in error_of(
        "compile", EXAMPLE, "--require-tuned", "-o", "out/m.so", status=4
    )
    assert not os.listdir()

    result = tune_json(EXAMPLE, "--trials", 40)
    assert (result["trials"], result["total_trials"]) == (40, 40)
    assert result["untuned_ms"] > 0
    assert result["tuned_ms"] > 0

    before = Path("tune.db").read_bytes()
    assert sources(EXAMPLE, "--require-tuned") == {"tuned"}
    assert Path("tune.db").read_bytes() == before
    assert "right" in tune("run", "m.so", "--inputs", EXAMPLE_DATA, "--check").stdout

    bench = tune_json("bench", "m.so", "--profile")
    assert 0 < bench["median_ms"] <= bench["p99_ms"]
    tasks = tune_json("tasks", EXAMPLE)["workloads"]
    assert {kernel["key"] for kernel in bench["kernels"]} == {task["key"] for task in tasks}
    assert sum(task["trials"] for task in tasks) == 40
    assert sum(task["share"] for task in tasks) == pytest.approx(1)


def test_compile_says_what_to_run_about_its_misses():
    model = dense_model(rows="batch", path="my model.onnx")
    flags = ["--dim", "batch=4", "--threads", 1]
    command = tune("compile", model, "-o", "m.so", *flags).stdout.split("run: tune ")[1].strip()
    subprocess.run(f"{TUNE} {command} --trials 1", shell=True, check=True)
    assert sources(model, "--require-tuned", *flags) == {"tuned"}

    message = error_of("compile", model, "-o", "m.so", "--require-tuned", *flags[:3], 3, status=4)
    assert "tuned for 1 thread, not 3" in message
    assert sources(model, "--dim", "batch=5", "--threads", 1) <= {"nearest", "fallback"}


def test_a_twin_with_other_weights_and_names_hits_every_record():
    x = random(8, 32)
    for seed in (0, 1):
        w, scale, t = random(32, 20, seed=seed), random(1, seed=seed), f"t{seed}"
        nodes = [node("MatMul", "x w", t, name=t), node("Relu", t, "u"), node("Mul", "u s")]
        model = make_model(nodes, {"x": x} | ({"w": w} if seed else {}), {"w": w, "s": scale})
        model.ir_version = 3 if seed else 7
        onnx.save(model, "model.onnx")
        if seed == 0:
            tune("model.onnx", "--trials", 8)
        assert sources("model.onnx", "--require-tuned") == {"tuned"}
        assert_right(run("m.so", [x])[0], (x @ w).clip(0) * scale)


def test_a_named_target_takes_its_threads_from_the_records():
    model = dense_model()
    named = ["compile", model, "-o", "m.so", "--target", tune_json("doctor")["target"]]
    assert tune_json(*named)["threads"] == 1
    tune(model, "--threads", 3, "--trials", 1)
    assert tune_json(*named, "--require-tuned")["threads"] == 3
    tune(model, "--threads", 2, "--trials", 1)
    assert "--threads 2 or --threads 3" in error_of(*named, status=2)


def test_threads_default_to_the_usable_cores():
    one_core = {min(os.sched_getaffinity(0))}
    result = tune_json("tasks", EXAMPLE, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert result["threads"] == 1


def test_flags_beat_the_environment():
    environment = os.environ | {"TUNE_DB": "from env.db", "TUNE_SERVER": "127.0.0.1:7070"}
    tune(dense_model(), "--trials", 1, "--db", "file:x?mode=memory", env=environment)
    assert sorted(os.listdir()) == ["file:x?mode=memory", "model.onnx"]


def test_a_time_limit_ends_the_search_with_every_workload_tuned():
    assert "time limit" in tune(EXAMPLE, "--time", "1ms", "--trials", 10**9).stdout
    assert sources(EXAMPLE, "--require-tuned") == {"tuned"}


def start_tuning(trials):
    command = [TUNE, EXAMPLE, "--trials", str(trials), "--no-early-stop"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: len(stored_ids()) >= 15)
    (child,) = children_of(process.pid)
    return process, child


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_keeps_its_trials_and_resumes(sent, status):
    process, child = start_tuning(10**6)
    seen = stored_ids()
    process.send_signal(sent)
    process.communicate()
    assert process.returncode == status
    wait_until(lambda: not is_running(child))

    stored = sum(task["trials"] for task in tune_json("tasks", EXAMPLE)["workloads"])
    result = tune_json(EXAMPLE, "--trials", stored + 5, "--no-early-stop")
    assert (result["trials"], result["total_trials"]) == (5, stored + 5)
    assert seen <= stored_ids()


def test_a_child_killed_from_outside_blames_no_schedule():
    process, child = start_tuning(80)
    os.kill(child, signal.SIGKILL)
    output, _ = process.communicate()
    assert process.returncode == 0
    assert "80 trials measured," in output


def test_a_terminal_gets_a_bar_and_a_pipe_does_not():
    ours, theirs = pty.openpty()
    command = [TUNE, EXAMPLE, "--trials", "30"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert process.wait() == 0
    assert b"/30 trials" in shown
    assert b"left\r\x1b[K" in shown
    assert "\x1b" not in tune(EXAMPLE, "--trials", 40).stderr


def test_dump_ir_writes_every_stage():
    tune("compile", dense_model(), "-o", "m.so", "--dump-ir", "ir")
    assert "tanh" in Path("ir/graph-0-import.txt").read_text()
    assert "total = sum over" in Path("ir/kernel-000.workload.txt").read_text()
    assert "fma(" in Path("ir/kernel-000.loops.txt").read_text()
    assert "fmuladd" in Path("ir/kernel-000.ll").read_text()


def sketches_of(*flags):
    folder = Path(f"ir{len(flags)}")
    tune("compile", "model.onnx", "--require-tuned", "-o", "m.so", "--dump-ir", folder, *flags)
    return {path.read_text().split("/")[0] for path in folder.glob("*.loops.txt")}


def test_a_model_can_be_tuned_and_built_without_winograd():
    image, w = random(1, 64, 36, 36), random(64, 64, 3, 3)
    save_model([node("Conv", "x w")], {"x": image}, {"w": w})
    tune("model.onnx", "--trials", 1)
    assert "winograd" in sketches_of()
    (transformed,) = run("m.so", [image])
    assert "--no-winograd" in tune("compile", "model.onnx", "-o", "m.so", "--no-winograd").stdout

    tune("model.onnx", "--trials", 4, "--no-winograd")
    assert "winograd" not in sketches_of("--no-winograd")
    assert_right(transformed, run("m.so", [image])[0])


def test_a_model_that_fails_on_made_up_inputs_asks_for_real_ones():
    model = save_model([node("Reshape", "x k", allowzero=1)], {"x": [4], "k": np.int64([4])})
    for command in (["bench"], ["--trials", 1]):
        assert "--inputs" in error_of(*command, model)


def test_a_profile_gives_each_kernel_its_bound():
    kernels = tune_json("bench", EXAMPLE, "--profile")["kernels"]
    assert any(kernel["key"].startswith("conv(") for kernel in kernels)
    assert all(kernel["bound_ms"] > 0 for kernel in kernels)
