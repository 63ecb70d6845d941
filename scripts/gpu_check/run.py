"""A run: steps that may fail one by one, a deadline for them all, and a log."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Word = str | int | Path

KEPT_CHARACTERS = 20_000  # Of each end of a command's output.


class Failed(Exception):
    """Ends a step."""


class OutOfTime(Failed):
    pass


def environment() -> dict[str, str]:
    """This process's, with NVIDIA's libraries on the loader's path, and none of our settings."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders: list[str | Path] = [
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
        *(folder for site in sys.path for folder in sorted(Path(site).glob("nvidia/*/lib"))),
        toolkit / "lib64",
        "/usr/local/nvidia/lib64",  # Where containers are given the driver.
    ]
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TUNE")}
    return kept | {
        "LD_LIBRARY_PATH": ":".join(str(Path(folder).absolute()) for folder in folders),
        "PYTHONPATH": ":".join(str(Path(folder).absolute()) for folder in sys.path),
    }


class Process:
    """A command in a process group of its own, so that its children end with it."""

    def __init__(self, command: Sequence[Word], folder: Path, variables: dict[str, str]) -> None:
        self._files = [tempfile.TemporaryFile(dir=folder) for _ in range(2)]  # noqa: SIM115
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            start_new_session=True,
        )

    def printed(self) -> list[str]:
        """Its standard output and its standard error so far."""
        numbers = [file.fileno() for file in self._files]
        return [os.pread(n, os.fstat(n).st_size, 0).decode(errors="replace") for n in numbers]

    def stop(self) -> None:
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        # A process can be stuck in the driver for good.
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(2)


class Run:
    def __init__(self, log: Path, work: Path, seconds: float) -> None:
        self.work = work
        self.failures: list[str] = []
        self.tables: list[str] = []
        self._log = log
        self._start = time.monotonic()
        self._deadline = self._start + seconds
        self._environment = environment()
        self._lock = threading.Lock()
        self._running: set[Process] = set()
        self._passed = 0
        log.write_text("")

    def left(self) -> float:
        return self._deadline - time.monotonic()

    def note(self, text: str) -> None:
        with self._lock, self._log.open("a") as log:
            print(text, file=log)

    def say(self, text: str) -> None:
        self.note(text)
        print(text, flush=True)

    def step(self, name: str, work: Callable[[], T], optional: bool = False) -> T | None:
        """None if it failed. An optional step fails no run by lacking the time."""
        try:
            if self.left() <= 0:
                raise OutOfTime("there was no time left for it")
            result = work()
        except Exception as error:
            if not isinstance(error, Failed):
                self.note(traceback.format_exc())
            forgiven = optional and isinstance(error, OutOfTime)
            if not forgiven:
                self.failures.append(f"{name}: {error}")
            self._report("dropped" if forgiven else "FAILED", f"{name}: {error}")
            return None
        with self._lock:
            self._passed += 1
        self._report("ok", name)
        return result

    def conclude(self, name: str, work: Callable[[], object]) -> None:
        """A quick step that makes use of the others, and so gets a few seconds in any case."""
        self._deadline = max(self._deadline, time.monotonic() + 5)
        self.step(name, work)

    @contextmanager
    def started(self, *command: Word, **variables: str) -> Iterator[Process]:
        """What the command printed is in the log once the block has ended."""
        process = Process(command, self.work, self._environment | variables)
        self._running.add(process)
        try:
            yield process
        finally:
            process.stop()
            self._running.discard(process)
            text = "".join(reversed(process.printed()))
            if len(text) > 2 * KEPT_CHARACTERS:
                text = f"{text[:KEPT_CHARACTERS]}\n[...]\n{text[-KEPT_CHARACTERS:]}"
            self.note(f"\n$ {' '.join(map(str, command))}\n{text}".rstrip())

    def call(self, *command: Word, seconds: float | None = None, **variables: str) -> str:
        """Returns the command's standard output. `seconds` limits it further than the deadline."""
        limit = min(self.left(), seconds or self.left())
        if limit <= 0:
            raise OutOfTime("there was no time left for it")
        with self.started(*command, **variables) as process:
            try:
                status = process.popen.wait(limit)
            except subprocess.TimeoutExpired:
                raise OutOfTime(f"it was stopped after {limit:.0f} s") from None
            output, errors = process.printed()
        if status != 0:
            lines = (errors + output).strip().splitlines() or [""]
            cause = next((line for line in lines if line.startswith("error:")), lines[-1])
            raise Failed(f"status {status}: {cause[:200]}")
        return output

    def abandon(self) -> None:
        self._deadline = 0
        for process in list(self._running):
            process.stop()

    def table(self, title: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """It is printed at the end, where a log that is cut short still has it."""
        lines = [head, ["---"] * len(head), *rows]
        text = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        if rows:
            self.tables.append(f"\n{title}\n\n{text}")

    def finish(self) -> int:
        for table in self.tables:
            self.say(table)
        self.say("".join(f"\nFAILED {failure}" for failure in self.failures))
        self.say(f"{self._passed} passed, {len(self.failures)} failed. The log is {self._log}")
        return 1 if self.failures else 0

    def _report(self, verdict: str, text: str) -> None:
        self.say(f"{time.monotonic() - self._start:4.0f} s  {verdict:7} {text}")
