"""Which schedule a build takes from trials that hold faults, or several anchors."""

import json
import re
import secrets
from pathlib import Path

import numpy as np
import pytest
from driver import (
    assert_right,
    dense_model,
    error_of,
    node,
    random,
    run,
    save_model,
    sources,
    tune,
)

ONE_THREAD = ["--threads", 1]
LIMITS = ["--trials=1", "--time=0.001s"]


def rows_of(database):
    return [json.loads(line) for line in tune("db", "export", "--db", database).stdout.splitlines()]


def load(database, rows):
    text = "".join(json.dumps(row | {"id": secrets.token_hex(16)}) + "\n" for row in rows)
    tune("db", "import", "-", "--db", database, input=text)


def built(*flags):
    """The schedule of the model's one workload. Its library is m.so."""
    tune("compile", "model.onnx", "-o", "m.so", "--dump-ir", "ir", *ONE_THREAD, *flags)
    return Path("ir/kernel-000.loops.txt").read_text().splitlines()[0]


class Tuned:
    """A real tuning of the model, to make up rows from. The first schedule is the fallback."""

    def __init__(self, trials):
        tune(dense_model(), "--trials", trials, "--no-early-stop", "--db", "real.db", *ONE_THREAD)
        rows = rows_of("real.db")
        self.row = next(row for row in rows if row["schedule"] == row["anchor"])
        self.schedules = list(dict.fromkeys(row["schedule"] for row in [self.row, *rows]))

    def timed(self, schedule, anchor, ratio, ms, timing="long"):
        times = {"ratio": ratio, "seconds": ms / 1000, "timing": timing}
        return self.row | {"schedule": schedule, "anchor": anchor} | times

    def failed(self, schedule, outcome="wrong", cause="planted", timing="in-model"):
        failure = {"outcome": outcome, "cause": cause, "seconds": None, "ratio": None}
        return self.row | {"schedule": schedule, "timing": timing} | failure


@pytest.mark.parametrize("remote", [False, True], ids=["file", "server"])
@pytest.mark.parametrize("outcome", ["wrong", "crashed"])
def test_a_faulty_fallback_is_not_built_and_tuning_goes_on_without_it(service, remote, outcome):
    tuned = Tuned(1)
    fallback = built()
    faulty_library = Path("m.so").read_bytes()
    load("team.db", [tuned.row, tuned.failed(fallback, outcome)])
    flags = ["--db", "team.db"]
    if remote:
        service.serve()
        service.work()
        flags = service.flags

    assert built(*flags) != fallback
    assert Path("m.so").read_bytes() != faulty_library
    x = random(16, 64)
    assert_right(run("m.so", [x])[0], np.tanh(x @ random(64, 48)))
    strict = ["--require-tuned", *ONE_THREAD, *flags]
    assert "its fallback" in error_of("compile", "model.onnx", "-o", "m.so", *strict, status=4)

    tune("model.onnx", "--trials", 1, *ONE_THREAD, *flags)
    assert built("--require-tuned", *flags) != fallback
    assert [row["anchor"] for row in rows_of("team.db")].count(fallback) == 2


def test_a_faulty_schedule_is_not_borrowed_from_another_key():
    tuned = Tuned(2)
    fallback, other = tuned.schedules
    neighbour = tuned.timed(other, other, 1, 1)
    load("tune.db", [neighbour | {"workload": neighbour["workload"].replace("tanh", "abs")}])
    assert built() == other
    load("tune.db", [tuned.failed(other)])
    assert built() == fallback


def test_a_stored_crash_of_the_reference_bars_nothing():
    tuned = Tuned(2)
    anchor, winner = tuned.schedules
    crash = tuned.failed(winner, "crashed", "the reference crashed: Bus error", "long")
    load("tune.db", [tuned.row, tuned.timed(winner, anchor, 0.5, 1), crash])
    assert built("--require-tuned") == winner


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("timing", ["long", "in-model"])
def test_leaders_under_two_anchors_are_kept_until_a_run_has_compared_them(timing, limit):
    tuned = Tuned(4)
    slow_anchor, slow, fast_anchor, fast = tuned.schedules

    def league(anchor, leader, anchor_ms, ms, timings):
        pairs = [(anchor, anchor_ms), (leader, ms)]
        return [tuned.timed(s, anchor, t / anchor_ms, t, how) for s, t in pairs for how in timings]

    load("a.db", league(slow_anchor, slow, 4, 2, {"long", timing}))
    load("b.db", league(fast_anchor, fast, 1, 0.9, {"long"}))
    for name, order in {"ab.db": ["a.db", "b.db"], "tune.db": ["b.db", "a.db"]}.items():
        tune("db", "merge", *order, "--db", name)
        assert built("--db", name) == fast
    tune("db", "prune")
    assert built() == fast
    assert {row["schedule"] for row in rows_of("tune.db")} == {slow, fast}

    def meetings():
        rows = [row for row in rows_of("tune.db") if row["timing"] == "long"]
        return [(row["schedule"], row["anchor"]) for row in rows].count((slow, fast_anchor))

    tune("model.onnx", limit, *ONE_THREAD)
    assert meetings() > 0


@pytest.mark.parametrize("limit", LIMITS)
def test_the_winner_under_an_older_sketch_is_built_and_then_timed_again(limit):
    tuned = Tuned(2)
    fallback, winner = tuned.schedules
    old_anchor, old_winner = (re.sub(r"/\d+", "/0", text) for text in tuned.schedules)
    old = [
        tuned.timed(old_anchor, old_anchor, 1, 2e-6),
        tuned.timed(old_winner, old_anchor, 0.5, 1e-6),
    ]
    load("tune.db", old)
    assert built() == winner
    assert sources("model.onnx", *ONE_THREAD) == {"nearest"}

    tune("model.onnx", limit, *ONE_THREAD)
    new = {
        (row["schedule"], row["anchor"])
        for row in rows_of("tune.db")
        if "/0" not in row["schedule"] and row["timing"] == "long"
    }
    assert new == {(fallback, fallback), (winner, fallback)}
    chosen = built("--require-tuned")
    (listed,) = json.loads(tune("db", "list", "--json").stdout)["workloads"]
    assert listed["schedule"] == chosen


def test_a_strict_build_fails_if_all_is_sized_at_run_time():
    nodes = [node("Reshape", "x shape", "t"), node("Softmax", "t")]
    model = save_model(nodes, {"x": random(4, 6), "shape": np.array([3, 8])})
    assert "sized at run time" in tune("compile", model, "-o", "lax.so").stdout
    message = error_of("compile", model, "-o", "m.so", "--require-tuned", status=4)
    assert "0 tuned" in message
    assert "sized at run time" in message
    assert not Path("m.so").exists()
