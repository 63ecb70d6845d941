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
from datetime import datetime
from pathlib import Path

import psutil
from libraries import Case, Run, add_common_flags, summary, time_in_turns

Curve = list[tuple[float, float]]  # Seconds of tuning, and milliseconds of latency.

# Of the first seed's long runs: where they are cut short for the plot.
CUTS = (1 / 12, 1 / 6, 1 / 3, 2 / 3)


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


PLOTTED = [Recipe("evolution", 2000), Recipe("random", 2000)]
RECIPES = [Recipe("evolution", 300), *PLOTTED, Recipe("evolution", 300, busy=True)]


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
    """The database that the run would have left, so long after its first trial."""
    export = subprocess.check_output([case.program, "db", "export", "--db", run.database])
    dated = [
        (datetime.fromisoformat(json.loads(line)["created_at"]).timestamp(), line)
        for line in export.splitlines()
    ]
    end = min(dated)[0] + seconds
    database = run.database.with_suffix(f".{seconds:.0f}s.db")
    subprocess.check_output(
        [case.program, "db", "import", "-", "--db", database],
        input=b"\n".join(line for date, line in dated if date <= end),
    )
    return database


def print_row(case: Case, recipe: Recipe, runs: list[Run], times: dict[Path, float]) -> None:
    untuned, best = times[case.empty_database()], min(times.values())
    latencies = [times[run.database] for run in runs]
    gaps = [run.reported_ms / run.bench_ms - 1 for run in runs]
    cells = [
        summary([run.seconds for run in runs], "{:.0f}"),
        f"{max(run.peak_bytes for run in runs) / 1e9:.2f}",
        summary([untuned / latency for latency in latencies], "{:.2f}"),
        summary([latency / best - 1 for latency in latencies], "{:.1%}"),
        "" if recipe.busy else summary(gaps, "{:+.0%}"),
    ]
    print(f"| {case.name} | {recipe} | {' | '.join(cells)} |", flush=True)


def measure(case: Case, args: argparse.Namespace) -> dict[str, Curve]:
    runs: dict[Recipe, list[Run]] = {recipe: [] for recipe in RECIPES}
    for seed in range(args.seeds):
        for recipe in RECIPES:
            runs[recipe].append(recipe.run(case, seed))
    stages: dict[str, list[tuple[float, Path]]] = {}
    for recipe in PLOTTED if args.plot else []:
        run = runs[recipe][0]
        stages[recipe.strategy] = [
            (0, case.empty_database()),
            *((cut * run.seconds, cut_short(case, run, cut * run.seconds)) for cut in CUTS),
            (run.seconds, run.database),
        ]

    databases = {case.empty_database(), *(run.database for each in runs.values() for run in each)}
    databases.update(database for stage in stages.values() for _, database in stage)
    runners = {database: case.load(database) for database in databases}
    times = dict(zip(runners, time_in_turns(list(runners.values()), args.rounds), strict=True))
    for recipe in RECIPES:
        print_row(case, recipe, runs[recipe], times)
    return {name: [(at, times[db]) for at, db in stage] for name, stage in stages.items()}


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

    print(
        "| Model | Strategy, trials | Seconds | Peak GB | Speed over untuned | Above the best "
        "| Reported over `tune bench` |\n" + "|---" * 7 + "|"
    )
    curves = {folder.name: measure(Case(folder, args), args) for folder in args.cases}
    if args.plot:
        plot(curves, args.plot)


if __name__ == "__main__":
    main()
