"""Times and bounds stand for the work that a real run does, or say that they may not."""

from pathlib import Path

import numpy as np
import pytest
from driver import (
    dense_model,
    error_of,
    make_model,
    node,
    random,
    save_data,
    save_model,
    tune,
    tune_json,
)
from onnx import TensorProto


def require(condition):
    """Nodes that fail the run unless all of a bool tensor is true."""
    return [
        node("Cast", condition, f"{condition}_i", to=TensorProto.INT64),
        node("ReduceMin", f"{condition}_i", f"{condition}_all", keepdims=0),
        node("Sub", f"one {condition}_all", f"{condition}_at"),
        node("Gather", f"single {condition}_at", f"{condition}_ok"),
    ]


def speech_model(lengths="input_lengths"):
    """As in VITS, each token within the length becomes some frames. It takes only a full run."""
    nodes = [
        node("Gather", "table input", "tokens"),
        node("Gather", "voices sid", "voice"),
        node("Add", "tokens voice", "voiced"),
        node("Cast", lengths, "count", to=TensorProto.FLOAT),
        node("Gather", "scales one", "pace"),
        node("Mul", "count pace", "frames"),
        node("Cast", "frames", "repeats", to=TensorProto.INT64),
        node("Concat", "repeats ones", "tiling", axis=0),
        node("Tile", "voiced tiling", "long"),
        node("Tanh", "long"),
        node("Equal", "repeats full", "whole"),
        *require("whole"),
        node("Equal", "attention_mask one", "open"),
        *require("open"),
        node("ReduceMax", "input", "top"),
        node("Greater", "top one", "varied"),
        *require("varied"),
    ]
    ids = np.zeros((1, 40), np.int64)
    inputs = {"input": ids, lengths: np.int64([0]), "scales": [3], "sid": np.int64([0])}
    weights = {"table": random(130, 8), "voices": random(1, 8), "single": random(1)}
    numbers = {"one": np.int64(1), "ones": np.int64([1, 1]), "full": np.int64(40)}
    outputs = "y whole_ok open_ok varied_ok"
    return save_model(nodes, inputs | {"attention_mask": ids}, weights | numbers, outputs=outputs)


@pytest.mark.parametrize("command", [["bench"], ["--trials", 1], ["report", "-o", "r.html"]])
def test_made_up_inputs_make_a_full_run_and_are_owned_up_to(command):
    assert "its inputs were made up" in tune(*command, speech_model()).stderr


def test_a_library_gets_a_length_whatever_its_name():
    tune("compile", speech_model(lengths="n"), "-o", "m.so")
    assert tune_json("bench", "m.so")["made_up_work"]


def test_times_that_rest_on_no_guess_have_no_note():
    ids = np.ones((1, 40), np.int64)
    inputs = [ids * 7, np.int64([40]), np.float32([1, 1, 1]), np.int64([0]), ids]
    for flags in ([speech_model(), "--inputs", save_data(inputs)], [dense_model(path="d.onnx")]):
        assert not tune_json("bench", *flags)["made_up_work"]


def branches(then, otherwise, condition="flag"):
    graphs = [make_model(nodes, {}, outputs=nodes[-1].output).graph for nodes in (then, otherwise)]
    return node("If", condition, then_branch=graphs[0], else_branch=graphs[1])


def test_a_branch_that_only_made_up_inputs_take_does_not_fail_tuning():
    fails = [node("Cast", "k", "at", to=TensorProto.INT64), node("Gather", "x at", "b")]
    nodes = [node("Equal", "k key", "flag"), branches([node("Gather", "t zero", "a")], fails)]
    weights = {"key": np.float32(-3), "zero": np.int64(0)}
    model = save_model([node("Tanh", "x", "t"), *nodes], {"x": [1, 8], "k": []}, weights)
    assert "--inputs" in tune(model, "--trials", 1).stderr
    tune("compile", model, "-o", "m.so", "--require-tuned")
    assert "--inputs" in error_of("bench", model)


def profile_of(model, *flags):
    kernels = tune_json("bench", model, "--profile", *flags)["kernels"]
    assert all(kernel["bound_ms"] <= kernel["ms"] for kernel in kernels)
    return {kernel["key"].split("(")[0]: kernel for kernel in kernels}


def test_a_gather_is_charged_for_the_rows_that_it_reads():
    inputs = {"ids": np.zeros(16, np.int64)}
    model = save_model([node("Gather", "table ids")], inputs, {"table": random(50_000, 64)})
    assert profile_of(model)["gather"]["bytes"] == 2 * 16 * 64 * 4 + 16 * 8


def test_a_branch_that_is_not_taken_is_in_no_profile():
    nodes = [branches([node("Tanh", "x", "a")], [node("Exp", "x", "b")])]
    model = save_model(nodes, {"x": [64, 64], "flag": np.bool_(True)})
    assert {"tanh", "exp"} & profile_of(model).keys() == {"exp"}
    assert "its inputs were made up" in tune("report", model, "-o", "r.html").stderr
    assert "it is made up" in Path("r.html").read_text()


@pytest.mark.parametrize(("count", "passes"), [("five", 5), ("n", 0)])
def test_a_loop_is_charged_only_for_iterations_that_are_certain(count, passes):
    taken = {"i": np.int64(0), "go": np.bool_(True), "v": [64, 64]}
    body = make_model([node("Tanh", "v", "next")], taken, outputs="go next").graph
    inputs = {"x": [64, 64], "n": np.int64(0)}
    model = save_model([node("Loop", [count, "", "x"], body=body)], inputs, {"five": np.int64(5)})
    assert profile_of(model)["tanh"]["bytes"] == passes * 2 * 64 * 64 * 4
