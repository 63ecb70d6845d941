"""Holds a model's results to ONNX Runtime's."""

import numpy as np
import onnxruntime
from driver import assert_right, make_model, node, run, tune
from onnx import save


def microsoft(*arguments, **attributes):
    return node(*arguments, domain="com.microsoft", **attributes)


def agree(nodes, inputs, weights=None, trials=0, more=(), functions=(), **options):
    """One library runs on `inputs`, and again with each of `more` replacing some of them."""
    model = make_model(nodes, inputs, weights, **options)
    model.ir_version = 10
    model.functions.extend(functions)
    for domain in {item.domain for item in [*functions, *nodes]} - {""}:
        model.opset_import.add(domain=domain, version=4 if domain == "ai.onnx.ml" else 1)
    save(model, "model.onnx")
    if trials:
        assert "failed" not in tune("model.onnx", "--trials", trials).stderr
    tune("compile", "model.onnx", "-o", "m.so")
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession("model.onnx", settings)
    for changes in ({}, *more):
        feed = {name: np.asarray(value) for name, value in (inputs | changes).items()}
        outputs = zip(run("m.so", feed.values()), session.run(None, feed), strict=True)
        for actual, expected in outputs:
            assert actual.dtype == expected.dtype
            assert_right(actual, expected)
