"""What the benchmarks of open models share: their builds, and their check against ONNX Runtime."""

import argparse
import ctypes
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# ONNX Runtime's threads spin after a run, which would slow whatever is timed next.
PAUSE_SECONDS = 0.1


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--db", type=Path, help="the records to build from (default: none)")
    parser.add_argument("--tune", type=Path, default=Path(__file__).parents[1] / "build/bin/tune")


def compile_model(args: argparse.Namespace, model: Path, library: Path, *flags: str) -> Path:
    empty = library.with_name("empty.db")
    empty.touch()
    shared = [f"--threads={args.threads}", f"--db={args.db or empty}"]
    subprocess.check_output([args.tune, "compile", model, "-o", library, *shared, *flags])
    return library


def noises_of(library: Path) -> list[float]:
    """How far two right runs may differ in each output, if the model has low precision."""
    signature = ctypes.CDLL(str(library)).model_signature
    signature.restype = ctypes.c_char_p
    return [float(output.get("noise", 0)) for output in json.loads(signature())["outputs"]]


def assert_right(actual: NDArray[Any], expected: NDArray[Any], noise: float = 0) -> None:
    if not np.linalg.norm(actual - expected) < noise * np.linalg.norm(expected):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4 * np.abs(expected).max())
