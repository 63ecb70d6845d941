"""The gRPC API, as any program sees it."""

import math
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from driver import error_of, random
from raw_api import KERNEL_JOB, KEY, SERVICE, TIMED, Api, Call, Refusal, grpc, trial
from service import WORKER

# isort: split
from grpc_health.v1 import health_pb2, health_pb2_grpc


@pytest.fixture
def server(service):
    return service.serve()


@pytest.fixture
def api(service, server):
    connected = Api(service.address)
    with connected.channel:
        yield connected
        assert server.popen.poll() in (None, 0, -9)


def health_of(api, name=""):
    request = health_pb2.HealthCheckRequest(service=name)
    response = health_pb2_grpc.HealthStub(api.channel).Check(request, timeout=120)
    return response.ServingStatus.Name(response.status)


def test_an_acknowledged_trial_survives_a_kill_and_is_stored_once(service, server, api):
    trials = [trial() for _ in range(50)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda one: api.call("AddTrials", trials=[one, one]), trials * 2))
    server.kill()
    service.serve()
    listed = Api(service.address).call("ListTrials", keys=[KEY])
    assert sorted(t.id for page in listed for t in page.trials) == sorted(t["id"] for t in trials)


def test_a_stopping_server_fails_its_health_check_and_delivers_the_running_job(server, api):
    assert health_of(api) == health_of(api, SERVICE) == "SERVING"
    client, worker = api.client(), api.worker()
    client.send(job={"id": 7, "kernel": KERNEL_JOB}).send(job={"id": 8, "kernel": KERNEL_JOB})
    assert worker.ask_until("job", ready={}).id == 7
    server.send(signal.SIGTERM)
    server.says("stopping")
    assert health_of(api) == health_of(api, SERVICE) == "NOT_SERVING"
    with pytest.raises(Refusal, match="UNAVAILABLE: it is stopping"):
        api.client()
    worker.send(result={"id": 7, "kernel": TIMED})
    assert [result.id for result in client.ask_until("results", collect={})] == [7]
    api.call("AddTrials", trials=[trial()])
    with pytest.raises(Refusal, match="UNAVAILABLE"):
        client.ask(collect={})
    assert server.ends() == {"trials": 1}


def test_oversized_requests_are_refused(service, api):
    with pytest.raises(Refusal, match="RESOURCE_EXHAUSTED.*16777216"):
        api.call("AddTrials", trials=[trial(device=bytes(17 << 20))])
    with pytest.raises(Refusal, match="RESOURCE_EXHAUSTED.*16777216"):
        api.client().ask(job={"kernel": KERNEL_JOB | {"reference": {"code": bytes(17 << 20)}}})
    with pytest.raises(Refusal, match="RESOURCE_EXHAUSTED.*10000 keys"):
        api.call("Lookup", keys=[KEY] * 10_001)
    with pytest.raises(Refusal, match="RESOURCE_EXHAUSTED.*does not fit"):
        Call(api, "PutFile").ask(header={"sha256": "0" * 64, "size": 1 << 60})
    client = api.client()
    for number in range(4097):
        client.send(job={"id": number, "kernel": KERNEL_JOB})
    with pytest.raises(Refusal, match="RESOURCE_EXHAUSTED.*4096 jobs"):
        client.receive()
    assert service.workers() == []


def test_bytes_that_are_no_message_are_refused_by_every_method(service, api):
    for method in api.methods:
        with pytest.raises(Refusal, match="INVALID_ARGUMENT.*malformed"):
            api.call(method, b"\xff" * 100)
    for session in (api.client(), api.worker()):
        with pytest.raises(Refusal, match="INVALID_ARGUMENT.*malformed"):
            session.send(b"\xff" * 100).receive()
    with socket.create_connection(("127.0.0.1", service.port)) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
    assert service.workers() == []


def test_a_bad_trial_is_refused_with_its_batch_and_its_field_is_named(service, api):
    for field, changes in [
        ("id", {"id": "1"}),
        ("workload", {"key": KEY | {"workload": ""}}),
        ("target", {"key": KEY | {"target": "cpu\x1b[2J"}}),
        ("threads", {"key": KEY | {"threads": 0}}),
        ("schedule", {"schedule": "'); DROP TABLE trials; --"}),
        ("outcome", {"measurement": {}}),
        ("outcome", {"measurement": {"outcome": 99}}),
        ("seconds", {"measurement": TIMED | {"seconds": math.nan}}),
        ("ratio", {"measurement": TIMED | {"ratio": -1}}),
    ]:
        with pytest.raises(Refusal, match=f"INVALID_ARGUMENT: {field}"):
            api.call("AddTrials", trials=[trial(), trial(**changes)])
    assert not service.trial_ids()


