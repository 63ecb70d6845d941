"""An ONNX model with its options: all that it takes to compile it, and to tune it."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._cache import load_cached
from ._error import Error
from ._model import Model
from ._ports import Ports
from ._program import Options, TuneResult, flags_for, tune
from ._sizes import sizes_to_tune


@dataclass(frozen=True)
class Source:
    program: Path
    model: Path | bytes
    options: Options
    default_db: Path | None  # If the options name no database.
    free_dims: Mapping[str, int]
    keep_cache: bool

    def load(self, sizes: Options | None = None) -> Model:
        """Later loads, in any process, get the `sizes` too."""
        loaded = self.load_or_defer(sizes)
        if not isinstance(loaded, Model):
            raise Error(loaded["obstacle"])
        return loaded

    def load_or_defer(self, sizes: Options | None = None) -> Model | dict[str, Any]:
        """A model that may need its sizes fixed gives only the answer of `tune cache`."""
        kept = ("keep_cache", self.keep_cache)
        has_sizes = self.options.get("shapes") or self.options.get("dims")
        own: list[tuple[str, object]] = [kept, ("may_defer", not has_sizes and not self.keep_cache)]
        own += [("free_dim", f"{name}={size}") for name, size in self.free_dims.items()]
        flags = self._flags(own, self.options)
        redirection = self._flags([kept], self.options | sizes) if sizes else None
        library, answer = load_cached(self.program, self.model, flags, redirection)
        if answer["warning"]:
            warnings.warn(answer["warning"], stacklevel=5)
        return Model(library, self.options.get("threads") or 0, answer) if library else answer

    def tune(self, loaded: Model, search: Mapping[str, Any]) -> tuple[TuneResult, Model]:
        signature, declared = loaded.signature, loaded.declared_names("inputs")
        sizes = sizes_to_tune(signature, declared, dict(loaded.runs), self.options)
        # A server would otherwise tune for whatever its workers are.
        here: Options = {"target": signature["target"], "threads": signature["threads"]}
        if self.default_db:
            here["db"] = self.default_db
        with self._file() as file:
            result = tune(file, program=self.program, **search, **(self.options | sizes | here))
        tuned = self.load(sizes)
        expect_same_model(loaded, tuned)
        tuned.runs = loaded.runs
        return result, tuned

    def _flags(self, own: list[tuple[str, object]], options: Options) -> list[str]:
        if self.default_db is None:
            return flags_for(own, options)
        if self.default_db.exists():
            return flags_for(own, options | {"db": self.default_db})
        return flags_for([*own, ("no_db", True)], options)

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


def expect_same_model(first: Ports, later: Ports) -> None:
    if any(first.answer[part] != later.answer[part] for part in ("model_digest", "weight_files")):
        raise Error("the model's file has changed since it was loaded\n  make a new session")
