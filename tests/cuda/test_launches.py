"""How few launches a GPU's models take, and that they still give the CPU's results."""

import numpy as np
import pytest
from counted import STAND_IN, as_on_the_cpu, assert_right_in_halves, with_integers
from driver import node, random, save_model, tune_json
from peer import microsoft, save_for_both

WIDTH, HEADS = 32, 2


def keys(model, target="cuda:sm_90"):
    return [item["key"] for item in tune_json("tasks", model, "--target", target)["workloads"]]


def encoder(layers, shape, dtype=np.float32):
    """As PyTorch exports BERT, but for keys without a bias. The layers share their weights."""
    weights = {"table": random(50, WIDTH), "scale": np.float32(0.5), "gain": 1 + random(WIDTH) / 9}
    for seed, name in enumerate("qkvofg"):
        weights[f"w{name}"] = random(WIDTH, WIDTH, seed=seed) / 6
        weights[f"b{name}"] = random(WIDTH, seed=seed) / 6
    weights = {name: value.astype(dtype) for name, value in weights.items()}
    weights |= {"split": [0, 0, HEADS, WIDTH // HEADS], "merged": [0, 0, WIDTH]}
    nodes = [node("Gather", "table ids", "x0")]

    def add(kind, *inputs, **attributes):
        nodes.append(node(kind, inputs, f"x{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    def dense(x, name):
        product = add("MatMul", x, f"w{name}")
        return product if name == "k" else add("Add", product, f"b{name}")

    def heads(x, name, order):
        return add("Transpose", add("Reshape", dense(x, name), "split"), perm=order)

    x = "x0"
    for _ in range(layers):
        q = add("Mul", heads(x, "q", [0, 2, 1, 3]), "scale")
        k = add("Mul", heads(x, "k", [0, 2, 3, 1]), "scale")
        mixed = add("MatMul", add("Softmax", add("MatMul", q, k)), heads(x, "v", [0, 2, 1, 3]))
        merged = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), "merged")
        x = add("LayerNormalization", add("Add", dense(merged, "o"), x), "gain")
        x = add("LayerNormalization", add("Add", dense(add("Relu", dense(x, "f")), "g"), x), "gain")
    nodes.append(node("Cast", x, to=1))
    return with_integers(save_model(nodes, {"ids": shape}, weights, opset=17), "ids")


def ids(*shape):
    return {"ids": np.random.default_rng(0).integers(-50, 50, shape)}


@pytest.mark.parametrize("shape", [[1, 16], ["batch", "length"]])
def test_a_layer_of_an_encoder_takes_seven_launches_and_no_wait(shape):
    (run,) = as_on_the_cpu(encoder(2, shape), [ids(1 if shape[0] == 1 else 3, 16)])
    assert run.launches <= 2 + 2 * 7
    assert run.waits == 1


def test_an_encoder_is_tuned_judged_and_compiled_under_the_same_keys(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))
    model, flags = encoder(1, [1, "length"]), ("--dim", "length=4,8")
    assert tune_json(model, "--target", "cuda", "--trials", 24, *flags)["trials"] > 0
    built = tune_json("compile", model, "-o", "m.so", "--target", "cuda:sm_90", *flags)
    (joined,) = (item for item in built["workloads"] if f"[{WIDTH},{3 * WIDTH}]" in item["key"])
    assert joined["source"] != "fallback"


def test_half_precision_siblings_keep_their_own_scales_and_biases():
    model = encoder(1, [2, 8], np.float16)
    assert sum(f"f16[{WIDTH},{3 * WIDTH}]" in key for key in keys(model)) == 1
    (run,) = as_on_the_cpu(model, [ids(2, 8)], compare=assert_right_in_halves)
    assert run.launches <= 2 + 7


def test_keys_that_merge_their_batch_and_heads_to_be_transposed_are_not_copied():
    nodes = [
        node("Transpose", "x", "heads", perm=[0, 2, 1, 3]),
        node("Reshape", "heads merged", "flat"),
        node("Transpose", "flat", "turned", perm=[0, 2, 1]),
        node("Reshape", "turned apart", "k"),
        node("MatMul", "heads k"),
    ]
    model = save_model(nodes, {"x": [3, 5, 2, 8]}, {"merged": [6, 5, 8], "apart": [3, 2, 8, 5]})
    assert as_on_the_cpu(model, [{"x": random(3, 5, 2, 8)}])[0].launches == 1


@pytest.mark.parametrize(("last", "launches"), [(3, 1), (-1, 2), (4, 2)])
def test_indices_out_of_a_constant_are_checked_only_if_one_needs_it(last, launches):
    nodes = [
        node("Shape", "x", "length"),
        node("Slice", "positions zero length", "some"),
        node("Gather", "table some"),
    ]
    weights = {"positions": [2, 0, last], "zero": [0], "table": random(4, 8)}
    model = save_model(nodes, {"x": ["length"]}, weights)
    short, whole = as_on_the_cpu(model, [{"x": random(2)}, {"x": random(3)}])
    assert short.launches == launches
    assert (whole.error is not None) == (last == 4)


@pytest.mark.parametrize(("keys_count", "divisor"), [(1, 4), (4, 4), (4, 1e-40)])
def test_attention_takes_one_query_and_any_divisor(keys_count, divisor):
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Div", "scores divisor", "logits"),
        node("Softmax", "logits", "shares"),
        node("MatMul", "shares v"),
    ]
    feed = {"q": random(1, 1, 16), "k": random(1, 16, keys_count), "v": random(1, keys_count, 8)}
    feed["divisor"] = np.float32([divisor])
    feed["q"] *= divisor > 1  # Or the logits would overflow.
    as_on_the_cpu(save_model(nodes, feed), [feed])


