"""gather.py PREFIX: copies into an install the libraries that it needs, with their notices.

The install then runs wherever it is put, on any Linux whose glibc is no older than this one's.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# What manylinux lets a wheel take from the system. A GPU's driver has to meet these too.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so\.\d+")
# LLVM is linked to a theorem prover, and through libxml2 to Unicode's tables. They would be a
# quarter of the wheel, and nothing here calls them, so only their names go along.
NEVER_CALLED = re.compile(r"lib(z3|icuuc)\.so\.\d+")
# Debian's packages whose headers are compiled into the programs.
COMPILED_IN = ["libcli11-dev", "libdlpack-dev", "libprotozero-dev", "nlohmann-json3-dev"]

INDEX = """\
These Debian source packages are in bin/ and lib/. Each has a folder here with its notices, which
refer to the texts in common-licenses/. `apt-get source NAME=VERSION` gets its source.

The libraries are Debian's, with only their names and search paths changed. Each is a file of its
own, which you may replace with another build. tune-ld is LLD, from LLVM's source package.

"""


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.check_output(command, input=given, text=True)


def private_name(soname: str) -> str:
    """A process has one library of each name, and a user's may need another release of this one."""
    return soname.replace(".so", "-tunesmith.so", 1)


def locate(binaries: list[Path]) -> dict[str, Path]:
    listing = output_of("ldd", *binaries)
    if missing := re.search(r"(\S+) => not found", listing):
        sys.exit(f"error: the loader cannot find {missing[1]}")
    return {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/\S+)", listing)}


def write_hollow(library: Path, copy: Path) -> None:
    functions = re.findall(r" T (\w+)$", output_of("nm", "-D", library), re.MULTILINE)
    source = "".join(f"void {name}() {{ __builtin_trap(); }}\n" for name in functions)
    output_of("cc", "-shared", "-s", "-x", "c", "-", "-o", copy, given=source)


def redirect(binary: Path) -> list[str]:
    """Makes it load the copies. Returns the names of their originals."""
    needed = output_of("patchelf", "--print-needed", binary).split()
    names = [name for name in needed if not SYSTEM.fullmatch(name)]
    if names:
        renames = [
            part for name in names for part in ("--replace-needed", name, private_name(name))
        ]
        output_of("patchelf", *renames, binary)
        output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", binary)
    return names


def copy_libraries(binaries: list[Path], folder: Path) -> list[Path]:
    """Returns the originals of those that are copied whole."""
    located, whole = locate(binaries), []
    pending = [name for binary in binaries for name in redirect(binary)]
    folder.mkdir(exist_ok=True)
    while pending:
        name = pending.pop()
        copy = folder / private_name(name)
        if copy.exists():
            continue
        if NEVER_CALLED.fullmatch(name):
            write_hollow(located[name], copy)
        else:
            shutil.copyfile(located[name], copy)
            whole.append(located[name])
        output_of("patchelf", "--set-soname", copy.name, copy)
        pending += redirect(copy)
    return whole


def copy_notices(libraries: list[Path], folder: Path) -> None:
    # dpkg knows some by their paths under /lib, and others under /usr/lib.
    patterns = [f"*/{library.parent.name}/{library.name}" for library in libraries]
    owners = re.findall(r"^(\S+): /", output_of("dpkg-query", "--search", *patterns), re.MULTILINE)
    fields = "--showformat=${source:Package}=${source:Version} ${Package}\n"
    sources = defaultdict(list)
    for line in output_of("dpkg-query", "--show", fields, *{*owners, *COMPILED_IN}).splitlines():
        source, package = line.split()
        sources[source].append(package)

    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for source, packages in sources.items():
        notices = folder / source.partition("=")[0]
        notices.mkdir()
        documents = Path("/usr/share/doc", packages[0])
        for notice in (documents / "copyright", *documents.glob("NOTICE*")):
            shutil.copy(notice, notices)
    (folder / "README").write_text(INDEX + "".join(f"{source}\n" for source in sorted(sources)))


if __name__ == "__main__":
    prefix = Path(sys.argv[1])
    ours = [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]
    copy_notices(copy_libraries(ours, prefix / "lib"), prefix / "licenses")
