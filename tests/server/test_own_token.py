"""A server on loopback that was given no tokens serves its own user, and nobody else."""

import os
import signal
import socket
import stat
from pathlib import Path

import pytest
from driver import TUNE, dense_model, error_of, sources, tune, tune_json
from raw_api import Api, Refusal, trial
from service import TLS, WORKER, own_token, own_token_file

NOBODY = 65534


def listener_of_another_user(host, port):
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    os.seteuid(NOBODY)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    finally:
        os.seteuid(0)
    listener.setblocking(False)
    return listener


def assert_never_dialled(listener):
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_user_without_the_token_can_call_nothing(service):
    server = service.serve()
    stranger = os.environ | {"HOME": os.getcwd()}
    assert "token" in error_of("workers", *service.flags, status=6, env=stranger)
    service.start(WORKER, *service.flags, env=stranger).says("token").ends(6)
    api = Api(service.address)
    for api.metadata in ([], [("authorization", f"Bearer {'0' * 48}")]):
        for method in api.methods:
            with pytest.raises(Refusal, match="UNAUTHENTICATED"):
                api.call(method)
    assert not service.trial_ids()

    assert stat.S_IMODE(own_token_file().stat().st_mode) == 0o600
    assert os.listdir(own_token_file().parent) == ["token"]
    assert own_token() not in server.log()
    tune("workers", *service.flags, "--token-file", own_token_file(), env=stranger)
    Api(service.address).call("AddTrials", trials=[trial()])


def test_the_server_may_start_last_and_start_again(service):
    service.flags = ["--server", f"localhost:{service.port}"]
    worker = service.start(WORKER, *service.flags, "--threads", 1).says("no answer")
    client = service.tune(dense_model(), 2).says("no answer")
    server = service.serve()
    assert client.ends()["trials"] == 2
    token = own_token()
    server.send(signal.SIGTERM)
    server.ends()
    service.serve()
    worker.says("working for", times=2)
    assert own_token() == token
    assert sources("model.onnx", "--require-tuned", *service.flags) == {"tuned"}


def test_servers_that_start_together_share_one_token(service):
    addresses = [f"127.0.0.1:{service.reserve_port()}" for _ in range(3)]
    servers = [service.start(TUNE, "serve", "--listen", at, "--db", at) for at in addresses]
    for server, address in zip(servers, addresses, strict=True):
        server.says("listening on")
        assert tune_json("workers", "--server", address) == {"workers": []}


def test_the_token_is_sent_only_to_a_loopback_address(service):
    # This name reaches the same server, but is no loopback address.
    tune("credentials", "keys", "--host", "0.0.0.0")
    service.serve(*TLS[:4])
    trusting = ["workers", "--tls-ca", "keys/server.crt", "--server"]
    tune(*trusting, service.address)
    assert "it needs a read token" in error_of(*trusting, f"0.0.0.0:{service.port}", status=6)


def test_nothing_is_sent_to_another_user_who_has_taken_the_port(service):
    server = service.serve()
    worker = service.work()
    worker.send(signal.SIGSTOP)
    server.kill()
    with listener_of_another_user("127.0.0.1", service.port) as squatter:
        worker.send(signal.SIGCONT)
        worker.says("another user").ends(6)
        assert "another user" in error_of("workers", *service.flags, status=6)
        assert_never_dialled(squatter)


def test_localhost_means_our_server_though_another_user_has_its_other_address(service):
    service.serve()
    with listener_of_another_user("::1", service.port) as squatter:
        assert tune_json("workers", "--server", f"localhost:{service.port}") == {"workers": []}
        assert_never_dialled(squatter)


def test_a_server_with_tokens_of_its_own_does_not_take_that_one(service):
    service.serve().kill()
    tune("credentials", "keys", "--host", "localhost")
    service.serve(*TLS[4:])
    assert "give --token-file" in error_of("workers", *service.flags, status=6)
    tune("workers", *service.flags, "--token-file", "keys/read.token")


def test_a_server_does_not_start_without_a_private_token(service):
    serve = ("serve", "--listen", service.address)
    homeless = os.environ | {"HOME": str(Path("missing").resolve())}
    assert "--tokens" in error_of(*serve, env=homeless, timeout=120)
    service.serve().kill()
    own_token_file().chmod(0o644)
    assert "open to other users" in error_of(*serve, status=6, timeout=120)
    own_token_file().chmod(0o600)
    own_token_file().write_text("")
    assert "damaged" in error_of(*serve, status=6, timeout=120)
