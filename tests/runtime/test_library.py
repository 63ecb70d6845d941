"""Compiled libraries, used from C as a customer would."""

import filecmp
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    OTHER,
    OTHER_TARGET,
    TUNE,
    assert_right,
    error_of,
    make_model,
    node,
    output_of,
    random,
    run,
    save_model,
    tune,
)
from emulator import emulate
from onnx import numpy_helper

from tunesmith._library import Library

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-I."]


def signature_of(library):
    return Library(library).signature


def test_the_c_interface_keeps_its_promises():
    # y = 2 * (x reversed). The other outputs are the input itself, and a view of y.
    nodes = [node("MatMul", "x w"), node("Flatten", "y", "flat", axis=0)]
    weights = {"w": 2 * np.eye(64, dtype=np.float32)[::-1]}
    model = save_model(nodes, {"x": [64, 64]}, weights, outputs="y x flat")
    tune("compile", model, "-o", "model.so", "--threads", 2)
    output_of("gcc", "-std=c99", *STRICT, HERE / "interface.c", "./model.so", "-pthread")
    assert output_of("./a.out") == b"ok\n"


def test_the_c_example_runs():
    tune("compile", EXAMPLE, "-o", "out/small_cnn.so")
    output_of("cc", EXAMPLE.parent / "classify.c", "-Iout", "out/small_cnn.so")
    scores = [float(line.split()[-1]) for line in output_of("./a.out").splitlines()]
    np.testing.assert_allclose(
        scores, run(EXAMPLE, [np.zeros((1, 3, 64, 64), np.float32)])[0][0], atol=1e-6
    )


def test_a_library_needs_only_libc_and_exports_only_its_prefix():
    tune("compile", EXAMPLE, "-o", "m.so", "--name", "net", env={"PATH": "/nowhere"})
    dynamic = output_of("readelf", "-d", "m.so").decode()
    assert [line.split()[-1] for line in dynamic.splitlines() if "NEEDED" in line] == [
        "[libc.so.6]"
    ]
    exports = output_of("nm", "-D", "--defined-only", "m.so").decode().split()[2::3]
    assert {"net_create", "net_run", "net_destroy", "net_signature", "net_last_error"} <= set(
        exports
    )
    assert all(name.startswith("net_") for name in exports)
    assert b"undefined" not in output_of("ldd", "-r", "./m.so")
    assert b"llvm" not in output_of("ldd", f"{TUNE}-worker").lower()


def test_the_same_model_database_and_flags_give_the_same_bytes():
    tune(EXAMPLE, "--trials", 24, "--threads", 2)
    # The same trials, stored in the opposite order.
    rows = reversed(tune("db", "export").stdout.splitlines(keepends=True))
    tune("db", "import", "-", "--db", "elsewhere/tune.db", input="".join(rows))
    shutil.copy(EXAMPLE, "elsewhere/renamed.onnx")
    one_core = {min(os.sched_getaffinity(0))}
    elsewhere = {
        "cwd": "elsewhere",
        "env": {"TMPDIR": ".", "MALLOC_PERTURB_": "165", "LC_ALL": "C", "TZ": "UTC-9"},
        "preexec_fn": lambda: os.sched_setaffinity(0, one_core),
    }
    # Exact records, the nearest ones, and a build for the other architecture.
    for flags in (["--threads", 2], ["--threads", 3], ["--target", OTHER_TARGET]):
        tune("compile", EXAMPLE, "-o", "m.so", *flags)
        tune("compile", "renamed.onnx", "-o", "out/other.so", *flags, **elsewhere)
        for suffix in ("so", "h"):
            assert filecmp.cmp(f"m.{suffix}", f"elsewhere/out/other.{suffix}", shallow=False)


def test_odd_names_bind_and_stay_text():
    names = ["img:0", "img_0", "gpu_0/img.0", "0", 'a*/"b', "??/\n#error é"]
    scaled = [node("Mul", [name, f"k{i}"], f"t{i}") for i, name in enumerate(names)]
    nodes = [*scaled, node("Sum", [f"t{i}" for i in range(len(names))])]
    model = save_model(
        nodes, dict.fromkeys(names, [None]), {f"k{i}": np.float32(10**i) for i in range(len(names))}
    )
    tune("compile", model, "-o", "m.so", *(f"--shape={name}=2" for name in names))
    assert [port["name"] for port in signature_of("m.so")["inputs"]] == names
    output_of("gcc", "-std=c99", *STRICT, "-fsyntax-only", "-xc", "m.h")
    assert list(run("m.so", [np.float32([i, 1]) for i in range(len(names))])[0]) == [543210, 111111]


def test_the_signature_marks_dimensions_that_depend_on_the_data():
    tune(
        "compile",
        save_model([node("NonZero", "x")], {"x": np.zeros((2, 3), bool)}),
        "-o",
        "m.so",
        "--threads",
        3,
    )
    signature = signature_of("m.so")
    assert signature.pop("target").startswith("cpu:")
    assert signature == {
        "abi": 1,
        "name": "model",
        "threads": 3,
        "inputs": [{"name": "x", "dtype": "bool", "shape": [2, 3]}],
        "outputs": [{"name": "y", "dtype": "int64", "shape": [2, None]}],
    }


def compile_adder(amount, library, name):
    model = save_model([node("Add", "x k")], {"x": [1]}, {"k": np.float32(amount)})
    tune("compile", model, "-o", library, "--name", name)


