"""Makes sessions of ONNX Runtime with the provider, and sees what it ran."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import onnx
import onnxruntime as ort
import pytest
from driver import TUNE, assert_right, make_model, node
from onnx import helper

NAME = "TunesmithExecutionProvider"
LIBRARY = Path(TUNE).resolve().parents[1] / "lib/libtunesmith_provider.so"
needs_provider = pytest.mark.skipif(not LIBRARY.exists(), reason="built without the provider")


@cache
def devices():
    ort.register_execution_provider_library(NAME, str(LIBRARY))
    return [device for device in ort.get_ep_devices() if device.ep_name == NAME]


def inverse(x, y):
    """An operator that Tunesmith lacks."""
    return node("Inverse", x, y, domain="com.microsoft", name=f"invert_{x}")


def model_of(*arguments, opset=17, **options):
    model = make_model(*arguments, opset=opset, **options)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = 10
    return model


def save(model, path="model.onnx", **options):
    onnx.save(model, path, **options)
    return path


def start(model, settings=None, **options):
    """`model` is a path, or a message that is given as bytes."""
    settings = settings or ort.SessionOptions()
    settings.add_provider_for_devices(devices(), options)
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(given, settings, enable_fallback=False)


def run_checked(model, *feeds, settings=None, **options):
    """Holds each run to ONNX Runtime's own. Counts the nodes that ran, with "part" for ours."""
    settings = settings or ort.SessionOptions()
    settings.enable_profiling = True
    session = start(model, settings, **options)
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    alone = ort.InferenceSession(given, providers=["CPUExecutionProvider"])
    for feed in feeds:
        for actual, expected in zip(session.run(None, feed), alone.run(None, feed), strict=True):
            assert_right(actual, expected)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {event["name"]: event["args"] for event in events if "provider" in event["args"]}
    return Counter("part" if run["provider"] == NAME else run["op_name"] for run in nodes.values())
