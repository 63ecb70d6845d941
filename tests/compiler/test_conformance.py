"""ONNX's own test cases. Each is either right or refused, and never wrong."""

import re
import subprocess
from pathlib import Path

import onnx
from driver import ROOT, TUNE

CASES = Path("/usr/share/libonnx-testdata/data")
LEAST_PASSED = 500


def test_every_case_is_right_or_refused():
    passed = []
    faults = []
    for model in sorted(CASES.glob("*/*/model.onnx")):
        command = [TUNE, "run", model, "--inputs", model.parent / "test_data_set_0", "--check"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            passed.append(model)
        elif result.returncode != 3:
            faults.append(f"{model.parent.name}: status {result.returncode}: {result.stderr}")
    assert not faults, "\n".join(faults)
    assert len(passed) >= LEAST_PASSED


def test_the_manual_lists_exactly_the_supported_operators():
    names = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    nodes = [onnx.helper.make_node(name, [], [name]) for name in names]
    graph = onnx.helper.make_graph(nodes, "all", [], [onnx.ValueInfoProto(name="Add")])
    onnx.save(onnx.helper.make_model(graph), "all.onnx")
    message = subprocess.run([TUNE, "tasks", "all.onnx"], capture_output=True, text=True).stderr
    supported = set(names) - set(re.findall(r"^  (\w+) ", message, re.MULTILINE))

    section = (ROOT / "docs/models.md").read_text().split("## Operators")[1].split("\n#")[0]
    rows = re.findall(r"^\|[^|]+\|(.+)\|$", section, re.MULTILINE)[2:]
    assert set(re.findall(r"\w+", " ".join(rows))) == supported
