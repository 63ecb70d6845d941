"""Holds a model's results to ONNX Runtime's."""

import numpy as np
import onnxruntime
from driver import assert_right, make_model, node, run, tune
from onnx import helper, save


def microsoft(*arguments, **attributes):
    return node(*arguments, domain="com.microsoft", **attributes)


def save_for_both(nodes, inputs, weights=None, functions=(), shapes=None, **options):
    """`shapes` has those of some inputs, with names for the open dimensions."""
    model = make_model(nodes, inputs, weights, **options)
    for port in model.graph.input:
        if port.name in (shapes or {}):
            kind = port.type.tensor_type.elem_type
            port.CopyFrom(helper.make_tensor_value_info(port.name, kind, shapes[port.name]))
    model.ir_version = 10
    model.functions.extend(functions)
    for domain in {item.domain for item in [*functions, *nodes]} - {""}:
        model.opset_import.add(domain=domain, version=4 if domain == "ai.onnx.ml" else 1)
    save(model, "model.onnx")
    return "model.onnx"


def peer_session(model):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    return onnxruntime.InferenceSession(model, settings)


def agree(nodes, inputs, weights=None, trials=0, more=(), compare=assert_right, **options):
    """One library runs on `inputs`, and again with each of `more` replacing some of them."""
    model = save_for_both(nodes, inputs, weights, **options)
    if trials:
        assert "failed" not in tune(model, "--trials", trials).stderr
    tune("compile", model, "-o", "m.so")
    session = peer_session(model)
    for changes in ({}, *more):
        feed = {name: np.asarray(value) for name, value in (inputs | changes).items()}
        outputs = zip(run("m.so", feed.values()), session.run(None, feed), strict=True)
        for actual, expected in outputs:
            assert actual.dtype == expected.dtype
            compare(actual, expected)
