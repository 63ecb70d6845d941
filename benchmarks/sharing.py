"""Compares two ways to tune some CASEs, each from an empty database.

missing:  `tune --missing` beside the models in hand, both through a server, with the same trials.
together: all in one command with 70% of the trials, beside each apart.

A CASE is a folder in the ONNX model zoo's layout. Its two libraries are timed in turns.
"""

import argparse
import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import onnx
from libraries import Case, add_common_flags, print_table, time_in_turns

SHARE_TOGETHER = 0.7


def shape_flags(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        graph = onnx.load(case.model, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [port.name for port in graph.input if port.name not in weights]
        for name, array in zip(names, case.inputs(), strict=True):
            yield f"--shape={name}={'x'.join(map(str, array.shape))}"


@contextmanager
def fleet(program: Path, database: Path, threads: int) -> Iterator[str]:
    """A server and one worker. Gives the flag that names them."""
    serve = [str(program), "serve", f"--db={database}", "--listen=127.0.0.1:0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            (address,) = re.findall(r"listening on (\S+)", cast(IO[str], server.stderr).readline())
            work = [f"{program}-worker", f"--server={address}", f"--threads={threads}"]
            with subprocess.Popen(work) as worker:
                try:
                    yield f"--server={address}"
                finally:
                    worker.terminate()
        finally:
            server.terminate()


class Study:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.cases = [Case(folder, args) for folder in args.cases]

    def tune(self, trials: float, cases: list[Case], *flags: str) -> None:
        budget = [f"--trials={trials:.0f}", "--no-early-stop", f"--seed={self.args.seed}"]
        models = [*(str(case.model) for case in cases), *shape_flags(cases)]
        command = [self.args.tune, *models, *budget, *flags, f"--threads={self.args.threads}"]
        result = json.loads(subprocess.check_output([*command, "--json"]))
        print(f"{len(result['workloads'])} workloads, {result['trials']} trials")

    def database(self, name: str) -> Path:
        return cast(Path, self.args.work) / f"{name}-{self.args.trials}-{self.args.seed}.db"

    def through_a_server(self, in_hand: bool) -> list[Path]:
        database = self.database("in-hand" if in_hand else "missing")
        if not database.exists():
            with fleet(self.args.tune, database, self.args.threads) as server:
                for case in [] if in_hand else self.cases:
                    target = f"--target={case.call('tasks', case.model)['target']}"
                    case.call("compile", case.model, server, target, "-o", case.work / "first.so")
                trials = self.args.trials * len(self.cases)
                if in_hand:
                    self.tune(trials, self.cases, server)
                else:
                    self.tune(trials, [], server, "--missing")
        return [database] * len(self.cases)

    def locally(self, name: str, trials: float, cases: list[Case]) -> Path:
        if not self.database(name).exists():
            self.tune(trials, cases, f"--db={self.database(name)}")
        return self.database(name)

    def rows(self) -> Iterator[list[str]]:
        trials, cases = self.args.trials, self.cases
        if self.args.way == "missing":
            usual, new = self.through_a_server(True), self.through_a_server(False)
        else:
            usual = [self.locally(case.name, trials, [case]) for case in cases]
            shared = SHARE_TOGETHER * trials * len(cases)
            new = [self.locally("together", shared, cases)] * len(cases)
        for case, *tuned in zip(cases, usual, new, strict=True):
            for database in tuned:
                library = case.work / "tuned.so"
                case.call("compile", case.model, "--db", database, "--require-tuned", "-o", library)
            # Where a library lies in memory changes its time, so each is loaded several times.
            databases = [case.empty_database(), *tuned] * 3
            ms = time_in_turns([case.load(database) for database in databases], self.args.seconds)
            untuned, before, after = (sum(ms[first::3]) / 3 for first in range(3))
            yield [case.name, *(f"{x:.3f}" for x in (untuned, before, after, before / after))]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_common_flags(parser)
    parser.add_argument("way", choices=["missing", "together"])
    parser.add_argument("cases", metavar="CASE", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=500, help="for each case")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    usual = "In hand" if args.way == "missing" else "Apart"
    heads = ["Model", "Untuned, ms", f"{usual}, ms", f"{args.way.title()}, ms", "Speed"]
    print_table(heads, list(Study(args).rows()))


if __name__ == "__main__":
    main()
