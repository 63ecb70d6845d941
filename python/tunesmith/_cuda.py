"""The few calls of NVIDIA's driver that a tensor in a GPU's memory needs."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p

from ._error import UNAVAILABLE, Error
from ._loadable import when_collected


@functools.cache
def driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Error(f"cannot load NVIDIA's driver: {error}", UNAVAILABLE) from None


def _call(name: str, *arguments: object) -> None:
    if status := getattr(driver(), name)(*arguments):
        text = ctypes.c_char_p(b"an unknown error")
        driver().cuGetErrorString(status, byref(text))
        raise Error(f"{name} failed: {(text.value or b'').decode()}", UNAVAILABLE)


@functools.cache
def _primary_context(gpu: int) -> c_void_p:
    device, context = ctypes.c_int(), c_void_p()
    _call("cuInit", 0)
    _call("cuDeviceGet", byref(device), gpu)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextmanager
def _entered(gpu: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(gpu))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


class Memory:
    def __init__(self, gpu: int, size: int) -> None:
        address = c_void_p()
        with _entered(gpu):
            _call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        self.address = address.value or 0
        when_collected(self, _free, gpu, address)


def _free(gpu: int, address: c_void_p) -> None:
    with _entered(gpu):
        _call("cuMemFree_v2", address)


def copy(to: int, to_gpu: int | None, source: int, source_gpu: int | None, size: int) -> None:
    """None is the host, on at most one side. It follows the default stream's work, and waits."""
    kind = "HtoD" if source_gpu is None else "DtoH" if to_gpu is None else "DtoD"
    with _entered(to_gpu or source_gpu or 0):
        _call(f"cuMemcpy{kind}Async_v2", c_void_p(to), c_void_p(source), c_size_t(size), None)
        _call("cuStreamSynchronize", None)
