from os import PathLike

StrPath = str | PathLike[str]

# Among the exit statuses of `tune`.
INTERNAL = 1
USAGE = 2
REFUSED = 3
UNAVAILABLE = 6


class Error(RuntimeError):
    """Any failure of this package. `status` is what `tune` exits with for one of its kind."""

    def __init__(self, message: str, status: int = REFUSED) -> None:
        super().__init__(message)
        self.status = status


class BadCall(Error, ValueError):
    """Where ONNX Runtime raises a ValueError."""

    def __init__(self, message: str, status: int = USAGE) -> None:
        super().__init__(message, status)
