"""Compiles each new case with no trials, from a database of the known ones.

It is timed in turns with the untuned library, and with one tuned for itself from an empty database.
A case is a folder in the ONNX model zoo's layout. Each cell is the median and range over the seeds.
"""

import argparse
import subprocess
from pathlib import Path

from libraries import Case, add_common_flags, print_table, summary, time_in_turns

from search import evolve


def borrow(case: Case, known: list[Case], seed: int) -> Path:
    database = case.work / f"borrowed_seed{seed}.db"
    database.unlink(missing_ok=True)
    sources = [evolve(other, seed, 2000).database for other in known]
    subprocess.check_output([case.program, "db", "merge", *sources, "--db", database])
    return database


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_flags(parser)
    parser.add_argument("--known", metavar="CASE", type=Path, nargs="+", required=True)
    parser.add_argument("--new", metavar="CASE", type=Path, nargs="+", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    known = [Case(folder, args) for folder in args.known]

    rows = []
    for case in (Case(folder, args) for folder in args.new):
        databases = [case.empty_database()]
        for seed in range(args.seeds):
            databases += [case.tune(seed, "--trials", "2000").database, borrow(case, known, seed)]
        untuned, *times = time_in_turns([case.load(each) for each in databases], args.seconds)
        tuned, borrowed = times[::2], times[1::2]
        cells = [
            summary(tuned, "{:.1f}"),
            summary([untuned / own - 1 for own in tuned], "{:.1%}"),
            summary([ms / own - 1 for ms, own in zip(borrowed, tuned, strict=True)], "{:.1%}"),
        ]
        rows.append([case.name, *cells])
    print_table(["Model", "Tuned ms", "Untuned, above that", "With no trials, above that"], rows)


if __name__ == "__main__":
    main()
