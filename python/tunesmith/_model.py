"""A loaded library, with the sessions of its C interface that serve the calls of any thread."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ._dlpack import DLTensor
from ._dtypes import dtype_named
from ._error import USAGE, Error
from ._library import Library, Session
from ._ports import Ports, Shapes, shapes_of

T = TypeVar("T")
# Copies an output from the session's memory, which the next run will use again.
Keep = Callable[[str, DLTensor, np.dtype[Any]], T]

_MOST_SHAPES_COUNTED = 1024


class Model(Ports):
    def __init__(self, library: Library, threads: int, answer: Mapping[str, Any]) -> None:
        signature = library.signature
        super().__init__(signature, answer)
        self._library, self._threads = library, threads
        self.runs: dict[Shapes, int] = {}  # Counted only if a size is open.
        self._is_open = any(None in port["shape"] for port in signature["inputs"])
        outputs = signature["outputs"]
        self._outputs = [(port["name"], dtype_named(port["dtype"])) for port in outputs]

        # A kept cache and a stream of random numbers belong to one session.
        has_state = "cache" in signature or any("random" in port for port in outputs)
        at_once = len(os.sched_getaffinity(0)) // max(threads or signature["threads"], 1)
        self._most_sessions = 1 if has_state or self.on_gpu else at_once
        self._sessions = [Session(library, threads)]
        self._process = os.getpid()
        self._turn = 0

    def holds_cache(self) -> bool:
        return self._sessions[0].holds_cache

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], keep: Keep[T]) -> list[T]:
        tensors, outputs = self.tensors_in(feed), self._outputs
        places = self.places_of(names) if names else range(len(outputs))
        if self._process != os.getpid():
            if self.holds_cache():
                raise Error("a cache does not come through a fork: call reset() first", USAGE)
            self._start_after_fork()
        session = self._least_busy_session()
        with session.lock:
            results = session.run(tensors)
            if self._is_open:
                self._count(shapes_of(tensors))
            return [keep(outputs[at][0], results[at], outputs[at][1]) for at in places]

    def reset(self) -> None:
        if self._process != os.getpid():
            self._start_after_fork()
        with self._sessions[0].lock:
            self._sessions[0].reset()

    def _start_after_fork(self) -> None:
        """The sessions' threads did not come through it."""
        self._sessions = [Session(self._library, self._threads)]
        self._process = os.getpid()

    def _least_busy_session(self) -> Session:
        """Two threads that choose the same one only take turns."""
        for session in self._sessions:
            if not session.lock.locked():
                return session
        if len(self._sessions) < self._most_sessions:
            self._sessions.append(Session(self._library, self._threads))
            return self._sessions[-1]
        self._turn += 1
        return self._sessions[self._turn % len(self._sessions)]

    def _count(self, shapes: Shapes) -> None:
        if shapes in self.runs or len(self.runs) < _MOST_SHAPES_COUNTED:
            self.runs[shapes] = self.runs.get(shapes, 0) + 1
