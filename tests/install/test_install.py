"""What `cmake --install` and CPack make of the build."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import (
    EXAMPLE,
    EXAMPLE_DATA,
    ROOT,
    TUNE,
    dense_model,
    node,
    output_of,
    run,
    save_model,
    tune,
)

BUILD = Path(TUNE).parents[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install that has been moved since, as one from an archive is."""
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved away")


def configure(prefix, source, generator="Ninja"):
    command = ["cmake", "-S", source, "-B", "b", "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}"]
    return subprocess.run(command, capture_output=True, text=True)


def build():
    return output_of("cmake", "--build", "b").decode()


def write_project(call):
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "my-net.h"
        int main(void) { return puts(my_net_signature()) < 0; }""")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(User C)
        find_package(Tunesmith REQUIRED)
        tunesmith_add_model(my-net {call})
        add_executable(main main.c)
        target_link_libraries(main PRIVATE my-net)""")


def test_an_install_has_no_header_and_names_neither_checkout_nor_build(prefix):
    assert sorted(os.listdir(prefix)) == ["bin", "lib", "share"]
    assert sorted(os.listdir(prefix / "bin")) == ["tune", "tune-worker"]
    assert not list(prefix.rglob("*.h"))
    texts = [file.read_bytes() for file in prefix.rglob("*.cmake")]
    texts += [output_of("ldd", *prefix.glob("bin/*"), *prefix.glob("lib/*"))]
    assert not any(os.fsencode(f"{folder}/") in text for folder in (ROOT, BUILD) for text in texts)


def test_the_cmake_example_builds_from_an_install(prefix):
    shutil.copytree(prefix / "share/doc/tunesmith/examples", "examples")
    database = ["--db", "examples/cmake/tune.db"]
    output_of(prefix / "bin/tune", "examples/small_cnn/model.onnx", "--trials", 1, *database)
    assert configure(prefix, "examples/cmake").returncode == 0
    build()
    scores = [float(line.split()[-1]) for line in output_of("b/classify").splitlines()]
    expected = run(EXAMPLE, [np.zeros((1, 3, 64, 64), np.float32)])[0][0]
    np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_model_is_compiled_again_when_it_or_its_database_changes(prefix, generator):
    dense_model(rows="n", path="my model.onnx")
    Path("my.db").touch()
    write_project('MODEL "my model.onnx" DB my.db OPTIONS --dim n=2 --target cpu:x86-64-v2')
    assert configure(prefix, ".", generator).returncode == 0
    assert "1 fallback" in build()
    assert b'"shape":[2,48]' in output_of("b/main")
    assert "Compiling model" not in build()

    tune("db", "merge", ROOT / "tests/tunedb/format-1.db", "--db", "my.db")
    assert "Compiling model" in build()
    save_model([node("Relu", "x")], {"x": ["n", 7]}, path="my model.onnx")
    assert "Linking" in build()
    assert b'"shape":[2,7]' in output_of("b/main")
    assert "Compiling model" not in build()


def test_a_server_is_asked_in_every_build(prefix, service):
    service.serve()
    service.work()
    write_project(f"MODEL {dense_model()} SERVER {service.address} REQUIRE_TUNED")
    assert configure(prefix, ".").returncode == 0
    assert b"to tune them" in subprocess.run(["ninja", "-C", "b"], capture_output=True).stdout
    service.tune("model.onnx", 1).ends()
    assert "1 tuned" in build()
    again = build()
    assert "1 tuned" in again
    assert "Linking" not in again


def test_a_model_without_a_database_takes_none_from_its_surroundings(prefix, monkeypatch):
    write_project(f"MODEL {dense_model()}")
    monkeypatch.setenv("TUNE_DB", "absent.db")
    assert configure(prefix, ".").returncode == 0
    assert "1 fallback" in build()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("DB x.db", "MODEL is missing"),
        ("MODEL m.onnx DB ${unset}", "DB needs a value"),
        ('MODEL m.onnx DB ""', "DB needs a value"),
        ("MODEL m.onnx DB x.db SERVER x:1", "cannot be used together"),
        ("MODEL m.onnx THREADS 2", "unknown arguments"),
    ],
)
def test_a_wrong_call_is_named(prefix, call, words):
    write_project(call)
    assert words in configure(prefix, ".").stderr


def test_the_debian_packages_hold_the_main_job_and_name_what_they_need():
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (main,), (worker,) = Path().glob("tunesmith_*.deb"), Path().glob("tunesmith-worker_*.deb")
    version = tune("--version").stdout.split()[1]
    needs = {
        deb: output_of("dpkg-deb", "--field", deb, "Depends").decode() for deb in (main, worker)
    }
    for package in (f"tunesmith-worker (= {version})", "lld-19", "libllvm19", "libsqlite3-0"):
        assert package in needs[main]
    assert "libseccomp2" in needs[worker]
    assert not any(name in needs[worker] for name in ("llvm", "lld", "onnx", "sqlite"))

    output_of("dpkg-deb", "--extract", worker, "root")
    assert os.listdir("root/usr/bin") == ["tune-worker"]
    output_of("dpkg-deb", "--extract", main, "root")
    assert sorted(os.listdir("root/usr/bin")) == ["tune", "tune-worker"]
    assert sorted(os.listdir("root/usr/lib")) == sorted(f.name for f in BUILD.glob("lib/*.so"))
    # The system's default linker shares this folder, and may be too old.
    Path("root/usr/bin/ld.lld").symlink_to(shutil.which("false"))
    output_of("root/usr/bin/tune", EXAMPLE, "--trials", 1)
    output_of("root/usr/bin/tune", "compile", EXAMPLE, "--require-tuned", "-o", "m.so")
    output_of("root/usr/bin/tune", "run", "m.so", "--inputs", EXAMPLE_DATA, "--check")
