"""A command replaces only what Tunesmith wrote."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import OTHER_TARGET, dense_model, error_of, node, random, save_data, save_model, tune
from onnx import numpy_helper

X = random(2, 3)


def everything():
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in Path().rglob("*")
    }


def refusal_of(*arguments, status=3):
    before = everything()
    message = error_of(*arguments, status=status)
    assert everything() == before
    return message


def scaler(factor):
    return save_model([node("Mul", "x k")], {"x": X}, {"k": np.float32(factor)})


def output_in(folder):
    return numpy_helper.to_array(onnx.load_tensor(f"{folder}/output_0.pb"))


@pytest.mark.parametrize("as_link", [False, True])
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("net.h", ["compile", "-o", "src/net.so"]),
        ("net.h", ["compile", "-o", "missing/../src/net.so"]),
        ("net.so", ["compile", "-o", "src/net.so"]),
        ("index.html", ["report", "-o", "src/index.html"]),
        ("output_1.pb", ["run", "--inputs", "data", "--outputs", "src"]),
        ("graph-0-import.txt", ["tasks", "--dump-ir", "src"]),
        ("kernel-000.ll", ["--dump-ir", "src"]),
    ],
)
def test_a_users_file_stops_the_command_before_the_model_is_read(name, command, as_link):
    Path("src").mkdir()
    Path("mine" if as_link else f"src/{name}").write_text("/* Wraps a model of Tunesmith. */\n")
    if as_link:
        Path("src", name).symlink_to("../mine")
    assert f"src/{name}" in refusal_of(*command, "unread.onnx")


def test_other_libraries_and_our_files_of_another_kind_are_kept():
    tune("compile", scaler(2), "-o", "m.so")
    shutil.copy("/bin/true", "true.so")
    Path("nowhere.so").symlink_to("gone")
    for name in ("true.so", "nowhere.so"):
        assert name in refusal_of("compile", "model.onnx", "-o", name)
    for name in ("m.so", "m.h"):
        assert name in refusal_of("report", "model.onnx", "-o", name)


def test_neither_the_model_nor_the_database_is_ever_the_output():
    Path("link.so").symlink_to(scaler(2))
    Path("empty.db").touch()
    for flags in (["-o", "link.so"], ["-o", "tune.db"], ["-o", "empty.db", "--db", "empty.db"]):
        for command in ("compile", "report"):
            assert "overwrite" in refusal_of(command, "model.onnx", *flags, status=2)


def test_commands_can_be_repeated_over_their_own_files():
    save_data([random(16, 64)])
    Path("m.so").touch()
    for flags in (["--target", OTHER_TARGET, "--name", "other"], [], []):
        tune("compile", dense_model(), "-o", "m.so", "--dump-ir", "ir", *flags)
        tune("report", "model.onnx", "-o", "page.html", "--target", OTHER_TARGET)
    for _ in range(2):
        tune("run", "m.so", "--inputs", "data", "--outputs", "data")


def test_a_link_to_our_own_library_is_replaced_and_that_library_kept():
    tune("compile", scaler(2), "-o", "v1/m.so")
    Path("m.so").symlink_to("v1/m.so")
    tune("compile", scaler(3), "-o", "m.so")
    assert not Path("m.so").is_symlink()
    tune("run", "m.so", "--inputs", save_data([X], [3 * X]), "--check")
    tune("run", "v1/m.so", "--inputs", save_data([X], [2 * X], folder="old"), "--check")


def test_a_header_that_the_user_has_edited_is_theirs():
    command = ("compile", scaler(2), "-o", "m.so")
    tune(*command)
    header = Path("m.h")
    written = header.read_text()
    for edited in (written + "int mine(void);\n", written.replace("int threads", "int workers")):
        header.write_text(edited)
        assert "m.h" in refusal_of(*command)

    first, checksum, *rest = written.splitlines(keepends=True)
    assert "Checksum" in checksum
    header.write_text("".join([first, *rest]))
    tune(*command)
    assert header.read_text() == written


@pytest.mark.parametrize("suffix", ["npy", "pb"])
def test_expected_outputs_outlive_every_run(suffix):
    model = scaler(2)
    save_data([X], [3 * X] if suffix == "npy" else [])
    if suffix == "pb":
        onnx.save_tensor(numpy_helper.from_array(3 * X, "y"), "data/output_0.pb")
    Path("alias").symlink_to("data")
    for folder in ("data", "alias", "data/."):
        run = ("run", model, "--inputs", "data", "--outputs", folder)
        assert f"output_0.{suffix}" in refusal_of(*run)
        assert "wrong" in refusal_of(*run, "--check", status=5)

    scaler(3)
    before = everything()
    tune("run", model, "--inputs", "data", "--outputs", "data", "--check")
    assert everything() == before


def test_an_output_that_the_user_has_corrected_is_theirs():
    run = ("run", scaler(2), "--inputs", save_data([X]), "--outputs", "out")
    tune(*run)
    np.testing.assert_array_equal(output_in("out"), 2 * X)
    tensor = onnx.load_tensor("out/output_0.pb")
    tensor.raw_data = (3 * X).tobytes()
    onnx.save_tensor(tensor, "out/output_0.pb")
    assert "output_0.pb" in refusal_of(*run)


def test_recorded_outputs_serve_a_check_until_other_results_replace_them():
    run = ("run", scaler(2), "--inputs", save_data([X]))
    for _ in range(2):
        tune(*run, "--outputs", "data")
        assert "only what has changed" in tune(*run, "--check").stderr
    scaler(3)
    refusal_of(*run, "--check", status=5)
    for _ in range(2):
        tune(*run, "--outputs", "data")
        np.testing.assert_array_equal(output_in("data"), 3 * X)
        assert "over other results" in refusal_of(*run, "--check")
