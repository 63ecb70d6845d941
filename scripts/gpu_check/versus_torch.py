"""Times a model's library in turns with PyTorch, and prints the result as JSON."""

import argparse
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tunesmith import InferenceSession
from tunesmith._dlpack import DLTensor, view_of
from tunesmith._library import Library

from .cases import FULL, SMALL, Model
from .networks import Array
from .to_torch import Function, Style, forward_of

Call = Callable[[], object]

DL_CUDA = 2
# Of the RMS. The first is too tight for TF32.
TOLERANCES = {"float32": 1e-4, "float16": 2e-2}


def library_call(path: Path, x: Array, resident: Any) -> Call:
    """The package takes only NumPy's arrays, so this goes by the C interface."""
    library = Library(path)
    session = library.create(0)
    given, result = view_of(x), DLTensor()
    given.data = resident.data_ptr()
    if resident.is_cuda:
        given.device_type = DL_CUDA

    def call() -> None:
        if not session or library.run(session, given, 1, result, 1) != 0:
            raise RuntimeError(library.last_error())

    return call


def torch_call(forward: Function, x: Any) -> Callable[[], Any]:
    """As a library's run does, it copies the input, launches a graph and waits."""
    if not x.is_cuda:
        return lambda: forward(x)
    static, stream, graph = x.clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    # Algorithms are chosen and code is compiled in these runs, which a capture would not allow.
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward(static)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        y = forward(static)
    current = torch.cuda.current_stream()

    def call(_owner_of_the_weights: Function = forward) -> Any:
        static.copy_(x)
        graph.replay()
        current.synchronize()
        return y

    return call


def milliseconds_in_turns(*calls: Call) -> list[float]:
    """Medians. The first runs of a turn find the other's weights in the cache, and do not count."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(8):
        for call, own in zip(calls, times, strict=True):
            turn = []
            for _ in range(25):
                start = time.perf_counter()
                call()
                turn.append(time.perf_counter() - start)
            own += turn[5:]
    return [statistics.median(own) * 1e3 for own in times]


def styles_for(model: Model, device: str, has_images: bool, compiled: bool) -> dict[str, Style]:
    if compiled:
        return {"torch.compile": Style(device, model.form, channels_last=True)}
    styles = {"eager": Style(device, model.form)}
    if has_images:
        styles["eager, NHWC"] = Style(device, model.form, channels_last=True)
    if has_images and device == "cuda":
        styles["fused by cuDNN"] = Style(device, model.form, fused=True)
        styles["fused by cuDNN, NHWC"] = Style(device, model.form, channels_last=True, fused=True)
    return styles


def contest(path: Path, model: Model, device: str, compiled: bool) -> list[dict[str, Any]]:
    """One entry for each form in PyTorch that runs, and agrees with the library."""
    network, x = model.network(), np.load(path.with_name("input_0.npy"))
    expected = InferenceSession(path).run(None, {"x": x})[0].astype(np.float64)
    resident = torch.from_numpy(x).to(device)
    ours = library_call(path, x, resident)
    results = []
    for name, style in styles_for(model, device, x.ndim == 4, compiled).items():
        try:
            forward = forward_of(network, style)
            theirs = torch_call(torch.compile(forward) if compiled else forward, resident)
            actual = theirs().cpu().numpy()
        except Exception:
            traceback.print_exc()
            continue
        error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
        ms, peer_ms = milliseconds_in_turns(ours, theirs)
        result = {"ms": ms, "peer": name, "peer_ms": peer_ms, "error": error}
        print(result, file=sys.stderr)
        if error <= TOLERANCES[model.form]:
            results.append(result)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="beside the model's input_0.npy")
    parser.add_argument("model")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--device", default="cuda", help="cpu goes with a library for the CPU")
    options = parser.parse_args()
    cases = SMALL if options.small else FULL
    (model,) = (case for case in cases if isinstance(case, Model) and case.name == options.model)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"PyTorch {torch.__version__}", file=sys.stderr)
    with torch.no_grad():
        results = contest(options.library, model, options.device, options.compile)
    if not results:
        sys.exit("error: no form in PyTorch ran and agreed with our output")
    print(json.dumps(min(results, key=lambda result: result["peer_ms"] / result["ms"])))


if __name__ == "__main__":
    main()
