"""Tunes each CASE in several ways from an empty database, and times the libraries in turns.

A CASE is a folder in the ONNX model zoo's layout. Each cell is the median and range over the seeds.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil
from libraries import Case, Run, add_common_flags, print_table, summary, time_in_turns

Curve = list[tuple[float, float]]  # Seconds of tuning, and milliseconds of latency.

# Of the first seed's long runs: where they are cut short for the plot.
CUTS = (1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class Recipe:
    strategy: str
    trials: int
    busy: bool = False

    def __str__(self) -> str:
        return f"{self.strategy}, {self.trials}{', one core busy' if self.busy else ''}"

    def run(self, case: Case, seed: int) -> Run:
        flags = ("--strategy", self.strategy, "--trials", str(self.trials), "--no-early-stop")
        with busy_core() if self.busy else nullcontext():
            return case.tune(seed, *flags, label="busy_" if self.busy else "")


EVOLUTION = Recipe("evolution", 2000)
RANDOM = Recipe("random", 2000)
RECIPES = [Recipe("evolution", 300), EVOLUTION, RANDOM, Recipe("evolution", 300, busy=True)]


@contextmanager
def busy_core() -> Iterator[None]:
    spinner = psutil.Popen([sys.executable, "-c", "while True: pass"])
    try:
        spinner.cpu_affinity(spinner.cpu_affinity()[:1])
        yield
    finally:
        spinner.kill()
        spinner.wait()


def cut_short(case: Case, run: Run, seconds: float) -> Path:
    """The database that the run would have left, if stopped so long after its start."""
    export = subprocess.check_output([case.program, "db", "export", "--db", run.database])
    end = datetime.fromtimestamp(run.started + seconds, UTC)
    kept = [
        line
        for line in export.splitlines()
        if datetime.fromisoformat(json.loads(line)["created_at"]) <= end
    ]
    database = run.database.with_suffix(f".{seconds:.0f}s.db")
    subprocess.check_output(
        [case.program, "db", "import", "-", "--db", database], input=b"\n".join(kept)
    )
    return database


class Study:
    """One case's runs, and the latencies of all their libraries."""

    def __init__(self, case: Case, seeds: int, seconds: float) -> None:
        self.case = case
        self.runs: dict[Recipe, list[Run]] = {recipe: [] for recipe in RECIPES}
        for seed in range(seeds):
            for recipe in RECIPES:
                self.runs[recipe].append(recipe.run(case, seed))
        self.thirds = [
            cut_short(case, evolved, drawn.seconds / 3)
            for evolved, drawn in zip(self.runs[EVOLUTION], self.runs[RANDOM], strict=True)
        ]
        self.stages = {each: self._stages(self.runs[each][0]) for each in (EVOLUTION, RANDOM)}

        databases = {run.database for runs in self.runs.values() for run in runs}
        databases.update(self.thirds, *(stages.values() for stages in self.stages.values()))
        runners = {database: case.load(database) for database in sorted(databases)}
        self.ms = dict(zip(runners, time_in_turns(list(runners.values()), seconds), strict=True))

    def _stages(self, run: Run) -> dict[float, Path]:
        cuts = {at * run.seconds: cut_short(self.case, run, at * run.seconds) for at in CUTS}
        return {0: self.case.empty_database(), **cuts, run.seconds: run.database}

    def recipe_rows(self) -> Iterator[list[str]]:
        untuned, best = self.ms[self.case.empty_database()], min(self.ms.values())
        for recipe, runs in self.runs.items():
            latencies = [self.ms[run.database] for run in runs]
            yield [
                self.case.name,
                str(recipe),
                summary([run.seconds for run in runs], "{:.0f}"),
                f"{max(run.peak_bytes for run in runs) / 1e9:.2f}",
                summary([untuned / latency for latency in latencies], "{:.2f}"),
                summary([latency / best - 1 for latency in latencies], "{:.1%}"),
            ]

    def comparison_row(self) -> list[str]:
        pairs = zip(self.thirds, self.runs[RANDOM], strict=True)
        quiet = [run for recipe in RECIPES if not recipe.busy for run in self.runs[recipe]]
        columns = [
            [self.ms[third] / self.ms[drawn.database] for third, drawn in pairs],
            [run.reported_ms / run.bench_ms for run in quiet],
            [run.bench_again_ms / run.bench_ms for run in quiet],
        ]
        return [self.case.name, *(summary([r - 1 for r in each], "{:+.1%}") for each in columns)]

    def curves(self) -> dict[str, Curve]:
        return {
            recipe.strategy: [(at, self.ms[database]) for at, database in stages.items()]
            for recipe, stages in self.stages.items()
        }


def plot(curves: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(curves), 2.8), layout="constrained")
    for index, (name, strategies) in enumerate(curves.items()):
        axes = figure.add_subplot(1, len(curves), 1 + index, title=name)
        axes.set(xlabel="Seconds of tuning", ylabel="Latency, ms")
        for strategy, curve in strategies.items():
            axes.plot(*zip(*curve, strict=True), marker="o", label=strategy)
        axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_flags(parser)
    parser.add_argument("cases", metavar="CASE", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="a picture of latency against tuning time")
    args = parser.parse_args()

    studies = [Study(Case(folder, args), args.seeds, args.seconds) for folder in args.cases]
    print_table(
        ["Model", "Strategy, trials", "Seconds", "Peak GB", "Speed over untuned", "Above the best"],
        [row for study in studies for row in study.recipe_rows()],
    )
    print_table(
        [
            "Model",
            "`evolution` in a third of the time, over `random`",
            "Reported, over `tune bench`",
            "`tune bench`, over itself",
        ],
        [study.comparison_row() for study in studies],
    )
    if args.plot:
        plot({study.case.name: study.curves() for study in studies}, args.plot)


if __name__ == "__main__":
    main()
