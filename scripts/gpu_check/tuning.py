"""The second run: tunes layers and models, through a server and a worker."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from .bench import CUDA, Bench
from .cases import Case, Model
from .run import Failed, Process, Word
from .trials import compare_estimates, expect_no_faults


def await_words(bench: Bench, process: Process, pattern: str) -> str:
    end = time.monotonic() + min(60, bench.run.left())
    while not (found := re.search(pattern, errors := process.printed()[1])):
        if process.popen.poll() is not None or time.monotonic() > end:
            raise Failed(errors.strip()[-300:] or "it says nothing")
        time.sleep(0.05)
    return found[1]


@contextmanager
def service(bench: Bench) -> Iterator[str]:
    """Yields the server's address. Its token is kept in the work folder, as that is its home."""
    home = str(bench.run.work)
    serve = bench.programs / "tune", "serve", "--db", bench.database, "--listen", "127.0.0.1:0"
    with bench.run.started(*serve, HOME=home) as server:
        address = await_words(bench, server, r"listening on (\S+) ")
        work = bench.programs / "tune-worker", "--server", address, *CUDA
        with bench.run.started(*work, HOME=home) as worker:
            await_words(bench, worker, "(working) for")
            yield address


def tune(bench: Bench, case: Case, seconds: float, place: tuple[Word, ...]) -> Any:
    model = bench.folder_of(case) / "model.onnx"
    budget = "--trials", 6 if bench.small else 100_000, "--time", f"{max(1, seconds):.0f}s"
    # Some of the work is done whatever the limit.
    most = None if bench.small else 2 * seconds + 60
    command = model, *CUDA, *budget, *place, "--json"
    return json.loads(bench.tune(*command, seconds=most, HOME=str(bench.run.work)))


def tune_in_turn(bench: Bench, cases: list[Case], reserve: float) -> list[list[object]]:
    """What goes wrong only through the server must not cost the run its records."""
    run, rows = bench.run, []
    with ExitStack() as stack:
        address = run.step("server and worker", lambda: stack.enter_context(service(bench)))
        for index, case in enumerate(cases):
            share = case.share / sum(each.share for each in cases[index:])
            work = partial(tune, bench, case, share * (run.left() - reserve))
            flags = "--server", str(address), "--wait", "20s"
            result = run.step(case.name, partial(work, flags)) if address else None
            if result is None:
                result = run.step(f"{case.name}, locally", partial(work, ("--db", bench.database)))
                if result is not None:
                    address = None
                    stack.close()
            if result is not None:
                times = (f"{result[name]:.4f}" for name in ("untuned_ms", "tuned_ms"))
                rows.append([case.name, result["total_trials"], *times])
    return rows


def keep_winners(bench: Bench) -> None:
    """All that the third run needs, in a file that is small enough to carry."""
    winners = bench.database.with_name("winners.db")
    shutil.copyfile(bench.database, winners)
    bench.tune("db", "prune", "--db", winners)


def tune_cases(bench: Bench) -> None:
    run = bench.run
    cases = [case for case in bench.cases if case.share > 0]
    bench.side_by_side((f"make {case.name}", partial(bench.folder_of, case)) for case in cases)
    rows = tune_in_turn(bench, cases, reserve=run.left() / 8)
    run.table(
        "Tuning, with copies from and to the host",
        ["Case", "Trials", "Untuned ms", "Tuned ms"],
        rows,
    )
    run.conclude("winners", partial(keep_winners, bench))
    bench.side_by_side(
        (f"{case.name} is right when tuned", partial(bench.check, case, *bench.records()))
        for case in cases
        if isinstance(case, Model)
    )
    run.conclude("trials", partial(expect_no_faults, run, bench.database))
    run.conclude("estimates", partial(compare_estimates, run, bench.database))
