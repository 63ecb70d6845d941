"""A model's inputs and outputs, and the checks of a call against them."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dlpack import DLTensor
from ._dtypes import dtype_named, onnx_type
from ._error import USAGE, BadCall, Error
from ._value import OrtValue

Tensor = NDArray[Any] | DLTensor
Shapes = tuple[tuple[int, ...], ...]  # Of the inputs of one run.


@dataclass(frozen=True)
class NodeArg:
    """An input or output. `type` is like "tensor(float)".

    In `shape`, an open size is its name, or None if it has none.
    """

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class Ports:
    """`answer` is that of `tune cache`, and empty for a library that came from elsewhere."""

    def __init__(self, signature: Mapping[str, Any], answer: Mapping[str, Any]) -> None:
        self.signature, self.answer = signature, answer
        self.on_gpu: bool = signature["target"].startswith("cuda")
        inputs, outputs = signature["inputs"], signature["outputs"]
        self._input_types = {port["name"]: dtype_named(port["dtype"]) for port in inputs}
        self._output_places = {port["name"]: place for place, port in enumerate(outputs)}

    def declared_names(self, kind: str) -> dict[str, list[str]]:
        """What the ONNX file calls the dimensions of its "inputs" or "outputs"."""
        ports = self.answer["model"][kind] if self.answer else []
        return {port["name"]: port["names"] for port in ports}

    def describe(self, kind: str) -> list[NodeArg]:
        declared = self.declared_names(kind)
        return [_describe(port, declared.get(port["name"])) for port in self.signature[kind]]

    def metadata(self) -> ModelMetadata:
        return ModelMetadata(**deepcopy(self.answer["model"]["metadata"]) if self.answer else {})

    def expect_inputs(self, names: Iterable[str]) -> None:
        _expect_among(names, self._input_types, "input")

    def places_of(self, names: Sequence[str]) -> list[int]:
        _expect_among(names, self._output_places, "output")
        return [self._output_places[name] for name in names]

    def tensors_in(self, feed: Mapping[str, Any]) -> list[Tensor]:
        _expect_among(feed, self._input_types, "input")
        return [_input(feed, name, dtype) for name, dtype in self._input_types.items()]


def shapes_of(tensors: list[Tensor]) -> Shapes:
    return tuple([tuple(tensor.shape[: tensor.ndim]) for tensor in tensors])


def _describe(port: Mapping[str, Any], declared: list[str] | None) -> NodeArg:
    names = port.get("dimensions", [None] * len(port["shape"]))
    if declared and len(declared) == len(names):
        names = [theirs or ours for theirs, ours in zip(declared, names, strict=True)]
    shape = [
        name if size is None else size for size, name in zip(port["shape"], names, strict=True)
    ]
    return NodeArg(port["name"], onnx_type(port["dtype"]), shape)


def _expect_among(names: Iterable[str], known: Mapping[str, object], kind: str) -> None:
    for name in names:
        if name not in known:
            raise Error(f"the model has no {kind} {name!r}: it has {list(known)}", USAGE)


def _input(feed: Mapping[str, Any], name: str, dtype: np.dtype[Any]) -> Tensor:
    """Lists take the model's type. Arrays must have it, and are copied only if they must be."""
    if name not in feed:
        raise BadCall(f"input {name!r} is missing")
    value = feed[name]
    if isinstance(value, OrtValue):
        if value._gpu is not None and value._array.dtype == dtype:
            return value._view()
        value = value._array
    try:
        array = np.asarray(value, None if hasattr(value, "dtype") else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input {name!r} is no array of {dtype}: {error}") from None
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} has type {array.dtype}, expected {dtype}")
    return array.astype(dtype, order="C")
