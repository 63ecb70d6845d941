"""Fills the fuzzers' corpus folders from ONNX's test cases and from our own keys."""

import sys
from pathlib import Path

import numpy as np
import onnx

CASES = Path("/usr/share/libonnx-testdata/data")
KEYS = Path(__file__).parents[1] / "compiler/keys.txt"


def write_models(folder):
    for path in CASES.glob("*/*/model.onnx"):
        model = onnx.load(path)
        # Inputs become weights one by one from the last, so that sizes and axes get mutated too.
        for index in reversed(range(len(model.graph.input) + 1)):
            file = path.parent / f"test_data_set_0/input_{index}.pb"
            if file.exists() and model.graph.input[index].type.HasField("tensor_type"):
                model.graph.initializer.append(onnx.load_tensor(file))
                model.graph.initializer[-1].name = model.graph.input[index].name
            if index <= 1 and model.ByteSize() < 4096:
                onnx.save(model, folder / f"{path.parent.name}_{index}.onnx")


def write_keys(folder):
    for index, key in enumerate(KEYS.read_text().splitlines()):
        (folder / f"{index}.txt").write_text(key)


def write_arrays(folder):
    for index, kind in enumerate(["<f4", ">f8", "<f2", "?", ">i2", "<u8"]):
        np.save(folder / f"{index}.npy", np.ones((2, 3, 1), kind, order="CF"[index % 2]))


if __name__ == "__main__":
    {"import": write_models, "key": write_keys, "npy": write_arrays}[sys.argv[1]](Path(sys.argv[2]))
