"""Tunes each CASE from an empty database, by evolution and at random for the same time.

A CASE is a folder in the ONNX model zoo's layout. All its libraries are timed in turns.
Each cell is the median and range over the seeds.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from libraries import Case, Run, add_common_flags, print_table, summary, time_in_turns

Curve = list[tuple[float, float]]  # Seconds of tuning, and milliseconds of latency.

BUDGETS = (300, 2000)
# Of the first seed's long runs: where they are cut short for the plot.
CUTS = (1 / 8, 1 / 4, 1 / 2)
# A run ends about so much short of its time limit.
SLACK = 1.2


def evolve(case: Case, seed: int, trials: int) -> Run:
    return case.tune(seed, "--trials", str(trials), "--no-early-stop")


def draw(case: Case, seed: int, seconds: float) -> Run:
    limits = ("--trials", "1000000", "--time", f"{SLACK * seconds:.0f}s", "--no-early-stop")
    return case.tune(seed, "--strategy", "random", *limits)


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
        self.evolved = {
            trials: [evolve(case, seed, trials) for seed in range(seeds)] for trials in BUDGETS
        }
        self.drawn = {
            trials: [draw(case, seed, run.seconds) for seed, run in enumerate(runs)]
            for trials, runs in self.evolved.items()
        }
        strategies = {"evolution": self.evolved, "random": self.drawn}
        self.stages = {
            name: self._stages(runs[BUDGETS[-1]][0]) for name, runs in strategies.items()
        }

        databases = {
            run.database for each in strategies.values() for runs in each.values() for run in runs
        }
        databases.update(*(stages.values() for stages in self.stages.values()))
        runners = {database: case.load(database) for database in sorted(databases)}
        self.ms = dict(zip(runners, time_in_turns(list(runners.values()), seconds), strict=True))

    def _stages(self, run: Run) -> dict[float, Path]:
        cuts = {at * run.seconds: cut_short(self.case, run, at * run.seconds) for at in CUTS}
        return {0: self.case.empty_database(), **cuts, run.seconds: run.database}

    def rows(self) -> Iterator[list[str]]:
        untuned, best = self.ms[self.case.empty_database()], min(self.ms.values())
        for trials, runs in self.evolved.items():
            evolved = [self.ms[run.database] for run in runs]
            drawn = [self.ms[run.database] for run in self.drawn[trials]]
            yield [
                self.case.name,
                str(trials),
                summary([run.seconds for run in runs], "{:.0f}"),
                f"{max(run.peak_bytes for run in runs) / 1e9:.2f}",
                summary([untuned / ms for ms in evolved], "{:.2f}"),
                summary([ms / best - 1 for ms in evolved], "{:.1%}"),
                summary([run.seconds for run in self.drawn[trials]], "{:.0f}"),
                summary([ms / best - 1 for ms in drawn], "{:.1%}"),
            ]

    def curves(self) -> dict[str, Curve]:
        return {
            strategy: [(at, self.ms[database]) for at, database in stages.items()]
            for strategy, stages in self.stages.items()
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
    heads = ["Model", "Trials", "Seconds", "Peak GB", "Speed over untuned", "Above the best"]
    print_table(
        [*heads, "`random`: seconds", "`random`: above the best"],
        [row for study in studies for row in study.rows()],
    )
    if args.plot:
        plot({study.case.name: study.curves() for study in studies}, args.plot)


if __name__ == "__main__":
    main()
