"""A loaded library, with the sessions of its C interface that serve the calls of any thread."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._dlpack import DLTensor
from ._dtypes import dtype_named, onnx_type
from ._error import USAGE, BadCall, Error
from ._library import Library, Session
from ._sizes import Shapes
from ._value import OrtValue

T = TypeVar("T")

_MOST_SHAPES_COUNTED = 1024


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is like "tensor(float)".

    In `shape`, an open size is its name, or None if it has none.
    """

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class Model:
    """`outline` is what the ONNX file says of itself. It is empty for a library without one."""

    def __init__(self, library: Library, threads: int, outline: Mapping[str, Any]) -> None:
        self.library, self.outline, self._threads = library, outline, threads
        signature = library.signature
        self.on_gpu: bool = signature["target"].startswith("cuda")
        self.runs: dict[Shapes, int] = {}  # Counted only if a size is open.
        inputs, outputs = signature["inputs"], signature["outputs"]
        self._is_open = any(None in port["shape"] for port in inputs)
        self._input_types = {port["name"]: dtype_named(port["dtype"]) for port in inputs}
        self._outputs = [(port["name"], dtype_named(port["dtype"])) for port in outputs]
        self._output_places = {port["name"]: place for place, port in enumerate(outputs)}

        # A kept cache and a stream of random numbers belong to one session.
        has_state = "cache" in signature or any("random" in port for port in outputs)
        at_once = len(os.sched_getaffinity(0)) // max(threads or signature["threads"], 1)
        self._most_sessions = 1 if has_state or self.on_gpu else at_once
        self._sessions = [Session(library, threads)]
        self._process = os.getpid()
        self._turn = 0

    def describe(self, kind: str) -> list[NodeArg]:
        declared = self.outline.get("dimension_names", {})
        return [
            _describe(port, declared.get(port["name"])) for port in self.library.signature[kind]
        ]

    def metadata(self) -> ModelMetadata:
        return ModelMetadata(**deepcopy(self.outline.get("metadata", {})))

    def expect_inputs(self, names: Iterable[str]) -> None:
        _expect_among(names, self._input_types, "input")

    def places_of(self, names: Sequence[str]) -> list[int]:
        _expect_among(names, self._output_places, "output")
        return [self._output_places[name] for name in names]

    def holds_cache(self) -> bool:
        return self._sessions[0].holds_cache

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        keep: Callable[[str, DLTensor, np.dtype[Any]], T],
    ) -> list[T]:
        """`keep` copies an output from the session's memory, which the next run will use again."""
        self.expect_inputs(feed)
        outputs = self._outputs
        places = self.places_of(names) if names else range(len(outputs))
        tensors = [_input(feed, name, dtype) for name, dtype in self._input_types.items()]
        if self._process != os.getpid():
            if self.holds_cache():
                raise Error("a cache does not come through a fork: call reset() first", USAGE)
            self._start_after_fork()
        session = self._least_busy_session()
        with session.lock:
            results = session.run(tensors)
            if self._is_open:
                self._count(tuple(map(_shape_of, tensors)))
            return [keep(outputs[at][0], results[at], outputs[at][1]) for at in places]

    def reset(self) -> None:
        if self._process != os.getpid():
            self._start_after_fork()
        with self._sessions[0].lock:
            self._sessions[0].reset()

    def _start_after_fork(self) -> None:
        """The sessions' threads did not come through it."""
        self._sessions = [Session(self.library, self._threads)]
        self._process = os.getpid()

    def _least_busy_session(self) -> Session:
        """Two threads that choose the same one only take turns."""
        for session in self._sessions:
            if not session.lock.locked():
                return session
        if len(self._sessions) < self._most_sessions:
            self._sessions.append(Session(self.library, self._threads))
            return self._sessions[-1]
        self._turn += 1
        return self._sessions[self._turn % len(self._sessions)]

    def _count(self, shapes: Shapes) -> None:
        if shapes in self.runs or len(self.runs) < _MOST_SHAPES_COUNTED:
            self.runs[shapes] = self.runs.get(shapes, 0) + 1


def _describe(port: Mapping[str, Any], declared: list[str] | None) -> NodeArg:
    names = port.get("dimensions", [None] * len(port["shape"]))
    if declared and len(declared) == len(names):
        names = [theirs or ours for theirs, ours in zip(declared, names, strict=True)]
    shape = [
        name if size is None else size for size, name in zip(port["shape"], names, strict=True)
    ]
    return NodeArg(port["name"], onnx_type(port["dtype"]), shape)


def _expect_among(names: Iterable[str], known: Mapping[str, object], kind: str) -> None:
    for name in names:
        if name not in known:
            raise Error(f"the model has no {kind} {name!r}: it has {list(known)}", USAGE)


def _shape_of(tensor: NDArray[Any] | DLTensor) -> tuple[int, ...]:
    return tuple(tensor.shape[: tensor.ndim])


def _input(feed: Mapping[str, Any], name: str, dtype: np.dtype[Any]) -> NDArray[Any] | DLTensor:
    """Lists take the model's type. Arrays must have it, and are copied only if they must be."""
    if name not in feed:
        raise BadCall(f"input {name!r} is missing")
    value = feed[name]
    if isinstance(value, OrtValue):
        if value._gpu is not None and value._array.dtype == dtype:
            return value._view()
        value = value._array
    try:
        array = np.asarray(value, None if hasattr(value, "dtype") else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input {name!r} is no array of {dtype}: {error}") from None
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} has type {array.dtype}, expected {dtype}")
    return array.astype(dtype, order="C")