@pytest.mark.parametrize("dlpack", ["before", "after", "absent"])
def test_headers_compile_beside_dlpack_and_each_other(dlpack):
    compile_adder(1, "one.so", "one")
    compile_adder(2, "two.so", "two")
    shutil.copy("/usr/include/dlpack/dlpack.h", "their_dlpack.h")
    headers = ["one.h", "two.h", "one.h"]
    if dlpack != "absent":
        headers.insert(0 if dlpack == "before" else 3, "their_dlpack.h")
    Path("use.c").write_text(
        "".join(f'#include "{name}"\n' for name in headers) + "DLTensor tensor;\n"
    )
    # Only the compiler's own headers: a machine with no DLPack installed.
    own = output_of("gcc", "-print-file-name=include").decode().strip()
    for search in ([], ["-ffreestanding", "-nostdinc", "-isystem", own]):
        for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++11"]):
            output_of("gcc", *language, *STRICT, *search, "-fsyntax-only", "use.c")


def test_two_libraries_in_one_program_give_their_own_answers():
    compile_adder(1, "one.so", "one")
    compile_adder(2, "two.so", "two")
    compile_adder(3, "three.so", "one")
    for order in (["./one.so", "./two.so"], ["./two.so", "./one.so"]):
        output_of("gcc", "-I.", HERE / "two_libraries.c", *order)
        assert output_of("./a.out") == b"11 12 13\n"


@pytest.mark.parametrize(
    ("architecture", "target"),
    [("aarch64", "cpu:neoverse-n1"), ("x86_64", "cpu:x86-64-v2"), ("x86_64", "cpu:x86-64-v3")],
)
def test_other_targets_are_right_under_emulation(architecture, target):
    result = emulate(architecture, target, "-cpu", "max")
    assert result.returncode == 0, result.stderr
    expected = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "output_0.pb"))
    assert_right(np.frombuffer(result.stdout, np.float32), expected[0])


def mobilenet_v2():
    """The whole network with seeded weights, for the example's image."""
    nodes, weights = [], {"zero": np.float32(0), "six": np.float32(6)}

    def add(kind, *inputs, **attributes):
        nodes.append(node(kind, inputs, f"t{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    def conv(x, channels, filters, size=1, stride=1, group=1, clipped=True):
        w, b = f"w{len(nodes)}", f"b{len(nodes)}"
        taps = channels // group * size**2
        weights[w] = random(filters, channels // group, size, size, seed=len(nodes)) / taps**0.5
        weights[b] = random(filters, seed=len(nodes)) / 10
        y = add("Conv", x, w, b, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        return add("Clip", y, "zero", "six") if clipped else y

    x, channels = conv(conv(conv("x", 3, 32, 3, 2), 32, 32, 3, 1, 32), 32, 16, clipped=False), 16
    for filters, *strides in (
        (24, 2, 1),
        (32, 2, 1, 1),
        (64, 2, 1, 1, 1),
        (96, 1, 1, 1),
        (160, 2, 1, 1),
        (320, 1),
    ):
        for stride in strides:
            wide = 6 * channels
            y = conv(conv(x, channels, wide), wide, wide, 3, stride, wide)
            y = conv(y, wide, filters, clipped=False)
            x, channels = add("Add", x, y) if channels == filters else y, filters
    features = add("GlobalAveragePool", conv(x, 320, 1280))
    scores = add("Flatten", conv(features, 1280, 1000, clipped=False))
    return make_model(nodes, {"x": [1, 3, 64, 64]}, weights, outputs=scores)


def test_mobilenet_is_right_on_the_other_architecture():
    model = mobilenet_v2()
    onnx.save(model, "mobilenet.onnx")
    result = emulate(OTHER, OTHER_TARGET, "-cpu", "max", model="mobilenet.onnx")
    assert result.returncode == 0, result.stderr
    image = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
    (expected,) = onnxruntime.InferenceSession("mobilenet.onnx").run(None, {"x": image})
    assert_right(np.frombuffer(result.stdout, np.float32), expected[0])


@pytest.mark.parametrize("kind", [onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16])
@pytest.mark.parametrize(
    ("architecture", "target"), [("aarch64", "cpu:neoverse-n1"), ("x86_64", "cpu:x86-64-v2")]
)
def test_other_targets_round_16_bit_floats_alike(architecture, target, kind):
    image = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
    scales = np.logspace(-9, 6, 64, dtype=np.float32)
    nodes = [node("Mul", "x k", "t"), node("Cast", "t", "h", to=kind), node("Cast", "h", "f", to=1)]
    nodes.append(node("Flatten", "f"))
    model = save_model(nodes, {"x": image}, {"k": scales})
    result = emulate(architecture, target, "-cpu", "max", model=model)
    assert result.stdout == run(model, [image])[0].tobytes()


def test_a_cpu_that_lacks_a_feature_gets_a_message():
    assert b"lacks AVX2" in emulate("x86_64", "cpu:x86-64-v3", "-cpu", "Nehalem").stderr
    assert b"lacks AVX-512" in emulate("x86_64", "cpu:x86-64-v4", "-cpu", "Haswell").stderr


def test_a_library_needs_only_the_features_that_it_uses():
    without = ("x86_64", "cpu:ivybridge", "-cpu", "Nehalem")
    assert emulate(*without).returncode == 0

    image = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
    nodes = [node("Cast", "x", "h", to=onnx.TensorProto.FLOAT16), node("Cast", "h", "f", to=1)]
    model = save_model([*nodes, node("Flatten", "f")], {"x": image})
    assert b"lacks F16C" in emulate(*without, model=model).stderr
    result = emulate("x86_64", "cpu:ivybridge", "-cpu", "IvyBridge", model=model)
    assert result.stdout == image.astype(np.float16).astype(np.float32).tobytes()


def test_code_for_another_architecture_is_not_run_here():
    tune("compile", EXAMPLE, "-o", "m.so", "--target", OTHER_TARGET)
    assert "cannot run" in error_of("bench", "m.so", status=6)
    assert "cannot run" in error_of(EXAMPLE, "--target", OTHER_TARGET, status=6)
