"""Decoders, and the cache that a session can keep for them."""

import multiprocessing
import os
from pathlib import Path

import numpy as np
import pytest
from decoders import GROUP, HEADS, PAST, SIZE, WIDTH, Conversation, decoder
from driver import (
    ROOT,
    assert_right,
    error_of,
    node,
    output_of,
    random,
    save_model,
    sources,
    tune,
    tune_json,
)
from graphs import graph
from onnx import TensorProto, load, save
from peer import agree, save_for_both

import tunesmith


def keeping(model, *flags):
    tune("compile", model, "-o", "m.so", "--keep-cache", *flags)
    return tunesmith.InferenceSession("m.so")


def test_a_session_keeps_its_cache_through_growth_and_resets():
    session = keeping(decoder())
    assert [port.name for port in session.get_inputs()] == ["x", "mask"]
    assert [port.name for port in session.get_outputs()] == ["y"]
    for batch, counts in ((1, (1, 1, 1, 1, 1, 40)), (3, (7, 1, 1, 6, 300, 1)), (2, (20, 1))):
        Conversation(session, batch).say(*counts)
        session.reset()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_quantised_cache_is_kept_as_bytes(dtype):
    nodes = [
        node("DequantizeLinear", "past scale zero", "before"),
        node("Concat", "before x", "all", axis=1),
        node("QuantizeLinear", "all scale zero", "present"),
        node("DequantizeLinear", "present scale zero"),
    ]
    inputs = {"x": [2, "new"], "past": np.zeros((2, 1), dtype)}
    weights = {"scale": np.float32(0.25), "zero": dtype(40)}
    shapes = {"past": [2, "length"]}
    session = keeping(save_for_both(nodes, inputs, weights, shapes=shapes, outputs="y present"))
    x = random(2, 9)
    session.run(None, {"x": x[:, :5]})
    np.testing.assert_array_equal(session.run(None, {"x": x[:, 5:]})[0], np.rint(4 * x) / 4)


def test_a_head_size_that_is_open_only_in_name_needs_no_flag():
    nodes = [node("Concat", "past x", "present", axis=0), node("Neg", "present")]
    inputs = {"x": ["new", 8], "past": ["length", "head"]}
    session = keeping(save_model(nodes, inputs, outputs="y present"))
    x = random(5, 8)
    session.run(None, {"x": x[:3]})
    assert_right(session.run(None, {"x": x[3:]})[0], -x)


def test_a_failed_call_leaves_the_cache_as_it_was():
    session = keeping(decoder())
    talk = Conversation(session, 2)
    talk.say(5)
    with pytest.raises(tunesmith.Error, match='"mask" has size 3 .* 8 with the session\'s cache'):
        session.run(None, talk.feed(3) | {"mask": random(2, 1, 1, 3)})
    with pytest.raises(tunesmith.Error, match="size 2 on axis 0, and this call has 1: reset it"):
        session.run(None, {"x": random(1, 1, WIDTH), "mask": random(1, 1, 1, 6)})
    talk.say(1, 9)


def test_a_call_that_fails_after_it_has_written_to_the_cache_leaves_no_trace():
    nodes = [node("Concat", "past x", "present", axis=1), node("Gather", "present at", axis=1)]
    inputs = {"x": [2, "new"], "past": [2, "length"], "at": np.array([0])}
    session = keeping(save_model(nodes, inputs, outputs="y present"))
    first, lost, last = random(2, 3), random(2, 50), random(2, 1)
    session.run(None, {"x": first, "at": [0]})
    with pytest.raises(tunesmith.Error, match="Gather"):
        session.run(None, {"x": lost, "at": [99]})
    assert_right(session.run(None, {"x": last, "at": [3]})[0], last)
    assert_right(session.run(None, {"x": random(2, 0), "at": [-2]})[0], first[:, 2:])


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.INT32, TensorProto.DOUBLE])
def test_a_cache_of_any_type_may_be_read_whole_and_grow_by_several_parts(kind):
    nodes = [node("Concat", "past x x", "present", axis=1), node("Identity", "present")]
    model = load(save_model(nodes, {"x": [3, "new"], "past": [3, "length"]}, outputs="y present"))
    for port in model.graph.input:
        port.type.tensor_type.elem_type = kind
    save(model, "model.onnx")
    session = keeping("model.onnx")
    dtype = {TensorProto.FLOAT16: np.float16, TensorProto.INT32: np.int32}.get(kind, np.float64)
    seen = np.zeros((3, 0), dtype)
    for count in (2, 0, 1, 9):
        x = (10 * random(3, count)).astype(dtype)
        seen = np.concatenate([seen, x, x], axis=1)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], seen)


