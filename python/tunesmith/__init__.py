"""Compiles, tunes and runs ONNX models. `import tunesmith as ort` stands in for ONNX Runtime."""

from ._binding import IOBinding
from ._devices import get_all_providers, get_available_providers, get_device
from ._error import Error
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._ports import ModelMetadata, NodeArg
from ._program import CompileResult, TuneResult, compile, tune
from ._provider import provider_library
from ._session import InferenceSession
from ._value import OrtValue

__all__ = [
    "CompileResult",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "TuneResult",
    "compile",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
]
__version__: str


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # This import takes longer than all the rest of a start.
    from importlib import metadata

    return next((found.version for found in metadata.distributions(name="tunesmith")), "0+source")
