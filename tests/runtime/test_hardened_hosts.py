"""Folders that are mounted noexec, and control groups. Each test has a mount table of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from driver import ROOT, TUNE, children_of, dense_model, output_of, random, run, save_data
from service import WORKER

UNSHARE = ["unshare", "--map-root-user", "--mount"]

pytestmark = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="this user cannot have a mount table of their own",
)


def after(script):
    """The start of a command that runs in the same process as `script`."""
    return [*UNSHARE, "sh", "-ec", f'{script}\nexec "$@"', "sh"]


@pytest.fixture
def noexec():
    Path("noexec").mkdir()
    return after('mount -t tmpfs -o noexec none noexec; export TMPDIR="$PWD/noexec"')


def in_cgroup(membership, files):
    for name, text in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{text}\n")
    Path("membership").write_text(f"{membership}\n")
    return after("mount --bind groups /sys/fs/cgroup; mount --bind membership /proc/$$/cgroup")


@pytest.mark.parametrize(
    "command",
    [
        "run model.onnx --inputs data --check",
        "bench model.onnx",
        "doctor",
        "report model.onnx -o page.html",
        "model.onnx --trials 1",
    ],
)
def test_a_command_works_with_a_noexec_temporary_folder(noexec, command):
    x = random(16, 64)
    save_data([x], run(dense_model(), [x]))
    output_of(*noexec, TUNE, *command.split(), "--threads", 1)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_worker_times_a_model_with_a_noexec_temporary_folder(
    noexec, service, target, monkeypatch
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(TUNE).parents[1] / "stand-in"))
    service.serve()
    flags = ["--target", target]
    service.start(*noexec, WORKER, *service.flags, "--threads", 1, *flags).says("working for")
    assert service.tune(dense_model(), 1, *flags).ends()["tuned_ms"] > 0


def test_python_loads_each_library_once_from_a_noexec_folder(noexec, programs_on_path):
    program = """
import gc, numpy, tunesmith
from driver import node, save_model

def copies():
    gc.collect()
    return len({line.split()[4] for line in open("/proc/self/maps") if "memfd:model" in line})

sessions = []
for amount in (1, 2):
    model = save_model([node("Add", "x k")], {"x": [1]}, {"k": numpy.float32(amount)})
    tunesmith.compile(model, "noexec/m.so")
    sessions += [tunesmith.InferenceSession("noexec/m.so") for _ in range(2)]
print([int(session.run(None, {"x": [10]})[0][0]) for session in sessions], copies())
sessions.clear()
print(copies())
"""
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}"}
    printed = output_of(*noexec, sys.executable, "-B", "-c", program, env=environment)
    assert printed == b"[11, 11, 12, 12] 2\n0\n"


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("3:cpuset:/\n2:cpu,cpuacct:/a/b", quota("cpu", -1) | quota("cpu/a/b", 50_000), 1),
        ("2:cpuacct,cpu:/a/b", quota("cpu/a", 100_000) | quota("cpu/a/b", -1), 1),
        ("2:cpu:/docker/7070/a", quota("cpu", -1) | quota("cpu/a", 100_000), 1),
        ("3:cpuset:/a\n2:cpu:/b", quota("cpu/a", 100_000) | quota("cpu/b", 150_000), 2),
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/a", {"cpu.max": "200000 100000", "a/cpu.max": "max 100000"}, 2),
    ],
)
def test_the_threads_follow_the_tightest_quota_above_the_process(membership, files, cores):
    printed = output_of(*in_cgroup(membership, files), TUNE, "tasks", dense_model(), "--json")
    assert json.loads(printed)["threads"] == min(cores, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_job_may_have_three_quarters_of_the_groups_memory(service, name):
    service.serve()
    command = in_cgroup("0::/", {name: 1 << 30})
    worker = service.start(*command, WORKER, *service.flags).says("working for")
    (child,) = children_of(worker.pid)
    limit = int(re.search(r"Max data size +(\d+)", Path(f"/proc/{child}/limits").read_text())[1])
    mapped = int(Path(f"/proc/{child}/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    assert limit - mapped == pytest.approx(768 << 20, abs=16 << 20)
