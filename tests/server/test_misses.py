"""tune --missing, once and as a watcher."""

import json
import os
import random as chance
import secrets
import shutil
import signal
from pathlib import Path

import numpy as np
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    OTHER_TARGET,
    TUNE,
    children_of,
    dense_model,
    error_of,
    is_running,
    node,
    random,
    save_data,
    save_model,
    sources,
    tune,
    tune_json,
    wait_until,
)
from raw_api import Api
from service import ENDLESS


def three_models():
    """Each with its data, away from the folder where the tuning happens."""
    Path("models").mkdir()
    x, w = random(16, 64), random(64, 48)
    dense = dense_model(path="models/dense.onnx")
    nodes = [node("MatMul", "x w", "t"), node("Softmax", "t")]
    open_rows = save_model(nodes, {"x": ["n", 64]}, {"w": w}, path="models/open.onnx")
    powers = np.exp(x @ w - (x @ w).max(axis=1, keepdims=True))
    return {
        EXAMPLE: EXAMPLE_DATA,
        dense: save_data([x], [np.tanh(x @ w)], "models/dense"),
        open_rows: save_data([x], [powers / powers.sum(axis=1, keepdims=True)], "models/open"),
    }


def assert_all_are_tuned_and_right(models, service):
    for model, data in models.items():
        tune("compile", model, "-o", "m.so", "--require-tuned", *service.flags)
        tune("run", "m.so", "--inputs", data, "--check")


def misses(*flags):
    return tune_json("db", "list", "--missing", *flags)["workloads"]


def watch(service, trials, *flags):
    budget = ["--trials", trials, "--no-early-stop"]
    command = [TUNE, "--missing", "--watch", "--json", *service.flags, *budget, *flags]
    return service.start(*command).says("watching")


def add_misses(service, workloads, target, **fields):
    keys = [{"workload": workload, "target": target, "threads": 1} for workload in workloads]
    listed = [{"key": key, **fields} for key in keys]
    Api(service.address).call("AddMisses", build_id=secrets.token_hex(16), misses=listed)


def dense_key(rows):
    return f"matmul(f32[{rows},64], const f32[64,48]) -> f32[{rows},48]"


def test_what_builds_lacked_is_tuned_with_no_model(service):
    service.serve()
    service.work()
    models = three_models()
    for model in models:
        assert "tuned" not in sources(model, *service.flags)
    lacked = {miss["key"] for miss in misses(*service.flags)}
    Path("empty").mkdir()
    result = tune_json("--missing", "--trials", 60, "--no-early-stop", *service.flags, cwd="empty")
    assert (result["trials"], result["failed"], result["left"]) == (60, [], 0)
    assert {item["key"] for item in result["workloads"]} == lacked
    assert misses(*service.flags) == []
    assert_all_are_tuned_and_right(models, service)
    assert tune_json("--missing", *service.flags)["trials"] == 0


def test_an_open_workload_misses_only_the_sizes_that_it_lacks(service):
    service.serve()
    service.work()
    model = dense_model("n")
    sources(model, "--dim", "n=4", *service.flags)
    tune("--missing", "--trials", 0, *service.flags)
    sources(model, "--dim", "n=4,9", *service.flags)
    assert ["[9,64]" in miss["key"] for miss in misses(*service.flags)] == [True]


def test_more_builds_get_more_trials_and_other_hardware_is_left(service, level):
    server = service.serve()
    add_misses(service, [dense_key(32), dense_key(33)], level)
    for _ in range(40):
        add_misses(service, [dense_key(32)], level)
    add_misses(service, [dense_key(32)], OTHER_TARGET)
    assert "no worker" in error_of("--missing", *service.flags, "--wait", "1s", status=6)
    server.kill()
    assert tune_json("--missing", "--db", "team.db", "--target", "cuda")["workloads"] == []
    result = tune_json("--missing", "--db", "team.db", "--trials", 30, "--no-early-stop")
    trials = {item["key"]: item["trials"] for item in result["workloads"]}
    assert trials[dense_key(32)] > 2 * trials[dense_key(33)]
    assert result["left"] == 1
    assert [miss["target"] for miss in misses("--db", "team.db")] == [OTHER_TARGET]