def test_the_cpu_keeps_its_three_products():
    assert not any(f",{3 * WIDTH}]" in key for key in keys(encoder(1, [1, 16]), "cpu"))


def test_siblings_stay_apart_where_joining_would_add_launches():
    nodes = [
        node("MatMul", "x a", "gate"),
        node("MatMul", "x b", "up"),
        node("Sigmoid", "gate", "open"),
        node("Mul", "open up"),
        node("MatMul", "x c", "first"),
        node("MatMul", "x d", "second"),
    ]
    weights = {name: random(8, 16, seed=seed) for seed, name in enumerate("abcd")}
    model = save_model(nodes, {"x": [4, 8]}, weights, outputs="y first second")
    assert as_on_the_cpu(model, [{"x": random(4, 8)}])[0].launches == 4


def test_siblings_of_different_widths_and_transposed_weights_are_joined():
    nodes = [
        node("Gemm", "x a c", "narrow", transB=1),
        node("Gemm", "x b", "wide", transB=1, alpha=0.5),
        node("Gemm", "narrow wide", transA=1),
    ]
    weights = {"a": random(8, 5), "b": random(24, 5), "c": random(8)}
    model = save_model(nodes, {"x": [6, 5]}, weights)
    assert as_on_the_cpu(model, [{"x": random(6, 5)}])[0].launches == 2


@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_siblings_of_coded_weights_are_joined(accuracy_level):
    generator = np.random.default_rng(0)
    nodes, weights = [], {}
    for name, columns in {"a": 16, "b": 40}.items():
        weights[f"{name}.codes"] = generator.integers(0, 256, (columns, 2, 16), np.uint8)
        weights[f"{name}.scales"] = random(columns, 2)
        weights[f"{name}.zeros"] = generator.integers(0, 256, (columns, 1), np.uint8)
        sizes = {"K": 64, "N": columns, "block_size": 32, "accuracy_level": accuracy_level}
        nodes.append(microsoft("MatMulNBits", ["x", *list(weights)[-3:]], name, **sizes))
    model = save_for_both([*nodes, node("Gemm", "a b", transA=1)], {"x": random(3, 64)}, weights)
    assert sum("coded_matmul" in key for key in keys(model)) == 1
    as_on_the_cpu(model, [{"x": random(3, 64)}])


def test_a_deep_residual_block_takes_a_launch_for_each_convolution():
    nodes = [
        node("Conv", "x narrow", "a"),
        node("Relu", "a", "b"),
        node("Conv", "b window", "c", pads=[1, 1, 1, 1]),
        node("Relu", "c", "d"),
        node("Conv", "d widen", "e"),
        node("Add", "e x", "f"),
        node("Relu", "f", "g"),
        node("GlobalAveragePool", "g"),
    ]
    shapes = {"narrow": (32, 512, 1, 1), "window": (32, 32, 3, 3), "widen": (512, 32, 1, 1)}
    weights = {name: random(*shape) / 16 for name, shape in shapes.items()}
    model = save_model(nodes, {"x": [1, 512, 4, 4]}, weights)
    (run,) = as_on_the_cpu(model, [{"x": random(1, 512, 4, 4)}])
    # One more puts the input's channels last.
    assert (run.launches, run.waits) == (1 + 4, 1)