def test_a_bad_job_never_reaches_a_worker(api):
    for cause, job in [
        ("no kind", {}),
        ("threads", {"kernel": KERNEL_JOB | {"threads": 2}}),
        ("entry", {"kernel": KERNEL_JOB | {"reference": {"code": b"x", "entry": 1}}}),
        ("dtype", {"kernel": KERNEL_JOB | {"buffers": [{"dtype": "float7"}]}}),
        ("a library", {"model": {"threads": 1, "libraries": ["../x"], "inputs": "0" * 64}}),
        ("its cache", {"model": {"threads": 1, "libraries": ["0" * 64], "inputs": "0" * 64}}),
    ]:
        with pytest.raises(Refusal, match=cause):
            api.client().ask(job=job)


def test_a_bad_result_drops_the_worker_and_spares_the_client(api):
    client = api.client().send(job={"id": 1, "kernel": KERNEL_JOB})
    for result in ({"id": 2, "kernel": TIMED}, {"id": 1, "kernel": TIMED | {"ratio": math.inf}}):
        worker = api.worker()
        worker.ask_until("job", ready={})
        with pytest.raises(Refusal, match="INVALID_ARGUMENT"):
            worker.ask(result=result)
    worker = api.worker()
    worker.ask_until("job", ready={})
    worker.send(result={"id": 1, "kernel": TIMED})
    (result,) = client.ask_until("results", collect={})
    assert (result.kernel.ratio, result.device) == (1, b"a model")


def test_a_file_is_streamed_checked_and_sent_only_once(api):
    content = random(5 << 20).tobytes()  # More than any one message may hold.
    with pytest.raises(Refusal, match="another hash"):
        api.put_file(content, "0" * 64)
    sha256 = api.put_file(content)
    assert api.call("PutFile", header={"sha256": sha256, "size": len(content)})[0].cached
    assert b"".join(part.chunk for part in api.call("GetFile", sha256=sha256)) == content


def test_a_peer_of_another_job_protocol_is_told_both_versions(api):
    for join in (api.client, api.worker):
        with pytest.raises(Refusal, match="FAILED_PRECONDITION.*protocol 1.*9.0.*protocol 2"):
            join(version={"job_protocol": 2, "release": "9.0"})
        join(version={"job_protocol": 1, "release": "9.0"})
    # A field that a later release has added is passed over.
    assert api.call("ListWorkers", b"\xf8\x3e\x01")


@contextmanager
def server_of_another_version(address):
    mock = grpc.server(ThreadPoolExecutor(1))
    mock.add_insecure_port(address)
    mock.start()
    try:
        yield
    finally:
        mock.stop(0)


def test_a_server_of_another_version_is_not_retried(service):
    with server_of_another_version(service.address):
        flags = [*service.flags, "--wait", "1h"]
        assert "another version" in error_of("workers", *flags, status=6, timeout=120)
        service.start(WORKER, *flags).says("another version").ends(6)


def test_a_jobs_code_reaches_no_file_on_a_real_worker(service, api):
    source = Path(__file__).with_name("nosy_library.c")
    files = [f'-DEXISTING="{Path("team.db").resolve()}"', f'-DNEW="{Path("new").resolve()}"']
    subprocess.run(["cc", "-shared", "-fPIC", *files, source, "-o", "nosy.so"], check=True)
    worker = service.work()
    (entry,) = api.call("ListWorkers")[0].workers
    library = api.put_file(Path("nosy.so").read_bytes())
    job = {"threads": 1, "libraries": [library], "inputs": api.put_file(b"x")}
    client = api.client(entry.worker.hardware).send(job={"model": job})
    (result,) = client.ask_until("results", collect={})
    assert result.model.cause == b"the model crashed: Aborted (on worker %s)" % entry.worker.name
    assert not Path("new").exists()
    assert worker.popen.poll() is None
