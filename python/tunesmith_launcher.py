"""The commands that pip puts on the PATH. Each becomes its program, in the same process.

This is outside the package, since importing that takes longer than most commands do.
"""

import os
import signal
import sys


def tune() -> None:
    _become("tune")


def tune_worker() -> None:
    _become("tune-worker")


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tunesmith", "bin", name)
    os.execv(program, [program, *sys.argv[1:]])
