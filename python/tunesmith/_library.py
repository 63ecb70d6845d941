"""The C interface of a compiled library."""

import ctypes
import json
import os
import threading
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ._dlpack import DLTensor, view_of
from ._elf import find_prefix
from ._error import REFUSED, UNAVAILABLE, USAGE, Error, StrPath
from ._loadable import Loadable, when_collected

_DEVICE_FAILED = 2  # What a library's `run` returns after a fault of the GPU.

_dlclose = ctypes.CDLL(None).dlclose
_dlclose.argtypes = [ctypes.c_void_p]


class Library:
    """A loaded library, which is unloaded with its last session."""

    def __init__(self, path: StrPath) -> None:
        try:
            with open(path, "rb") as file:
                prefix = find_prefix(file)
                self._loadable = Loadable(file)
                library = ctypes.CDLL(self._loadable.name)
        except OSError as error:
            raise Error(f"cannot load {os.fspath(path)!r}: {error.strerror or error}") from None
        self._bind(library, path, prefix)

    def _bind(self, library: ctypes.CDLL, path: StrPath, prefix: str) -> None:
        when_collected(self, _dlclose, library._handle)

        def function(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.CFUNCTYPE(result, *parameters)((f"{prefix}_{name}", library))

        tensors = [ctypes.POINTER(DLTensor), ctypes.c_size_t]
        self.signature = json.loads(function("signature", ctypes.c_char_p)())
        if self.signature["abi"] != 1:
            raise Error(f"{os.fspath(path)!r} needs a newer version of the tunesmith package")
        self.create = function("create", ctypes.c_void_p, ctypes.c_int)
        self.run = function("run", ctypes.c_int, ctypes.c_void_p, *tensors, *tensors)
        self.destroy = function("destroy", None, ctypes.c_void_p)
        self.reset = function("reset", None, ctypes.c_void_p) if "cache" in self.signature else None
        self._last_error = function("last_error", ctypes.c_char_p)

    def last_error(self) -> str:
        return str(self._last_error(), errors="replace")


class Session:
    """One of a library's sessions. Whoever uses it, or its outputs, holds `lock`."""

    def __init__(self, library: Library, threads: int) -> None:
        self.library = library
        self.lock = threading.Lock()
        self.holds_cache = False
        if ctypes.c_int(threads).value != threads:
            raise Error(f"threads is {threads}, which is out of range", USAGE)
        self._handle = library.create(threads)
        if not self._handle:
            raise Error(library.last_error(), UNAVAILABLE)
        when_collected(self, _destroy, library, self._handle, os.getpid())
        # Making these anew would add a twentieth to the time of a small model.
        self._inputs = (DLTensor * len(library.signature["inputs"]))()
        self._outputs = (DLTensor * len(library.signature["outputs"]))()
        self._shapes: list[tuple[int, ...] | None] = [None] * len(self._inputs)

    def run(self, arrays: Sequence[NDArray[Any] | DLTensor]) -> ctypes.Array[DLTensor]:
        """Takes dense, row-major tensors of the inputs' types."""
        inputs, outputs = self._inputs, self._outputs
        for index, array in enumerate(arrays):
            if isinstance(array, DLTensor):
                inputs[index], self._shapes[index] = array, None
            elif array.shape == self._shapes[index]:
                inputs[index].data = array.ctypes.data
            else:
                inputs[index], self._shapes[index] = view_of(array), array.shape
        if failure := self.library.run(self._handle, inputs, len(inputs), outputs, len(outputs)):
            status = UNAVAILABLE if failure == _DEVICE_FAILED else REFUSED
            raise Error(self.library.last_error(), status)
        self.holds_cache = self.library.reset is not None
        return outputs

    def reset(self) -> None:
        if self.library.reset is not None:
            self.library.reset(self._handle)
        self.holds_cache = False


def _destroy(library: Library, handle: int, process: int) -> None:
    # A forked child would wait for threads that it does not have.
    if process == os.getpid():
        library.destroy(handle)
