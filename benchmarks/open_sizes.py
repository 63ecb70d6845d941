"""Times one library of an open model at several sizes, in turns with ONNX Runtime and fixed builds.

CASE is a folder in the ONNX model zoo's layout, whose inputs are repeated or cut to each size. Each
SIZE gives all the named dimensions, as in batch_size=1,sequence_length=77. Every result is checked
against ONNX Runtime's.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import engines
import numpy as np
import onnx
from engines import Inputs
from libraries import print_table, time_turn
from onnx import numpy_helper
from open_builds import PAUSE_SECONDS, add_flags, assert_right, compile_model, noises_of

TURN_SECONDS = 0.15


def inputs_at(case: Path, sizes: dict[str, int]) -> Inputs:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = []
    for index, port in enumerate(value for value in graph.input if value.name not in weights):
        example = onnx.load_tensor(case / "test_data_set_0" / f"input_{index}.pb")
        shape = [
            sum(sizes[term.strip()] for term in dim.dim_param.split("+"))
            if dim.dim_param
            else dim.dim_value
            for dim in port.type.tensor_type.shape.dim
        ]
        inputs.append(np.resize(numpy_helper.to_array(example), shape))
    return inputs


def compile_case(args: argparse.Namespace, library: Path, dims: list[str]) -> Path:
    return compile_model(args, args.case / "model.onnx", library, *(f"--dim={dim}" for dim in dims))


def row_for(size: str, library: Path, args: argparse.Namespace) -> list[str]:
    dims = size.split(",")
    inputs = inputs_at(args.case, {name: int(n) for name, n in (dim.split("=") for dim in dims)})
    fixed = compile_case(args, library.with_name(f"{size}.so"), dims)
    runners = [
        engines.onnx_runtime(args.case / "model.onnx", inputs, args.threads),
        engines.tunesmith(fixed, inputs, args.threads),
        engines.tunesmith(library, inputs, args.threads),
    ]
    fixed.unlink()
    for actual, expected, noise in zip(runners[2](), runners[0](), noises_of(library), strict=True):
        assert_right(actual, expected, noise)
    rounds = [
        [time_turn(run, PAUSE_SECONDS, TURN_SECONDS) for run in runners] for _ in range(args.rounds)
    ]
    speeds = [statistics.median(turns[other] / turns[2] for turns in rounds) for other in (0, 1)]
    milliseconds = 1e3 * statistics.median(turns[2] for turns in rounds)
    return [size, f"{milliseconds:.3g}", *(f"{speed:.2f}x" for speed in speeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", metavar="CASE", type=Path)
    parser.add_argument("sizes", metavar="SIZE", nargs="+")
    parser.add_argument("--dim", action="append", default=[], help="for the open library")
    add_flags(parser)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        library = compile_case(args, Path(work, "open.so"), args.dim)
        rows = [row_for(size, library, args) for size in args.sizes]
    print_table(["Size", "ms", "Speed over ONNX Runtime", "Speed over a fixed build"], rows)


if __name__ == "__main__":
    main()