def test_the_pieces_of_a_concatenation_share_a_launch():
    inputs = {"a": [2, "m", 3], "b": [2, "n", 3]}
    model = save_model([node("Concat", "a c b a", axis=1)], inputs, {"c": random(2, 70, 3)})
    feeds = [{"a": random(2, m, 3), "b": random(2, n, 3)} for m, n in ((1, 300), (0, 5), (90, 0))]
    assert [run.launches for run in as_on_the_cpu(model, feeds)] == [1, 1, 1]


def recurrent(kind, size, shape, directions=1, inputs="x w r", more=None, **attributes):
    width = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * size
    weights = {"w": random(directions, width, 5), "r": random(directions, width, size) / size**0.5}
    layer = node(kind, inputs.split(" "), "y last", hidden_size=size, **attributes)
    return save_model([layer], {"x": [*shape, 5]} | (more or {}), weights, outputs="y last")


@pytest.mark.parametrize(("kind", "size", "batch"), [("LSTM", 30, 1), ("GRU", 160, 2)])
def test_a_recurrent_layer_takes_two_launches(kind, size, batch):
    (run,) = as_on_the_cpu(recurrent(kind, size, [4, batch]), [{"x": random(4, batch, 5)}])
    assert (run.launches, run.copies, run.waits) == (2, 0, 1)


def test_a_recurrence_too_large_for_one_block_stays_a_loop():
    assert not any("recur" in key for key in keys(recurrent("LSTM", 260, [4, 1])))


@pytest.mark.parametrize(
    ("direction", "count", "launches"),
    [("forward", 1, 2), ("reverse", 1, 3), ("bidirectional", 2, 6)],
)
def test_open_lengths_and_batches_take_no_more_launches(direction, count, launches):
    first = {"first": [count, "batch", 6]}
    shape = ["length", "batch"]
    model = recurrent("GRU", 6, shape, count, "x w r   first", first, direction=direction)
    sizes = [(7, 3), (1, 1), (0, 2), (2, 0), (20, 1)]
    feeds = [{"x": random(n, batch, 5), "first": random(count, batch, 6)} for n, batch in sizes]
    for run in as_on_the_cpu(model, feeds):
        assert run.launches <= launches
        assert run.waits == 1


def test_an_open_recurrence_is_tuned_under_the_keys_of_fixed_ones(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))
    model = recurrent("LSTM", 6, ["length", 2], 2, direction="bidirectional")
    result = tune_json(model, "--target", "cuda", "--dim", "length=3,5", "--trials", 24)
    assert result["trials"] > 0
    fixed = tune_json("tasks", model, "--target", "cuda", "--dim", "length=5")["workloads"]
    (steps,) = (item for item in fixed if "recur" in item["key"])
    assert steps["source"] == "tuned"


def test_both_directions_and_lengths_of_their_own_need_no_wait():
    more = {"lengths": np.int32([0, 0, 0])}
    shape = ["length", 3]
    model = recurrent("LSTM", 6, shape, 2, "x w r  lengths", more, direction="bidirectional")
    feeds = [{"x": random(5, 3, 5), "lengths": np.int32(n)} for n in ([5, 0, 2], [1, 6, -1])]
    right, wrong = as_on_the_cpu(model, feeds)
    assert right.launches <= 10
    assert right.waits == 1
    assert "sequence_lens must be from 0 to 5" in wrong.error[1]


@pytest.mark.parametrize("shared", [6, 2])
def test_the_attention_of_one_token_is_one_launch(shared):
    shapes = {"q": [1, 6, 1, 16], "k": [1, shared, 300, 16], "v": [1, shared, 300, 16]}
    model = save_model([node("Attention", "q k v", "y")], shapes, opset=23)
    feed = {name: random(*shape, seed=ord(name)) for name, shape in shapes.items()}
    (run,) = as_on_the_cpu(model, [feed])
    assert run.launches == 1
