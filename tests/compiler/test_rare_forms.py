"""Valid forms of operators that ONNX's cases leave out, or cannot judge."""

import math

import numpy as np
import onnx
import pytest
from driver import assert_right, error_of, make_model, node, random, run, save_model, tune
from onnx import TensorProto, helper, numpy_helper
from peer import agree

F = np.float32


def test_mean_variance_normalisation_takes_no_axes_for_all():
    x, normalize = random(2, 3, 4, 5), node("MeanVarianceNormalization", "x")
    normalize.attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    assert_right(run(save_model([normalize], {"x": x}), [x])[0], (x - x.mean()) / x.std())


@pytest.mark.parametrize(
    ("at", "new"), [([[0, 1], [1, 0]], F([8, 9])), ([[1]], F([[8, 9]])), ([1, 1], F(8))]
)
def test_scatter_nd_takes_indices_whose_shape_is_an_input(at, new):
    at = np.int64(at)
    nodes = [node("Reshape", "flat shape", "at"), node("ScatterND", "x at new")]
    agree(nodes, {"x": random(2, 2), "flat": at.ravel(), "shape": np.int64(at.shape)}, {"new": new})


def test_scatter_nd_fails_the_run_whose_indices_do_not_fit():
    nodes = [node("Reshape", "flat shape", "at"), node("ScatterND", "x at new")]
    inputs = {"flat": np.int64([0, 1, 1, 0]), "shape": np.int64([4, 1])}
    model = save_model(nodes, inputs, {"x": random(2, 2), "new": F([8, 9])})
    with pytest.raises(AssertionError, match=r"indices has shape \[4, 1\], expected \[4, 2\]"):
        run(model, inputs.values())


def test_group_normalisation_takes_channels_that_a_run_finds():
    nodes = [node("Reshape", "x shape", "t"), node("GroupNormalization", "t g b", num_groups=2)]
    x, weights = random(2, 6, 5), {"g": random(6), "b": random(6, seed=1)}
    inputs = {"x": x.ravel(), "shape": np.int64(x.shape)}
    groups = x.reshape(2, 2, -1) - x.reshape(2, 2, -1).mean(-1, keepdims=True)
    normal = (groups / groups.std(-1, keepdims=True)).reshape(x.shape)
    y = run(save_model(nodes, inputs, weights, opset=21), inputs.values())[0]
    assert_right(y, normal * weights["g"][:, None] + weights["b"][:, None])


def sparse(indices, dims=(2, 3)):
    values = numpy_helper.from_array(F([5, 7]), "c")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("form", ["constant", "initializer", "input too", "in a branch"])
def test_a_sparse_tensor_has_zeros_elsewhere(form, indices):
    x = random(2, 3)
    model = make_model([node("Add", "x c")], {"x": x} | ({"c": x} if form == "input too" else {}))
    if form == "constant":
        model.graph.node.insert(0, node("Constant", [], "c", sparse_value=sparse(indices)))
    else:
        model.graph.sparse_initializer.append(sparse(indices))
    if form == "in a branch":
        del model.graph.input[:]
        choice = node("If", "yes", "z", then_branch=model.graph, else_branch=model.graph)
        model = make_model([choice], {"x": x}, {"yes": True}, outputs="z")
    onnx.save(model, "model.onnx")
    assert_right(run("model.onnx", [x])[0], x + F([[0, 5, 0], [0, 0, 7]]))


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (sparse([1, 6]), "index 6 is out of range for a size of 6"),
        (sparse([[0, -1], [1, 2]]), "index -1 is out of range for a size of 3"),
        (sparse([1, 2, 3]), "must be int64 [2] or [2, 2]"),
        (sparse([1, 2], (2**19, 2**19)), "folding constants would allocate"),
    ],
)
def test_a_faulty_sparse_tensor_is_refused(tensor, cause):
    assert cause in error_of("tasks", save_model([node("Constant", [], sparse_value=tensor)], {}))


