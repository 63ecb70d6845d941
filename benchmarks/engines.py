"""Each engine at its best float32 settings, behind one call. A peer is imported only when used."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tunesmith import InferenceSession

Inputs = list[NDArray[Any]]
Runner = Callable[[], Any]


def bind(session: Any, inputs: Inputs) -> Runner:
    feeds = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)


def onnx_runtime_session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def onnx_runtime(model: Path, inputs: Inputs, threads: int) -> Runner:
    return bind(onnx_runtime_session(model, threads), inputs)


def open_vino(model: Path, inputs: Inputs, threads: int) -> Runner:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # It would pin the calling thread, which the other engines share.
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(str(model), "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def tunesmith(library: Path, inputs: Inputs, threads: int) -> Runner:
    return bind(InferenceSession(library, threads=threads), inputs)
