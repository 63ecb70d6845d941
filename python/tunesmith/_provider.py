"""Finds the plugin that ONNX Runtime loads."""

from ._error import UNAVAILABLE, Error
from ._program import find_program


def provider_library() -> str:
    """The path to give `onnxruntime.register_execution_provider_library`."""
    path = find_program().parents[1] / "lib/libtunesmith_provider.so"
    if not path.exists():
        cause = "this Tunesmith was built without the provider for ONNX Runtime"
        advice = "run scripts/onnxruntime-headers in its source, and build it again"
        raise Error(f"there is no {str(path)!r}: {cause}\n  {advice}", UNAVAILABLE)
    return str(path)
