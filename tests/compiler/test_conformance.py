"""ONNX's own test cases. Each is either right or refused by name, and never wrong."""

import re
import subprocess
from pathlib import Path

from driver import TUNE

CASES = Path("/usr/share/libonnx-testdata/data")
LEAST_PASSED = 981
# Its expected output is a bfloat16 tensor that is stored as uint16.
MISLABELLED = {"test_cast_FLOAT_to_BFLOAT16"}
# These expect the numbers that NumPy drew. test_rare_forms.py holds ours to their distribution.
RANDOM = "test_bernoulli"
NAMED = re.compile(r'error: (\w+ node |(the file|input|output) .*"|the model uses )')


def test_every_case_is_right_or_refused():
    passed = []
    faults = []
    for model in sorted(CASES.glob("*/*/model.onnx")):
        if model.parent.name in MISLABELLED or model.parent.name.startswith(RANDOM):
            continue
        command = [TUNE, "run", model, "--inputs", model.parent / "test_data_set_0", "--check"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            passed.append(model)
        elif result.returncode != 3 or not NAMED.search(result.stderr):
            faults.append(f"{model.parent.name}: status {result.returncode}: {result.stderr}")
    assert not faults, "\n".join(faults)
    assert len(passed) >= LEAST_PASSED
