"""Compiled libraries, used from C as a customer would."""

import ctypes
import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    TUNE,
    assert_right,
    error_of,
    node,
    run,
    save_model,
    tune,
)
from onnx import numpy_helper

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-I."]
OTHER, OTHER_TARGET = (
    ("aarch64", "cpu:neoverse-n1")
    if platform.machine() == "x86_64"
    else ("x86_64", "cpu:x86-64-v3")
)


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def signature_of(library, prefix="model"):
    function = getattr(ctypes.CDLL(str(Path(library).resolve())), f"{prefix}_signature")
    function.restype = ctypes.c_char_p
    return json.loads(function())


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


def test_compiling_twice_gives_the_same_bytes():
    for folder in ("a", "b"):
        tune("compile", EXAMPLE, "-o", f"{folder}/m.so")
    assert Path("a/m.so").read_bytes() == Path("b/m.so").read_bytes()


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


def emulate(architecture, target, *emulator_flags, model=EXAMPLE):
    tune("compile", model, "-o", "model.so", "--target", target, "--threads", 2)
    output_of(f"{architecture}-linux-gnu-gcc", "-I.", HERE / "pipe_model.c", "./model.so")
    image = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "input_0.pb"))
    root = ["-L", f"/usr/{architecture}-linux-gnu"] if architecture == OTHER else []
    command = [f"qemu-{architecture}", *root, *emulator_flags, "./a.out"]
    return subprocess.run(command, input=image.tobytes(), capture_output=True)


@pytest.mark.parametrize(
    ("architecture", "target"),
    [("aarch64", "cpu:neoverse-n1"), ("x86_64", "cpu:x86-64-v2"), ("x86_64", "cpu:x86-64-v3")],
)
def test_other_targets_are_right_under_emulation(architecture, target):
    result = emulate(architecture, target, "-cpu", "max")
    assert result.returncode == 0, result.stderr
    expected = numpy_helper.to_array(onnx.load_tensor(EXAMPLE_DATA / "output_0.pb"))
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


def test_code_for_another_architecture_is_not_run_here():
    tune("compile", EXAMPLE, "-o", "m.so", "--target", OTHER_TARGET)
    assert "cannot run" in error_of("bench", "m.so", status=6)
    assert "cannot run" in error_of(EXAMPLE, "--target", OTHER_TARGET, status=6)
