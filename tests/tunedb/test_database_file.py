"""The database as a file: locked, cut short, replaced, and what a miss leaves in it."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from driver import TUNE, dense_model, error_of, tune, tune_json, wait_until

RELEASED_FILE = Path(__file__).with_name("format-1.db")
RELEASED_EXPORT = RELEASED_FILE.with_suffix(".jsonl")
PAGE_BYTES = 4096


def cut_short(path, count):
    os.truncate(path, os.path.getsize(path) - count)


def blank_a_page(path):
    with closing(sqlite3.connect(path)) as database:
        find_index = "SELECT rootpage FROM sqlite_master WHERE name = 'keys_by_family'"
        ((page,),) = database.execute(find_index)
    with open(path, "r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


@pytest.mark.parametrize("lost", [1, 1000, PAGE_BYTES, PAGE_BYTES + 1000, "a page in the middle"])
def test_nothing_is_written_to_a_damaged_file(service, lost):
    database = shutil.copy(RELEASED_FILE, "tune.db")
    cut_short(database, lost) if isinstance(lost, int) else blank_a_page(database)
    before = Path(database).read_bytes()
    for command in (
        ["db", "import", RELEASED_EXPORT],
        ["db", "merge", shutil.copy(RELEASED_FILE, "other.db")],
        ["db", "prune"],
        [dense_model(), "--trials", 1],
        ["serve", "--listen", service.address],
    ):
        assert '"tune.db" is damaged' in error_of(*command, timeout=120)
    assert Path(database).read_bytes() == before


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_ctrl_c_ends_a_wait_for_the_lock(lock):
    database = Path(shutil.copy(RELEASED_FILE, "tune.db")).resolve()
    with closing(sqlite3.connect(database, isolation_level=None)) as holder:
        holder.execute(f"BEGIN {lock}")
        process = subprocess.Popen([TUNE, "db", "import", RELEASED_EXPORT])
        descriptors = Path(f"/proc/{process.pid}/fd")
        wait_until(
            lambda: any(os.path.realpath(fd) == str(database) for fd in descriptors.iterdir())
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=300) == 130


def test_ctrl_c_ends_a_wait_for_lines_to_import():
    os.mkfifo("lines")
    process = subprocess.Popen([TUNE, "db", "import", "lines"])
    with open("lines", "w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 130
    assert not Path("tune.db").exists()


def listed(*flags):
    return tune_json("db", "list", *flags)["workloads"]


@pytest.mark.parametrize("replace", [os.replace, shutil.copy], ids=["renamed", "copied"])
def test_a_server_follows_its_file_when_that_is_replaced(service, replace):
    service.serve()
    assert listed(*service.flags) == []
    replace(shutil.copy(RELEASED_FILE, "backup.db"), "team.db")
    assert listed(*service.flags) == listed("--db", RELEASED_FILE)
    tune("compile", dense_model(rows=3), "-o", "m.so", "--target", "cpu:x86-64-v3", *service.flags)
    assert ("model.onnx",) in service.query("SELECT model FROM misses")


def test_a_server_refuses_while_its_file_is_gone_or_cut_short(service):
    server = service.serve()
    os.remove("team.db")
    assert "has been deleted" in error_of("db", "list", *service.flags)
    server.says("has been deleted")
    assert not Path("team.db").exists()

    shutil.copy(RELEASED_FILE, "team.db")
    assert listed(*service.flags) == listed("--db", RELEASED_FILE)
    server.says("has been replaced")
    cut_short("team.db", 1000)
    assert "cut short" in error_of("db", "list", *service.flags)


def test_a_miss_holds_the_name_of_the_model_and_not_its_folder(service):
    service.serve()
    Path("secret project").mkdir()
    model = Path(dense_model(path="secret project/net.onnx")).resolve()
    tune("compile", model, "-o", "m.so", "--target", "cpu:x86-64-v3", *service.flags)
    assert service.query("SELECT model FROM misses") == [("net.onnx",)]

    # As an older release left it.
    with closing(sqlite3.connect("team.db")) as database, database:
        database.execute("UPDATE misses SET model = ?", [str(model)])
    assert [miss["model"] for miss in listed("--missing", *service.flags)] == ["net.onnx"]
