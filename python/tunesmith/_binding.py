"""Inputs and outputs that are given once, for any number of runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._dlpack import DLTensor
from ._dtypes import dtype_for
from ._error import USAGE, Error
from ._value import OrtValue, gpu_named

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """A run reads each input from its memory as that is then, and copies each output once."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # An output's memory, or else the GPU on which each run makes that anew. None is the host.
        self._places: dict[str, OrtValue | int | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._model.expect_inputs([name])
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        gpu = gpu_named(device_type, device_id)
        value = OrtValue._over(buffer_ptr, shape, dtype_for(element_type), gpu)
        self.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        gpu = gpu_named(device_type, device_id)
        if buffer_ptr is None:
            self._bind(name, gpu)
        elif element_type is None or shape is None:
            raise Error("buffer_ptr needs an element_type and a shape", USAGE)
        else:
            self._bind(name, OrtValue._over(buffer_ptr, shape, dtype_for(element_type), gpu))

    def get_outputs(self) -> list[OrtValue]:
        """Of the last run, in the order in which they were bound."""
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [
            value.numpy().copy() if value._gpu is None else value.numpy() for value in self._outputs
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        """A run follows the default stream's work, and has finished when it returns."""

    synchronize_outputs = synchronize_inputs

    def _bind(self, name: str, place: OrtValue | int | None) -> None:
        self._session._model.places_of([name])
        self._places[name] = place

    def _keep(self, name: str, tensor: DLTensor, dtype: np.dtype[Any]) -> OrtValue:
        place = self._places[name]
        if not isinstance(place, OrtValue):
            place = OrtValue._empty(tensor.shape[: tensor.ndim], dtype, place)
        place._fill(tensor, dtype, f"output {name!r}")
        return place