def merged_decoder():
    """It sums all that it has been given. The encoder's past has the name of its length."""

    def total(own, heard, y):
        sums = [node("ReduceSum", [x, "axis"], f"{y}.{x}") for x in (own, heard)]
        return [*sums, node("Add", [f"{y}.{own}", f"{y}.{heard}"], y)]

    first = [node("Neg", "x", "a"), node("Abs", "audio", "b"), *total("a", "b", "c")]
    later = [
        node("Neg", "x", "new"),
        node("Concat", "past.decoder new", "d", axis=1),
        node("Identity", "nothing", "e"),
        *total("d", "past.encoder", "f"),
    ]
    branches = {"then_branch": graph(later, "", "f d e"), "else_branch": graph(first, "", "c a b")}
    outputs = "y present.decoder present.encoder"
    inputs = {
        "x": ["batch", "new"],
        "audio": ["batch", "encoder_length"],
        "use_cache": np.array([True]),
    }
    inputs |= {"past.decoder": ["batch", "length"], "past.encoder": ["batch", "encoder_length"]}
    weights = {"axis": [1], "nothing": random(0, 1)}
    return save_model([node("If", "use_cache", outputs, **branches)], inputs, weights, outputs)


def test_a_merged_decoder_takes_an_empty_past_beside_the_encoders_states():
    tune("compile", merged_decoder(), "-o", "m.so")
    session, x, audio = tunesmith.InferenceSession("m.so"), random(2, 3), random(2, 6)
    past, expected = [random(2, 0)] * 2, np.abs(audio).sum(1, keepdims=True)
    for step in range(3):
        feed = {"x": x, "audio": audio, "use_cache": [step > 0]}
        y, own, heard = session.run(None, feed | {"past.decoder": past[0], "past.encoder": past[1]})
        past = [own, past[1] if step else heard]
        assert_right(y, expected - (step + 1) * x.sum(1, keepdims=True))


def test_a_merged_decoder_starts_its_caches_in_one_branch_and_reads_them_in_the_other():
    session = keeping(merged_decoder())
    for frames in (6, 11):
        audio = random(2, frames)
        expected = np.abs(audio).sum(1, keepdims=True)
        for step, count in enumerate((3, 1, 1, 5)):
            feed = {"x": random(2, count, seed=step), "audio": audio, "use_cache": [step > 0]}
            expected -= feed["x"].sum(1, keepdims=True)
            assert_right(session.run(None, feed)[0], expected)
        with pytest.raises(tunesmith.Error, match="starts a cache.* length 10: reset it"):
            session.run(None, feed | {"use_cache": [False]})
        session.reset()


@pytest.mark.parametrize(
    ("nodes", "past", "status", "words"),
    [
        ([node("Concat", "x past", "present", axis=0)], ["length", 2], 3, "grow in place"),
        ([node("Relu", "past", "present")], ["length", 2], 3, "grow in place"),
        ([node("Concat", "past x", "present", axis=0)], [4, 2], 2, "one open dimension"),
        ([node("Concat", "past past", "present", axis=0)], ["a", "b"], 2, "one open dimension"),
    ],
)
def test_a_cache_that_cannot_grow_in_place_is_refused(nodes, past, status, words):
    nodes = [*nodes, node("Neg", "present")]
    model = save_model(nodes, {"x": ["new", 2], "past": past}, outputs="y present")
    message = error_of("compile", model, "-o", "m.so", "--keep-cache", status=status)
    assert 'input "past"' in message and words in message


def test_a_model_without_a_cache_is_told_how_one_is_named():
    model = save_model([node("Relu", "x")], {"x": [2]})
    assert "present.0.key" in error_of("compile", model, "-o", "m.so", "--keep-cache", status=2)


def test_the_records_of_a_plain_build_serve_one_that_keeps_its_cache():
    model, flags = decoder(), ["--dim", "new=1,8"]
    tune(model, "--trials", 1, *flags)
    assert sources(model, "--keep-cache", "--require-tuned", *flags) == {"tuned"}
    Conversation(tunesmith.InferenceSession("m.so")).say(8, 1, 1)
    assert '"mask" [1, 1, 1, 1]' in tune("bench", "m.so").stderr


