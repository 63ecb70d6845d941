"""GroupQueryAttention, in a decoder as ONNX Runtime's model builder writes it."""

import numpy as np
import pytest
from decoders import PAST, PRESENT
from driver import assert_right, error_of, node, random, tune, tune_json
from onnx import TensorProto
from peer import microsoft, peer_session, save_for_both

import tunesmith

HEADS, SHARED, SIZE = 4, 2, 16
WIDTH = (HEADS + 2 * SHARED) * SIZE


def feed(new, lengths, past, dtype=np.float32):
    """`lengths` count the new tokens too. `past` is a length, or the two tensors."""
    batch = len(lengths)
    if isinstance(past, int):
        past = [dtype(random(batch, SHARED, past, SIZE, seed=seed)) for seed in (0, 1)]
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    x = dtype(random(batch, new, WIDTH, seed=max(lengths)))
    return {"x": x, "mask": mask} | dict(zip(PAST, past, strict=True))


def decoder(packed=True, dtype=np.float32, extras=None, **attributes):
    extras = extras or {}
    first = ["x", "", ""] if packed else ["q", "k", "v"]
    tables = ["cos", "sin"] if attributes.get("do_rotary") else ["", ""]
    names = [*first, *PAST, "seqlens", "total", *tables, *extras]
    nodes = [
        node("ReduceSum", "mask axes", "sums"),
        node("Sub", "sums one", "last"),
        node("Cast", "last", "seqlens", to=TensorProto.INT32),
        node("Shape", "mask", "shape"),
        node("Gather", "shape one", "width"),
        node("Cast", "width", "total", to=TensorProto.INT32),
        node("Split", "x sizes", "q k v", axis=2),
        microsoft(
            "GroupQueryAttention",
            names,
            ["y", *PRESENT],
            num_heads=HEADS,
            kv_num_heads=SHARED,
            **attributes,
        ),
    ]
    angles = random(256, SIZE // 2)
    weights = {"cos": dtype(np.cos(angles)), "sin": dtype(np.sin(angles)), "axes": [1], "one": 1}
    weights["sizes"] = [HEADS * SIZE, SHARED * SIZE, SHARED * SIZE]
    weights |= {name: value for name, value in extras.items() if name}
    shapes = {name: ["batch_size", SHARED, "past_sequence_length", SIZE] for name in PAST}
    shapes["x"] = ["batch_size", "sequence_length", WIDTH]
    shapes["mask"] = ["batch_size", "total_sequence_length"]
    inputs = feed(1, [1], 0, dtype)
    return save_for_both(nodes, inputs, weights, shapes=shapes, outputs=["y", *PRESENT], opset=21)


def sessions(model, *flags):
    tune("compile", model, "-o", "m.so", *flags)
    return tunesmith.InferenceSession("m.so"), peer_session(model)


def assert_same(ours, theirs, inputs):
    for actual, expected in zip(ours.run(None, inputs), theirs.run(None, inputs), strict=True):
        assert_right(actual, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"do_rotary": 1},
        {"packed": False, "do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3},
        {"softcap": 2.0, "scale": 0.4},
        {"causal": 0},
    ],
)
def test_prompts_tokens_and_pasts_with_room_to_spare(options):
    ours, theirs = sessions(decoder(**options))
    for step in (6, [6, 6], 0), (1, [8], 7), (4, [9], 5), (1, [8, 3], 7), (1, [5, 2], 12):
        assert_same(ours, theirs, feed(*step))
    keys = [item["key"] for item in tune_json("tasks", "model.onnx")["workloads"]]
    assert any(key.count("matmul") == 2 and "softmax" in key for key in keys)


def test_a_prompt_may_be_padded():
    ours, theirs = sessions(decoder(do_rotary=1))
    inputs = feed(6, [6, 2], 0)
    real = inputs["mask"] == 1
    assert_right(ours.run(None, inputs)[0][real], theirs.run(None, inputs)[0][real])
    with pytest.raises(tunesmith.Error, match="seqlens_k"):
        ours.run(None, feed(1, [9], 3))


def test_given_positions_and_a_bias_of_the_scores():
    extras = {"places": [[7, 2, 9]], "bias": random(1, HEADS, 3, 5)}
    ours, theirs = sessions(
        decoder(extras=extras, do_rotary=1), "--dim", "batch_size=1", "--dim", "sequence_length=3"
    )
    assert_same(ours, theirs, feed(3, [5], 2))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float16, 1e-2)])
def test_a_session_keeps_the_cache(dtype, tolerance):
    ours, theirs = sessions(decoder(dtype=dtype, do_rotary=1), "--keep-cache")
    past, total = 0, 0
    for new in 5, 1, 1, 20, 1:
        total += new
        inputs = feed(new, [total], past, dtype)
        expected, *past = theirs.run(None, inputs)
        [actual] = ours.run(None, {name: inputs[name] for name in ("x", "mask")})
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    inputs = feed(1, [total + 1], 0, dtype)
    inputs["mask"][0, -1] = 0
    with pytest.raises(tunesmith.Error, match="without --keep-cache"):
        ours.run(None, {name: inputs[name] for name in ("x", "mask")})


def test_what_it_lacks_is_refused():
    assert "smooth_softmax" in error_of("tasks", decoder(smooth_softmax=1))
    extras = {"places": [[0]], "bias": random(1, 1, 1, 1), "sink": random(HEADS)}
    assert "input 11 is not supported" in error_of("tasks", decoder(extras=extras))
