"""Tunes and compiles ONNX models, and runs the compiled libraries.

`tune` and `compile` drive the `tune` program. `InferenceSession` needs only a compiled library.
"""

from ._error import Error
from ._program import CompileResult, TuneResult, compile, tune
from ._session import InferenceSession, NodeArg

__all__ = ["CompileResult", "Error", "InferenceSession", "NodeArg", "TuneResult", "compile", "tune"]
