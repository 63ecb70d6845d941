"""Times how long a new process takes to its first result, with ONNX Runtime and from the cache.

    starts.py build/cases/minilm examples/small_cnn

Each folder holds model.onnx and test_data_set_0. The engines take turns, and NumPy is imported
before the clock starts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx

ENGINES = ["onnxruntime", "tunesmith"]
PROGRAM = """
import sys, time, numpy
engine, model, inputs, given = sys.argv[1:]
arrays = list(numpy.load(inputs).values())
model = open(model, "rb").read() if given == "bytes" else model
times = [time.perf_counter()]
ort = __import__(engine)
times.append(time.perf_counter())
session = ort.InferenceSession(model)
times.append(time.perf_counter())
session.run(None, {port.name: array for port, array in zip(session.get_inputs(), arrays)})
times.append(time.perf_counter())
print((numpy.diff(times) * 1e3).tolist())
"""


def start(*arguments: str | Path) -> list[float]:
    """The milliseconds of the import, of making the session, and of the first run."""
    done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return list(json.loads(done.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print("| Model | Given as | Engine | Import | Session | First run | In all |")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TUNE_CACHE"] = folder
            count = len(list(case.glob("test_data_set_0/input_*.pb")))
            files = [f"{case}/test_data_set_0/input_{index}.pb" for index in range(count)]
            inputs, model = f"{folder}/inputs.npz", case / "model.onnx"
            np.savez(inputs, *(onnx.numpy_helper.to_array(onnx.load_tensor(f)) for f in files))
            print(f"{case.name} compiles in {start(ENGINES[1], model, inputs, 'path')[1]:.0f} ms")
            for given in ("path", "bytes"):
                rounds = [
                    [start(engine, model, inputs, given) for engine in ENGINES]
                    for _ in range(options.rounds)
                ]
                for engine, starts in zip(ENGINES, zip(*rounds, strict=True), strict=True):
                    parts = [*map(median, zip(*starts, strict=True)), median(map(sum, starts))]
                    cells = [case.name, given, engine, *(f"{part:.1f}" for part in parts)]
                    print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
