"""Element types, as NumPy, DLPack, ONNX and a library's signature each spell them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._error import UNAVAILABLE, Error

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
_NAMES_BY_ONNX_NUMBER = {
    **dict(enumerate(["float32", "uint8", "int8", "uint16", "int16", "int32", "int64"], 1)),
    **dict(enumerate(["bool", "float16", "float64", "uint32", "uint64"], 9)),
    **dict(enumerate(["bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2"], 16)),
    **dict(enumerate(["float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0"], 20)),
    **dict(enumerate(["uint2", "int2"], 25)),
}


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


def dtype_for(element_type: DTypeLike | int) -> np.dtype[Any]:
    """Of NumPy's type, or ONNX's number for one."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _NAMES_BY_ONNX_NUMBER:
        raise Error(f"ONNX's element type {element_type} is not supported")
    return dtype_named(_NAMES_BY_ONNX_NUMBER[element_type])


def name_numbered(onnx_number: int) -> str:
    return _NAMES_BY_ONNX_NUMBER.get(onnx_number, "undefined")


def name_of(dtype: np.dtype[Any]) -> str:
    """As a signature has it."""
    foreign = (name for name, (theirs, _) in _FOREIGN_TYPES.items() if theirs == dtype.name)
    return next(foreign, dtype.name)


def onnx_number_of(dtype: np.dtype[Any]) -> int:
    return {name: number for number, name in _NAMES_BY_ONNX_NUMBER.items()}[name_of(dtype)]


def onnx_type(name: str) -> str:
    """A signature's float32 is tensor(float)."""
    element = {"float32": "float", "float64": "double"}.get(name, name)
    return f"tensor({element})"


def code_of(dtype: np.dtype[Any]) -> int:
    code = _CODES_BY_NAME.get(dtype.type.__name__, _CODES_BY_KIND.get(dtype.kind))
    if code is None:
        raise Error(f"a tensor cannot have the type {dtype}")
    return code


def dtype_coded(code: int, bits: int) -> np.dtype[Any]:
    for kind, known in _CODES_BY_KIND.items():
        if code == known and bits in (8, 16, 32, 64):
            return np.dtype(f"{kind}{bits // 8}")
    for name, (_, known) in _FOREIGN_TYPES.items():
        if code == known and code not in _CODES_BY_KIND.values():
            return dtype_named(name)
    raise Error(f"DLPack's type {code}, of {bits} bits, is not supported")
