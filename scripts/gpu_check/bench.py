"""What the three runs share: the programs, the cases' files and the run's database."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .cases import Case
from .run import Run, Word

CUDA = ("--target", "cuda")
CORES = len(os.sched_getaffinity(0))


@dataclass
class Bench:
    run: Run
    programs: Path
    database: Path
    cases: list[Case]
    small: bool
    _saving: dict[str, threading.Lock] = field(default_factory=dict)

    def tune(self, *arguments: Word, seconds: float | None = None, **variables: str) -> str:
        return self.run.call(self.programs / "tune", *arguments, seconds=seconds, **variables)

    def folder_of(self, case: Case) -> Path:
        """It has model.onnx and input_0.npy."""
        folder = self.run.work / case.name
        with self._saving.setdefault(case.name, threading.Lock()):
            if not (folder / "input_0.npy").exists():
                folder.mkdir(exist_ok=True)
                case.save(folder)
        return folder

    def records(self) -> tuple[Word, ...]:
        """The flag that names the database, if there is one yet."""
        return ("--db", self.database) if self.database.exists() else ()

    def check(self, case: Case, *flags: Word) -> None:
        """Holds the GPU's result to the CPU's."""
        folder = self.folder_of(case)
        command = ("run", folder / "model.onnx", "--inputs", folder)
        self.tune(*command, "--outputs", folder)
        self.tune(*command, "--check", *CUDA, *flags)

    def side_by_side(self, steps: Iterable[tuple[str, Callable[[], object]]]) -> None:
        """For steps that time nothing. Most of their work is the compiler's."""
        with ThreadPoolExecutor(CORES) as pool:
            try:
                list(pool.map(lambda step: self.run.step(*step), steps))
            except KeyboardInterrupt:
                self.run.abandon()
                raise

    def describe_machine(self) -> None:
        self.run.note(f"Python {sys.version}, {CORES} cores, {' '.join(os.uname())}")
        doctor = self.run.step("doctor", lambda: self.tune("doctor", *CUDA, seconds=120))
        self.run.say(doctor or "")
