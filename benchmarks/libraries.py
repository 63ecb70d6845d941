"""What the search's benchmarks share: tuning a case, compiling it, and timing the libraries."""

import argparse
import json
import random
import statistics
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import engines
import onnx
import psutil
from engines import Inputs, Runner
from onnx import numpy_helper

TURN_SECONDS = 0.04
PAUSE_SECONDS = 0.005


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, help="keeps the finished runs, which are not repeated")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=300, help="for timing a case's libraries")
    parser.add_argument("--tune", type=Path, default=Path(__file__).parents[1] / "build/bin/tune")


@dataclass
class Run:
    """One `tune MODEL` from an empty database."""

    database: Path
    started: float  # In seconds since the epoch.
    seconds: float
    peak_bytes: int


def resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    return 0


class Case:
    """A folder in the ONNX model zoo's layout."""

    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        self.name = folder.name
        self.model = folder / "model.onnx"
        self.data = folder / "test_data_set_0"
        self.work: Path = args.work / self.name
        self.work.mkdir(parents=True, exist_ok=True)
        self.program: Path = args.tune
        self.threads: int = args.threads

    def inputs(self) -> Inputs:
        count = len(list(self.data.glob("input_*.pb")))
        tensors = [onnx.load_tensor(self.data / f"input_{index}.pb") for index in range(count)]
        return [numpy_helper.to_array(tensor).copy() for tensor in tensors]

    def command(self, *words: object) -> list[str]:
        flags = ("--inputs", self.data, "--threads", self.threads, "--json")
        return [str(word) for word in (self.program, *words, *flags)]

    def call(self, *words: object) -> Any:
        return json.loads(subprocess.check_output(self.command(*words)))

    def tune(self, seed: int, *flags: str) -> Run:
        stem = "_".join([*(flag.lstrip("-") for flag in flags), f"seed{seed}"])
        database = self.work / f"{stem}.db"
        figures = self.work / f"{stem}.json"
        if not figures.exists():
            database.unlink(missing_ok=True)
            figures.write_text(json.dumps(self._measure_tuning(database, "--seed", seed, *flags)))
        return Run(database, **json.loads(figures.read_text()))

    def _measure_tuning(self, database: Path, *flags: object) -> dict[str, float]:
        started = time.time()
        command = self.command(self.model, "--db", database, *flags)
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        peak_bytes = 0
        while process.poll() is None:
            peak_bytes = max(peak_bytes, resident_bytes(process))
            time.sleep(0.5)
        seconds = time.time() - started
        if process.returncode != 0:
            raise SystemExit(f"tuning {self.name} failed")
        return {"started": started, "seconds": seconds, "peak_bytes": peak_bytes}

    def empty_database(self) -> Path:
        (self.work / "empty.db").touch()
        return self.work / "empty.db"

    def load(self, database: Path) -> Runner:
        """Compiles the model, and checks it against the case's outputs."""
        library = database.with_suffix(".so")
        self.call("compile", self.model, "--db", database, "-o", library)
        self.call("run", library, "--check")
        runner = engines.tunesmith(library, self.inputs(), self.threads)
        library.unlink()
        return runner


def time_turn(run: Runner, pause: float = PAUSE_SECONDS, seconds: float = TURN_SECONDS) -> float:
    """The median of a short burst of runs, after a pause and one run that warms the caches."""
    time.sleep(pause)
    run()
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_in_turns(
    runners: Sequence[Runner], seconds: float, pause: float = PAUSE_SECONDS
) -> list[float]:
    """Each runner's milliseconds. A turn counts by its share of its round, so drift cancels."""
    shuffler = random.Random(0)
    table: list[list[float]] = []
    end = time.monotonic() + seconds
    while not table or time.monotonic() < end:
        order = shuffler.sample(range(len(runners)), len(runners))
        timed = {index: time_turn(runners[index], pause) for index in order}
        table.append([timed[index] for index in sorted(timed)])
    paces = [statistics.geometric_mean(turns) for turns in table]
    shares = [[turn / pace for turn in turns] for turns, pace in zip(table, paces, strict=True)]
    usual_ms = 1e3 * statistics.median(paces)
    return [usual_ms * statistics.median(column) for column in zip(*shares, strict=True)]


def summary(values: Sequence[float], pattern: str) -> str:
    """The median, and the range."""
    low, median, high = (pattern.format(f(values)) for f in (min, statistics.median, max))
    return median if low == high else f"{median} ({low} to {high})"


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    print(lines[0], "|---" * len(heads) + "|", *lines[1:], "", sep="\n")
