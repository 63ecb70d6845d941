"""Floats of 8 bits or fewer and integers of 4 or fewer, held to ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from driver import (
    assert_right,
    error_of,
    make_model,
    node,
    random,
    run,
    save_data,
    save_model,
    tune,
    tune_json,
)
from onnx import TensorProto, helper, numpy_helper

F = np.float32
INTEGERS = ["INT4", "UINT4", "INT2", "UINT2"]
FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]
ALL = [*INTEGERS, *FLOATS, "FLOAT8E8M0"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code_of(kind):
    return getattr(TensorProto, kind)


def type_of(kind):
    return helper.tensor_dtype_to_np_dtype(code_of(kind))


def every(kind):
    info = ml_dtypes.iinfo if kind in INTEGERS else ml_dtypes.finfo
    return np.arange(2 ** info(type_of(kind)).bits, dtype=np.uint8).view(type_of(kind))


def drawn(kind, *shape):
    finite = every(kind)[np.isfinite(every(kind).astype(F))]
    return np.random.default_rng(0).choice(finite, shape)


def around(numbers):
    return np.concatenate([numbers, np.nextafter(numbers, -np.inf), np.nextafter(numbers, np.inf)])


def assert_same(actual, expected):
    """Zeros must have the same sign, and NaNs need not."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(float), expected.astype(float)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def casts_of(x, casts):
    """Each cast of `x`. A kernel and folding have to agree on it."""
    nodes = [
        node("Cast", source, f"{source}{index}", **attributes)
        for source in "xc"
        for index, attributes in enumerate(casts)
    ]
    outputs = [each.output[0] for each in nodes]
    results = run(save_model(nodes, {"x": x}, {"c": x}, outputs, opset=25), [x])
    for computed, folded in zip(results[: len(casts)], results[len(casts) :], strict=True):
        assert_same(computed, folded)
    return results[: len(casts)]


@pytest.mark.parametrize("kind", ALL)
def test_every_code_widens_to_its_number(kind):
    wider = ["FLOAT", "DOUBLE", "BFLOAT16"] + (["INT64", "UINT8"] if kind in INTEGERS else [])
    results = casts_of(every(kind), [{"to": code_of(to)} for to in wider])
    for to, y in zip(wider, results, strict=True):
        exact = every(kind).astype(int if kind in INTEGERS else F)
        assert_same(y, exact.astype(type_of(to)))


@pytest.mark.parametrize("kind", FLOATS)
def test_casts_round_to_even_and_saturate_if_asked(kind):
    numbers = np.unique(every(kind).astype(F))
    numbers = numbers[np.isfinite(numbers)]
    most = numbers[-1]
    steps = np.concatenate([[numbers[0] * 2 - numbers[1]], numbers, [most * 2 - numbers[-2]]])
    x = around(np.concatenate([numbers, (steps[1:] + steps[:-1]) / 2, F([np.inf, -np.inf, -0.0])]))
    if kind != "FLOAT4E2M1":
        x = np.append(x, F([np.nan, -np.nan]))
    to = code_of(kind)
    saturated, plain = casts_of(x, [{"to": to}, {"to": to, "saturate": 0}])
    assert_same(saturated, x.clip(-most, most).astype(type_of(kind)))
    assert_same(plain, x.astype(type_of(kind)))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_a_power_of_two_is_rounded_as_asked(mode):
    powers = np.ldexp(F(1), np.arange(-127, 128))
    x = around(np.concatenate([powers, powers * F(1.5), F([np.inf, np.nan])]))
    x = np.append(x, F([0, 1e-45]))
    fraction, exponent = np.frexp(x.astype(float))
    rises = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[mode]
    exact = np.where(np.isfinite(x) & (x > 0), np.ldexp(0.5, exponent + rises), x)
    cast = {"to": TensorProto.FLOAT8E8M0, "round_mode": mode}
    saturated, plain = casts_of(x, [cast, cast | {"saturate": 0}])
    assert_same(saturated.astype(float), exact.clip(2.0**-127, 2.0**127))
    assert_same(plain.astype(float), np.where((x < powers[0]) | (exact > 2.0**127), np.nan, exact))


