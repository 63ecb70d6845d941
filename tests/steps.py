"""Quantised tensors, and their arithmetic as the specification has it, in float64."""

import numpy as np
from driver import node, tune_json


def integers(shape, dtype=np.uint8, seed=0):
    """Over the whole range."""
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([seed, *shape])
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def convolve(image, filters, pad=0, stride=1, groups=1):
    image = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(image, filters.shape[2:], (2, 3))
    parts = zip(np.split(windows, groups, 1), np.split(filters, groups), strict=True)
    sums = [np.einsum("ncyxij,fcij->nfyx", x, w) for x, w in parts]
    return np.concatenate(sums, 1)[..., ::stride, ::stride]


def assert_rounded(actual, steps, zero):
    """Equal to the specification's, or 1 off where `steps` is within rounding of a tie."""
    limits = np.iinfo(actual.dtype)
    low, high = (
        np.clip(np.rint(steps + nudge) + int(zero), limits.min, limits.max)
        for nudge in (-1e-3, 1e-3)
    )
    assert actual.shape == steps.shape
    assert ((low <= actual) & (actual <= high)).all()
    assert len(np.unique(actual)) > 20


def keys_of(model, *flags):
    return [item["key"] for item in tune_json("tasks", model, *flags)["workloads"]]


class Network:
    """Nodes and weights, added one at a time."""

    def __init__(self):
        self.nodes, self.weights = [], {}

    def add(self, kind, *inputs, **attributes):
        """An input that is no name becomes a weight."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"w{len(self.weights)}")
            if not isinstance(value, str):
                self.weights[names[-1]] = value
        self.nodes.append(node(kind, names, f"t{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def quantize(self, x, scale, zero, **attributes):
        return self.add("QuantizeLinear", x, np.float32(scale), zero, **attributes)

    def dequantize(self, x, scale, *zero, **attributes):
        return self.add("DequantizeLinear", x, np.float32(scale), *zero, **attributes)

    def round(self, x, scale, zero):
        return self.dequantize(self.quantize(x, scale, zero), scale, zero)

    def convolve(self, x, filters, **attributes):
        scale = 1 / (74 * filters[0].size ** 0.5)
        return self.add("Conv", x, self.dequantize(filters, scale), **attributes)
