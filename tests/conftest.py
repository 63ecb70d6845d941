import os
from contextlib import closing

import pytest
from driver import OTHER, TUNE
from service import Service


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("TUNE_DB", "TUNE_SERVER", "TUNE_TLS_CA", "TUNE_TOKEN", "TUNE_TOKENS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("TUNE_CACHE", "TUNE_CACHE_SIZE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def programs_on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(TUNE), prepend=os.pathsep)


@pytest.fixture
def level():
    """A target that this machine can run, and that is not its own name."""
    return "cpu:x86-64-v2" if OTHER == "aarch64" else "cpu:aarch64"


@pytest.fixture
def service(in_empty_folder):
    with closing(Service()) as started:
        yield started
