"""A session's database, which stays the same wherever the process goes later."""

import os
from contextlib import suppress
from pathlib import Path

from ._error import StrPath
from ._program import Options


def pin_database(options: Options) -> tuple[Options, Path | None]:
    """The options, with whole paths and what the environment names. If no database is named, also
    the default one, which need not exist. The order is that of `tune`.
    """
    db, server, tls_ca = options.get("db"), options.get("server"), options.get("tls_ca")
    if db is None and server is None:
        server = os.environ.get("TUNE_SERVER") or None
        db = None if server else os.environ.get("TUNE_DB") or None
    if server is not None and tls_ca is None:
        tls_ca = os.environ.get("TUNE_TLS_CA") or None
    pinned: Options = {
        "db": _whole(db),
        "server": server,
        "tls_ca": _whole(tls_ca),
        "token_file": _whole(options.get("token_file")),
    }
    return options | pinned, _whole("tune.db") if db is None and server is None else None


def _whole(path: StrPath | None) -> Path | None:
    if path is None:
        return None
    with suppress(FileNotFoundError):  # The current folder has been removed.
        return Path(path).absolute()
    return Path(path)
