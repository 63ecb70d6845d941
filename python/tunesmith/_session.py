"""ONNX Runtime's InferenceSession."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._binding import IOBinding
from ._database import pin_database
from ._devices import CPU, CUDA, Providers, Settings, wanted_providers
from ._dlpack import DLTensor, copy_of
from ._elf import is_elf
from ._error import UNAVAILABLE, USAGE, Error, StrPath
from ._library import Library
from ._model import Model
from ._options import RunOptions, SessionOptions
from ._per_shape import PerShape
from ._ports import ModelMetadata, NodeArg
from ._program import Options, SharedOptions, TuneResult, find_program
from ._source import Source
from ._value import OrtValue

Feed = Mapping[str, ArrayLike | OrtValue]


class InferenceSession:
    """An ONNX model, as a path or as bytes, or else a library that `tune compile` wrote.

    A model is compiled once, and kept in the user's cache. `options` are those of `compile`. With 0
    `threads`, a model uses the usable cores, and a library at most those that it was compiled for.
    """

    _source: Source | Model  # The latter for a library.
    _chosen: Source | None  # With the provider's target.
    _model: Model | PerShape

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | None = None,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Settings] | None = None,
        *,
        path: StrPath | None = None,
        threads: int = 0,
        keep_cache: bool = False,
        program: StrPath | None = None,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        **options: Unpack[SharedOptions],
    ) -> None:
        model = path if path_or_bytes is None else path_or_bytes
        if not isinstance(model, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
        self._options = sess_options or SessionOptions()
        self._options._warn_of_missing_files()
        threads = threads or max(self._options.intra_op_num_threads, 0)
        if isinstance(model, bytes) or not is_elf(model):
            self._source = Source(
                find_program(program),
                model if isinstance(model, bytes) else Path(model).absolute(),
                *pin_database(cast(Options, {**options, "threads": threads or None})),
                dict(self._options._free_dims),
                keep_cache,
            )
        elif options or keep_cache:
            message = f"{min(options, default='keep_cache')} is for a model, and this is a library"
            raise Error(f"{message}\n  give it to `compile`", USAGE)
        else:
            self._source = Model(Library(model), threads, {})
        self._choose_provider(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Settings] | None = None
    ) -> None:
        self._choose_provider(providers, provider_options)

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self._model.on_gpu else [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {"device_id": "0"} if name == CUDA else {} for name in self.get_providers()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return self._model.describe("inputs")

    def get_outputs(self) -> list[NodeArg]:
        return self._model.describe("outputs")

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since weights are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or with None all of them, as arrays that the caller owns."""
        _expect_not_terminated(run_options)
        return self._model.run(output_names, input_feed, _as_array)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and any error's message."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        _expect_not_terminated(run_options)
        if not iobinding._places:
            raise Error("no output is bound\n  call bind_output first", USAGE)
        names = list(iobinding._places)
        iobinding._outputs = self._model.run(names, iobinding._inputs, iobinding._keep)

    def disable_fallback(self) -> None:
        """A run that fails is never tried on another provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The name of no file."""
        return ""

    def reset(self) -> None:
        """Empties the cache of a session with `keep_cache`."""
        self._model.reset()

    def tune(
        self,
        *,
        trials: int | None = None,
        time: float | str | None = None,
        seed: int | None = None,
        early_stop: bool = True,
        send_data: bool = False,
    ) -> TuneResult:
        """Tunes the model for the sizes of the runs so far, and switches to the result.

        Other threads may go on running it. Later sessions with the same options start tuned.
        """
        if self._chosen is None:
            raise Error("a compiled library cannot be tuned\n  make a session of its model", USAGE)
        search = {"trials": trials, "time": time, "seed": seed}
        search |= {"early_stop": early_stop, "send_data": send_data}
        if isinstance(self._model, PerShape):
            return self._model.tune(search)
        if self._model.holds_cache():
            raise Error("the tuned library would lack the cache: call reset() first", USAGE)
        result, self._model = self._chosen.tune(self._model, search)
        return result

    def _choose_provider(
        self, providers: Providers | None, settings: Sequence[Settings] | None
    ) -> None:
        wanted = wanted_providers(providers, settings)
        source, cause = self._source, f"Tunesmith has only {CUDA} and {CPU}"
        chosen: Source | None = None
        model: Model | PerShape
        if isinstance(source, Model):
            model, cause = source, f"the library is for {source.signature['target']}"
        else:
            chosen = source
            if CUDA in wanted and not source.options.get("target"):
                chosen = replace(source, options=source.options | {"target": "cuda"})
            try:
                model = _load(chosen)
            except Error as error:
                if error.status != UNAVAILABLE or chosen is source:
                    raise
                chosen, model, cause = source, _load(source), str(error)
        used = CUDA if model.on_gpu else CPU
        if providers and used != wanted[0]:
            message = f"{wanted[0]} cannot be used, and the model would run on {used}: {cause}"
            if used == CPU and self._options._entries.get("session.disable_cpu_ep_fallback") == "1":
                raise Error(message, UNAVAILABLE)
            warnings.warn(message.replace("would run", "runs", 1), stacklevel=3)
        self._chosen, self._model = chosen, model


def _load(source: Source) -> Model | PerShape:
    loaded = source.load_or_defer()
    if isinstance(loaded, Model):
        return loaded
    cause = loaded["obstacle"].partition("\n")[0]
    message = "the model will be compiled for each new set of shapes, since with open sizes"
    warnings.warn(f"{message}: {cause}", stacklevel=4)
    return PerShape(source, loaded)


def _as_array(name: str, tensor: DLTensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    return copy_of(tensor, dtype)


def _expect_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise Error("the run was not begun, since its options have `terminate` set")
