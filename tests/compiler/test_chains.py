"""Layers that become one kernel: attention as exporters spell it, chains, and their like."""

import os
import subprocess

import numpy as np
import pytest
from driver import TUNE, node, random, save_model, tune, tune_json
from peer import agree

BATCH, HEADS, LENGTH, SIZE = 2, 4, 19, 8


def keys(*flags):
    return [workload["key"] for workload in tune_json("tasks", "model.onnx", *flags)["workloads"]]


def is_one_kernel(*operations):
    return any(all(operation + "(" in key for operation in operations) for key in keys())


def heads(count=HEADS, length=LENGTH):
    return {name: random(BATCH, count, length, SIZE, seed=seed) for seed, name in enumerate("qkv")}


def mask():
    """The first query may see nothing."""
    allowed = np.tril(np.ones((LENGTH, LENGTH), bool), -1)
    return np.broadcast_to(allowed, (BATCH, 1, LENGTH, LENGTH)).copy()


SCORES = [node("Transpose", "k", "t", perm=[0, 1, 3, 2]), node("MatMul", "q t", "s")]
NUMBERS = {
    "root": np.float32(SIZE**0.5),
    "zero": np.float32(0),
    "never": np.float32(-np.inf),
    "flat": np.int64([BATCH * HEADS, LENGTH, -1]),
    "apart": np.int64([BATCH, HEADS, LENGTH, -1]),
}
SPELLINGS = {
    "eager": [
        *SCORES,
        node("Div", "s root", "d"),
        node("Where", "m d never", "w"),
        node("Softmax", "w", "p", axis=-1),
        node("MatMul", "p v"),
    ],
    "scaled dot product": [
        *SCORES,
        node("Where", "m zero never", "b"),
        node("Add", "s b", "w"),
        node("Softmax", "w", "p", axis=-1),
        node("IsNaN", "p", "n"),
        node("Where", "n zero p", "c"),
        node("MatMul", "c v"),
    ],
    "flat batches": [
        *(node("Reshape", f"{name} flat", f"{name}3") for name in "qkv"),
        node("Transpose", "k3", "t", perm=[0, 2, 1]),
        node("MatMul", "q3 t", "s3"),
        node("Reshape", "s3 apart", "s"),
        node("Cast", "m", "b", to=1),
        node("Add", "s b", "w"),
        node("Softmax", "w", "p", axis=-1),
        node("Reshape", "p flat", "p3"),
        node("MatMul", "p3 v3"),
    ],
    "keras": [
        node("Einsum", "k q", "s", equation="abec,abdc->abde"),
        node("Cast", "m", "b", to=1),
        node("Add", "s b", "w"),
        node("Softmax", "w", "p", axis=-1),
        node("Einsum", "p v", equation="abde,abec->adbc"),
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_is_one_kernel_however_it_is_spelled(spelling):
    agree(SPELLINGS[spelling], heads() | {"m": mask()}, NUMBERS, trials=10)
    assert any(key.count("matmul(") + key.count("einsum(") == 2 for key in keys())


@pytest.mark.parametrize("causal", [0, 1])
def test_the_attention_operator_is_one_kernel_with_grouped_heads(causal):
    inputs = heads(2) | {"q": heads()["q"], "m": random(LENGTH, LENGTH)}
    agree([node("Attention", "q k v m", is_causal=causal)], inputs, opset=23, trials=10)
    assert is_one_kernel("matmul", "softmax")


def test_scores_that_are_an_output_too_are_still_given():
    agree(SPELLINGS["eager"], heads() | {"m": ~mask()}, NUMBERS, outputs="y p")


def peak_bytes(length):
    shapes = {name: [1, 2, length, 16] for name in "qkv"}
    nodes = [*SCORES, node("Softmax", "s", "p", axis=-1), node("MatMul", "p v")]
    tune("compile", save_model(nodes, shapes), "-o", "m.so", "--threads", 2)
    with subprocess.Popen([TUNE, "bench", "m.so"], stdout=subprocess.DEVNULL) as bench:
        _, status, usage = os.wait4(bench.pid, 0)
        bench.returncode = status
    assert status == 0
    return usage.ru_maxrss * 1024


def test_attention_never_holds_its_scores():
    length = 4096
    assert peak_bytes(length) - peak_bytes(64) < length * length * 4 / 4


def test_a_mobile_block_is_one_kernel():
    nodes = [
        node("Conv", "x expand", "a"),
        node("HardSwish", "a", "b"),
        node("Conv", "b depthwise", "c", group=48, pads=[1, 1, 1, 1]),
        node("Relu", "c", "d"),
        node("Conv", "d project", "e"),
        node("Add", "e x"),
    ]
    weights = {
        "expand": random(48, 8, 1, 1),
        "depthwise": random(48, 1, 3, 3),
        "project": random(8, 48, 1, 1),
    }
    agree(nodes, {"x": random(2, 8, 41, 39)}, weights, trials=16, opset=14)
    assert any(key.count("conv(") == 3 for key in keys())


def test_chains_that_differ_only_between_their_ends_do_not_share_a_kernel():
    nodes = []
    for ceil_mode, output in enumerate("yz"):
        window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": ceil_mode}
        nodes.append(node("MaxPool", "x", f"p{ceil_mode}", **window))
        window = {"group": 16, "strides": [2, 2], "pads": [1, 1, 1, 1]}
        nodes.append(node("Conv", f"p{ceil_mode} w", output, **window))
    agree(nodes, {"x": random(1, 16, 199, 199)}, {"w": random(16, 1, 3, 3)}, outputs="y z")
    assert sum("max_pool(" in key and "conv(" in key for key in keys()) == 2


def test_a_chain_takes_constant_weights_that_differ_by_item():
    nodes = [node("MatMul", "x w", "a"), node("Relu", "a", "b"), node("MatMul", "b v")]
    weights = {"w": random(4, 16, 128), "v": random(4, 128, 16)}
    agree(nodes, {"x": random(4, 512, 16)}, weights, trials=6)
    assert any(key.count("matmul(") == 2 for key in keys())


def test_what_magnifies_rounding_stays_out_of_chains():
    nodes = [node("MatMul", "x w", "a"), node("Floor", "a", "b"), node("MatMul", "b w")]
    whole = {"x": np.round(4 * random(4200, 32))}
    agree(nodes, whole, {"w": np.round(4 * random(32, 32))})
    assert not is_one_kernel("matmul", "floor")


def test_growing_concatenations_cost_no_kernel():
    nodes = [node("Conv", "x w0", "f0")]
    for layer in range(1, 4):
        parts = " ".join(f"f{index}" for index in range(layer))
        nodes.append(node("Concat", parts, f"c{layer}", axis=1))
        nodes.append(node("Conv", f"c{layer} w{layer}", f"f{layer}"))
    nodes += [node("Concat", "f0 f1 f2 f3", "all", axis=1), node("Relu", "all")]
    weights = {f"w{layer}": random(8, 8 * max(layer, 1), 1, 1) for layer in range(4)}
    agree(nodes, {"x": random(2, 8, 5, 6)}, weights)
    assert not is_one_kernel("concat")


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_a_channel_shuffle(groups):
    nodes = [
        node("Conv", "x w", "a"),
        node("Reshape", "a apart", "b"),
        node("Transpose", "b", "c", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "c whole", "d"),
        node("Conv", "d v"),
    ]
    weights = {
        "w": random(groups * 29, 8, 1, 1),
        "v": random(5, groups * 29, 1, 1),
        "apart": np.int64([1, groups, 29, 5, 6]),
        "whole": np.int64([1, -1, 5, 6]),
    }
    agree(nodes, {"x": random(1, 8, 5, 6)}, weights, trials=12)


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ([2, 2], {"strides": [2, 2]}),
        ([2, 3], {"strides": [2, 3], "output_padding": [1, 0]}),
        ([4, 4], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ([4, 3], {"strides": [2, 1], "pads": [3, 0, 0, 2], "output_padding": [1, 0]}),
        ([6], {"strides": [3], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_transposed_convolutions_whose_strides_divide_their_windows(kernel, attributes):
    inputs = {"x": random(2, 9, *[7, 6][: len(kernel)])}
    weights = {"w": random(9, 10, *kernel), "b": random(10)}
    agree([node("ConvTranspose", "x w b", **attributes)], inputs, weights, trials=6)


@pytest.mark.parametrize("channels", [2, 3, 5])
@pytest.mark.parametrize("pads", [[0, 0, 1, 1], [1, 2, 1, 0], [3, 3, 3, 3]])
def test_padding_an_image_whose_few_channels_come_last(channels, pads):
    nodes = [
        node("Transpose", "x", "t", perm=[0, 3, 1, 2]),
        node("Conv", "t w", pads=pads, strides=[2, 2]),
    ]
    agree(nodes, {"x": random(2, 9, 38, channels)}, {"w": random(16, channels, 3, 3)})


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("last", ["Div", "Mul"])
@pytest.mark.parametrize("axis", [-1, 1])
def test_a_spelled_out_normalisation_of_rows_is_one_kernel(centred, last, axis):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[axis]),
        node("Sub", "x mean", "d") if centred else node("Identity", "x", "d"),
        node("Mul", "d d", "squares"),
        node("ReduceMean", "squares", "variance", axes=[axis]),
        node("Add", "variance epsilon", "sum"),
        node("Sqrt", "sum", "root"),
        node("Reciprocal", "root", "inverse"),
        node(last, "d root" if last == "Div" else "d inverse"),
    ]
    agree(nodes, {"x": 3 + random(2, 5, 40)}, {"epsilon": np.float32(0.5)})
    assert (len(keys()) == 1) == (axis == -1)


def test_attention_is_a_chain_through_a_flattened_softmax():
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Flatten", "scores", "rows", axis=3),
        node("Softmax", "rows", "flat"),
        node("Reshape", "flat shape", "weights"),
        node("MatMul", "weights v"),
    ]
    inputs = {"q": random(2, 3, 20, 16), "k": random(2, 3, 16, 20), "v": random(2, 3, 20, 16)}
    agree(nodes, inputs, {"shape": np.int64([2, 3, 20, 20])})
    assert len(keys()) == 1
