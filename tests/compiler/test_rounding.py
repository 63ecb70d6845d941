"""Untuned libraries on data that a careless order of operations gets wrong."""

from pathlib import Path

import numpy as np
import pytest
from driver import TUNE, assert_right, node, random, run, save_model


def correlate(image, filters):
    """In float64, with no padding."""
    filters = filters.astype(float)
    rows, columns = np.subtract(image.shape[2:], filters.shape[2:]) + 1
    return sum(
        np.einsum("ncyx,fc->nfyx", image[..., y : y + rows, x : x + columns], filters[..., y, x])
        for y, x in np.ndindex(filters.shape[2:])
    )


@pytest.mark.parametrize("outlier", [np.inf, np.nan, 1e9, 3e4])
def test_one_pixel_changes_only_the_outputs_that_read_it(outlier):
    image, filters = random(2, 48, 30, 30), random(40, 48, 3, 3)
    image[1, 7, 14, 16] = outlier
    model = save_model([node("Conv", "x w")], {"x": image}, {"w": filters})
    (actual,), expected = run(model, [image]), correlate(image, filters)
    assert_right(actual, expected)
    elsewhere = np.ones(expected.shape, bool)
    elsewhere[1, :, 12:15, 14:17] = False
    assert_right(actual[elsewhere], expected[elsewhere])


def test_a_bias_that_cancels_an_offset_leaves_exact_sums():
    image, filters = np.round(random(1, 48, 16, 16)), np.round(random(40, 48, 3, 3))
    weights = {"w": filters, "b": -2000 * filters.sum((1, 2, 3))}
    model = save_model([node("Conv", "x w b")], {"x": image}, weights)
    np.testing.assert_array_equal(run(model, [image + 2000])[0], correlate(image, filters))


@pytest.mark.parametrize("activation", ["Tanh", "Clip"])
def test_an_activation_that_cuts_large_sums_down_does_not_show_their_rounding(activation):
    image, filters = np.round(3000 * random(1, 48, 26, 26)), np.round(3 * random(43, 48, 3, 3))
    weights = {"w": filters / 256, "low": np.float32(0), "high": np.float32(6)}
    last = node(activation, "t low high" if activation == "Clip" else "t")
    model = save_model([node("Conv", "x w", "t"), last], {"x": image}, weights)
    sums = correlate(image, filters / 256)
    assert_right(run(model, [image])[0], sums.clip(0, 6) if activation == "Clip" else np.tanh(sums))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(("rows", "depth"), [(1, 200_003), (9, 200_003), (9, 600_000)])
def test_a_long_sum_of_equal_terms_does_not_drift(target, rows, depth, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(TUNE).parents[1] / "stand-in"))
    x = np.full((rows, depth), 0.1, np.float32)
    model = save_model([node("MatMul", "x w")], {"x": x}, {"w": np.ones((depth, 16), np.float32)})
    np.testing.assert_allclose(run(model, [x], "--target", target)[0], 0.1 * depth, rtol=5e-5)
