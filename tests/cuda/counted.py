"""Runs a model on the stand-in, and says what each run asked of the driver.

The loader reads its path only when a process starts, so this file makes the runs as a program.
"""

import ctypes
import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from driver import ROOT, TUNE, assert_right, output_of, tune

STAND_IN = Path(TUNE).parents[1] / "stand-in"
COUNTS = {"launches": b"kernel launches", "waits": b"host waits", "copies": b"device copies"}


def with_integers(model, *names):
    """Makes int64 of inputs that were given by their shapes."""
    proto = onnx.load(model)
    for port in proto.graph.input:
        if port.name in names:
            port.type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(proto, model)
    return model


def runs(model, feeds, *flags, target="cuda:sm_90"):
    """For each feed in one session: the outputs, or else the error, and the counts."""
    paths = {"LD_LIBRARY_PATH": str(STAND_IN), "PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}"}
    environment = os.environ | paths
    tune("compile", model, "-o", "m.so", "--target", target, *flags, env=environment)
    printed = output_of(sys.executable, "-B", __file__, input=pickle.dumps(feeds), env=environment)
    return pickle.loads(printed)


def assert_right_in_halves(actual, expected):
    """A GPU rounds a 16-bit model's factors as its file states, and the CPU does not."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-3 * np.abs(expected).max())


def as_on_the_cpu(model, feeds, *flags, compare=assert_right):
    """The same, after holding outputs and errors to the CPU's. Each feed is run twice, and the
    second run is returned, since the first may wait to allocate."""
    expected = runs(model, feeds, *flags, target="cpu")
    both = runs(model, [feed for feed in feeds for _ in range(2)], *flags)
    for index, actual in enumerate(both):
        assert actual.error == expected[index // 2].error
        for ours, theirs in zip(actual.outputs, expected[index // 2].outputs, strict=True):
            compare(ours, theirs)
    return both[1::2]


def main():
    import tunesmith

    session = tunesmith.InferenceSession("m.so")
    count = ctypes.CDLL("libcuda.so.1").standInCount
    results = []
    for feed in pickle.load(sys.stdin.buffer):
        before = {name: count(what) for name, what in COUNTS.items()}
        try:
            outputs, error = session.run(None, feed), None
        except tunesmith.Error as failure:
            outputs, error = [], (failure.status, str(failure))
        counts = {name: count(what) - before[name] for name, what in COUNTS.items()}
        results.append(SimpleNamespace(outputs=outputs, error=error, **counts))
    pickle.dump(results, sys.stdout.buffer)


if __name__ == "__main__":
    main()
