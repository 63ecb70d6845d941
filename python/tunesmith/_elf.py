"""Finds a library's prefix without loading it, and with nothing but the standard library."""

import os
import platform
import struct
from contextlib import suppress
from typing import BinaryIO

from ._error import UNAVAILABLE, Error, StrPath

_MAGIC = b"\x7fELF\x02\x01"  # Of 64 bits, and little-endian.
_MACHINES = {62: "x86_64", 183: "aarch64"}
_FILE_HEADER = struct.Struct("<18xH20xQ12xH2x")  # The machine, and the sections' offset and count.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Type, offset, size and the linked section.
_DYNAMIC_SYMBOLS = 11
_MARK = b"_internal_steps"  # Only a compiled model has such an export.


def is_elf(path: StrPath) -> bool:
    """False for a file that cannot be read, too."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4) == _MAGIC[:4]
    return False


def find_prefix(file: BinaryIO) -> str:
    """Refuses a file that is not a compiled model for this architecture, or is cut short."""
    foreign = Error(f"{file.name!r} is not a library that `tune compile` wrote")
    if file.read(len(_MAGIC)) != _MAGIC:
        raise foreign

    def read(offset: int, size: int) -> bytes:
        # The section table is at the end. To load a file that lacks part of itself would crash.
        if offset + size > os.fstat(file.fileno()).st_size:
            raise Error(f"{file.name!r} is truncated or damaged")
        return os.pread(file.fileno(), size, offset)

    machine, table, count = _FILE_HEADER.unpack(read(0, _FILE_HEADER.size))
    sections = list(_SECTION.iter_unpack(read(table, count * _SECTION.size)))
    tables = [link for kind, *_, link in sections if kind == _DYNAMIC_SYMBOLS and link < count]
    names = [name for link in tables for name in read(*sections[link][1:3]).split(b"\0")]
    prefixes = [name.removesuffix(_MARK) for name in names if name.endswith(_MARK)]
    if not prefixes or machine not in _MACHINES:
        raise foreign
    if _MACHINES[machine] != platform.machine():
        message = f"was compiled for {_MACHINES[machine]}, which this machine cannot run"
        raise Error(f"{file.name!r} {message}", UNAVAILABLE)
    return prefixes[0].decode(errors="replace")
