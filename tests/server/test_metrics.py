"""The page of metrics, as a scraper sees it."""

import re
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest


def fetch(host, port, path):
    with closing(HTTPConnection(host, port, timeout=120)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def port_of(server, host):
    return int(re.search(rf"http://{re.escape(host)}:(\d+)/metrics", server.log())[1])


@pytest.mark.parametrize("host", ["[::1]", "127.0.0.1", "localhost"])
def test_metrics_are_served_on_any_kind_of_address(service, host):
    port = port_of(service.serve("--metrics", f"{host}:0"), host)
    status, text = fetch(host.strip("[]"), port, "/metrics?scraper=1")
    assert status == 200
    assert b"\ntunesmith_jobs_finished_total 0\n" in text
    assert b"<h2>Misses</h2>" in fetch(host.strip("[]"), port, "/")[1]
    assert fetch(host.strip("[]"), port, "/other")[0] == 404


def test_silent_and_garbled_requests_hold_up_no_scraper(service):
    port = port_of(service.serve(), "127.0.0.1")
    with ExitStack() as stack:
        for request in [b"", b"GET /met", b"\xff\n\n", b"x" * 20_000] * 40:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        assert service.metrics()["jobs_finished_total"] == 0