@pytest.mark.parametrize(("value", "count"), [(3, 1), (0, 0)])
def test_non_zero_of_a_scalar_has_no_coordinates(value, count):
    model = save_model(
        [node("NonZero", "x"), node("NonZero", "c", "z")],
        {"x": F(0)},
        {"c": F(value)},
        outputs="y z",
    )
    assert [y.shape for y in run(model, [F(value)])] == [(0, count)] * 2


@pytest.mark.parametrize(
    ("opset", "outputs", "mode"),
    [(15, "y m v", {"training_mode": 1}), (9, "y m v batch_m batch_v", {})],
)
@pytest.mark.parametrize("shape", [(4, 3, 5, 5), (6, 3)])
@pytest.mark.parametrize("read", ["y", "y m v"])
def test_batch_normalisation_in_training_uses_the_batch(read, shape, opset, outputs, mode):
    weights = {"gain": F([1, 2, 3]), "bias": random(3), "mean": F([1, 0, -1]), "var": F([2, 1, 3])}
    normalize = node("BatchNormalization", ["x", *weights], outputs, momentum=0.75, **mode)
    x = random(*shape) + 5
    rows = np.moveaxis(x, 1, -1).astype(float)
    mean, variance = rows.reshape(-1, 3).mean(0), rows.reshape(-1, 3).var(0)
    y = (rows - mean) / np.sqrt(variance + 1e-5) * weights["gain"] + weights["bias"]
    expected = [
        np.moveaxis(y, -1, 1),
        0.75 * weights["mean"] + 0.25 * mean,
        0.75 * weights["var"] + 0.25 * variance,
    ]
    model = save_model([normalize], {"x": x}, weights, outputs=read, opset=opset)
    for actual, wanted in zip(run(model, [x]), expected, strict=False):
        assert_right(actual, wanted)


def test_batch_normalisation_whose_other_outputs_are_left_out_does_not_train():
    x, weights = random(4, 1), {"gain": F([3]), "bias": F([1]), "mean": F([2]), "var": F([4])}
    normalize = node("BatchNormalization", ["x", *weights], ["y", "", "", "", ""])
    model = save_model([normalize], {"x": x}, weights, opset=9)
    assert_right(run(model, [x])[0], (x - 2) * 1.5 + 1)


def test_batch_normalisation_takes_a_vector_for_one_channel():
    x, weights = random(5), {"gain": F([3]), "bias": F([1]), "mean": F([2]), "var": F([4])}
    model = save_model([node("BatchNormalization", ["x", *weights])], {"x": x}, weights)
    assert_right(run(model, [x])[0], (x - 2) * 1.5 + 1)


