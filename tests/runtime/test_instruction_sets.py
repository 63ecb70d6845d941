"""Integer kernels give the same bits on every instruction set: natively, or else under QEMU."""

import subprocess

import numpy as np
import onnx
import pytest
from driver import EXAMPLE_DATA, TUNE, assert_right, random, run, save_data
from emulator import emulate
from onnx import numpy_helper
from peer import save_for_both
from steps import Network, convolve, integers

IMAGE = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
EMULATED = {
    "x86-64-v2": "x86_64",
    "x86-64-v3": "x86_64",
    "aarch64": "aarch64",
    "neoverse-n1": "aarch64",
    "neoverse-v2": "aarch64",
}
TARGETS = [*EMULATED, "alderlake", "x86-64-v4", "cascadelake", "znver4"]


def result_on(name, model):
    target = f"cpu:{name}"
    command = [TUNE, "run", model, "--inputs", save_data([IMAGE]), "--target", target]
    native = subprocess.run([*command, "--outputs", "out"], capture_output=True, text=True)
    if native.returncode == 0:
        return numpy_helper.to_array(onnx.load_tensor("out/output_0.pb"))[0]
    assert native.returncode == 6, native.stderr
    if name not in EMULATED:
        pytest.skip("neither this processor nor QEMU has the instructions")
    result = emulate(EMULATED[name], target, "-cpu", "max", model=model)
    assert result.returncode == 0, result.stderr
    return np.frombuffer(result.stdout, np.float32)


def save(network, results):
    flat = [network.add("Flatten", result, axis=0) for result in results]
    last = network.add("Concat", *flat, axis=1)
    return save_for_both(network.nodes, {"x": IMAGE}, network.weights, outputs=last)


def weights_for(shape, kind):
    """The extreme ones have whole filters at either end, and filters that mix the two."""
    weights = integers(shape, np.int8)
    if kind == "any":
        return weights
    ends = np.int8([-128, 127] if kind == "extreme" else [-64, 64])
    weights = ends[weights & 1]
    weights[0], weights[1] = ends
    return weights


@pytest.mark.parametrize("name", TARGETS)
def test_integer_sums_are_exact(name):
    n, results, expected = Network(), [], []
    for scale, kind in ((1 / 64, "any"), (2**-40, "extreme"), (2**-40, "small")):
        x = n.add("Reshape", n.quantize("x", scale, np.uint8(128)), np.int64([1, 48, 16, 16]))
        # The first channels are all 255.
        floor = np.where(np.arange(48) < 40, 255 * (kind != "any"), 0).astype(np.uint8)
        x = n.add("Max", x, floor[:, None, None])
        steps = np.clip(np.rint(IMAGE / np.float32(scale)) + 128, 0, 255).astype(np.int64)
        steps = np.maximum(steps.reshape(1, 48, 16, 16), floor[:, None, None])
        for size, stride, groups in ((3, 1, 1), (3, 2, 1), (1, 1, 1), (3, 1, 48)):
            w = weights_for((48, 48 // groups, size, size), kind)
            options = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": groups}
            results.append(n.add("ConvInteger", x, w, np.uint8(3), **options))
            expected.append(convolve(steps - 3, w.astype(np.int64), size // 2, stride, groups))
        for depth in (12, 4096):
            w = weights_for((19, depth), kind).T
            rows = n.add("Reshape", x, np.int64([-1, depth]))
            results.append(n.add("MatMulInteger", rows, np.ascontiguousarray(w)))
            expected.append(steps.reshape(-1, depth) @ w)
    # Float32 holds the low digits exactly.
    digits = [n.add("Cast", n.add("Mod", sums, np.int32(1000003)), to=1) for sums in results]
    wanted = np.concatenate([sums.ravel() % 1000003 for sums in expected])
    np.testing.assert_array_equal(result_on(name, save(n, digits)), wanted)


@pytest.mark.parametrize("name", TARGETS)
def test_requantised_and_coded_layers_agree_with_this_processor(name):
    n = Network()
    y = n.convolve(n.round("x", 0.011, np.uint8(99)), integers((32, 3, 3, 3), np.int8))
    y = n.convolve(n.round(y, 0.013, np.uint8(7)), integers((8, 32, 1, 1), np.int8))
    results = [n.round(y, 0.017, np.int8(-3))]
    rows = n.add("Reshape", "x", np.int64([-1, 128]))
    for bits, level in ((4, 4), (8, 4), (4, 0)):
        options = {"K": 128, "N": 9, "bits": bits, "block_size": 32, "accuracy_level": level}
        codes, scales = integers((9, 4, 4 * bits)), random(9, 4) / 2**bits
        results.append(n.add("MatMulNBits", rows, codes, scales, domain="com.microsoft", **options))
    model = save(n, results)
    actual, expected = result_on(name, model), run(model, [IMAGE])[0][0]
    np.testing.assert_array_equal(actual[: 8 * 62 * 62], expected[: 8 * 62 * 62])
    assert_right(actual, expected)


def test_bfloat16_products_are_right_on_arm():
    n = Network()
    rows = n.add("Cast", n.add("Reshape", "x", np.int64([-1, 128])), to=onnx.TensorProto.BFLOAT16)
    weights = n.add("Cast", random(128, 20), to=onnx.TensorProto.BFLOAT16)
    model = save(n, [n.add("Cast", n.add("MatMul", rows, weights), to=1)])
    assert_right(result_on("neoverse-v2", model), run(model, [IMAGE])[0][0])


@pytest.mark.parametrize(
    ("architecture", "target", "processor", "lacking"),
    [
        ("x86_64", "alderlake", "Haswell", b"AVX-VNNI"),
        ("aarch64", "neoverse-n1", "cortex-a72", b"Arm's dot product"),
        ("aarch64", "neoverse-v2", "neoverse-n1", b"I8MM"),
    ],
)
def test_only_a_library_that_uses_dot_products_needs_them(architecture, target, processor, lacking):
    flags = (architecture, f"cpu:{target}", "-cpu", processor)
    assert emulate(*flags).returncode == 0
    n = Network()
    rows = n.add("Reshape", n.quantize("x", 0.1, np.uint8(0)), np.int64([-1, 64]))
    sums = n.add("MatMulInteger", rows, integers((64, 16), np.int8))
    assert b"lacks " + lacking in emulate(*flags, model=save(n, [n.add("Cast", sums, to=1)])).stderr
