"""Times models under Tunesmith, untuned and tuned, in turns with ONNX Runtime.

Each CASE is a folder in the ONNX model zoo's layout: model.onnx, and test_data_set_0 with its
input_N.pb and output_N.pb. Both libraries are checked against those outputs before they are timed.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from compiled_model import CompiledModel
from numpy.typing import NDArray
from onnx import numpy_helper

Feeds = dict[str, NDArray[Any]]
Runner = Callable[[], object]

TURN_SECONDS = 0.2
# ONNX Runtime's threads spin after a run, which would slow whatever is timed next.
PAUSE_SECONDS = 0.3


def load_case(case: Path) -> tuple[onnx.ModelProto, Feeds]:
    """Gives ONNX Runtime its best chance: static shapes, and no weights among the inputs."""
    model = onnx.load(case / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    feeds = {}
    for index, value in enumerate(inputs):
        tensor = onnx.load_tensor(case / "test_data_set_0" / f"input_{index}.pb")
        feeds[value.name] = numpy_helper.to_array(tensor)
        for dim, size in zip(value.type.tensor_type.shape.dim, tensor.dims, strict=True):
            dim.dim_value = size
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    return model, feeds


def peer_runner(model: onnx.ModelProto, feeds: Feeds, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, feeds)


def time_turn(run: Runner) -> float:
    """The median of a short burst of runs, after one that warms the caches."""
    time.sleep(PAUSE_SECONDS)
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def describe_ratios(peer: list[float], ours: list[float]) -> str:
    ratios = [theirs / mine for theirs, mine in zip(peer, ours, strict=True)]
    low, median, high = statistics.quantiles(ratios, n=4)
    return f"{statistics.median(ours) * 1e3:.2f} | {median:.2f}x ({low:.2f}-{high:.2f})"


def compare(case: Path, threads: int, args: argparse.Namespace, work: Path) -> str:
    model, feeds = load_case(case)
    flags = [f"--shape={name}={list(array.shape)}" for name, array in feeds.items()]
    flags += [f"--threads={threads}", "--json"]

    def tune(*words: object) -> Any:
        command = [str(args.tune), *map(str, words), *flags]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    empty = work / "empty.db"
    empty.touch()
    database = args.db or work / "tune.db"
    tune(case / "model.onnx", "--db", database, "--trials", args.trials)
    sessions = []
    for name, source in {"untuned": empty, "tuned": database}.items():
        library = work / f"{name}.so"
        tune("compile", case / "model.onnx", "--db", source, "-o", library)
        tune("run", library, "--inputs", case / "test_data_set_0", "--check")
        sessions.append(CompiledModel(library, list(feeds.values()), threads))

    runners = [peer_runner(model, feeds, threads), *(session.run for session in sessions)]
    rounds = [[time_turn(run) for run in runners] for _ in range(args.rounds)]
    for session in sessions:
        session.close()
    peer, untuned, tuned = (list(times) for times in zip(*rounds, strict=True))
    return (
        f"| {case.name} | {threads} | {statistics.median(peer) * 1e3:.2f} "
        f"| {describe_ratios(peer, untuned)} | {describe_ratios(peer, tuned)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--db", type=Path, help="keep the trials here (default: start afresh)")
    parser.add_argument("--tune", type=Path, default=Path(__file__).parents[1] / "build/bin/tune")
    args = parser.parse_args()

    print(f"Speed over ONNX Runtime {onnxruntime.__version__}: the median and the quartiles\n")
    print("| Model | Threads | ONNX Runtime ms | Untuned ms | Speed | Tuned ms | Speed |")
    print("|---|---|---|---|---|---|---|")
    for case in args.cases:
        for threads in args.threads:
            with tempfile.TemporaryDirectory() as work:
                print(compare(case, threads, args, Path(work)), flush=True)


if __name__ == "__main__":
    main()
