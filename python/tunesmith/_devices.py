"""ONNX Runtime's execution providers, of which two name our back ends."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from . import _cuda
from ._error import USAGE, BadCall, Error
from ._options import refuse
from ._program import find_program

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Settings = Mapping[str, Any]
Providers = Sequence[str | tuple[str, Settings]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """Programs take the first without asking, so CUDA is there only if it is seen to work."""
    return [CUDA, CPU] if _gpu_works() else [CPU]


def get_device() -> str:
    return "GPU" if _gpu_works() else "CPU"


@functools.cache
def _gpu_works() -> bool:
    try:
        _cuda.driver()
        program = find_program()
    except Error:
        return False
    from ._process import passes_doctor

    return passes_doctor(str(program), "cuda")


def wanted_providers(providers: Providers | None, settings: Sequence[Settings] | None) -> list[str]:
    """Their names, best first, as far as the CPU's, which takes every model."""
    if isinstance(providers, str):
        raise BadCall(f"providers must be a list, such as [{providers!r}]")
    if providers and settings is not None and len(providers) != len(settings):
        raise BadCall("providers and provider_options must be equally long")
    names = []
    for place, provider in enumerate(providers or []):
        match provider:
            case str(name):
                given = settings[place] if settings else {}
            case (str(name), Mapping() as given):
                pass
            case _:
                raise BadCall(f"provider {provider!r} is neither a name nor (name, options)")
        if name == CPU:
            break
        if name == CUDA:
            _check_cuda(given)
        names.append(name)
    return [*names, CPU]


def _check_cuda(settings: Settings) -> None:
    if str(settings.get("device_id", 0)) != "0":
        message = f"device_id is {settings['device_id']}, and a session takes the first GPU"
        raise Error(f"{message}\n  choose that with CUDA_VISIBLE_DEVICES", USAGE)
    if str(settings.get("user_compute_stream", 0)) != "0":
        refuse("user_compute_stream", "leave it out, and finish that stream's work before a run")
