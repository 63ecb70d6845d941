"""`tune db`, and the files of released formats.

format-N.db and its export, format-N.jsonl, never change: every later release has to read them.
They hold a tuning of `dense_model`, and made-up rows of each other kind.
"""

import itertools
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from driver import TUNE, dense_model, error_of, sources, tune, tune_json

RELEASED_FILE = Path(__file__).with_name("format-1.db")
RELEASED_EXPORT = RELEASED_FILE.with_suffix(".jsonl")
LINES = RELEASED_EXPORT.read_text(encoding="utf-8").splitlines()
ROWS = [json.loads(line) for line in LINES]
TRIALS = [row for row in ROWS if row["kind"] == "trial"]
TIMED = next(row for row in TRIALS if row["outcome"] == "ok")
RELEASED_TARGET = ["--target", "cpu:x86-64-v3"]


def export(*flags):
    return tune("db", "export", *flags).stdout


def load(database, rows):
    text = "".join(json.dumps(row) + "\n" for row in rows)
    return tune_json("db", "import", "-", "--db", database, input=text)


def made_up_trials(count, first=0):
    return [TIMED | {"id": f"{number:032x}"} for number in range(first, first + count)]


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def released():
    return shutil.copy(RELEASED_FILE, "tune.db")


def read_in_every_way(run, database):
    for command in (["db", "list"], ["db", "export"], ["db", "check"], ["tasks", "model.onnx"]):
        run(*command, "--db", database)
    run("db", "merge", database, "--db", "out/merged.db")
    run("compile", "model.onnx", "-o", "out/m.so", "--db", database, *RELEASED_TARGET)
    run("report", "model.onnx", "-o", "out/m.html", "--db", database, *RELEASED_TARGET)


def test_a_released_file_gives_its_released_export(released):
    assert [json.loads(line) for line in export().splitlines()] == ROWS
    assert tune_json("db", "export") == {"rows": ROWS}
    assert tune_json("db", "check") == {"trials": len(TRIALS)}


def test_a_migration_keeps_every_row(released):
    load(released, [])
    assert format_of(released) == 2
    assert tune_json("db", "export") == {"rows": ROWS}


def test_a_file_and_an_export_of_format_2_open_whole():
    file = RELEASED_FILE.with_name("format-2.db")
    lines = file.with_suffix(".jsonl").read_text(encoding="utf-8")
    assert {json.loads(line).get("state") for line in lines.splitlines()} == {
        None,
        "waiting",
        "begun",
        "failed",
    }
    assert export("--db", shutil.copy(file, "copy.db")) == lines
    tune("db", "import", "-", input=lines)
    assert export() == lines


def test_a_released_file_keeps_its_keys_and_winners(released):
    (workload,) = tune_json("tasks", dense_model(), *RELEASED_TARGET)["workloads"]
    cpu, gpu = tune_json("db", "list")["workloads"]
    assert cpu["key"] == workload["key"]
    assert (cpu["trials"], cpu["ms"]) == (12, pytest.approx(0.0020565))
    assert (gpu["target"], gpu["trials"], gpu["schedule"]) == ("cuda:sm_90", 6, "example/1 tile=8")


def test_only_a_command_that_writes_changes_a_file(released):
    dense_model()
    Path("empty.db").touch()
    before = files()
    for database in (released, "empty.db"):
        read_in_every_way(tune, database)
    shutil.rmtree("out")
    assert files() == before
    load("empty.db", [])
    assert format_of("empty.db") == 2


