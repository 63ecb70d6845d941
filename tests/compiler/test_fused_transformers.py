"""The attention, normalisations and embeddings that ONNX Runtime's optimiser writes."""

import numpy as np
import pytest
from driver import assert_right, error_of, node, random, run, save_model, tune, tune_json
from peer import agree, microsoft, peer_session, save_for_both

import tunesmith

I32 = np.int32
PROJECTION = {"w": random(12, 48) / 3, "b": random(48)}


def has_attention_in_one_kernel():
    workloads = tune_json("tasks", "model.onnx")["workloads"]
    return any(item["key"].count("matmul") == 2 and "softmax" in item["key"] for item in workloads)


def near_in_float16(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=5e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "mask",
    [
        I32([5, 2]),
        I32([5, 4, 1, 2]),
        I32([[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]]),
        I32(random(2, 5, 5) > 0) | np.eye(5, dtype=I32),
    ],
)
def test_attention_takes_each_form_of_mask(mask):
    nodes = [microsoft("Attention", "x w b mask", num_heads=2)]
    agree(nodes, {"x": random(2, 5, 12), "mask": mask}, PROJECTION)
    assert has_attention_in_one_kernel()


def test_attention_with_narrower_values_and_a_bias_of_its_scores():
    inputs = ["x", "w", "b", "", "", "extra"]
    nodes = [microsoft("Attention", inputs, num_heads=2, qkv_hidden_sizes=[20, 20, 8], scale=0.2)]
    agree(nodes, {"x": random(2, 5, 12), "extra": random(1, 2, 5, 5)}, PROJECTION)


def test_unidirectional_attention_with_an_open_past():
    def feed(batch, past, new):
        mask = np.ones((batch, past + new), I32)
        mask[0, 1] = 0
        return {"x": random(batch, new, 12), "mask": mask, "past": random(2, batch, 2, past, 8)}

    nodes = [microsoft("Attention", "x w b mask past", "y present", num_heads=2, unidirectional=1)]
    shapes = {"x": ["batch", "new", 12], "mask": ["batch", "past + new"]}
    shapes["past"] = [2, "batch", 2, "past", 8]
    more = [feed(1, 0, 4), feed(3, 7, 1)]
    agree(nodes, feed(2, 3, 2), PROJECTION, more=more, shapes=shapes, outputs="y present")
    assert has_attention_in_one_kernel()


def test_a_session_keeps_the_past_of_attention():
    names = ["x", "w", "b", "", "past"]
    nodes = [microsoft("Attention", names, "y present", num_heads=2, unidirectional=1)]
    inputs = {"x": [1, "new", 12], "past": [2, 1, 2, "past", 8]}
    model = save_for_both(nodes, inputs, PROJECTION, outputs="y present")
    tune("compile", model, "-o", "m.so", "--keep-cache")
    ours, theirs = tunesmith.InferenceSession("m.so"), peer_session(model)
    past = random(2, 1, 2, 0, 8)
    for x in random(1, 4, 12), random(1, 1, 12), random(1, 3, 12):
        expected, past = theirs.run(None, {"x": x, "past": past})
        assert_right(ours.run(None, {"x": x})[0], expected)


def test_multi_head_attention_across_two_sequences():
    nodes = [
        microsoft("MultiHeadAttention", "q k v b mask extra", num_heads=2),
        microsoft("MultiHeadAttention", "q keys keys", "z", num_heads=2),
    ]
    inputs = {"q": random(2, 3, 16), "k": random(2, 5, 16), "v": random(2, 5, 8)}
    inputs |= {"mask": I32([5, 3]), "extra": random(2, 1, 3, 5), "keys": random(2, 2, 6, 8)}
    agree(nodes, inputs, {"b": random(40)}, outputs="y z")


def test_multi_head_attention_with_a_past():
    names = ["q", "k", "v", "", "", "", "pk", "pv"]
    nodes = [microsoft("MultiHeadAttention", names, "y a b", num_heads=2, unidirectional=1)]
    inputs = {name: random(2, 3, 16, seed=seed) for seed, name in enumerate("qkv")}
    inputs |= {"pk": random(2, 2, 4, 8), "pv": random(2, 2, 4, 8, seed=1)}
    agree(nodes, inputs, outputs="y a b")


def test_packed_inputs_give_what_separate_ones_do():
    packed = random(2, 3, 2, 3, 4)
    q, k, v = (packed[:, :, :, index].reshape(2, 3, 8) for index in range(3))
    inputs = {"q": q, "k": k, "v": v, "kv": packed[:, :, :, 1:], "qkv": packed}
    forms = {"a": "q k v", "b": "q kv", "c": "qkv"}
    nodes = [microsoft("MultiHeadAttention", x, y, num_heads=2) for y, x in forms.items()]
    a, b, c = run(save_model(nodes, inputs, outputs="a b c"), inputs.values())
    assert_right(b, a)
    assert_right(c, a)


