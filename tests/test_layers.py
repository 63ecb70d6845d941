"""Holds the includes to the table in docs/architecture.md."""

import re

from driver import ROOT

MAY_USE = {
    "support": [],
    "runtime": ["support/isa.h"],
    "cache": ["support", "runtime/hardware.h"],
    "compiler": ["support", "runtime"],
    "search": ["support", "compiler/sketches"],
    "measure": ["support", "runtime"],
    "tunedb": ["support"],
    "scheduler": ["support", "runtime", "compiler", "search", "measure", "tunedb"],
    "proto": ["support"],
    "server": ["support", "runtime/hardware.h", "proto", "measure", "tunedb"],
    "provider": ["support", "cache", "compiler"],
}
MAY_USE["client"] = list(MAY_USE)


def test_each_folder_includes_only_what_it_may_use():
    folders = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")} - {"benchmarks", "tests"}
    assert folders == set(MAY_USE)
    for folder, allowed in MAY_USE.items():
        for source in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]:
            for header in re.findall(r'^#include "(.+/.+)"', source.read_text(), re.MULTILINE):
                assert header.startswith((folder, *allowed)), f"{source} includes {header}"
