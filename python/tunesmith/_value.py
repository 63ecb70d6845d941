"""A tensor that stays where it is, between runs and between frameworks."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _cuda
from ._dlpack import CPU, CUDA, DLTensor, copy, copy_of, fill, gpu_of, tensor_in, view_of
from ._dtypes import code_of, dtype_coded, dtype_for, name_of, onnx_number_of, onnx_type
from ._error import USAGE, Error

_HOST_DEVICES = (CPU, 3)  # The second is memory that CUDA has pinned.


def gpu_named(device_type: str, device_id: int) -> int | None:
    """None is the host."""
    if device_type not in ("cpu", "cuda"):
        raise Error(f"the device is {device_type!r}, and must be 'cpu' or 'cuda'", USAGE)
    return device_id if device_type == "cuda" else None


class OrtValue:
    """A dense, row-major tensor, on the host or on a GPU. Make one with a class method."""

    def __init__(self, array: NDArray[Any], gpu: int | None = None) -> None:
        code_of(array.dtype)
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        # With a GPU it only describes the memory, which NumPy must never touch.
        self._array = array
        self._gpu = gpu

    @classmethod
    def _over(
        cls,
        address: int,
        shape: Sequence[int],
        dtype: np.dtype[Any],
        gpu: int | None,
        owner: object = None,
    ) -> Self:
        size = math.prod(shape) * dtype.itemsize
        if size == 0:
            return cls(np.empty(shape, dtype), gpu)
        if not address or address % dtype.itemsize:
            raise Error(f"{address or 0:#x} is no address for elements of {dtype}", USAGE)
        interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
        memory = SimpleNamespace(__array_interface__=interface, owner=owner)
        return cls(np.asarray(memory).view(dtype).reshape(shape), gpu)

    @classmethod
    def _empty(cls, shape: Sequence[int], dtype: np.dtype[Any], gpu: int | None) -> Self:
        if gpu is None:
            return cls(np.empty(shape, dtype))
        memory = _cuda.Memory(gpu, math.prod(shape) * dtype.itemsize)
        return cls._over(memory.address, shape, dtype, gpu, memory)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        return cls._empty(shape, dtype_for(element_type), gpu_named(device_type, device_id))

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """On the host it shares the memory of a dense array."""
        gpu = gpu_named(device_type, device_id)
        if gpu is None:
            return cls(array)
        value = cls._empty(array.shape, array.dtype.newbyteorder("="), gpu)
        value.update_inplace(array)
        return value

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, array: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Takes the array's bits for those of another type of the same size."""
        dtype = dtype_for(onnx_element_type)
        if dtype.itemsize != array.itemsize or name_of(dtype).endswith(("int4", "int2", "e2m1")):
            raise Error(f"elements of {array.dtype} cannot be taken for {dtype}", USAGE)
        return cls(array.view(dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares the memory of a dense tensor, such as PyTorch's."""
        capsule = data.__dlpack__()
        tensor = tensor_in(capsule)
        if tensor.device_type not in (*_HOST_DEVICES, CUDA):
            raise Error(f"the tensor has DLPack's device {tensor.device_type}: not host nor CUDA")
        shape = tensor.shape[: tensor.ndim]
        for axis, size in enumerate(shape if tensor.strides and 0 not in shape else []):
            if size > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :]):
                raise Error("the tensor is not dense and row-major\n  make it contiguous first")
        dtype = dtype_coded(tensor.code, tensor.bits if tensor.lanes == 1 else 0)
        address = (tensor.data or 0) + tensor.byte_offset
        return cls._over(address, shape, dtype, gpu_of(tensor), capsule)

    def __dlpack__(self, *, stream: object = None) -> object:
        """No stream has to wait, since a run has finished when it returns."""
        # NumPy makes the capsule and keeps the memory alive, but knows few types and no GPU.
        capsule = self._array.view(f"u{self._array.itemsize}").__dlpack__()
        tensor = tensor_in(capsule)
        tensor.code = code_of(self._array.dtype)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._gpu is None else (CUDA, self._gpu)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return (np.array if copy else np.asarray)(self.numpy(), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        return self.ortvalue_from_numpy, (self.numpy(), self.device_name(), self._gpu or 0)

    def numpy(self) -> NDArray[Any]:
        """A view of what is on the host, and a copy of what is on a GPU."""
        return self._array.view() if self._gpu is None else copy_of(self._view(), self._array.dtype)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source = data if isinstance(data, OrtValue) else OrtValue(data)
        self._fill(source._view(), source._array.dtype, "the data")

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type(name_of(self._array.dtype))

    def element_type(self) -> int:
        return onnx_number_of(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu" if self._gpu is None else "cuda"

    def is_tensor(self) -> bool:
        return True

    has_value = is_tensor

    def is_sparse_tensor(self) -> bool:
        return False

    is_tensor_sequence = is_sparse_tensor

    def _view(self) -> DLTensor:
        tensor = view_of(self._array)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return tensor

    def _fill(self, tensor: DLTensor, dtype: np.dtype[Any], what: str) -> None:
        array, shape = self._array, tensor.shape[: tensor.ndim]
        if (dtype, shape) != (array.dtype, self.shape()):
            raise Error(f"{what} is {dtype} {shape}, and its place {array.dtype} {self.shape()}")
        if not array.flags.writeable:
            raise Error(f"the place for {what} is read-only")
        if self._gpu is None:
            fill(array, tensor)
        else:
            copy(array.ctypes.data, self._gpu, tensor, array.nbytes)
