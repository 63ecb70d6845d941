"""Tuning and compiling through a server, when nothing goes wrong."""

import os
import signal
import subprocess
from pathlib import Path

from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    dense_model,
    error_of,
    sources,
    tune,
    tune_json,
)
from raw_api import HARDWARE, Api
from service import ENDLESS, WORKER


def test_the_main_job(service):
    server = service.serve()
    workers = [service.work(), service.work()]
    result = service.tune(EXAMPLE, 40).ends()
    assert (result["trials"], result["total_trials"], result["threads"]) == (40, 40, 1)
    assert min(result["untuned_ms"], result["tuned_ms"]) > 0
    service.assert_holds_each_once(40)
    listed = service.workers()
    assert [entry["target"] for entry in listed] == [tune_json("doctor")["target"]] * 2
    assert all(entry["jobs"] > 0 and entry["client"] is None for entry in listed)
    assert service.query("SELECT DISTINCT device FROM trials") == [(listed[0]["device"],)]
    assert service.metrics()["trials_added_total"] == len(service.trial_ids())

    # With the workers gone, the records say what to compile for.
    for worker in workers:
        worker.send(signal.SIGTERM)
        worker.ends()
    assert not service.workers()
    lookups = 'calls_total{code="OK",method="Lookup"}'
    before = service.metrics()[lookups]
    environment = os.environ | {"TUNE_SERVER": service.address}
    built = tune_json("compile", EXAMPLE, "--require-tuned", "-o", "m.so", env=environment)
    assert (built["target"], built["threads"]) == (result["target"], 1)
    assert service.metrics()[lookups] == before + 1
    assert "right" in tune("run", "m.so", "--inputs", EXAMPLE_DATA, "--check").stdout
    assert not Path("tune.db").exists()

    # The server's file is an ordinary database.
    remote = tune_json("db", "list", *service.flags)
    assert sum(item["trials"] for item in remote["workloads"]) == 40
    server.send(signal.SIGTERM)
    assert server.ends() == {"trials": len(service.trial_ids())}
    assert tune_json("db", "list", "--db", "team.db") == remote


def test_two_clients_share_one_worker(service):
    service.serve()
    worker = service.work()
    endless = service.tune(EXAMPLE, ENDLESS)
    service.await_trials(10)
    assert service.tune(dense_model(), 20).ends()["trials"] == 20
    service.await_trials()
    endless.send(signal.SIGINT)
    assert "the same command resumes" in endless.ends(130)["error"]["message"]
    assert worker.log().count("working for") == 1
    tasks = [tune_json("tasks", model, *service.flags) for model in (EXAMPLE, "model.onnx")]
    service.assert_holds_each_once(sum(w["trials"] for t in tasks for w in t["workloads"]))


def test_two_clients_tune_one_model_at_once(service):
    service.serve()
    service.work()
    service.work()
    model = dense_model()
    for client in [service.tune(model, 20, "--seed", seed) for seed in (1, 2)]:
        assert client.ends()["total_trials"] >= 20
    assert service.query("SELECT count(DISTINCT anchor), max(outcome != 'ok') FROM trials") == [
        (1, 0)
    ]
    assert sources(model, "--require-tuned", *service.flags) == {"tuned"}


def test_the_client_compiles_for_the_workers_and_never_pools_unlike_ones(service):
    service.serve()
    api = Api(service.address)
    here = tune_json("doctor")["target"]
    kin = {
        "x86_64": ["cpu:znver2", "cpu:znver3"],
        "aarch64": ["cpu:neoverse-n1", "cpu:neoverse-v1"],
    }
    other = next(name for name in kin[os.uname().machine] if name != here)
    stranger = api.worker(HARDWARE | {"target": other, "processor": other, "threads": 48})
    model = dense_model()
    built = tune_json("compile", model, "-o", "m.so", *service.flags)
    assert (built["target"], built["threads"]) == (other, 48)

    service.work()
    assert not stranger.ask(ready={}).HasField("job")
    message = error_of(model, *service.flags, status=2)
    assert f"--target {other} --threads 48" in message
    assert f"--target {here} --threads 1" in message

    client = service.tune(model, 10, "--target", here)
    while client.popen.poll() is None:
        assert not stranger.ask(ready={}).HasField("job")
    assert client.ends()["target"] == here


def test_without_a_worker_the_client_says_so_and_gives_up(service):
    service.serve()
    result = tune(dense_model(), *service.flags, "--wait", "2s", status=6)
    assert "no worker for cpu is connected" in result.stderr
    assert "waiting up to 2 s" in result.stderr
    assert f"tune-worker --server {service.address}" in result.stderr


def test_a_client_may_start_before_its_worker(service):
    service.serve()
    client = service.tune(dense_model(), 5).says("no worker for cpu")
    service.work()
    assert client.ends()["trials"] == 5


def test_misses_are_remembered_until_they_are_tuned(service):
    service.serve()
    assert "--target" in error_of("compile", EXAMPLE, "-o", "m.so", *service.flags, status=6)
    service.work()
    often, once = dense_model(4, path="it's; often.onnx"), dense_model(64, path="once.onnx")
    assert sources(once, *service.flags) == {"fallback"}
    for _ in range(2):
        message = error_of(
            "compile", often, "-o", "m.so", "--require-tuned", *service.flags, status=4
        )
    assert f"--threads 1 --server {service.address}" in message

    def missing():
        listed = tune_json("db", "list", "--missing", *service.flags)["workloads"]
        return [(item["model"], item["builds"]) for item in listed]

    assert missing() == [(often, 2), (once, 1)]
    service.tune(often, 1).ends()
    assert missing() == [(once, 1)]


def test_an_unreachable_server_is_an_error_even_beside_a_local_database(service):
    model = dense_model()
    tune(model, "--trials", 1)
    for command in (["compile", model, "-o", "m.so"], [model], ["workers"], ["db", "list"]):
        message = error_of(*command, *service.flags, "--wait", "200ms", status=6)
        assert f"cannot reach server {service.address}" in message
    assert not Path("m.so").exists()
    service.start(WORKER, *service.flags, "--wait", "200ms").says("cannot reach").ends(6)


def test_the_worker_links_no_compiler():
    libraries = subprocess.check_output(["ldd", WORKER], text=True).lower()
    symbols = subprocess.check_output(["nm", "--demangle", WORKER], text=True)
    assert "libgrpc" in libraries
    assert "tunesmith::CpuBench" in symbols
    assert not any(name in libraries for name in ("llvm", "nvrtc", "onnx"))
    assert not any(name in symbols for name in ("llvm::", "nvrtc", "ScheduleSpace"))