def test_export_then_import_loses_nothing(released):
    assert {row["kind"] for row in ROWS} == {"trial", "miss"}
    assert len({row["outcome"] for row in TRIALS}) == 6
    assert len({row["timing"] for row in TRIALS}) == 3
    Path("x.jsonl").write_text(export(), encoding="utf-8")
    assert tune_json("db", "import", "x.jsonl", "--db", "copy.db")["added"] == len(TRIALS)

    def tables(path):
        with closing(sqlite3.connect(path)) as database:
            database.text_factory = bytes
            trials = """SELECT workload, target, threads, family, trials.id, device, schedule,
                anchor, timing, outcome, cause, seconds, ratio, created_at
                FROM trials JOIN keys ON keys.id = key"""
            misses = "SELECT workload, target, threads, model, flops, builds, asked_at FROM misses"
            return [set(database.execute(query)) for query in (trials, misses)]

    assert tables("copy.db") == tables(released)


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES) + "\r\n",
        "\ufeff" + "\n".join(LINES),
        "\ufeff\r\n" + "\n \t\n".join(LINES) + "\n\n",
        "".join(f"\ufeff{line}\n" for line in LINES * 2),
        "\n".join(json.dumps(row, sort_keys=True) for row in reversed(ROWS)),
    ],
    ids=["crlf", "bom", "blank-lines", "joined-files", "rewritten"],
)
def test_import_takes_a_file_as_other_tools_leave_it(text):
    Path("x.jsonl").write_bytes(text.encode())
    tune("db", "import", "x.jsonl")
    assert [json.loads(line) for line in export().splitlines()] == ROWS


def altered(**fields):
    return json.dumps(TIMED | {"id": "f" * 32} | fields).encode()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (altered()[:-9], "in the middle"),
        (b"[1, 2]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (altered() + b"\0more", "zero byte"),
        (altered().replace(b"cpu:", b"\xe9"), "UTF-8"),
        (b"{}", "format is missing"),
        (altered(format=3), "upgrade"),
        (altered(kind="record"), "kind"),
        (altered(note=""), '"note" is not known'),
        (altered(id="1"), "id must be 32"),
        (altered(threads="2"), "threads must be a number"),
        (altered(threads=2**32 + 1), "threads is"),
        (altered(threads=1.5), "threads is"),
        (altered(target="cpu\x1b[2J"), "control character"),
        (altered(schedule="'); DROP TABLE trials; --"), "schedule is not"),
        (altered(device=[256]), "device must be a string"),
        (altered(timing="exact"), 'timing "exact" is not known'),
        (altered(outcome="fine"), "outcome"),
        (altered(outcome="wrong"), "seconds must be null"),
        (altered(ratio=-1), "ratio is -1"),
        (altered(seconds=None), "seconds must be a number"),
        (altered(seconds=12345).replace(b"12345", b"1e999"), "too large"),
        (altered(created_at="yesterday"), "created_at"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_changes_nothing(released, line, words):
    Path("x.jsonl").write_bytes(altered(id="0" * 32) + b"\r\n\n" + line + b"\n")
    before = files()
    for database in (released, "new.db"):
        message = error_of("db", "import", "x.jsonl", "--db", database)
        assert message.startswith('"x.jsonl", line 3: ')
        assert words in message
    assert files() == before


def test_a_line_that_contradicts_the_database_changes_nothing(released):
    Path("x.jsonl").write_bytes(altered() + b"\n" + altered(id=TIMED["id"], ratio=0.001))
    before = files()
    assert "line 2: another trial has the same id" in error_of("db", "import", "x.jsonl")
    assert files() == before


def test_merging_is_idempotent_and_its_order_does_not_matter(released):
    parts = {"a.db": ROWS[::2], "b.db": ROWS[1::2], "c.db": ROWS[::3]}
    for name, rows in parts.items():
        load(name, rows)
    offered = sum(row in TRIALS for rows in parts.values() for row in rows)
    for number, order in enumerate(itertools.permutations(parts)):
        merged = ["--db", f"merged-{number}.db"]
        assert tune_json("db", "merge", *order, *merged)["added"] == len(TRIALS)
        assert tune_json("db", "merge", *order, *merged) == {"added": 0, "known": offered}
        assert export(*merged) == export()


def test_a_merge_may_name_its_own_destination(released):
    load("other.db", made_up_trials(1))
    assert tune_json("db", "merge", "other.db", "./tune.db")["added"] == 1


def test_pruning_shrinks_the_file_and_leaves_the_library_the_same():
    model = dense_model()
    tune(model, "--trials", 40, "--no-early-stop")
    load("tune.db", [row | {"timing": "brief"} for row in made_up_trials(500)])
    tune("compile", model, "-o", "before.so")
    size = os.path.getsize("tune.db")
    result = tune_json("db", "prune")
    assert result["kept"] < 15
    assert result["removed"] > 530
    assert os.path.getsize("tune.db") < size / 2
    assert sources(model, "--require-tuned") == {"tuned"}
    assert Path("m.so").read_bytes() == Path("before.so").read_bytes()

    before = files()
    assert tune_json("db", "prune") == {"kept": result["kept"], "removed": 0}
    assert files() == before
    assert tune_json(model, "--trials", 8, "--no-early-stop")["total_trials"] == 8


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("UPDATE trials SET schedule = 'fast' WHERE rowid = 1", "cannot be read"),
        ("DELETE FROM keys WHERE id = 1", "has no key"),
        ("UPDATE keys SET family = ''", "wrong family"),
        ("PRAGMA ignore_check_constraints = 1; UPDATE trials SET ratio = NULL", "CHECK"),
        (None, "tune.db"),
    ],
)
def test_damage_is_found_and_never_passed_on(released, script, words):
    with closing(sqlite3.connect(released)) as database:
        database.executescript(f"DROP TRIGGER trials_are_immutable; {script or ''}")
        find_index = "SELECT rootpage FROM sqlite_master WHERE name = 'trials_by_key'"
        ((page,),) = database.execute(find_index)
    if script is None:
        with open(released, "r+b") as file:
            file.seek((page - 1) * 4096)
            file.write(bytes(4096))
    before = files()
    for command in (["check"], ["export"], ["prune"], ["merge", released, "--db", "new.db"]):
        assert words in error_of("db", *command)
    assert files() == before


