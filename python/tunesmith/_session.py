"""Runs a compiled library the way that ONNX Runtime runs a model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._dlpack import copy_of, dtype_named
from ._error import USAGE, Error, StrPath
from ._library import Library, Session

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is like "tensor(float)".

    In `shape`, an open size is its name. None is one that has no name, or that the data decides.
    """

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """A library that `tune compile` wrote, ready to run.

    With 0 `threads` it uses as many as it was compiled for, capped by the usable cores. Calls from
    several threads take turns: make a session for each, which share the weights, to run at once.
    """

    def __init__(self, path: StrPath, *, threads: int = 0) -> None:
        self._threads = threads
        self._session = Session(Library(path), threads)
        signature = self._session.library.signature
        self._inputs, self._outputs = signature["inputs"], signature["outputs"]
        self._input_types = {port["name"]: dtype_named(port["dtype"]) for port in self._inputs}
        self._output_types = [dtype_named(port["dtype"]) for port in self._outputs]
        self._output_places = {port["name"]: place for place, port in enumerate(self._outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or with None all of them, as arrays that the caller owns."""
        _expect_among(input_feed, self._input_types, "input")
        places: Iterable[int] = range(len(self._outputs))
        if output_names:
            _expect_among(output_names, self._output_places, "output")
            places = [self._output_places[name] for name in output_names]
        arrays = [_input(input_feed, name, dtype) for name, dtype in self._input_types.items()]
        if self._session.holds_cache and self._session.process != os.getpid():
            raise Error("a cache does not come through a fork: call reset() first", USAGE)
        session = self._own_session()
        with session.lock:
            outputs = session.run(arrays)
            return [copy_of(outputs[place], self._output_types[place]) for place in places]

    def reset(self) -> None:
        """Empties the cache of a library that was compiled with `keep_cache`."""
        session = self._own_session()
        with session.lock:
            session.reset()

    def _own_session(self) -> Session:
        if self._session.process != os.getpid():
            # Its threads did not come through the fork.
            self._session = Session(self._session.library, self._threads)
        return self._session


def _describe(port: Mapping[str, Any]) -> NodeArg:
    element = _ONNX_NAMES.get(port["dtype"], port["dtype"])
    names = port.get("dimensions", [None] * len(port["shape"]))
    shape = [name or size for size, name in zip(port["shape"], names, strict=True)]
    return NodeArg(port["name"], f"tensor({element})", shape)


def _expect_among(names: Iterable[str], known: Mapping[str, object], kind: str) -> None:
    for name in names:
        if name not in known:
            raise Error(f"the model has no {kind} {name!r}: it has {list(known)}", USAGE)


def _input(feed: Mapping[str, ArrayLike], name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Lists take the model's type. Arrays must have it, and are copied only if they must be."""
    if name not in feed:
        raise Error(f"input {name!r} is missing", USAGE)
    value = feed[name]
    try:
        array = np.asarray(value, None if hasattr(value, "dtype") else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input {name!r} is no array of {dtype}: {error}") from None
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} has type {array.dtype}, expected {dtype}")
    return array.astype(dtype, order="C")
