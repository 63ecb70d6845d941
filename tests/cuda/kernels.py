"""Runs hand-written CUDA kernels through NVRTC, and then on the stand-in's interpreter."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from driver import TUNE

STAND_IN = Path(TUNE).parents[1] / "stand-in"
NVRTC = Path(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib/libnvrtc.so.13"))
C_TYPES = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}
SHARED_BYTES = 8192
PRELUDE = """
extern __shared__ __align__(16) unsigned shared[];
#define THREAD threadIdx.x
#define PLACE(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
"""


class DriverError(Exception):
    pass


@cache
def nvrtc():
    ctypes.CDLL(NVRTC.with_name("libnvrtc-builtins.so.13.0"))
    return ctypes.CDLL(NVRTC)


@cache
def driver():
    return ctypes.CDLL(STAND_IN / "libcuda.so.1")


def call(name, *arguments):
    if status := getattr(driver(), name)(*arguments):
        raise DriverError(status)


def count(what):
    driver().standInCount.restype = ctypes.c_longlong
    return driver().standInCount(what.encode())


@cache
def ptx_of(source, sm):
    program, size = c_void_p(), c_size_t()
    nvrtc().nvrtcCreateProgram(byref(program), source.encode(), b"test.cu", 0, None, None)
    options = (c_char_p * 2)(f"--gpu-architecture=sm_{sm}".encode(), b"--fmad=false")
    failed = nvrtc().nvrtcCompileProgram(program, len(options), options)
    output = "ProgramLog" if failed else "PTX"
    getattr(nvrtc(), f"nvrtcGet{output}Size")(program, byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc(), f"nvrtcGet{output}")(program, text)
    nvrtc().nvrtcDestroyProgram(byref(program))
    assert not failed, text.value.decode()
    return text.value.decode()


def run_ptx(ptx, arrays, threads, blocks=1, launches=1):
    """Gives the function `kernel` the arrays, and returns what becomes of them."""
    device, context, module, function = ctypes.c_int(), c_void_p(), c_void_p(), c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", byref(device), 0)
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    call("cuCtxPushCurrent_v2", context)
    try:
        call("cuModuleLoadData", byref(module), ptx.encode())
        call("cuModuleGetFunction", byref(function), module, b"kernel")
        arrays = [np.array(array, order="C") for array in arrays]
        places = [
            (c_uint64(), c_void_p(each.ctypes.data), c_size_t(each.nbytes)) for each in arrays
        ]
        for on_device, on_host, size in places:
            call("cuMemAlloc_v2", byref(on_device), size)
            call("cuMemcpyHtoDAsync_v2", on_device, on_host, size, None)
        parameters = (c_void_p * len(places))(*(ctypes.addressof(each[0]) for each in places))
        shape = (blocks, 1, 1, threads, 1, 1, SHARED_BYTES)
        for _ in range(launches):
            call("cuLaunchKernel", function, *shape, None, parameters, None)
        for on_device, on_host, size in places:
            call("cuMemcpyDtoHAsync_v2", on_host, on_device, size, None)
        call("cuStreamSynchronize", None)
        return arrays
    finally:
        call("cuCtxPopCurrent_v2", byref(context))
        call("cuDevicePrimaryCtxRelease_v2", device)


def source_of(body, arrays):
    """The body knows each array by its name. Other floats than C's are their bits."""

    def c_type(dtype):
        return {"float32": "float", "float64": "double"}.get(dtype.name, C_TYPES[dtype.itemsize])

    parameters = ", ".join(f"{c_type(array.dtype)}* {name}" for name, array in arrays.items())
    return f'{PRELUDE}extern "C" __global__ void kernel({parameters}) {{\n{body}\n}}'


def run_kernel(body, threads=32, blocks=1, launches=1, sm=90, **arrays):
    """Returns what becomes of the first array. The device is an sm_90, whatever `sm` is."""
    ptx = ptx_of(source_of(body, arrays), sm).replace(f".target sm_{sm}", ".target sm_90")
    return run_ptx(ptx, arrays.values(), threads, blocks, launches)[0]
