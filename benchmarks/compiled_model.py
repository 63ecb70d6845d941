"""A compiled library, called through its C interface."""

import ctypes
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


def describe(array: NDArray[Any]) -> DLTensor:
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    code = TYPE_CODES[array.dtype.kind]
    return DLTensor(array.ctypes.data, 1, 0, array.ndim, code, 8 * array.itemsize, 1, shape)


class CompiledModel:
    """One session, bound to one set of inputs."""

    def __init__(self, path: Path, inputs: list[NDArray[Any]], threads: int) -> None:
        self._library = ctypes.CDLL(str(path.resolve()))
        self._library.model_create.restype = ctypes.c_void_p
        self._library.model_signature.restype = ctypes.c_char_p
        self._library.model_last_error.restype = ctypes.c_char_p
        self._session = ctypes.c_void_p(self._library.model_create(threads))
        if not self._session:
            raise RuntimeError(self._library.model_last_error().decode())
        self._arrays = [np.ascontiguousarray(array) for array in inputs]
        self._inputs = (DLTensor * len(inputs))(*map(describe, self._arrays))
        self._outputs = (DLTensor * len(json.loads(self._library.model_signature())["outputs"]))()

    def run(self) -> None:
        counts = ctypes.c_size_t(len(self._inputs)), ctypes.c_size_t(len(self._outputs))
        if self._library.model_run(
            self._session, self._inputs, counts[0], self._outputs, counts[1]
        ):
            raise RuntimeError(self._library.model_last_error().decode())

    def __del__(self) -> None:
        self._library.model_destroy(self._session)
