"""Times models under Tunesmith, untuned and tuned, in turns with ONNX Runtime and OpenVINO.

Each CASE is a folder in the ONNX model zoo's layout: model.onnx, and test_data_set_0 with its
input_N.pb and output_N.pb. Both libraries are checked against those outputs before they are timed.
A model in low precision may also have float32/, with the outputs of its original to be judged by.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import engines
import numpy as np
import onnx
from engines import Inputs
from libraries import time_turn
from onnx import numpy_helper

TURN_SECONDS = 0.15
# A peer's threads spin after a run, which would slow whatever is timed next.
PAUSE_SECONDS = 0.15


@dataclass
class Result:
    row: str
    untuned: float
    tuned: float


def write_for_peers(case: Path, path: Path) -> Inputs:
    """Gives the peers their best chance: static shapes, and no weights among the inputs."""
    model = onnx.load(case / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    ports = [value for value in model.graph.input if value.name not in weights]
    inputs = []
    for index, port in enumerate(ports):
        tensor = onnx.load_tensor(case / "test_data_set_0" / f"input_{index}.pb")
        inputs.append(numpy_helper.to_array(tensor).copy())
        for dim, size in zip(port.type.tensor_type.shape.dim, tensor.dims, strict=True):
            dim.dim_value = size
    del model.graph.input[:]
    model.graph.input.extend(ports)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, path)
    return inputs


def build_libraries(case: Path, threads: int, args: argparse.Namespace, work: Path) -> list[Path]:
    """The untuned one, then the tuned one."""

    def tune(*words: object) -> Any:
        flags = ["--inputs", case / "test_data_set_0", "--threads", threads, "--json"]
        command = [str(word) for word in (args.tune, *words, *flags)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    target = ["--target", args.target]
    original = ["--original", case / "float32"] if (case / "float32").exists() else []
    empty = work / "empty.db"
    empty.touch()
    database = args.db or work / "tune.db"
    if args.trials > 0:
        tune(case / "model.onnx", "--db", database, "--trials", args.trials, *target)
    libraries = {work / f"{kind}.so": db for kind, db in (("untuned", empty), ("tuned", database))}
    for library, source in libraries.items():
        tune("compile", case / "model.onnx", "--db", source, "-o", library, *target)
        tune("run", library, "--check", *original)
    return list(libraries)


def first_result(engine: str, model: Path, inputs: Path, threads: int) -> list[float]:
    script = Path(__file__).with_name("first_result.py")
    command = [sys.executable, str(script), engine, str(model), str(inputs), str(threads)]
    return [float(word) for word in subprocess.check_output(command).split()]


def compare(case: Path, threads: int, args: argparse.Namespace, work: Path) -> Result:
    model = work / "model.onnx"
    inputs = write_for_peers(case, model)
    libraries = build_libraries(case, threads, args, work)
    runners = [engines.onnx_runtime(model, inputs, threads)]
    try:
        runners.append(engines.open_vino(model, inputs, threads))
        runners[-1]()
    except RuntimeError as error:
        print(f"OpenVINO cannot run {case.name}: {error}", file=sys.stderr)
        del runners[1:]
    runners += [engines.tunesmith(library, inputs, threads) for library in libraries]

    rounds = [
        [time_turn(run, PAUSE_SECONDS, TURN_SECONDS) for run in runners] for _ in range(args.rounds)
    ]
    *peers, untuned, tuned = (list(times) for times in zip(*rounds, strict=True))
    faster = min(peers, key=statistics.median)
    speeds = [
        statistics.quantiles([a / b for a, b in zip(faster, ours, strict=True)], n=4)
        for ours in (untuned, tuned)
    ]
    np.savez(work / "inputs.npz", *inputs)
    theirs = first_result("onnx_runtime", model, work / "inputs.npz", threads)
    ours = first_result("tunesmith", libraries[1], work / "inputs.npz", threads)

    cells = [f"{statistics.median(times) * 1e3:.4g}" for times in (*peers, tuned)]
    if len(peers) == 1:
        cells.insert(1, "fails")
    cells += [f"{median:.2f}x ({low:.2f}-{high:.2f})" for low, median, high in speeds]
    cells += [f"{mine / peer:.2f}x" for mine, peer in zip(ours, theirs, strict=True)]
    file_bytes = sum(file.stat().st_size for file in case.glob("model.onnx*"))
    cells.append(f"{libraries[1].stat().st_size / file_bytes:.2f}x")
    return Result(f"| {case.name} | {threads} | {' | '.join(cells)} |", speeds[0][1], speeds[1][1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--trials", type=int, default=2000, help="0 takes --db as it is")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--target", default="cpu", help="Tunesmith's, such as cpu:x86-64-v3")
    parser.add_argument("--db", type=Path, help="keep the trials here (default: start afresh)")
    parser.add_argument("--tune", type=Path, default=Path(__file__).parents[1] / "build/bin/tune")
    args = parser.parse_args()

    print(f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}")
    print("Speed is over the faster peer. First result and memory are over ONNX Runtime's.\n")
    print(
        "| Model | Threads | ONNX Runtime ms | OpenVINO ms | Tuned ms | Untuned speed "
        "| Tuned speed | Time to first result | Peak memory | Library over file |\n"
        + "|---" * 10
        + "|"
    )
    results: dict[int, list[Result]] = {threads: [] for threads in args.threads}
    for case in args.cases:
        for threads in args.threads:
            with tempfile.TemporaryDirectory() as work:
                results[threads].append(compare(case, threads, args, Path(work)))
            print(results[threads][-1].row, flush=True)
    for threads, rows in results.items():
        untuned = math.prod(row.untuned for row in rows) ** (1 / len(rows))
        tuned = math.prod(row.tuned for row in rows) ** (1 / len(rows))
        print(f"| Geometric mean | {threads} | | | | {untuned:.2f}x | {tuned:.2f}x | | | |")


if __name__ == "__main__":
    main()
