"""Runs a library for another processor under QEMU, on the example's image."""

import subprocess

import onnx
from driver import EXAMPLE, EXAMPLE_DATA, OTHER, ROOT, output_of, tune
from onnx import numpy_helper


def emulate(architecture, target, *emulator_flags, model=EXAMPLE):
    tune("compile", model, "-o", "model.so", "--target", target, "--threads", 2)
    output_of(
        f"{architecture}-linux-gnu-gcc", "-I.", ROOT / "tests/runtime/pipe_model.c", "./model.so"
    )
    image = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
    root = ["-L", f"/usr/{architecture}-linux-gnu"] if architecture == OTHER else []
    command = [f"qemu-{architecture}", *root, *emulator_flags, "./a.out"]
    return subprocess.run(command, input=image.tobytes(), capture_output=True)
