"""Runs clang-tidy on every C++ file that has changed, or whose headers have, since it passed."""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tunesmith" / "tidy"
INCLUDE = re.compile(r'^#include "(.+/.+)"', re.MULTILINE)
# The build's flags are GCC's, and libstdc++ 12's stable_sort calls a function that it deprecates.
FLAGS = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def with_headers(source: str) -> list[str]:
    files = [source]
    for file in files:
        files += [name for name in INCLUDE.findall(Path(file).read_text()) if name not in files]
    return files


def passes(source: str, version: str) -> bool:
    inputs = [".clang-tidy", "CMakeLists.txt", *with_headers(source)]
    text = version + "".join(name + Path(name).read_text() for name in inputs)
    stamp = PASSED / hashlib.sha256(text.encode()).hexdigest()
    if not stamp.exists():
        result = subprocess.run(
            [TIDY, "-p", "build", "--quiet", *FLAGS, source],
            check=False,
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
    return True


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = output_of(TIDY, "--version")
    commands = json.loads(Path("build/compile_commands.json").read_text())
    built = {Path(command["file"]).resolve() for command in commands}
    # The GPU's benchmark can be read only where the CUDA toolkit is installed.
    sources = [
        source
        for source in output_of("git", "ls-files", "*.cc").splitlines()
        if Path(source).resolve() in built or not source.startswith("benchmarks/gpu_")
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: passes(source, version), sources))
    print(f"clang-tidy: {sum(results)} of {len(sources)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