@pytest.mark.parametrize(("flags", "past"), [([], 128), (["--keep-cache"], 0)])
def test_a_mask_that_is_named_for_one_new_token_is_timed_with_prompts_too(flags, past):
    tune("compile", decoder("past + 1"), "-o", "m.so", *flags)
    sizes = tune_json("bench", "m.so")["sizes"]
    assert [size["shapes"]["mask"][3] - past for size in sizes] == [1, 16, 128]


def test_an_input_that_is_merely_called_past_shares_its_dimensions():
    inputs = {"past_values": [2, "length"], "x": [2, "length"]}
    tune("compile", save_model([node("Add", "past_values x")], inputs), "-o", "m.so")
    feed = {"past_values": random(2, 1), "x": random(2, 5)}
    with pytest.raises(tunesmith.Error, match='"length" is 1 elsewhere'):
        tunesmith.InferenceSession("m.so").run(None, feed)


def test_a_forked_child_must_reset_a_cache_that_it_could_not_inherit():
    session = keeping(decoder())
    talk = Conversation(session)
    talk.say(3)

    def in_child():
        with pytest.raises(tunesmith.Error, match="fork"):
            session.run(None, talk.feed(1))
        session.reset()
        Conversation(session).say(2, 1)
        os._exit(7)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 7
    talk.say(1)


@pytest.mark.parametrize("flags", [[], ["--keep-cache"]])
def test_a_c_program_passes_its_cache_back_or_leaves_it_in_the_session(flags):
    nodes = [
        node("Neg", "x", "new"),
        node("Concat", "past new", "present", axis=1),
        node("Neg", "present"),
    ]
    model = save_model(nodes, {"x": [2, "new"], "past": [2, "length"]}, outputs="y present")
    tune("compile", model, "-o", "model.so", *flags)
    source = ROOT / "tests/runtime/decoder.c"
    output_of("cc", "-std=c99", "-Wall", "-Werror", "-I.", source, Path("model.so").resolve())
    assert output_of("./a.out") == b"ok\n"


def test_grouped_heads_read_their_keys_and_values_where_they_lie():
    keys = [task["key"] for task in tune_json("tasks", decoder())["workloads"]]
    whole = [key for key in keys if "PAST" in key]
    assert sorted(key.split("(")[0] for key in whole) == ["concat", "matmul"]


@pytest.mark.parametrize("axis", range(1, 5))
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 1, 3, 2], [1, 0, 2, 3], [3, 2, 1, 0]])
def test_a_repeated_second_factor_gives_the_same_along_any_axis(axis, order):
    """The repeats join the axis before them, as for grouped heads, or the one after."""
    sizes = [2, HEADS, 4, 5]
    repeats = [1] * 5
    repeats[axis] = GROUP
    nodes, weights = [node("Unsqueeze", "b axis", "single")], {"axis": [axis], "repeats": repeats}
    nodes.append(node("Expand", "single repeats", "many"))
    inputs = {"b": random(*sizes)}
    for name, joined in (("y", axis - 1), ("z", min(axis, 3))):
        shape = [size * (GROUP if at == joined else 1) for at, size in enumerate(sizes)]
        weights[f"{name}.shape"] = shape
        *batch, depth, _ = (shape[at] for at in order)
        inputs[f"{name}.a"] = random(*batch, 3, depth)
        nodes += [
            node("Reshape", f"many {name}.shape", f"{name}.joined"),
            node("Transpose", f"{name}.joined", f"{name}.b", perm=order),
            node("MatMul", f"{name}.a {name}.b", name),
        ]
    agree(nodes, inputs, weights, outputs="y z")


def test_a_plain_build_of_a_decoder_takes_its_cache_from_the_caller():
    tune("compile", decoder(), "-o", "m.so")
    session = tunesmith.InferenceSession("m.so")

    class PassingBack:
        cache = [random(2, HEADS, 0, SIZE)] * 2

        def run(self, names, feed):
            y, *self.cache = session.run(names, feed | dict(zip(PAST, self.cache, strict=True)))
            return [y]

    Conversation(PassingBack(), 2).say(33, 1, 2)