def test_a_miss_that_cannot_be_tuned_keeps_its_cause_and_is_tried_only_when_asked(service, level):
    service.serve()
    service.work("--target", level)
    add_misses(service, ["<nonsense>", dense_key(1 << 40), dense_key(4)], level)
    for target in ("cpu", "cpu:z80"):
        add_misses(service, [dense_key(4)], target)
    result = tune_json("--missing", "--trials", 1, *service.flags)
    assert [item["key"] for item in result["workloads"]] == [dense_key(4)]
    listed = misses(*service.flags)
    assert {miss["state"] for miss in listed} == {"failed"}
    assert sorted(m["cause"] for m in listed) == sorted(f["cause"] for f in result["failed"])
    assert len(listed) == 4 and any("unknown target" in miss["cause"] for miss in listed)
    assert tune_json("--missing", *service.flags)["failed"] == []
    assert len(tune_json("--missing", "--retry", *service.flags)["failed"]) == 4


def test_a_miss_is_kept_if_the_tuner_is_broken_or_had_no_time(service, level):
    server = service.serve()
    add_misses(service, map(dense_key, (4, 5)), level)
    server.kill()
    flags = ["--missing", "--db", "team.db", "--json"]
    alone = shutil.copy(TUNE, "tune-with-no-worker")
    assert "tune-worker" in service.start(f"./{alone}", *flags).ends(6)["error"]["message"]
    assert tune_json(*flags[:-1], "--time", "0.001s")["left"] == 2
    assert [miss["state"] for miss in misses("--db", "team.db")] == ["begun"] * 2


def test_the_miss_on_which_workers_fail_is_told_from_the_others(service):
    service.serve()
    worker = Api(service.address).worker()
    add_misses(service, map(dense_key, (4, 5, 6)), "cpu:x86-64-v3")
    tuning = service.start(TUNE, "--missing", "--trials", 0, "--json", *service.flags)
    while tuning.popen.poll() is None:
        offer = worker.ask(ready={})
        if not offer.HasField("job"):
            continue
        timed = {"outcome": "OUTCOME_OK", "seconds": 1e-3, "ratio": 1}
        if offer.job.kernel.buffers[0].elements == 5 * 48:
            worker.send(failure=b"out of memory")
        else:
            worker.send(result={"id": offer.job.id, "kernel": timed})
    worker.drop()
    result = tuning.ends()
    assert {item["key"] for item in result["workloads"]} == {dense_key(4), dense_key(6)}
    (miss,) = misses(*service.flags)
    assert miss["key"] == dense_key(5) and "out of memory" in miss["cause"]


def test_a_watcher_closes_the_loop_whatever_is_killed(service):
    server, worker = service.serve(), service.work()
    models = three_models()
    for model in models:
        sources(model, *service.flags)
    watcher = watch(service, 90, "--wait", "1s")

    service.await_trials(5)
    worker.kill()
    watcher.says("no worker with")
    assert "begun" in {miss["state"] for miss in misses(*service.flags)}
    worker = service.work()
    service.await_trials(5)
    server.kill()
    watcher.says("cannot reach server")
    service.serve()
    service.await_trials(5)
    (deputy,) = children_of(watcher.pid)
    watcher.kill()
    wait_until(lambda: not is_running(deputy))
    watcher = watch(service, 90)
    service.await_trials(5)
    os.kill(children_of(watcher.pid)[0], signal.SIGKILL)

    service.await_rows("SELECT * FROM misses", 0)
    assert len(service.query("SELECT DISTINCT key, schedule FROM trials")) >= 90
    assert_all_are_tuned_and_right(models, service)
    assert sources(dense_model(9), *service.flags) != {"tuned"}
    watcher.says("1 workload tuned")
    assert sources(dense_model(9), *service.flags) == {"tuned"}
    watcher.send(signal.SIGTERM)
    assert watcher.ends()["failed"] == []


