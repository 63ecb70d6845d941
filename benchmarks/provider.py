"""Times models through the provider for ONNX Runtime, in turns with their libraries alone.

Each CASE is a folder in the ONNX model zoo's layout. The provider's outputs are held to ONNX
Runtime's own. A model that Tunesmith cannot compile whole has no library to compare with.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import engines
import onnx
import onnxruntime
from libraries import print_table, time_turn
from onnx import numpy_helper
from open_builds import PAUSE_SECONDS, add_flags, assert_right, compile_model

NAME = "TunesmithExecutionProvider"
TURN_SECONDS = 0.3


def provider_session(model: Path, database: Path, args: argparse.Namespace) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(args.spin)))
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"threads": str(args.threads), "db": str(database)})
    return onnxruntime.InferenceSession(model, options)


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def row_for(case: Path, work: Path, args: argparse.Namespace) -> list[str]:
    model = case / "model.onnx"
    data = case / "test_data_set_0"
    files = [data / f"input_{index}.pb" for index in range(len(list(data.glob("input_*.pb"))))]
    inputs = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    database = args.db or work / "empty.db"
    database.touch()
    starts: list[Callable[[], Any]] = [
        lambda: provider_session(model, database, args),
        lambda: engines.onnx_runtime_session(model, args.threads),
    ]
    runners = [engines.bind(start(), inputs) for start in starts]
    for actual, expected in zip(runners[0](), runners[1](), strict=True):
        assert_right(actual, expected)
    try:
        library = compile_model(args, model, work / f"{case.name}.so")
        runners.append(engines.tunesmith(library, inputs, args.threads))
    except subprocess.CalledProcessError:
        pass

    rounds = [
        [time_turn(run, PAUSE_SECONDS, TURN_SECONDS) for run in runners] for _ in range(args.rounds)
    ]
    speeds = ["", ""]
    for other in range(1, len(runners)):
        low, middle, high = statistics.quantiles(turns[other] / turns[0] for turns in rounds)
        speeds[other - 1] = f"{middle:.2f}x ({low:.2f}-{high:.2f})"
    start = statistics.median(seconds_for(starts[0]) / seconds_for(starts[1]) for _ in range(5))
    milliseconds = 1e3 * statistics.median(turns[0] for turns in rounds)
    return [case.name, f"{milliseconds:.3g}", *speeds, f"{start:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", metavar="CASE", type=Path, nargs="+")
    parser.add_argument("--no-spin", dest="spin", action="store_false", help="for its own threads")
    add_flags(parser)
    args = parser.parse_args()

    plugin = args.tune.parents[1] / "lib/libtunesmith_provider.so"
    onnxruntime.register_execution_provider_library(NAME, str(plugin))
    with tempfile.TemporaryDirectory() as work:
        rows = [row_for(case, Path(work), args) for case in args.cases]
    heads = ["Speed over ONNX Runtime", "Speed over the library alone", "Time for a second start"]
    print_table(["Model", "ms", *heads], rows)


if __name__ == "__main__":
    main()
