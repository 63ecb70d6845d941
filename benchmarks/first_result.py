"""Prints the seconds from loading a model to its first result, and the peak memory in bytes.

first_result.py onnx_runtime|tunesmith MODEL INPUTS.npz THREADS
"""

import importlib
import sys
import time
from pathlib import Path

import engines
import numpy as np


def main() -> None:
    engine, model, archive, threads = sys.argv[1:]
    inputs = list(np.load(archive).values())
    if engine == "onnx_runtime":
        importlib.import_module("onnxruntime")
    start = time.perf_counter()
    run = getattr(engines, engine)(Path(model), inputs, int(threads))
    run()
    seconds = time.perf_counter() - start
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(seconds, int(status["VmHWM"].split()[0]) * 1024)


if __name__ == "__main__":
    main()
