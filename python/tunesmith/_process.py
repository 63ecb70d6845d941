"""`tune` as a child process."""

import json
import os
import subprocess
from typing import Any

from ._error import INTERNAL, UNAVAILABLE, Error


def passes_doctor(program: str, target: str) -> bool:
    command = [program, "doctor", "--target", target]
    without_server = {name: value for name, value in os.environ.items() if name != "TUNE_SERVER"}
    return subprocess.run(command, capture_output=True, env=without_server).returncode == 0


def run_for_json(arguments: list[str]) -> Any:
    try:
        process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    except OSError as error:
        raise Error(f"cannot start {arguments[0]!r}: {error.strerror}", UNAVAILABLE) from None
    with process:
        try:
            printed, _ = process.communicate()
        except BaseException:
            _stop(process)
            raise
    try:
        result = json.loads(printed)
    except ValueError:
        message = f"{arguments[0]!r} ended with status {process.returncode}, and gave no result"
        raise Error(message, INTERNAL) from None
    if "error" in result:
        raise Error(result["error"]["message"], result["error"]["status"])
    return result


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C at a terminal has reached it too, and a second signal would cut its clean-up short."""
    try:
        process.wait(timeout=1)
    except subprocess.TimeoutExpired:
        process.terminate()
        process.wait()