def test_gemm_scales_integers_by_whole_factors():
    a, b, c = np.int64([[2**40 + 1, 3]]), np.int64([[5], [7]]), np.int64([11])
    model = save_model([node("Gemm", "a b c", alpha=3.0, beta=-2.0)], {"a": a}, {"b": b, "c": c})
    assert run(model, [a])[0].tolist() == (3 * a @ b - 2 * c).tolist()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize(
    ("sizes", "how"),
    [
        ([7, 9], {"mode": "linear"}),
        ([7, 9], {"mode": "cubic"}),
        ([3, 3], {"mode": "linear", "antialias": 1}),
    ],
)
def test_resized_integers_are_rounded_and_saturate(sizes, how, dtype):
    least, most = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
    x = np.where(random(5, 6) > 0, most, least).astype(dtype)
    nodes = [
        node("Resize", ["x", "", "", "sizes"], **how),
        node("Cast", "x", "f", to=TensorProto.DOUBLE),
        node("Resize", ["f", "", "", "sizes"], "real", **how),
    ]
    model = save_model(nodes, {"x": x}, {"sizes": np.int64(sizes)}, outputs="y real", opset=18)
    y, real = run(model, [x])
    assert y.dtype == dtype
    expected = np.clip(real, np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_allclose(y.astype(float), expected, rtol=0, atol=0.501)


def test_resize_and_grid_sample_interpolate_integers():
    x, along = np.uint8([[[[0, 80], [160, 240]]]]), np.array([0, 0.25, 0.75, 1])
    nodes = [
        node("Resize", ["x", "", "scales"], mode="linear"),
        node("GridSample", "x grid", "z", align_corners=1),
    ]
    weights = {"scales": F([1, 1, 2, 2]), "grid": F([[[[0, 0], [0.5, -1]]]])}
    y, z = run(save_model(nodes, {"x": x}, weights, outputs="y z", opset=16), [x])
    assert y[0, 0].tolist() == (80 * along + 160 * along[:, None]).tolist()
    assert z.dtype == np.uint8 and z.ravel().tolist() == [120, 60]


@pytest.mark.parametrize(("dtype", "end", "error"), [(F, 9, 1e-5), (np.float64, 26, 1e-12)])
def test_erfc_keeps_the_digits_of_its_tail(dtype, end, error):
    x = np.append(np.linspace(-6, end, 2001), [np.inf, -np.inf, np.nan]).astype(dtype)
    y = run(save_model([node("Erfc", "x")], {"x": x}), [x])[0]
    np.testing.assert_allclose(y, [math.erfc(value) for value in x], rtol=error)


def test_the_gelu_that_keras_writes_is_exact_and_can_be_tuned():
    nodes = [
        node("MatMul", "x w", "p"),
        node("Mul", "p half", "h"),
        node("Neg", "p", "n"),
        node("Mul", "n root", "s"),
        node("Erfc", "s", "e"),
        node("Mul", "h e"),
    ]
    x, w = random(8, 16), random(16, 24)
    model = save_model(nodes, {"x": x}, {"w": w, "half": F(0.5), "root": F(0.5**0.5)})
    assert "failed" not in tune(model, "--trials", 4).stderr
    assert_right(run(model, [x])[0], x @ w * (1 + np.vectorize(math.erf)(x @ w / 2**0.5)) / 2)


@pytest.mark.parametrize("dtype", [np.float16, F, np.float64])
def test_uniform_noise_is_even_and_stops_short_of_its_end(dtype):
    x, code = np.zeros(50_000, dtype), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        node("RandomUniformLike", "x"),
        node("RandomUniform", [], "z", shape=x.shape, dtype=code, low=-3.0, high=5.0, seed=1.0),
    ]
    y, z = run(save_model(nodes, {"x": x}, outputs="y z"), [x])
    assert y.dtype == z.dtype == dtype
    rows = np.stack([y.astype(float), (z.astype(float) + 3) / 8])
    assert rows.min() >= 0 and rows.max() < 1
    np.testing.assert_allclose(np.sort(rows), [np.linspace(0, 1, x.size)] * 2, atol=0.01)
    assert abs(np.corrcoef(rows)[0, 1]) < 0.02


def test_bernoulli_gives_one_with_the_stated_chance():
    x = np.repeat(np.float16([[0], [0.25], [0.875], [1]]), 20_000, 1)
    nodes = [node("Bernoulli", "x"), node("Bernoulli", "x", "z", dtype=TensorProto.FLOAT)]
    y, z = run(save_model(nodes, {"x": x}, outputs="y z", opset=15), [x])
    assert (y.dtype, z.dtype) == (np.float16, F)
    for draws in y, z:
        assert set(draws.ravel()) == {0, 1} and not draws[0].any() and draws[3].all()
        np.testing.assert_allclose(draws.mean(1, float), x[:, 0], atol=0.01)


@pytest.mark.parametrize("folded", [False, True])
def test_multinomial_draws_by_unnormalised_logarithms(folded):
    chances = np.array([[0, 0.5, 0.2, 0.3, 0], [0.1, 0, 0, 0, 0.9]])
    with np.errstate(divide="ignore"):
        x = F(np.log(chances) + [[1000], [-1000]])
    nodes = [node("Multinomial", "c" if folded else "x", sample_size=20_000)]
    y = run(save_model(nodes, {"x": x}, {"c": x}), [x])[0]
    assert y.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=5) for row in y]) / 20_000
    np.testing.assert_allclose(shares, chances, atol=0.01)
    assert not shares[chances == 0].any()
