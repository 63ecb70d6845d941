"""What the stored trials say: which failed, and how the sketches' estimates compare."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from .run import Failed, Run

SKETCH = "substr(schedule, 1, instr(schedule, '/') - 1)"


def query(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def expect_no_faults(run: Run, database: Path) -> None:
    """A candidate that is not built, for its spills say, is no fault."""
    sql = f"SELECT {SKETCH}, outcome, count(*), min(cause) FROM trials GROUP BY 1, 2"
    rows = query(database, sql)
    run.table("Trials", ["Sketch", "Outcome", "Trials", "One cause"], rows)
    faults = query(
        database,
        "SELECT outcome, cause, workload, schedule FROM trials JOIN keys ON keys.id = key "
        "WHERE outcome NOT IN ('ok', 'not-built')",
    )
    for fault in faults[:100]:
        run.note("\n  ".join(fault))
    if faults or not any(outcome == "ok" for _, outcome, _, _ in rows):
        raise Failed(f"{len(faults)} of {sum(row[2] for row in rows)} trials found a fault")


def compare_estimates(run: Run, database: Path) -> None:
    by_sketch: dict[str, dict[int, list[tuple[float, float]]]] = defaultdict(dict)
    sql = f"SELECT {SKETCH}, key, estimate, seconds FROM trials WHERE seconds > 0 AND estimate > 0"
    for sketch, key, estimate, seconds in query(database, f"{sql} AND timing = 'brief'"):
        by_sketch[sketch].setdefault(key, []).append((estimate, seconds))
    rows = []
    for sketch, workloads in sorted(by_sketch.items()):
        groups = [np.array(pairs).T for pairs in workloads.values()]
        cycles, seconds = np.hstack(groups)
        rates = np.quantile(seconds * 1e9 / cycles, [0.1, 0.5, 0.9])
        # The fallback is the schedule with the best estimate.
        regrets = [times[estimates.argmin()] / times.min() for estimates, times in groups]
        figures = [*rates, np.median(regrets), max(regrets)]
        rows.append([sketch, len(groups), len(cycles), *(f"{each:.3g}" for each in figures)])
    rates_head = ["ns for an estimated cycle: 10%", "50%", "90%"]
    regrets_head = ["Time of the best estimate over the best time: median", "worst"]
    run.table("Estimates", ["Sketch", "Workloads", "Trials", *rates_head, *regrets_head], rows)
