"""Between NumPy's arrays and DLPack's tensors."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _cuda
from ._dtypes import code_of

CPU = 1
CUDA = 2
# A library fills the rest of a byte with the sign, and ml_dtypes with zeros.
_MASKS = {"int4": 0b1111, "int2": 0b11}

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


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


def view_of(array: NDArray[Any]) -> DLTensor:
    """`array` has to be dense and row-major, and to outlive the view."""
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    code = code_of(array.dtype)
    return DLTensor(array.ctypes.data, CPU, 0, array.ndim, code, 8 * array.itemsize, 1, shape)


def tensor_in(capsule: object) -> DLTensor:
    """It lasts as long as the capsule, which frees it unless a consumer has taken it."""
    return DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def gpu_of(tensor: DLTensor) -> int | None:
    return tensor.device_id if tensor.device_type == CUDA else None


def copy(to: int, to_gpu: int | None, source: DLTensor, size: int) -> None:
    if size == 0:
        return
    address = source.data + source.byte_offset
    if to_gpu is None and source.device_type != CUDA:
        ctypes.memmove(to, address, size)
    else:
        _cuda.copy(to, to_gpu, address, gpu_of(source), size)


def fill(array: NDArray[Any], tensor: DLTensor) -> NDArray[Any]:
    copy(array.ctypes.data, None, tensor, array.nbytes)
    if mask := _MASKS.get(array.dtype.type.__name__):
        array.view(np.uint8)[...] &= mask
    return array


def copy_of(tensor: DLTensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    return fill(np.empty(tensor.shape[: tensor.ndim], dtype), tensor)