def test_a_watcher_waits_while_somebody_tunes(service):
    service.serve()
    worker = Api(service.address).worker()
    person = Api(service.address).client()
    add_misses(service, [dense_key(4)], "cpu:x86-64-v3")
    watch(service, ENDLESS)
    wait_until(lambda: service.total("jobs_queued") > 0)
    assert not worker.ask(ready={}).HasField("job")
    person.drop()
    assert worker.ask_until("job", ready={}).HasField("kernel")
    worker.drop()


def test_a_watcher_tunes_again_what_a_release_has_outdated(service):
    for rows in (8, 16):
        tune(dense_model(rows), "--trials", 1, "--time", "1s", "--threads", 1, "--db", "now.db")
    rows = list(map(json.loads, tune("db", "export", "--db", "now.db").stdout.splitlines()))
    for row in (row for row in rows if "[16," in row["workload"]):
        for field in ("schedule", "anchor"):
            sketch, _, rest = row[field].partition("/")
            version, _, decisions = rest.partition(" ")
            row[field] = f"{sketch}/{int(version) - 1} {decisions}"
    tune("db", "import", "-", "--db", "team.db", input="\n".join(map(json.dumps, rows)))
    shutil.copy("team.db", "before.db")
    assert sources("model.onnx", "--threads", 1, "--db", "before.db") == {"nearest"}
    service.serve()
    service.work()
    watcher = watch(service, 4).says("1 workload tuned")
    assert sources("model.onnx", *service.flags) == {"tuned"}
    watcher.send(signal.SIGTERM)
    assert ["[16," in item["key"] for item in watcher.ends()["workloads"]] == [True]


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def test_ten_thousand_bad_misses_stop_neither_server_nor_watcher(service, level):
    server = service.serve()
    service.work("--target", level)
    watcher = watch(service, 2)
    draw = chance.Random(1)
    kinds = [
        lambda n: dense_key((1 << 33) + n),
        lambda n: dense_key(-n),
        lambda n: dense_key(n + 1)[: draw.randrange(1, 30)] + f"{n}",
        lambda n: dense_key(n + 1).replace("64,48", "65,48"),
        lambda n: f"relu(f32[{n + 1},8]:strides[{1 << 61},1]) -> f32[{n + 1},8]",
        lambda n: f"relu(f32[{n + 1}]) " + "relu(%0) " * 1000 + f"-> f32[{n + 1}]",
        lambda n: f"relu(f32[{'(' * draw.randrange(30_000)}{n}])",
        lambda n: "".join(chr(draw.randrange(160, 0x3000)) for _ in range(50)),
        lambda n: f"{n}" + "x" * draw.choice([100, 60_000, 100_000]),
        lambda n: f"conv(f32[1,{n},8,8], const f32[8,8,3,3]; strides=0,0) -> f32[1,8,8,8]",
    ]
    for first in range(0, 10_000, 250):
        workloads = [kinds[n % len(kinds)](n) for n in range(first, first + 250)]
        add_misses(service, workloads, level, flops=1e300, weight_bytes=1 << 62)
    service.await_rows("SELECT 1 FROM misses WHERE state != 'failed'", 0)
    assert service.query("SELECT cause FROM misses WHERE cause LIKE '%compiler%'") == []
    assert service.query("SELECT cause FROM misses WHERE cause LIKE '%internal%'") == []
    assert service.get("/")[0] == 200

    add_misses(service, [dense_key(4)], level, flops=1e300, weight_bytes=1 << 62)
    watcher.says("1 workload tuned")
    assert max(peak_mib(server), peak_mib(watcher)) < 400
