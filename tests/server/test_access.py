"""Who may listen, connect and call."""

import os
import stat
from pathlib import Path

import pytest
from driver import dense_model, error_of, sources, tune, tune_json
from raw_api import Api, Refusal
from service import TLS, WORKER

READING = "Lookup ListTrials ListKeys ListPlatforms AddMisses ListMisses ListWorkers"
MAY_CALL = {
    "read": {*READING.split()},
    "tune": {*READING.split(), "AddTrials", "MarkMisses", "Measure", "PutFile"},
    "worker": {"Work", "GetFile"},
}


def token_of(role):
    return Path(f"keys/{role}.token").read_text().strip()


def test_a_fleet_works_over_tls_with_the_least_role_for_each(service):
    server = service.serve_with_tls()
    worker = service.work(*service.flags_of("worker"))
    model = dense_model()
    client = service.tune(model, 5, *service.flags_of("tune"))
    assert client.ends()["trials"] == 5
    assert sources(model, "--require-tuned", *service.flags_of("read")) == {"tuned"}
    logs = server.log() + worker.log() + client.log()
    assert not any(token_of(role) in logs for role in MAY_CALL)


def test_each_method_admits_only_its_roles(service):
    service.serve_with_tls()
    api = Api(service.address, Path("keys/server.crt").read_bytes())
    assert set(api.methods) == set.union(*MAY_CALL.values())

    def code_of(method, token):
        api.metadata = [("authorization", f"Bearer {token}")] if token else []
        try:
            api.call(method)
        except Refusal as refusal:
            return str(refusal).split(":")[0]
        return "OK"

    for method in api.methods:
        assert code_of(method, None) == code_of(method, "0" * 48) == "UNAUTHENTICATED"
        for role, allowed in MAY_CALL.items():
            expected = ("OK", "INVALID_ARGUMENT") if method in allowed else ("PERMISSION_DENIED",)
            assert code_of(method, token_of(role)) in expected, (method, role)


def test_a_missing_wrong_or_weak_token_is_named_and_not_retried(service):
    service.serve_with_tls()
    service.work(*service.flags_of("worker"))
    model = dense_model()
    Path("keys/wrong.token").write_text("0" * 48)
    trusting = [*service.flags, "--tls-ca", "keys/server.crt"]
    for flags, cause in [
        (trusting, "token: give --token-file"),
        (service.flags_of("wrong"), "does not know this token"),
        (service.flags_of("read"), "not a read token"),
    ]:
        assert cause in service.tune(model, 1, *flags, "--wait", "1h").ends(6)["error"]["message"]
        service.start(WORKER, *flags, "--wait", "1h").says(cause).ends(6)
    assert not service.trial_ids()


def test_secrets_may_come_from_the_environment_or_from_windows(service):
    tune("credentials", "keys", "--host", "127.0.0.1")
    service.serve(*TLS[:4], env=os.environ | {"TUNE_TOKENS": Path("keys/tokens").read_text()})
    trusting = os.environ | {"TUNE_SERVER": service.address, "TUNE_TLS_CA": "keys/server.crt"}
    assert "token" in error_of("workers", status=6, env=trusting)
    assert tune_json("workers", env=trusting | {"TUNE_TOKEN": token_of("read")}) == {"workers": []}
    Path("saved").write_bytes(b"\xef\xbb\xbf" + token_of("read").encode() + b"\r\n")
    tune("workers", "--token-file", "saved", env=trusting | {"TUNE_TOKEN": "0" * 48})


def test_a_client_trusts_only_the_certificate_that_it_was_given(service):
    service.serve_with_tls()
    tune("credentials", "other", "--host", "tuning.example")
    flags = [*service.flags_of("read"), "--tls-ca", "other/server.crt"]
    assert "cannot trust server" in error_of("workers", *flags, status=6)
    assert "--tls-ca" in error_of("workers", *service.flags, "--wait", "1s", status=6)


@pytest.mark.parametrize("flags", [[], TLS[:4], TLS[4:]])
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_off_loopback_the_server_needs_both_tls_and_tokens(service, host, flags):
    tune("credentials", "keys", "--host", "tuning.example")
    message = error_of("serve", "--listen", f"{host}:{service.port}", *flags, status=2, timeout=120)
    assert "tune credentials" in message
    assert os.listdir() == ["keys"]


def test_a_second_server_on_the_same_port_is_refused(service):
    service.serve()
    for host in ("127.0.0.1", "localhost"):
        message = error_of("serve", "--listen", f"{host}:{service.port}", status=6, timeout=120)
        assert "the port is in use" in message
    assert not Path("tune.db").exists()
    assert service.workers() == []


def test_credentials_are_private_and_never_overwritten():
    tune("credentials", "keys", "--host", "tuning.example", "--host", "192.0.2.1")
    before = {path: path.read_bytes() for path in Path("keys").iterdir()}
    shared = {path.name for path in before if stat.S_IMODE(path.stat().st_mode) & 0o077}
    assert shared <= {"server.crt"}
    assert "it exists" in error_of("credentials", "keys", "--host", "tuning.example")
    assert {path: path.read_bytes() for path in Path("keys").iterdir()} == before
    assert "--host" in error_of("credentials", "new", "--host", "a,DNS:b", status=2)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tokens", "# nobody\n", "holds no token"),
        ("tokens", "read short\n", "line 1"),
        ("tokens", f"\nadmin {'s' * 20}\n", "line 2"),
        ("tokens", f"read {'s' * 20}\ntune {'s' * 20}\n", "a second role"),
        ("server.crt", "text", "no certificate"),
        ("server.key", "text", "private key"),
        ("server.key", None, "is not the key of"),
    ],
)
def test_bad_credentials_stop_the_server_and_are_not_shown(service, file, text, cause):
    for folder in ("keys", "other"):
        tune("credentials", folder, "--host", "tuning.example")
    Path("keys", file).write_text(text or Path("other", file).read_text())
    message = error_of("serve", "--listen", service.address, *TLS, timeout=120)
    assert cause in message
    assert "s" * 20 not in message


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:70000", ":7070", "a b:1", "::1:7070"])
def test_a_malformed_address_is_a_usage_error(address):
    assert "HOST:PORT" in error_of("workers", "--server", address, status=2)
