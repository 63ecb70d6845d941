"""Processes die, freeze and stop in mid-trial. No trial is lost, doubled or blamed."""

import os
import select
import signal
import socket
import threading
from contextlib import suppress

import pytest
from driver import (
    EXAMPLE,
    children_of,
    dense_model,
    error_of,
    is_running,
    tune,
    tune_json,
    wait_until,
)
from raw_api import Api
from service import ENDLESS


def hold_in_mid_trial(service, trials):
    """Returns a worker, its frozen child, and the client whose job that has."""
    worker = service.work()
    child = worker.freeze_child()
    client = service.tune(EXAMPLE, trials)
    wait_until(lambda: str(service.workers()[0]["client"]).endswith(f"/{client.pid}"))
    return worker, child, client


def stored_trials(service):
    return sum(item["trials"] for item in tune_json("db", "list", *service.flags)["workloads"])


def test_a_killed_workers_job_goes_to_another(service):
    service.serve()
    worker, child, client = hold_in_mid_trial(service, 20)
    service.work()
    worker.kill()
    assert client.ends()["trials"] == 20
    service.assert_holds_each_once(20)
    assert service.metrics()["jobs_retried_total"] >= 1
    assert not is_running(child)


def test_a_suspended_worker_loses_its_lease_and_later_joins_again(service):
    server = service.serve("--lease", "4s")
    worker, child, client = hold_in_mid_trial(service, 20)
    worker.send(signal.SIGSTOP)
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGCONT)
    service.work()
    server.says(f"/{worker.pid} let its lease run out")
    worker.send(signal.SIGCONT)
    worker.says("working for", times=2)
    assert client.ends()["trials"] == 20
    service.assert_holds_each_once(20)
    assert service.metrics()["leases_expired_total"] >= 1


def test_a_killed_client_frees_its_worker_in_mid_trial(service):
    service.serve()
    worker, child, client = hold_in_mid_trial(service, ENDLESS)
    client.kill()
    wait_until(lambda: service.workers()[0]["client"] is None and not is_running(child))
    assert not service.trial_ids()
    assert service.tune(EXAMPLE, 15).ends()["trials"] == 15
    service.assert_holds_each_once(15)
    assert worker.log().count("working for") == 1


def test_a_killed_client_resumes(service):
    service.serve()
    service.work()
    client = service.tune(EXAMPLE, ENDLESS)
    service.await_trials(15)
    client.kill()
    wait_until(lambda: not service.total("clients"))
    total = stored_trials(service) + 20
    assert service.tune(EXAMPLE, total).ends()["total_trials"] == total
    service.assert_holds_each_once(total)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_a_run_outlasts_restarts_of_the_server(service, sent, status):
    server = service.serve()
    worker = service.work()
    client = service.tune(EXAMPLE, 100)
    for _ in range(2):
        seen = service.await_trials(5)
        server.send(sent)
        server.ends(status)
        server = service.serve()
    assert client.ends()["trials"] == 100
    assert seen <= service.trial_ids()
    service.assert_holds_each_once(100)
    assert worker.log().count("working for") == 3


def test_the_files_of_a_whole_model_are_sent_again_after_a_restart(service):
    server = service.serve()
    worker = service.work()
    model = dense_model()
    service.tune(model, 1).ends()
    worker.send(signal.SIGSTOP)
    client = service.tune(model, 1).says("timing the whole model")
    wait_until(lambda: service.total("jobs_queued", "jobs_running"))
    server.kill()
    worker.kill()
    service.serve()
    service.work()
    assert client.ends()["tuned_ms"] > 0


def test_a_server_that_stays_away_ends_its_clients_and_workers(service):
    server = service.serve()
    worker = service.work("--wait", "3s")
    client = service.tune(EXAMPLE, ENDLESS, "--wait", "3s")
    seen = service.await_trials()
    server.kill()
    message = client.ends(6)["error"]["message"]
    assert "cannot reach server" in message
    assert "the finished trials are stored" in message
    worker.ends(6)
    assert seen <= service.trial_ids()


def test_a_suspended_server_keeps_nobody_waiting_for_ever(service):
    server = service.serve()
    worker = service.work("--wait", "1s")
    client = service.tune(EXAMPLE, ENDLESS, "--wait", "1s")
    service.await_trials()
    server.send(signal.SIGSTOP)
    assert "cannot reach server" in client.ends(6)["error"]["message"]
    worker.ends(6)


def test_when_the_last_worker_goes_the_client_exits_with_its_results_saved(service):
    service.serve()
    worker = service.work()
    client = service.tune(EXAMPLE, ENDLESS, "--wait", "3s")
    seen = service.await_trials()
    worker.kill()
    assert "the same command resumes" in client.ends(6)["error"]["message"]
    assert "is connected; waiting up to 3 s" in client.log()
    assert seen <= service.trial_ids()
    service.assert_holds_each_once(stored_trials(service))


def test_a_stopping_worker_finishes_its_job(service):
    service.serve()
    worker = service.work()
    for_kernels = children_of(worker.pid)
    client = service.tune(dense_model(), 1)
    wait_until(lambda: children_of(worker.pid) != for_kernels)  # A whole model has its own child.
    worker.send(signal.SIGTERM)
    worker.ends()
    assert client.ends()["tuned_ms"] > 0
    assert service.metrics()["jobs_retried_total"] == 0


def test_a_job_that_keeps_costing_workers_is_given_up(service):
    service.serve()
    api = Api(service.address)
    worker = service.work()
    (entry,) = service.workers()
    worker.kill()
    hardware = {"target": entry["target"], "processor": entry["target"], "threads": 1}
    client = service.tune(dense_model(), 10)
    for _ in range(3):
        doomed = api.worker(hardware)
        doomed.ask_until("job", ready={})
        doomed.send(started={}).ask(heartbeat={})
        doomed.drop()
    assert "given up after 3 attempts" in client.ends(6)["error"]["message"]
    assert service.query("SELECT outcome FROM trials") == [("given-up",)]

    # It was not the schedule's fault, and that can still win.
    service.work()
    service.tune("model.onnx", 1).ends()
    assert service.query("SELECT count(DISTINCT schedule), count(*) FROM trials") == [(1, 2)]


def relay_losing_acknowledgements(service, listener, losses):
    """Cuts the connection in place of the first answer that follows a write to the database."""
    with suppress(OSError):
        while True:
            near, _ = listener.accept()
            with near, socket.create_connection(("127.0.0.1", service.port)) as far:
                stored = service.trial_ids()
                while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                    if source is far and len(losses) < 5 and service.trial_ids() != stored:
                        losses.append(data)
                        break
                    (far if source is near else near).sendall(data)


def test_a_lost_acknowledgement_stores_nothing_twice(service):
    service.serve()
    service.work()
    losses = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (service, listener, losses)
        threading.Thread(target=relay_losing_acknowledgements, args=arguments, daemon=True).start()
        relay = f"127.0.0.1:{listener.getsockname()[1]}"
        assert service.tune(EXAMPLE, 60, "--server", relay).ends()["trials"] == 60
    assert len(losses) == 5
    assert service.metrics()["trials_added_total"] > len(service.trial_ids())
    service.assert_holds_each_once(60)


def test_a_client_is_told_whose_database_is_damaged(service):
    tune(dense_model(), "--trials", 1, "--db", "other.db")
    service.serve()
    os.truncate("other.db", os.path.getsize("other.db") - 1000)
    os.rename("other.db", "team.db")
    cause, advice = error_of("db", "list", *service.flags).splitlines()
    assert "is damaged" in cause
    assert "whoever runs the server" in advice
    assert "--db" not in cause + advice