@pytest.mark.parametrize("name", ["do_rotary", "past_present_share_buffer"])
def test_what_attention_lacks_is_refused(name):
    nodes = [microsoft("Attention", "x w b", num_heads=2, **{name: 1})]
    assert name in error_of("tasks", save_model(nodes, {"x": [2, 5, 12]}, PROJECTION))


def test_rotary_embeddings_take_their_positions_second():
    partly = {"num_heads": 1, "rotary_embedding_dim": 8}
    nodes = [
        microsoft("RotaryEmbedding", "x places cos sin", "a"),
        microsoft("RotaryEmbedding", "x first cos sin", "b", interleaved=1, **partly),
        microsoft("RotaryEmbedding", "heads places cos sin", "c"),
    ]
    inputs = {"x": random(2, 3, 16), "heads": random(2, 4, 3, 8)}
    inputs |= {"places": np.array([[0, 1, 2], [8, 3, 5]]), "first": np.array([4])}
    agree(nodes, inputs, {"cos": random(9, 4), "sin": random(9, 4, seed=1)}, outputs="a b c")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_normalisations_with_a_skip(dtype):
    nodes = [
        microsoft("SkipLayerNormalization", "x skip g b g", ["a", "", "", "sum"]),
        microsoft("SkipSimplifiedLayerNormalization", "x skip g b", "c", epsilon=0.1),
        node("SimplifiedLayerNormalization", "x g", "d"),
        node("LayerNormalization", "x g b", "e"),
    ]
    inputs = {"x": dtype(random(2, 3, 8)), "skip": dtype(random(1, 3, 8))}
    weights = {"g": dtype(random(8)), "b": dtype(random(8, seed=1))}
    compare = assert_right if dtype == np.float32 else near_in_float16
    agree(nodes, inputs, weights, outputs="a sum c d e", compare=compare)


def test_an_embedding_layer_tells_attention_the_lengths():
    def feed(*lengths):
        places = np.arange(max(lengths)) + np.zeros((len(lengths), 1), int)
        return {
            "ids": I32(places * 3 % 7),
            "kinds": I32(places % 2),
            "mask": I32(places < np.array(lengths)[:, None]),
        }

    nodes = [
        microsoft("EmbedLayerNormalization", "ids kinds words places parts g g mask", "x n sum"),
        microsoft("Attention", "x w b n", num_heads=2),
        microsoft(
            "EmbedLayerNormalization",
            ["ids", "", "words", "places", "", "g", "g", "", "ids"],
            "z none",
        ),
    ]
    weights = {"words": random(7, 12), "places": random(9, 12), "parts": random(2, 12)}
    weights |= PROJECTION | {"g": random(12)}
    shapes = {name: ["batch", "tokens"] for name in feed(1)}
    agree(nodes, feed(5, 3), weights, more=[feed(9)], shapes=shapes, outputs="y n sum z")
    assert has_attention_in_one_kernel()


def test_group_norms_have_their_channels_last():
    def normalized(x):
        groups = x.reshape(2, 15, 2, 4)
        groups = groups - groups.mean((1, 3), keepdims=True)
        return (groups / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(x.shape) * g + b

    x, skip, g, b = random(2, 3, 5, 8), random(2, 8), random(8), random(8, seed=1)
    nodes = [
        microsoft("GroupNorm", "x g b", "y", groups=2, activation=1),
        microsoft("SkipGroupNorm", "x g b skip b", "z sum", groups=2, activation=0),
    ]
    model = save_model(nodes, {"x": x}, {"skip": skip, "g": g, "b": b}, outputs="y z sum")
    y, z, total = run(model, [x])
    assert_right(y, normalized(x) / (1 + np.exp(-normalized(x))))
    assert_right(total, x + skip[:, None, None] + b)
    assert_right(z, normalized(total))


@pytest.mark.parametrize(
    ("both_ways", "ahead", "behind"),
    [
        (0, [0] * 12, [0, 1, 2, 3, 4, 4, 5, 6, 7, 7, 7, 7]),
        (1, [0, 5, 6, 6, 6] + [7] * 7, [0, 1, 2, 2, 2] + [3] * 7),
    ],
)
def test_relative_positions_fall_into_buckets(both_ways, ahead, behind):
    table = random(3, 8)
    attributes = {"max_distance": 10, "is_bidirectional": both_ways}
    nodes = [microsoft("RelativePositionBias", "table n n", **attributes)]
    model = save_model(nodes, {"table": [8, 3]}, {"n": 12})
    [y] = run(model, [table.reshape(8, 3)])
    assert_right(y[0, :, 0], table[:, ahead])
    assert_right(y[0, :, :, 0], table[:, behind])