@pytest.mark.parametrize("source", [np.int64, F])
def test_casts_to_integers_round_to_even_and_wrap_around(source):
    x = (np.arange(-80, 80) / 4).astype(source)
    results = casts_of(x, [{"to": code_of(kind)} for kind in INTEGERS])
    for kind, y in zip(INTEGERS, results, strict=True):
        assert_same(y, np.rint(x).astype(int).astype(type_of(kind)))


def test_a_bit_cast_keeps_the_bits():
    x = every("INT4")
    nodes = [
        node("BitCast", "x", "f", to=TensorProto.FLOAT4E2M1),
        node("BitCast", "f", "i", to=TensorProto.INT4),
    ]
    f, i = run(save_model(nodes, {"x": x}, outputs="f i", opset=26), [x])
    assert_same(f, every("FLOAT4E2M1"))
    assert_same(i, x)
    model = save_model([node("BitCast", "x", to=TensorProto.INT8)], {"x": x}, opset=26)
    assert "int4 and int8 differ in size" in error_of("tasks", model)


@pytest.mark.parametrize("kind", ["INT4", "UINT2", "FLOAT4E2M1", "FLOAT8E5M2"])
def test_weights_are_read_from_each_place_that_a_file_has_for_them(kind):
    w = drawn(kind, 3, 5)  # The last byte is not full.
    nodes = [
        node("Constant", "", "constant", value=numpy_helper.from_array(w)),
        node("Concat", "constant raw listed external", axis=0),
    ]
    model = make_model(nodes, {"x": [1]}, {"raw": w, "external": w}, opset=25)
    model.graph.initializer.append(helper.make_tensor("listed", code_of(kind), w.shape, w.ravel()))
    external = model.graph.initializer[1]
    Path("w.bin").write_bytes(b"gap" + external.raw_data)
    onnx.external_data_helper.set_external_data(external, "w.bin", 3, len(external.raw_data))
    external.ClearField("raw_data")
    Path("model.onnx").write_bytes(model.SerializeToString())
    assert_same(run("model.onnx", [F([0])])[0], np.concatenate([w] * 4))


@pytest.mark.parametrize("place", ["raw_data", "int32_data"])
@pytest.mark.parametrize(("kind", "needed"), [("INT4", 8), ("UINT2", 4), ("FLOAT8E4M3FN", 15)])
def test_data_of_the_wrong_length_is_refused(kind, needed, place):
    model = make_model([node("Cast", "w", to=TensorProto.FLOAT)], {"x": [1]}, opset=25)
    short = {place: bytes(needed - 1)}
    model.graph.initializer.add(name="w", data_type=code_of(kind), dims=[3, 5], **short)
    onnx.save(model, "model.onnx")
    cause = f"{kind.lower()} [3, 5] needs {needed} bytes, but there are {needed - 1}"
    assert f'tensor "w": {cause}' in error_of("tasks", "model.onnx")


def test_an_input_file_is_packed_or_holds_a_byte_for_each_element():
    x = drawn("INT4", 7)
    model = save_model([node("Identity", "x")], {"x": x}, opset=21)
    for given in x, x.astype(np.int8):
        tune("run", model, "--inputs", save_data([given], [given]), "--check")
    Path("data/input_0.npy").unlink()
    whole = numpy_helper.from_array(x).SerializeToString()
    Path("data/input_0.pb").write_bytes(whole)
    tune("run", model, "--inputs", "data", "--check")
    Path("data/input_0.pb").write_bytes(whole[:-1])
    assert "cut short" in error_of("run", model, "--inputs", "data")
    message = error_of("run", model, "--inputs", save_data([np.int8([0, 0, 8, 0, 0, 0, 0])]))
    assert 'input "x": element 2 is 8, which is no int4' in message


def test_a_check_compares_numbers_and_not_codes():
    x = F([0, np.nan, 0.25, 57344]).astype(type_of("FLOAT8E5M2"))
    model = save_model([node("Identity", "x")], {"x": x}, opset=21)
    alike, unlike = F([[-0.0, -np.nan, 0.25, 57344], [0, np.nan, 0.5, 57344]]).astype(x.dtype)
    tune("run", model, "--inputs", save_data([x], [alike]), "--check")
    message = error_of("run", model, "--inputs", save_data([x], [unlike]), "--check", status=5)
    assert "element 2 is 0.25, expected 0.5" in message


