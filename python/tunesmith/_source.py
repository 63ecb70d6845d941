"""An ONNX model with its options: all that it takes to compile it, and to tune it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._cache import CachedLibrary
from ._error import Error
from ._model import Model
from ._program import Options, TuneResult, flags_for, tune
from ._sizes import sizes_to_tune


@dataclass(frozen=True)
class Source:
    program: Path
    model: Path | bytes
    options: Options
    free_dims: Mapping[str, int]
    keep_cache: bool

    def load(self, sizes: Options | None = None) -> Model:
        """Later loads, in any process, get the `sizes` too."""
        kept = ("keep_cache", self.keep_cache)
        free_dims = [("free_dim", f"{name}={size}") for name, size in self.free_dims.items()]
        flags = flags_for([kept, *free_dims], self.options)
        redirection = flags_for([kept], self.options | sizes) if sizes else None
        try:
            library = CachedLibrary(self.program, self.model, flags, redirection)
        except Error as error:
            if "--shape" in str(error) or "--dim" in str(error):
                error.add_note('  a session takes those as shapes={"x": (1, 3)} and dims={"n": 8}')
            raise
        return Model(library, self.options.get("threads") or 0, library.description["model"])

    def tune(self, loaded: Model, search: Mapping[str, Any]) -> tuple[TuneResult, Model]:
        signature = loaded.library.signature
        by_shape = bool(self.options.get("shapes"))
        declared = loaded.outline["dimension_names"]
        sizes = sizes_to_tune(signature, declared, dict(loaded.runs), by_shape)
        # A server would otherwise tune for whatever its workers are.
        here: Options = {"target": signature["target"], "threads": signature["threads"]}
        with self._file() as file:
            result = tune(file, program=self.program, **search, **(self.options | sizes | here))
        tuned = self.load(sizes)
        if _content_of(tuned) != _content_of(loaded):
            raise Error(
                f"{str(self.model)!r} has changed since it was loaded\n  make a new session"
            )
        tuned.runs = loaded.runs
        return result, tuned

    @contextmanager
    def _file(self) -> Iterator[Path]:
        if isinstance(self.model, Path):
            yield self.model
            return
        import tempfile  # It is slow to import, and a start has no use for it.

        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            file.write(self.model)
            file.flush()
            yield Path(file.name)


def _content_of(model: Model) -> object:
    assert isinstance(model.library, CachedLibrary)
    description = model.library.description
    return description["model_digest"], description["weight_files"]
