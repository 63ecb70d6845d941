"""A model that cannot be compiled with open sizes, and so is compiled for each run's shapes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ._dtypes import name_numbered
from ._error import USAGE, Error
from ._model import Keep, Model, T
from ._ports import Ports, Shapes, shapes_of
from ._program import TuneResult
from ._source import Source, expect_same_model

_MOST_LOADED = 8


class PerShape(Ports):
    def __init__(self, source: Source, answer: Mapping[str, Any]) -> None:
        outline = answer["model"]
        ports = {kind: list(map(_port, outline[kind])) for kind in ("inputs", "outputs")}
        super().__init__({"target": answer["target"], **ports}, answer)
        # A program may remove the file once it has its session.
        if isinstance(source.model, Path) and not answer["weight_files"]:
            source = replace(source, model=source.model.read_bytes())
        self._source = source
        self._runs: Counter[Shapes] = Counter()
        self._loaded: dict[Shapes, Model] = {}  # The latest last.

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any], keep: Keep[T]) -> list[T]:
        shapes = shapes_of(self.tensors_in(feed))
        outputs = self._model_for(shapes).run(names, feed, keep)
        self._runs[shapes] += 1
        return outputs

    def reset(self) -> None:
        """It keeps no cache."""

    def tune(self, search: Mapping[str, Any]) -> TuneResult:
        """For the shapes of the most runs."""
        if not self._runs:
            raise Error("the model has no sizes to be tuned for\n  run it first", USAGE)
        ((shapes, _),) = self._runs.most_common(1)
        result, self._loaded[shapes] = self._fixed(shapes).tune(self._model_for(shapes), search)
        return result

    def _model_for(self, shapes: Shapes) -> Model:
        model = self._loaded.get(shapes)
        if model is None:
            model = self._fixed(shapes).load()
            expect_same_model(self, model)
            # A new dictionary, since other threads may be reading the old.
            self._loaded = dict([*self._loaded.items(), (shapes, model)][-_MOST_LOADED:])
        return model

    def _fixed(self, shapes: Shapes) -> Source:
        by_input = {}
        for port, shape in zip(self.answer["model"]["inputs"], shapes, strict=True):
            # `tune` would take another size for a wish to change the model's.
            if any(0 <= fixed != size for fixed, size in zip(port["sizes"], shape, strict=False)):
                expected = _port(port)["shape"]
                raise Error(f"input {port['name']!r} has shape {list(shape)}, expected {expected}")
            by_input[port["name"]] = shape
        return replace(
            self._source, options=self._source.options | {"shapes": by_input}, free_dims={}
        )


def _port(declared: Mapping[str, Any]) -> dict[str, Any]:
    """As a signature has it."""
    shape = [size if size >= 0 else None for size in declared["sizes"]]
    return {
        "name": declared["name"],
        "dtype": name_numbered(declared["element_type"]),
        "shape": shape,
    }
