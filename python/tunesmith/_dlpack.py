"""Between NumPy's arrays and DLPack's tensors."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import UNAVAILABLE, Error

_CPU = 1
# By NumPy's kind, which for bfloat16 is that of any type from outside NumPy.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}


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


def dtype_named(name: str) -> np.dtype[Any]:
    """The type that a library's signature calls `name`."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        message = "the model takes or gives bfloat16, which NumPy lacks\n  pip install ml_dtypes"
        raise Error(message, UNAVAILABLE) from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def view_of(array: NDArray[Any]) -> DLTensor:
    """`array` has to be dense and row-major, and to outlive the view."""
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    code = _TYPE_CODES[array.dtype.kind]
    return DLTensor(array.ctypes.data, _CPU, 0, array.ndim, code, 8 * array.itemsize, 1, shape)


def copy_of(tensor: DLTensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    if tensor.device_type != _CPU:
        raise Error(f"an output is not in host memory: its device type is {tensor.device_type}")
    array = np.empty(tensor.shape[: tensor.ndim], dtype)
    if array.size > 0:
        ctypes.memmove(array.ctypes.data, tensor.data + tensor.byte_offset, array.nbytes)
    return array
