import gc
import json
import mmap
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    ROOT,
    TUNE,
    dense_model,
    error_of,
    make_model,
    node,
    output_of,
    save_model,
    tune,
    tune_json,
    wait_until,
)

from tunesmith import Error, InferenceSession

pytestmark = pytest.mark.usefixtures("programs_on_path")

PRINT_SUM = (
    "import tunesmith; print(tunesmith.InferenceSession('model.onnx').run(None, {'x': [0]}))"
)


def cached(pattern="*.so"):
    return sorted((Path.home() / ".cache/tunesmith/libraries").glob(pattern))


def adder(amount, path="model.onnx", **saving):
    model = make_model([node("Add", "x k")], {"x": [1]}, {"k": np.float32([amount])})
    onnx.save(model, path, size_threshold=0, **saving)
    return path


def amount_of(session):
    return session.run(None, {"x": [0]})[0][0]


def start(model, **options):
    """A session, and whether it took a child process to make it."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    session = InferenceSession(model, **options)
    return session, resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt > before


def library_of(session):
    return Path(session._model.answer["library"])


def is_tuned(session, model, *flags):
    """Builds repeat, so a library is told by its bytes."""
    tune("compile", model, "-o", "tuned.so", "--require-tuned", *flags)
    return library_of(session).read_bytes() == Path("tuned.so").read_bytes()


def python(program, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")} | variables
    return {"args": [sys.executable, "-B", "-c", program], "env": environment}


def make_another_winner(model, *flags):
    """Imports a record of a schedule that is sound, and is not the one that builds take now."""
    tune(model, "--trials", 6, "--no-early-stop", "--db", "scratch.db", "--threads", 1)
    rows = tune_json("db", "export", "--db", "scratch.db")["rows"]
    untuned = rows[0]["anchor"]
    row = next(row for row in rows if row["schedule"] != untuned and row["outcome"] == "ok")
    winner = row | {"timing": "long", "anchor": untuned, "ratio": 0.5}
    Path("winner.jsonl").write_text(json.dumps(winner) + "\n")
    tune("db", "import", "winner.jsonl", *flags)


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_second_start_runs_no_program(as_bytes):
    model = Path(adder(1)).read_bytes() if as_bytes else adder(1)
    assert [start(model)[1] for _ in range(2)] == [True, False]
    assert amount_of(InferenceSession(model)) == 1


def test_a_copy_of_a_model_shares_its_library_and_is_not_imported():
    assert tune_json("cache", adder(1))["work"] == "compiled"
    shutil.copy("model.onnx", "-copy")
    assert tune_json("cache", "./-copy")["work"] == "none"
    sessions = [InferenceSession("-copy"), InferenceSession(Path("-copy").read_bytes())]
    assert [library_of(session) for session in sessions] == cached() * 2


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_file_that_changes_in_place_and_keeps_its_size_and_time_is_noticed(name):
    adder(1, save_as_external_data=name == "weights", location="weights")
    times = os.stat(name)
    for old, new in [(1, 2), (2, 3), (3, 1)]:
        assert amount_of(InferenceSession("model.onnx")) == old
        content = Path(name).read_bytes().replace(bytes(np.float32(old).data), np.float32(new).data)
        with open(name, "r+b") as file:
            file.write(content)
        os.utime(name, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert amount_of(InferenceSession("model.onnx")) == 1
    assert len(cached()) == 3


def test_a_file_whose_digest_is_remembered_is_noticed_to_change_through_a_mapping():
    adder(1, save_as_external_data=True, location="weights")
    with open("weights", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:4] = np.float32(2).tobytes()
        wait_until(lambda: time.time() > os.stat("weights").st_ctime + 4.1)
        assert amount_of(InferenceSession("model.onnx")) == 2
        mapped[:4] = np.float32(3).tobytes()
        assert amount_of(InferenceSession("model.onnx")) == 3


def test_external_data_is_followed_into_a_body_and_through_a_link():
    value = onnx.numpy_helper.from_array(np.float32([0]))
    onnx.external_data_helper.set_external_data(value, "link")
    value.ClearField("raw_data")
    body = make_model([node("Constant", "", "k", value=value)], {}, outputs="k").graph
    nodes = [node("If", "yes", "t", then_branch=body, else_branch=body), node("Add", "x t")]
    Path("model.onnx").write_bytes(make_model(nodes, {"x": [1]}, {"yes": True}).SerializeToString())
    for amount in (1, 2):
        np.float32(amount).tofile(f"blob-{amount}")
        Path("link").unlink(missing_ok=True)
        Path("link").symlink_to(f"blob-{amount}")
        assert amount_of(InferenceSession("model.onnx")) == amount
    with pytest.raises(Error, match='cannot read "link"'):
        InferenceSession(Path("model.onnx").read_bytes())


def test_each_option_and_each_build_of_tune_has_its_own_library():
    model = dense_model(rows="n")
    shutil.copytree(Path(TUNE).parents[1] / "lib", "other/lib")
    shutil.copytree(Path(TUNE).parent, "other/bin", ignore=shutil.ignore_patterns("*-*"))
    with open("other/bin/tune", "ab") as program:
        program.write(b"another build")
    changes = [{}, {"threads": 3}, {"dims": {"n": 2}}, {"precision": "bfloat16"}]
    changes += [{"winograd": False}, {"program": "other/bin/tune"}]
    libraries = {library_of(InferenceSession(model, **options)) for options in changes}
    assert len(libraries) == len(changes)


def test_a_new_winner_is_compiled_in_and_other_trials_change_nothing(monkeypatch):
    model = dense_model()
    untuned = library_of(InferenceSession(model, threads=1))
    make_another_winner(model)
    session = InferenceSession(model, threads=1)
    assert library_of(session) != untuned
    assert is_tuned(session, model, "--threads", 1)

    tune(adder(1, "other.onnx"), "--trials", 1)
    assert tune_json("cache", model, "--threads", 1)["work"] == "none"
    assert library_of(InferenceSession(model, threads=1)) == library_of(session)
    assert not start(model, threads=1)[1]
    model = Path(model).absolute()
    monkeypatch.chdir(Path.home())
    assert library_of(InferenceSession(model, threads=1)) == untuned
    monkeypatch.setenv("TUNE_DB", str(model.with_name("tune.db")))
    assert library_of(InferenceSession(model, threads=1)) == library_of(session)
    assert len(cached()) == 2


def test_a_server_is_told_what_is_missing_and_asked_at_every_start(service, monkeypatch):
    model = dense_model()
    untuned = library_of(InferenceSession(model, threads=1))
    make_another_winner(model, "--db", "tuned.db")
    service.serve()
    monkeypatch.setenv("TUNE_SERVER", service.address)
    assert library_of(InferenceSession(model, threads=1)) == untuned
    assert tune_json("cache", model, "--threads", 1)["work"] == "none"
    (miss,) = tune_json("db", "list", "--missing")["workloads"]
    assert (miss["model"], miss["builds"]) == (model, 2)
    tune("db", "merge", "tuned.db", "--db", "team.db")
    session = InferenceSession(model, threads=1)
    assert library_of(session) != untuned
    assert is_tuned(session, model, "--threads", 1)


@pytest.mark.parametrize("rows", [4, "n"])
def test_a_server_is_told_of_a_library_that_was_cached_without_it(service, rows):
    def missing():
        listed = tune_json("db", "list", "--missing", *service.flags)["workloads"]
        return {miss["key"]: (miss["model"], miss["builds"]) for miss in listed}

    model = dense_model(rows=rows)
    target = tune_json("cache", model, "--threads", 1)["target"]
    service.serve()
    copy = shutil.copy(model, "copy.onnx")
    assert tune_json("cache", copy, "--threads", 1, *service.flags)["work"] == "none"
    recalled = missing()
    assert set(recalled.values()) == {(copy, 1)}
    tune("compile", model, "-o", "model.so", "--target", target, "--threads", 1, *service.flags)
    assert missing() == dict.fromkeys(recalled, (model, 2))


def test_in_an_outage_only_the_library_that_the_server_gave_is_loaded(service):
    model, options = dense_model(), {"threads": 1, "server": service.address, "wait": 0.1}
    make_another_winner(model, "--db", "team.db")
    server = service.serve()
    tuned = library_of(InferenceSession(model, threads=1, server=service.address))
    server.kill()
    assert library_of(InferenceSession(model, threads=1)) != tuned
    with pytest.warns(UserWarning, match="last time: cannot reach server"):
        assert library_of(InferenceSession(model, **options)) == tuned
    InferenceSession(model, threads=2)
    for other in ({"threads": 2}, {"server": f"127.0.0.1:{service.reserve_port()}"}):
        with pytest.raises(Error, match="cannot reach server"):
            InferenceSession(model, **options | other)
    tuned.unlink()
    with pytest.raises(Error, match="cannot reach server"):
        InferenceSession(model, **options)


@pytest.mark.parametrize("named_by", [None, "keyword", "variable"])
def test_a_session_keeps_its_database_in_another_folder(named_by, monkeypatch):
    model, here = Path(dense_model()).absolute(), Path.cwd()
    if named_by:
        tune(adder(1, "other.onnx"), "--trials", 1)
    if named_by == "variable":
        monkeypatch.setenv("TUNE_DB", "tune.db")
    session = InferenceSession(model, threads=1, db="tune.db" if named_by == "keyword" else None)
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    Path("tune.db").write_text("not a database")
    for library in cached():
        library.unlink()
    session.set_providers()
    assert session.tune(trials=1)["trials"] == 1
    assert is_tuned(session, model, "--threads", 1, "--db", here / "tune.db")


def test_a_session_keeps_its_credentials_in_another_folder(service, monkeypatch):
    service.serve_with_tls()
    keys = {"tls_ca": "keys/server.crt", "token_file": "keys/read.token"}
    session = InferenceSession(adder(1), server=service.address, **keys)
    monkeypatch.chdir(Path.home())
    session.set_providers()
    assert amount_of(session) == 1


def test_remembered_sizes_are_never_a_cause_of_failure_and_are_evicted(monkeypatch):
    model = dense_model(rows="n")
    session = InferenceSession(model)
    session._chosen.load({"dims": {"n": "3,5"}})
    sized = library_of(InferenceSession(model))
    assert sized != library_of(session)
    with pytest.raises(Error, match="unknown"):
        session._chosen.load({"dims": {"unknown": 3}})
    assert library_of(InferenceSession(model)) == sized

    (note,) = [path for path in cached("*") if b"--dim\0n=3,5" in path.read_bytes()]
    note.write_bytes(b"--of-another-release")
    assert library_of(InferenceSession(model)) == library_of(session)
    monkeypatch.setenv("TUNE_CACHE_SIZE", "0M")
    InferenceSession(adder(1, "other.onnx"))
    assert not note.exists()


@pytest.mark.parametrize("flag", ["--inputs", "--dump-ir"])
def test_the_command_says_which_flags_it_does_not_take(flag):
    assert "`tune cache` takes neither" in error_of("cache", adder(1), flag, ".", status=2)


def test_of_several_that_start_at_once_one_compiles():
    with ThreadPoolExecutor(8) as pool:
        model = adder(1)
        commands = [pool.submit(tune_json, "cache", model) for _ in range(3)]
        assert sorted(done.result()["work"] for done in commands) == ["compiled", "none", "none"]
        model = Path(adder(2)).read_bytes()
        threads = [pool.submit(InferenceSession, model) for _ in range(3)]
        others = [pool.submit(subprocess.check_output, **python(PRINT_SUM)) for _ in range(2)]
        assert [amount_of(done.result()) for done in threads] == [2, 2, 2]
        assert all(b"[2.]" in done.result() for done in others)
    assert len(cached()) == 2
    assert {path.suffix for path in cached("*")} == {".so", ".note"}


def test_what_a_killed_compilation_leaves_is_not_used_and_is_cleared_away():
    chain = [node("MatMul", f"t{index} w{index}", f"t{index + 1}") for index in range(20)]
    weights = {f"w{index}": np.ones((index + 1, index + 2), np.float32) for index in range(20)}
    model = save_model(chain, {"t0": [1, 1]}, weights, outputs="t20", path="long.onnx")
    for follower in (adder(1), model):
        with subprocess.Popen([TUNE, "cache", model], env=os.environ | {"TMPDIR": "."}) as process:
            wait_until(lambda: cached("*.work/.tune-*"))
            process.send_signal(signal.SIGKILL)
        assert tune_json("cache", follower)["work"] == "compiled"
        assert {path.suffix for path in cached("*")} == {".so", ".note"}
    (y,) = InferenceSession(model).run(None, {"t0": [[1]]})
    np.testing.assert_allclose(y, np.prod(np.arange(1.0, 21)), rtol=1e-5)


def test_what_was_used_longest_ago_goes_first_unless_it_is_in_use(monkeypatch):
    sessions = [InferenceSession(adder(amount, f"{amount}.onnx")) for amount in range(4)]
    libraries = list(map(library_of, sessions))
    mine = libraries[0].with_name("mine.so")
    mine.touch()
    for age, path in enumerate([*reversed(libraries), mine]):
        os.utime(path, (0, time.time() - 1000 * (age + 1)))
    del sessions[1:]
    gc.collect()
    InferenceSession("1.onnx")
    gc.collect()
    size = libraries[0].stat().st_blocks // 2
    notes = sum(path.stat().st_blocks // 2 for path in cached("*.note"))
    monkeypatch.setenv("TUNE_CACHE_SIZE", f"{9 * size // 2 + notes}K")
    InferenceSession(adder(4))
    assert [path.exists() for path in libraries] == [True, True, False, True]

    monkeypatch.setenv("TUNE_CACHE_SIZE", "0M")
    assert amount_of(InferenceSession("2.onnx")) == 2
    assert cached() == sorted([libraries[0], libraries[2], mine])
    shutil.rmtree(mine.parent)
    assert amount_of(sessions[0]) == 0


def test_a_library_is_let_go_and_never_taken_for_one_that_had_its_descriptor():
    first = InferenceSession(adder(1))
    descriptors = len(os.listdir("/proc/self/fd"))
    assert amount_of(InferenceSession("model.onnx")) == 1
    second = InferenceSession(adder(2))
    assert [amount_of(first), amount_of(second)] == [1, 2]
    library = str(library_of(second))
    del second
    assert library not in Path("/proc/self/maps").read_text()
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_damaged_notes_are_written_again():
    InferenceSession(adder(1))
    for note in cached("*.note"):
        os.truncate(note, note.stat().st_size - 5)
    assert amount_of(InferenceSession("model.onnx")) == 1
    assert not start("model.onnx")[1]


def test_the_folder_is_private_and_one_that_others_can_write_is_refused(monkeypatch):
    subprocess.run([TUNE, "cache", adder(1)], umask=0, check=True)
    folder = cached()[0].parent
    assert {path.stat().st_mode & 0o077 for path in [folder, *cached("*")]} == {0}
    for mode in (0o770, 0o1777):
        folder.chmod(mode)
        with pytest.raises(Error, match="other users can write the cache"):
            InferenceSession("model.onnx")
    folder.chmod(0o700)
    for size in ("10", "G", "-1G", "1.5G", "99999999999T"):
        monkeypatch.setenv("TUNE_CACHE_SIZE", size)
        assert "$TUNE_CACHE_SIZE needs a size" in error_of("cache", "model.onnx", status=2)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_nothing_of_another_user_is_loaded(monkeypatch):
    library = library_of(InferenceSession(adder(1)))
    os.chown(library, 12345, -1)
    with pytest.raises(Error, match="belongs to another user"):
        InferenceSession("model.onnx")
    os.chown(library.parent, 12345, -1)
    monkeypatch.setenv("TUNE_CACHE", str(library.parent))
    with pytest.raises(Error, match="belongs to another user"):
        InferenceSession("model.onnx")


def test_the_folder_is_the_first_that_can_be_written(monkeypatch):
    model, here = adder(1), Path.cwd()
    for name, value, folder in [
        ("HOME", here / model, f"tunesmith-{os.geteuid()}"),
        ("XDG_CACHE_HOME", here / "a/b", "a/b/tunesmith/libraries"),
        ("TUNE_CACHE", "c/d/", "c/d"),
    ]:
        monkeypatch.setenv("TMPDIR", str(here))
        monkeypatch.setenv(name, str(value))
        assert library_of(InferenceSession(model)).parent == here / folder
    monkeypatch.setenv("TUNE_CACHE", model)
    assert "there is no folder for the cache" in error_of("cache", model)


@pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0,
    reason="this user cannot have a mount table of their own",
)
@pytest.mark.parametrize("how", ["noexec", "ro"])
def test_a_home_may_be_noexec_or_read_only(how):
    adder(5)
    run = python(f"{PRINT_SUM}; {PRINT_SUM}", TMPDIR=os.getcwd())
    mount = ["unshare", "-rm", "sh", "-ec", f'mount -t tmpfs -o {how} none ~; exec "$@"', "sh"]
    assert output_of(*mount, *run["args"], env=run["env"]).count(b"[5.]") == 2
