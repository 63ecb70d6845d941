"""Tries Tunesmith on the first GPU. Each run carries on after a failure, and ends in time."""

import argparse
import signal
import tempfile
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from .bench import Bench
from .cases import FULL, SMALL
from .comparison import compare
from .right import check_results
from .run import Run
from .tuning import tune_cases


def make_parser(programs: Path) -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument
    add("folder", type=Path, help="receives the log and the database")
    add("--minutes", type=float, default=8.5, help="the deadline (default: %(default)s)")
    add("--only", default="*", metavar="PATTERN", help="the layers and models, as in 'resnet*'")
    add("--small", action="store_true", help="takes sizes that suit the stand-in")
    add("--programs", type=Path, default=programs, metavar="FOLDER", help="where tune is")
    parser = argparse.ArgumentParser("check-gpu", description=__doc__)
    runs = parser.add_subparsers(dest="run", required=True)
    add_run = partial(runs.add_parser, parents=[shared])
    right = add_run("right", help="holds kernels, schedules and models to the CPU's results")
    right.add_argument("--harm", action="store_true", help="also faults and hangs the GPU")
    right.set_defaults(db=None)
    tune = add_run("tune", help="tunes layers and models through a server and a worker")
    timing = add_run("compare", help="times them beside cuBLAS, cuDNN and PyTorch")
    timing.add_argument("--no-peers", action="store_true", help="times only our side")
    for each in (tune, timing):
        each.add_argument("--db", type=Path, help="an earlier run's, to add to FOLDER/tune.db")
    return parser


def perform(bench: Bench, options: argparse.Namespace) -> None:
    bench.describe_machine()
    if options.db:
        merge = "db", "merge", options.db.resolve(), "--db", bench.database
        bench.run.step(f"read {options.db}", partial(bench.tune, *merge))
    if options.run == "right":
        check_results(bench, options.harm)
    elif options.run == "tune":
        tune_cases(bench)
    else:
        compare(bench, peers=not options.no_peers)


def main(programs: Path) -> int:
    parser = make_parser(programs)
    options = parser.parse_args()
    cases = [
        case for case in (SMALL if options.small else FULL) if fnmatch(case.name, options.only)
    ]
    if not cases:
        parser.error(f"no layer or model is named {options.only}")
    if options.db and not options.db.is_file():
        parser.error(f"there is no file {options.db}")
    if not (options.programs / "tune").exists():
        parser.error(f"there is no tune in {options.programs}")
    folder = options.folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {folder}: {error.strerror}")
    # The first run's steps share the GPU, so its times must not meet those of the others.
    database = folder / ("right.db" if options.run == "right" else "tune.db")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="check-gpu-") as work:
        run = Run(folder / f"{options.run}.log", Path(work), 60 * options.minutes)
        try:
            perform(Bench(run, options.programs.resolve(), database, cases, options.small), options)
        except KeyboardInterrupt:
            run.failures.append("the run was interrupted")
        return run.finish()