def test_a_missing_file_is_refused_and_not_made():
    for command in (["check"], ["export"], ["prune"], ["merge", "typo.db"], ["import", "typo"]):
        assert error_of("db", *command, "--db", "x.db")
    assert "Is a directory" in error_of("db", "import", ".")
    assert not os.listdir()


def test_a_server_is_exported_and_is_not_taken_for_a_file(service, released):
    service.serve()
    tune("db", "merge", released, "--db", "team.db")
    assert export(*service.flags) == export()
    before = Path(released).read_bytes()
    environment = os.environ | {"TUNE_SERVER": service.address}
    assert "--db" in error_of("db", "prune", status=2, env=environment)
    assert Path(released).read_bytes() == before


def test_a_database_opens_from_a_read_only_folder():
    dense_model()
    Path("shelf").mkdir()
    database = shutil.copy(RELEASED_FILE, "shelf/tune.db")
    os.chmod(database, 0o444)
    os.chmod("shelf", 0o555)
    # Modes bind root only without this capability.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.geteuid() == 0)

    def run(*arguments, status=0):
        result = subprocess.run([*bound, TUNE, *arguments], capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr

    read_in_every_way(run, database)
    assert "readonly" in run("db", "prune", "--db", database, status=3)
    assert Path(database).read_bytes() == RELEASED_FILE.read_bytes()


def test_a_full_disk_loses_nothing():
    in_namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*in_namespace, "mount", "-t", "tmpfs", "none", "."]).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    load("many.db", made_up_trials(2000))
    script = """
        mkdir disk && mount -t tmpfs -o size=200k none disk && cp "$1" disk/tune.db || exit
        "$0" db merge many.db --db disk/tune.db; echo $?
        cat /dev/zero > disk/rest
        "$0" db prune --db disk/tune.db; echo $?
        "$0" "$2" --trials 1 --db disk/tune.db; echo $?
        "$0" db export --db disk/tune.db
    """
    command = [*in_namespace, "sh", "-c", script, TUNE, RELEASED_FILE, dense_model(rows=3)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr.count("disk is full") == 3, result.stderr
    assert [json.loads(line) for line in result.stdout.splitlines()] == [3, 3, 3, *ROWS]


def test_eight_merges_at_once_lose_nothing():
    for number in range(8):
        load(f"{number}.db", made_up_trials(50, first=25 * number))
    commands = [[TUNE, "db", "merge", f"{number}.db", "--json"] for number in range(8)]
    merges = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    assert sum(json.loads(merge.communicate()[0])["added"] for merge in merges) == 225
    assert tune_json("db", "check") == {"trials": 225}


def test_an_export_that_cannot_be_written_fails(released):
    with open("/dev/full", "w") as full:
        assert subprocess.run([TUNE, "db", "export"], stdout=full).returncode == 3
