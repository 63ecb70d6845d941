"""Models with random weights, in a form that both ONNX and PyTorch are made from."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Step:
    kind: str
    inputs: tuple[int, ...]  # 0 is the network's input, and N the result of its Nth step.
    weights: tuple[Array, ...] = ()
    stride: int = 1
    relu: bool = False
    heads: int = 1


@dataclass
class Network:
    """Its output is its last step's. Activations stay near 1 in size, however deep it is."""

    input: Array
    steps: list[Step] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps)

    def draw(self, *shape: int, deviation: float = 0.1) -> Array:
        values = self.random.random(shape, np.float32) - np.float32(0.5)
        return values * np.float32(deviation * math.sqrt(12))

    def layer(self, *shape: int, gain: float = 1) -> tuple[Array, Array]:
        """Weights whose first axis is the output's, and a bias."""
        deviation = gain / math.sqrt(math.prod(shape[1:]))
        return self.draw(*shape, deviation=deviation), self.draw(shape[0])

    def linear(self, x: int, before: int, after: int) -> int:
        return self.add(Step("linear", (x,), self.layer(after, before)))


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def resnet(size: int = 224, width: int = 64, blocks: tuple[int, ...] = (3, 4, 6, 3)) -> Network:
    """ResNet-50 by default, with its batch normalisations folded."""
    net = Network(noise(1, 3, size, size))

    def conv(x: int, before: int, after: int, taps: int, stride: int = 1, relu: bool = True) -> int:
        weights = net.layer(after, before, taps, taps, gain=math.sqrt(2 if relu else 1))
        return net.add(Step("conv", (x,), weights, stride, relu))

    x, channels = net.add(Step("max_pool", (conv(0, 3, width, 7, 2),))), width
    for stage, count in enumerate(blocks):
        inner = width << stage
        for block in range(count):
            stride = 2 if stage > 0 and block == 0 else 1
            shortcut = conv(x, channels, 4 * inner, 1, stride, relu=False) if block == 0 else x
            x = conv(conv(x, channels, inner, 1), inner, inner, 3, stride)
            weights = net.layer(4 * inner, inner, 1, 1, gain=0.3)
            x, channels = net.add(Step("conv", (x, shortcut), weights, relu=True)), 4 * inner
    net.linear(net.add(Step("mean_pool", (x,))), channels, 1000 * width // 64)
    return net


def encoder(length: int = 128, heads: int = 12, layers: int = 12, words: int = 30522) -> Network:
    """BERT-base by default, with no mask."""
    net = Network(np.random.default_rng(0).integers(words, size=(1, length)))
    width = 64 * heads

    def add_and_normalise(*inputs: int) -> int:
        return net.add(Step("layer_norm", inputs, (1 + net.draw(width), net.draw(width))))

    tables = net.draw(words, width), net.draw(length, width)
    x = add_and_normalise(net.add(Step("embed", (0,), tables)))
    for _ in range(layers):
        mixed = net.add(Step("attention", (x,), net.layer(3 * width, width), heads=heads))
        x = add_and_normalise(net.linear(mixed, width, width), x)
        hidden = net.add(Step("gelu", (net.linear(x, width, 4 * width),)))
        x = add_and_normalise(net.linear(hidden, 4 * width, width), x)
    return net


def lstm(steps: int = 150, features: int = 120, hidden: int = 256) -> Network:
    net = Network(noise(steps, 1, features))
    weights = *net.layer(4 * hidden, features), *net.layer(4 * hidden, hidden, gain=0.5)
    net.linear(net.add(Step("lstm", (0,), weights)), hidden, features)
    return net