@pytest.mark.parametrize("kind", ["INT4", "FLOAT8E4M3FNUZ"])
def test_elements_can_be_moved(kind):
    x, rows = drawn(kind, 6, 35), np.int64([4, 0, 9])
    nodes = [
        node("Transpose", "x", "t"),
        node("Reshape", "t shape", "r"),
        node("Gather", "r rows", "g"),
        node("Pad", "g pads"),
    ]
    weights = {"shape": np.int64([10, 21]), "pads": np.int64([0, 1, 0, 2])}
    model = save_model(nodes, {"x": x, "rows": rows}, weights, opset=21)
    assert "failed" not in tune(model, "--trials", 4).stderr
    expected = np.pad(x.astype(F).T.reshape(10, 21)[rows], [(0, 0), (1, 2)])
    assert_same(run(model, [x, rows])[0], expected.astype(x.dtype))


@pytest.mark.parametrize(
    ("only", "cause"),
    [
        (node("Add", "x x"), "input 0 is float8e4m3fn, which can only be moved or converted"),
        (node("EyeLike", "w", dtype=TensorProto.INT4), "output 0 is int4, which can only"),
        (node("Gather", "w x"), "an index is float8e4m3fn, and must be an integer"),
        (node("DequantizeLinear", "x one zero"), "float8e4m3fn and int8"),
    ],
)
def test_nothing_computes_with_them(only, cause):
    weights = {"w": random(2, 2), "one": F(1), "zero": np.int8(0)}
    model = save_model([only], {"x": drawn("FLOAT8E4M3FN", 2, 2)}, weights, opset=21)
    message = error_of("tasks", model)
    assert f"{only.op_type} node" in message and cause in message


@pytest.mark.parametrize("kind", INTEGERS + FLOATS)
def test_blocks_are_quantised_and_dequantised(kind):
    x, scale = random(37, 5) * 4, np.abs(random(3, 5)) + F(0.1)
    zero = drawn(kind, 3, 5) if kind in INTEGERS else np.zeros((3, 5), type_of(kind))
    nodes = [
        node("QuantizeLinear", "x scale zero", "q", axis=0, block_size=16),
        node("DequantizeLinear", "q scale zero", axis=0, block_size=16),
    ]
    model = save_model(nodes, {"x": x}, {"scale": scale, "zero": zero}, "q y", opset=25)
    q, y = run(model, [x])
    scale, zero = (each.astype(F).repeat(16, 0)[:37] for each in (scale, zero))
    steps = np.rint(x / scale) + zero if kind in INTEGERS else x / scale
    assert_same(q, numpy_helper.saturate_cast(steps, type_of(kind)))
    assert_right(y, (q.astype(F) - zero) * scale)


@pytest.mark.parametrize(("kind", "bits"), [("INT4", 4), ("UINT2", 2)])
def test_integer_weights_keep_their_width(kind, bits):
    x, w, scale = random(3, 64), drawn(kind, 64, 24), random(4, 24)
    nodes = [node("DequantizeLinear", "w scale", "v", axis=0, block_size=16), node("MatMul", "x v")]
    model = save_model(nodes, {"x": x}, {"w": w, "scale": scale}, opset=25)
    assert any(f"bits={bits}" in item["key"] for item in tune_json("tasks", model)["workloads"])
    assert_right(run(model, [x])[0], x @ (w.astype(F) * scale.repeat(16, 0)))


def test_a_scale_may_be_a_power_of_two():
    x = drawn("FLOAT4E2M1", 2, 64)
    scale = F([[0.25, 8], [1, 2]]).astype(type_of("FLOAT8E8M0"))
    nodes = [
        node("DequantizeLinear", "x scale", block_size=32),
        node("QuantizeLinear", "y scale", "q", block_size=32, output_dtype=TensorProto.FLOAT4E2M1),
    ]
    y, q = run(save_model(nodes, {"x": x, "scale": scale}, outputs="y q", opset=24), [x, scale])
    assert_same(y, x.astype(F) * scale.astype(F).repeat(32, 1))
    assert_same(q, x)
