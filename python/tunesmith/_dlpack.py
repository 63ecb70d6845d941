"""Between NumPy's arrays and DLPack's tensors."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import UNAVAILABLE, Error

_CPU = 1
_CODES_BY_KIND = {"i": 0, "u": 1, "f": 2, "b": 6}
# The types that NumPy lacks, by a signature's name: that of ml_dtypes, and DLPack's code.
_FOREIGN_TYPES = {
    "bfloat16": ("bfloat16", 4),
    "int4": ("int4", 0),
    "int2": ("int2", 0),
    "uint4": ("uint4", 1),
    "uint2": ("uint2", 1),
    "float4e2m1": ("float4_e2m1fn", 1),
    "float8e4m3fn": ("float8_e4m3fn", 10),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 11),
    "float8e5m2": ("float8_e5m2", 12),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 13),
    "float8e8m0": ("float8_e8m0fnu", 14),
}
_CODES_BY_NAME = dict(_FOREIGN_TYPES.values())
# A library fills the rest of a byte with the sign, and ml_dtypes with zeros.
_MASKS = {"int4": 0b1111, "int2": 0b11}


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
    if name not in _FOREIGN_TYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        message = f"the model takes or gives {name}, which NumPy lacks\n  pip install ml_dtypes"
        raise Error(message, UNAVAILABLE) from None
    foreign = getattr(ml_dtypes, _FOREIGN_TYPES[name][0], None)
    if foreign is None:
        message = f"this version of ml_dtypes lacks {name}\n  pip install --upgrade ml_dtypes"
        raise Error(message, UNAVAILABLE)
    dtype: np.dtype[Any] = np.dtype(foreign)
    return dtype


def view_of(array: NDArray[Any]) -> DLTensor:
    """`array` has to be dense and row-major, and to outlive the view."""
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    code = _CODES_BY_NAME.get(array.dtype.type.__name__)
    if code is None:
        code = _CODES_BY_KIND[array.dtype.kind]
    return DLTensor(array.ctypes.data, _CPU, 0, array.ndim, code, 8 * array.itemsize, 1, shape)


def copy_of(tensor: DLTensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    if tensor.device_type != _CPU:
        raise Error(f"an output is not in host memory: its device type is {tensor.device_type}")
    array = np.empty(tensor.shape[: tensor.ndim], dtype)
    if array.size > 0:
        ctypes.memmove(array.ctypes.data, tensor.data + tensor.byte_offset, array.nbytes)
    if mask := _MASKS.get(dtype.type.__name__):
        array.view(np.uint8)[...] &= mask
    return array
