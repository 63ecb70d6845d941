"""The layers and the models that the runs use. They are made on the spot, the same every time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from . import networks
from .to_onnx import save_layer, save_network


@dataclass(frozen=True)
class Layer:
    title: str
    form: str
    input: tuple[int, ...]  # [rows, depth], or [batch, height, width, channels].
    weights: tuple[int, ...]  # [depth, columns], or [filters, channels of a group, height, width].
    stride: int = 1
    share: float = 1  # Of the time for tuning.

    @property
    def name(self) -> str:
        return f"{self.title}_{self.form}"

    def save(self, folder: Path) -> None:
        """A GPU's speed depends on the values, so they are drawn as the measurer draws them."""
        random = np.random.default_rng(0)
        x = random.uniform(-0.5, 1, self.input) * (random.random(self.input) >= 0.25)
        depth = self.weights[0] if len(self.weights) == 2 else math.prod(self.weights[1:])
        w = random.uniform(-1, 1, self.weights) * math.sqrt(3 / depth)
        save_layer(x, w, self.stride, self.form, folder)


@dataclass(frozen=True)
class Model:
    title: str
    form: str
    network: Callable[[], networks.Network]
    share: float = 0

    @property
    def name(self) -> str:
        return f"{self.title}_{self.form}"

    def save(self, folder: Path) -> None:
        save_network(self.network(), self.form, folder)


Case = Layer | Model


def dense(form: str, rows: int, depth: int, columns: int, share: float = 1) -> Layer:
    return Layer(f"dense_{rows}x{depth}x{columns}", form, (rows, depth), (depth, columns), 1, share)


def conv(form: str, size: int, channels: int, stride: int = 1, depthwise: bool = False) -> Layer:
    kind = ("depthwise" if depthwise else "conv") + ("_stride2" if stride == 2 else "")
    weights = channels, 1 if depthwise else channels, 3, 3
    image = 1, size, size, channels
    return Layer(f"{kind}_{size}x{size}x{channels}", form, image, weights, stride)


# The most telling come first, since a run may not get to the end. The largest products' widths are
# not powers of two, at which the host takes over twice as long to compute the reference.
FULL: list[Case] = [
    dense("float16", 4096, 2048, 4224, share=2),
    dense("float16", 2048, 768, 3072),
    dense("float16", 128, 768, 3072),
    conv("float16", 56, 64),
    conv("float16", 14, 256),
    dense("float32", 2048, 1024, 4224),
    dense("float32", 128, 768, 3072),
    dense("float32", 3136, 64, 256),
    dense("float32", 1, 2048, 1000, share=0.5),
    conv("float32", 56, 64),
    conv("float32", 28, 256, stride=2),
    conv("float32", 28, 192, depthwise=True),
    Model("resnet50", "float32", networks.resnet, share=8),
    Model("resnet50", "float16", networks.resnet, share=8),
    Model("bert", "float16", networks.encoder, share=4),
    Model("bert", "float32", networks.encoder, share=3),
    Model("lstm", "float32", networks.lstm, share=1),
    Model("resnet50", "int8", networks.resnet),
    Model("bert", "int8", networks.encoder),
]

# Few and small enough for the stand-in.
SMALL: list[Case] = [
    dense("float16", 16, 32, 24),
    conv("float32", 6, 8, stride=2),
    Model("resnet", "float32", partial(networks.resnet, 16, 4, (1,)), share=1),
    Model("bert", "float16", partial(networks.encoder, 4, 1, 1, 10)),
    Model("lstm", "float32", partial(networks.lstm, 3, 8, 8)),
    Model("resnet", "int8", partial(networks.resnet, 16, 4, (1,))),
]
