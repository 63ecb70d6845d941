"""A model's library from the user's cache. cache/api.cc is the other side."""

import ctypes
import functools
import json
import os
from pathlib import Path
from typing import Any

from ._error import UNAVAILABLE, Error
from ._library import Library
from ._loadable import when_collected

_free = ctypes.CDLL(None).free
_free.argtypes = [ctypes.c_void_p]


class _Call(ctypes.Structure):
    _fields_ = [
        ("program", ctypes.c_char_p),
        ("model", ctypes.c_char_p),
        ("bytes", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("flags", ctypes.POINTER(ctypes.c_char_p)),
        ("redirection", ctypes.POINTER(ctypes.c_char_p)),
        ("text", ctypes.c_void_p),
        ("handle", ctypes.c_void_p),
        ("hold", ctypes.c_int),
    ]


class _CachedLibrary(Library):
    def __init__(self, call: _Call, path: str) -> None:
        when_collected(self, os.close, call.hold)
        self._bind(ctypes.CDLL(path, handle=call.handle), path, "model")


def load_cached(
    program: Path, model: Path | bytes, flags: list[str], redirection: list[str] | None
) -> tuple[Library | None, dict[str, Any]]:
    """The library, unless it is deferred, and what `tune cache --json` prints.

    With a `redirection`, this and every later request with those `flags` gets that in their place.
    """
    path, content = (b"", model) if isinstance(model, bytes) else (bytes(model), b"")
    call = _Call(bytes(program), path, content, len(content), _list_of(flags))
    if redirection is not None:
        call.redirection = _list_of(redirection)
    status = _loader_beside(program)(ctypes.byref(call))
    text = ctypes.string_at(call.text).decode(errors="replace")
    _free(call.text)
    if status:
        raise Error(text, status)
    answer = json.loads(text)
    return _CachedLibrary(call, answer["library"]) if call.handle else None, answer


def _list_of(words: list[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))


@functools.cache
def _loader_beside(program: Path) -> Any:
    try:
        loader = program.parent.parent / "lib/libtunesmith_cache.so"
        return ctypes.CDLL(str(loader)).tunesmith_load_cached
    except OSError as error:
        message = f"the install of {str(program)!r} is old or incomplete: {error}"
        raise Error(f"{message}\n  install Tunesmith's programs again", UNAVAILABLE) from None
