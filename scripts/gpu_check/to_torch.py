"""A network as a function of PyTorch tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from .networks import Array, Network, Step

Function = Callable[..., Any]


@dataclass(frozen=True)
class Style:
    device: str
    dtype: str
    channels_last: bool = False
    fused: bool = False  # A convolution's bias, shortcut and ReLU, by cuDNN.

    def tensor(self, values: Array) -> Any:
        dtype = getattr(torch, self.dtype) if values.dtype.kind == "f" else None
        return torch.from_numpy(values).to(self.device, dtype)

    def laid_out(self, tensor: Any) -> Any:
        if self.channels_last and tensor.ndim == 4:
            return tensor.contiguous(memory_format=torch.channels_last)
        return tensor


def conv(step: Step, w: Any, bias: Any, fused: bool) -> Function:
    shape = [step.stride] * 2, [w.shape[2] // 2] * 2, [1, 1], 1  # Then dilations and groups.

    def by_cudnn(x: Any, shortcut: Any = None) -> Any:
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, w, bias, *shape)
        return torch.cudnn_convolution_add_relu(x, w, shortcut, 1, bias, *shape)

    def plainly(x: Any, shortcut: Any = None) -> Any:
        y = functional.conv2d(x, w, bias, *shape)
        if shortcut is not None:
            y += shortcut
        return y.relu_() if step.relu else y

    return by_cudnn if fused and step.relu else plainly


def attention(x: Any, w: Any, bias: Any, heads: int) -> Any:
    parts = functional.linear(x, w, bias).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    return functional.scaled_dot_product_attention(*parts.unbind()).transpose(1, 2).flatten(2)


def lstm(w: Any, w_bias: Any, r: Any, r_bias: Any) -> Function:
    module = torch.nn.LSTM(w.shape[1], r.shape[1], device=w.device, dtype=w.dtype).eval()
    for parameter, values in zip(module.parameters(), (w, r, w_bias, r_bias), strict=True):
        # ONNX has the output gate second, and PyTorch has it last.
        parameter.data.copy_(values.unflatten(0, (4, -1))[[0, 2, 3, 1]].flatten(0, 1))
    return lambda x: module(x)[0]


def function_of(step: Step, style: Style) -> Function:
    weights = [style.laid_out(style.tensor(each)) for each in step.weights]
    match step.kind:
        case "conv":
            return conv(step, weights[0], weights[1], style.fused)
        case "linear":
            return lambda x: functional.linear(x, *weights)
        case "attention":
            return lambda x: attention(x, weights[0], weights[1], step.heads)
        case "max_pool":
            return lambda x: functional.max_pool2d(x, 3, 2, 1)
        case "mean_pool":
            return lambda x: x.mean((2, 3))
        case "gelu":
            return lambda x: functional.gelu(x)
        case "embed":
            return lambda x: functional.embedding(x, weights[0]) + weights[1]
        case "layer_norm":
            return lambda x, other=None: functional.layer_norm(
                x if other is None else x + other, weights[0].shape, *weights
            )
        case "lstm":
            return lstm(*weights)
    raise ValueError(step.kind)


def forward_of(network: Network, style: Style) -> Function:
    steps = [(function_of(step, style), step.inputs) for step in network.steps]
    last_reader = {index: number for number, (_, inputs) in enumerate(steps) for index in inputs}

    def forward(x: Any) -> Any:
        values = [style.laid_out(x)]
        for number, (function, inputs) in enumerate(steps):
            values.append(function(*[values[index] for index in inputs]))
            # Memory that is used again stays in the cache, as it would under a module.
            for index in inputs:
                if last_reader[index] == number:
                    values[index] = None
        return values[-1]

    return forward
