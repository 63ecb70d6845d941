"""ONNX's own test cases. Each is either right or refused by name, and never wrong."""

import importlib
import re
import subprocess
from pathlib import Path

import onnx
import pytest
from driver import TUNE, keys_of
from onnx.backend.test.case import node as node_cases

CASES = Path("/usr/share/libonnx-testdata/data")
LEAST_PASSED = 981
# Debian's cases are older than the narrow types, so the `onnx` package makes those that convert.
CONVERSIONS = ["cast", "castlike", "quantizelinear", "dequantizelinear"]
LEAST_CONVERSIONS_PASSED = 174
# ONNX leaves a float out of range undefined. These expect what the installed ml_dtypes makes of it.
UNDEFINED = re.compile(r"_FLOAT(16)?_to_U?INT[24]")
# Its expected output is a bfloat16 tensor that is stored as uint16.
MISLABELLED = {"test_cast_FLOAT_to_BFLOAT16"}
NAMED = re.compile(r'error: (\w+ node |(the file|input|output) .*"|the model uses )')


def count_passed(models):
    passed = []
    faults = []
    for model in sorted(models):
        if model.parent.name in MISLABELLED:
            continue
        command = [TUNE, "run", model, "--inputs", model.parent / "test_data_set_0", "--check"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            passed.append(model)
        elif result.returncode != 3 or not NAMED.search(result.stderr):
            faults.append(f"{model.parent.name}: status {result.returncode}: {result.stderr}")
    assert not faults, "\n".join(faults)
    return len(passed)


def save_case(case):
    data = Path(case.name, "test_data_set_0")
    data.mkdir(parents=True)
    for stem, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for index, value in enumerate(values):
            is_proto = isinstance(value, onnx.TensorProto)
            tensor = value if is_proto else onnx.numpy_helper.from_array(value)
            onnx.save_tensor(tensor, data / f"{stem}_{index}.pb")
    onnx.save(case.model, data.parent / "model.onnx")
    return data.parent / "model.onnx"


def test_every_case_is_right_or_refused():
    assert count_passed(CASES.glob("*/*/model.onnx")) >= LEAST_PASSED


def test_every_key_gives_its_workload():
    assert len(keys_of(*CASES.glob("*/*/model.onnx"))) >= LEAST_PASSED


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_conversion_is_right_or_refused():
    # Importing a module makes its cases. collect_testcases() would make those of every operator.
    for name in CONVERSIONS:
        importlib.import_module(f"{node_cases.__name__}.{name}")
    cases = [case for case in node_cases._NodeTestCases if not UNDEFINED.search(case.name)]
    assert count_passed(map(save_case, cases)) >= LEAST_CONVERSIONS_PASSED
