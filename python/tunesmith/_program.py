"""Drives the `tune` program."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast

from ._error import UNAVAILABLE, Error, StrPath


class SharedOptions(TypedDict, total=False):
    """The flags that the commands share. `shapes` is --shape, and `dims` is --dim.

    A size such as "1..512" is open.
    """

    shapes: Mapping[str, Sequence[int | str]] | None
    dims: Mapping[str, int | str] | None
    per_sample: bool
    whole_input: bool
    target: str | None
    winograd: bool
    precision: str
    db: StrPath | None
    server: str | None
    tls_ca: StrPath | None
    token_file: StrPath | None
    wait: float | str | None


class Options(SharedOptions, total=False):
    inputs: StrPath | None
    threads: int | None


class TunedWorkload(TypedDict):
    key: str
    target: str
    threads: int
    uses: int
    flops: float
    trials: int
    schedule: str
    untuned_ms: float
    tuned_ms: float
    bound_ms: float | None


class _ModelTimes(TypedDict):
    target: str
    threads: int
    untuned_ms: float
    tuned_ms: float
    within_noise: bool
    made_up_work: bool


class TunedModel(_ModelTimes):
    model: str


class TuneResult(_ModelTimes):
    """What `tune MODEL --json` prints."""

    trials: int
    total_trials: int
    workloads: list[TunedWorkload]
    models: list[TunedModel]


class CompiledWorkload(TypedDict):
    key: str
    source: Literal["tuned", "nearest", "fallback"]


class CompileResult(TypedDict):
    """What `tune compile --json` prints."""

    library: str
    header: str
    target: str
    threads: int
    workloads: list[CompiledWorkload]


def tune(
    model: StrPath,
    *,
    trials: int | None = None,
    time: float | str | None = None,
    seed: int | None = None,
    early_stop: bool = True,
    send_data: bool = False,
    program: StrPath | None = None,
    **options: Unpack[Options],
) -> TuneResult:
    """Searches, measures and stores a model's schedules. `time` is in seconds, or like "10m"."""
    own = {"trials": trials, "time": time, "seed": seed, "no_early_stop": not early_stop}
    own["send_data"] = send_data
    return cast(TuneResult, _run(program, [], model, own, options))


def compile(
    model: StrPath,
    output: StrPath,
    *,
    name: str | None = None,
    require_tuned: bool = False,
    keep_cache: bool = False,
    program: StrPath | None = None,
    **options: Unpack[Options],
) -> CompileResult:
    """Writes a model's library to `output`, and its header beside that."""
    own = {"output": output, "name": name, "require_tuned": require_tuned, "keep_cache": keep_cache}
    return cast(CompileResult, _run(program, ["compile"], model, own, options))


def find_program(program: StrPath | None = None) -> Path:
    """The given one, or else the wheel's own `tune`, or else the one on the PATH."""
    bundled = Path(__file__).parent / "bin/tune"
    wanted = os.fspath(program or (bundled if bundled.exists() else "tune"))
    if found := shutil.which(wanted):
        return Path(found).resolve()
    advice = "install Tunesmith's programs, or give the path of `tune` as program="
    raise Error(f"cannot find the program {wanted!r}\n  {advice}", UNAVAILABLE)


def flags_for(own: Iterable[tuple[str, object]], shared: Options) -> list[str]:
    return [word for item in (*own, *_shared_flags(shared)) for word in _words(*item)]


def _shared_flags(options: Options) -> Iterator[tuple[str, object]]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name, shape in (options.get("shapes") or {}).items():
        yield "shape", f"{name}={'x'.join(map(str, shape)) or '[]'}"
    for name, size in (options.get("dims") or {}).items():
        yield "dim", f"{name}={size}"
    yield "no_winograd", not options.get("winograd", True)
    yield from (item for item in options.items() if item[0] not in ("shapes", "dims", "winograd"))


def _words(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [flag, os.fspath(value) if isinstance(value, os.PathLike) else str(value)]


def _run(
    program: StrPath | None,
    command: list[str],
    model: StrPath,
    own: Mapping[str, object],
    shared: Options,
) -> Any:
    flags = flags_for(own.items(), shared)
    # With a folder before it, no model's name can be taken for a command or a flag.
    model = os.path.join(os.curdir, model)
    arguments = [str(find_program(program)), *command, model, "--json", *flags]
    # A start from the cache runs no program, and this import would be a quarter of its time.
    from ._process import run_for_json

    return run_for_json(arguments)
