"""The wheel, built from the source archive. ccache has its objects from the build under test."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from driver import EXAMPLE, EXAMPLE_DATA, OTHER_TARGET, ROOT, TUNE, output_of, run, tune

BUILD = Path(TUNE).parents[1]
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
PACKAGES = Path(np.__file__).parents[1]
SYSTEM_LIBRARY = re.compile(r"lib(c|m|pthread|gcc_s|stdc\+\+|z)\.so")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    program = "import backend, sys; backend.build_sdist(sys.argv[1])"
    environment = os.environ | {"PYTHONPATH": "scripts/wheel"}
    output_of(sys.executable, "-B", "-c", program, folder, cwd=ROOT, env=environment)
    (file,) = folder.iterdir()
    return file


@pytest.fixture(scope="module")
def wheel(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (strict,) = re.findall(r"TUNESMITH_WERROR:BOOL=(.*)", (BUILD / "CMakeCache.txt").read_text())
    same_flags = f"--config-settings=cmake.define.TUNESMITH_WERROR={strict}"
    output_of(*PIP, "wheel", *OFFLINE, same_flags, archive, "--wheel-dir", folder)
    (file,) = folder.iterdir()
    return file


@pytest.fixture(scope="module")
def commands(wheel, tmp_path_factory):
    """The bin/ of an environment that has the wheel, NumPy and ONNX Runtime."""
    folder = tmp_path_factory.mktemp("environment") / "with a space"
    venv.create(folder, symlinks=True)
    output_of(*PIP, "--python", folder / "bin/python", "install", *OFFLINE, wheel)
    for name in ("numpy", "onnxruntime"):
        (package_of(folder / "bin").parent / name).symlink_to(PACKAGES / name)
    return folder / "bin"


def package_of(commands):
    return Path(sysconfig.get_path("platlib", "venv", {"platbase": commands.parent}), "tunesmith")


def binaries_of(commands):
    return [*package_of(commands).glob("bin/*"), *package_of(commands).glob("lib/*")]


def alone(*command, **variables):
    """Runs with no PATH, so with no other install and no compiler."""
    return output_of(*command, env={"HOME": os.environ["HOME"], "PATH": "", **variables}).decode()


def expect_scores_of_a_black_image(file):
    expected = run(EXAMPLE, [np.zeros((1, 3, 64, 64), np.float32)])[0][0]
    np.testing.assert_allclose(np.fromfile(file, np.float32), expected, atol=1e-6)


def test_it_is_small_enough_for_an_index_and_needs_no_newer_glibc_than_its_tag(wheel, commands):
    version = tune("--version").stdout.split()[1]
    name = rf"tunesmith-{version}-py3-none-manylinux_2_(\d+)_{platform.machine()}\.whl"
    (tagged,) = re.fullmatch(name, wheel.name).groups()
    headers = output_of("objdump", "--private-headers", *binaries_of(commands)).decode()
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= int(tagged)
    assert wheel.stat().st_size < 100e6


def test_it_brings_every_library_under_a_name_of_its_own_and_with_its_notices(commands):
    package = package_of(commands)
    listing = alone("/usr/bin/ldd", *binaries_of(commands))
    loaded = dict(re.findall(r"(\S+) => (.*)", listing))
    assert "libLLVM-tunesmith.so.19.1" in loaded
    for name, place in loaded.items():
        assert SYSTEM_LIBRARY.match(name) or ("-tunesmith" in name and str(package) in place), name

    sources = re.findall(r"^(\S+)=", (package / "licenses/README").read_text(), re.MULTILINE)
    assert {"llvm-toolchain-19", "grpc", "libseccomp", "gnutls28", "cli11"} <= set(sources)
    for source in sources:
        notice = (package / "licenses" / source / "copyright").read_text()
        for text in re.findall(r"common-licenses/(Apache-2.0|L?GPL-\d(?:\.1)?)", notice):
            assert (package / "licenses/common-licenses" / text).is_file()


def test_its_commands_tune_compile_and_run_a_model(commands):
    alone(commands / "tune", EXAMPLE, "--trials", 1)
    alone(commands / "tune", "compile", EXAMPLE, "--require-tuned", "-o", "m.so")
    alone(commands / "tune", "run", "m.so", "--inputs", EXAMPLE_DATA, "--check")
    alone(commands / "tune", "compile", EXAMPLE, "--target", OTHER_TARGET, "-o", "other.so")
    assert alone(commands / "tune-worker", "--version").startswith("tune-worker ")


def test_its_package_runs_an_onnx_file_and_displaces_no_library_of_the_process(commands):
    program = f"""if True:
        import numpy, tunesmith as ort
        session = ort.InferenceSession({str(EXAMPLE)!r}, providers=["CPUExecutionProvider"])
        session.run(None, {{"image": numpy.zeros((1, 3, 64, 64), numpy.float32)}})[0].tofile("y")
        import ssl
        print(ort.__version__, open("/proc/self/maps").read())"""
    version, maps = alone(commands / "python", "-c", program).split(maxsplit=1)
    assert version == tune("--version").stdout.split()[1]
    expect_scores_of_a_black_image("y")
    ours = set(re.findall(r"/tunesmith/lib/(\w+)", maps))
    assert ours == {"libtunesmith_cache", "libcrypto", "libfmt"}
    assert re.search(r"/libcrypto\.so", maps)


@pytest.mark.skipif(not (BUILD / "lib/libtunesmith_provider.so").exists(), reason="no provider")
def test_onnx_runtime_runs_a_model_with_its_provider(commands):
    program = f"""if True:
        import numpy, onnxruntime as ort, tunesmith
        ort.register_execution_provider_library("tunesmith", tunesmith.provider_library())
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = ort.InferenceSession({str(EXAMPLE)!r}, options, ["TunesmithExecutionProvider"])
        session.run(None, {{"image": numpy.zeros((1, 3, 64, 64), numpy.float32)}})[0].tofile("y")"""
    alone(commands / "python", "-c", program)
    expect_scores_of_a_black_image("y")
    assert (package_of(commands) / "share/doc/tunesmith/LICENSE.onnxruntime").exists()


def test_it_links_with_its_own_linker(commands):
    shutil.copytree(package_of(commands) / "bin", "bin")
    Path("lib").symlink_to(package_of(commands) / "lib")
    Path("bin/tune-ld").write_text("#!/bin/sh\necho the bundled linker; exit 1")
    result = subprocess.run(["bin/tune", "doctor"], capture_output=True, text=True)
    assert "the bundled linker" in result.stderr


def test_a_command_is_its_program_so_signals_reach_that(commands):
    serve = [commands / "tune", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("listening on" in line for line in server.stderr)
            assert Path(f"/proc/{server.pid}/exe").samefile(package_of(commands) / "bin/tune")
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_the_nvrtc_of_its_extra_is_found_wherever_it_is_installed(commands):
    Path("site").mkdir()
    shutil.copytree(package_of(commands), "site/tunesmith", copy_function=os.link)
    # An empty file stops the loader's search for an installed toolkit.
    for name in ("libnvrtc.so.13", "libnvrtc.so.12"):
        Path(name).touch()
    hidden = {"LD_LIBRARY_PATH": os.getcwd(), "CUDA_HOME": os.getcwd()}
    command = [
        "site/tunesmith/bin/tune",
        "compile",
        EXAMPLE,
        "--target",
        "cuda:sm_90",
        "-o",
        "m.so",
    ]
    assert subprocess.run(command, env=hidden, capture_output=True).returncode == 6
    Path("site/nvidia").symlink_to(PACKAGES / "nvidia")
    alone(*command, **hidden)


def test_a_machine_without_the_build_packages_is_told_how_to_get_them(archive, monkeypatch):
    Path("dpkg-query").write_text('#!/bin/sh\ncase "$3" in l*-19*) ;; *) echo installed; esac')
    Path("dpkg-query").chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    result = subprocess.run([*PIP, "wheel", *OFFLINE, archive], capture_output=True, text=True)
    assert result.returncode != 0
    assert "apt-get install --no-install-recommends llvm-19-dev lld-19\n" in result.stderr
    assert "CMake" not in result.stderr
