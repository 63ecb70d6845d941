"""The build backend: scikit-build-core, with a true tag and a first look at what is installed."""

import os
import platform
import shutil
import subprocess
import sys

from scikit_build_core import build

Settings = dict[str, str | list[str]] | None

# The libraries come from this system, so the wheel asks for this system's glibc.
_glibc = platform.libc_ver()[1].replace(".", "_")
os.environ["SKBUILD_WHEEL_TAGS"] = f"py3-none-manylinux_{_glibc}_{platform.machine()}"
# With relative paths in its keys, ccache serves every checkout.
os.environ["CCACHE_BASEDIR"] = os.getcwd()
# The keys hold the locale too, and Python sets this one where there was none.
if os.environ.get("LC_CTYPE") == "C.UTF-8":
    del os.environ["LC_CTYPE"]

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    _expect_debian_packages()
    return build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _expect_debian_packages()
    # Without them, only the provider for ONNX Runtime is left out.
    subprocess.run(["scripts/onnxruntime-headers"], check=False)
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)


def _expect_debian_packages() -> None:
    if not shutil.which("dpkg-query"):
        sys.exit(
            "error: the wheel is made of Debian's packages, and this is not Debian or Ubuntu\n"
            "  build it there and install it here, or see docs/first-steps.md for other ways"
        )
    needed = subprocess.check_output(["scripts/build-packages"], text=True).split()
    asking = ["scripts/install-packages", "--list-missing", *needed]
    if missing := subprocess.check_output(asking, text=True).strip():
        sudo = "sudo " if os.geteuid() else ""
        sys.exit(
            "error: building Tunesmith needs Debian packages that are missing. To install them:\n"
            f"  {sudo}apt-get update && {sudo}apt-get install --no-install-recommends {missing}"
        )
