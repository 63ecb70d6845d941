"""Gives the loader a name for a library's file, wherever that lies."""

import ctypes
import os
import shutil
import weakref
from typing import Any, BinaryIO

# Not every build of Python has os.memfd_create.
_memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create
_CLOSE_ON_EXEC = 1

# By the identity of the original, so that the sessions of one file share their weights.
_copies: weakref.WeakValueDictionary[tuple[int, ...], "_Copy"] = weakref.WeakValueDictionary()


def when_collected(owner: object, function: Any, *arguments: object) -> None:
    # Not at exit, when a daemon thread may still be in a run.
    weakref.finalize(owner, function, *arguments).atexit = False


class Loadable:
    """`name` is good for as long as this lives."""

    def __init__(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        if not os.fstatvfs(file.fileno()).f_flag & os.ST_NOEXEC:
            self.name = _spelling_for_inode(os.path.realpath(file.name), status.st_ino)
            return
        # The loader maps no code from such a file system.
        identity = (status.st_dev, status.st_ino, status.st_ctime_ns)
        self._copy = _copies[identity] = _copies.get(identity) or _Copy(file)
        self.name = self._copy.name


class _Copy:
    """Of a file, in memory."""

    def __init__(self, file: BinaryIO) -> None:
        descriptor = _memfd_create(b"model", _CLOSE_ON_EXEC)
        if descriptor < 0:
            cause = os.strerror(ctypes.get_errno())
            raise OSError(f"its folder is mounted noexec, and it cannot be copied: {cause}")
        weakref.finalize(self, os.close, descriptor)
        file.seek(0)
        with open(descriptor, "wb", closefd=False) as copy:
            shutil.copyfileobj(file, copy)
        self.name = _spelling_for_inode(f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_ino)


def _spelling_for_inode(path: str, inode: int) -> str:
    """A name for `path` that no earlier file there has had.

    Given a name that it knows, the loader returns what it loaded then, although the model may have
    been compiled again since. So the inode's bits go into the name, as steps that lead nowhere.
    """
    steps = "".join("./" if bit == "1" else "/" for bit in f"{inode:b}")
    return "/" + steps + path.lstrip("/")
