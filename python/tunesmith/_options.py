"""ONNX Runtime's settings.

Most steer its threads, memory and logs, or allow it to be less exact, and mean nothing here. One
that would change the results is an error.
"""

import enum
import warnings
from dataclasses import dataclass, field
from typing import NoReturn

from ._error import USAGE, Error


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_IN_THE_MODEL = "save the model with those weights"


def refuse(what: str, advice: str) -> NoReturn:
    raise Error(f"{what} would change the results, and is not supported\n  {advice}", USAGE)


@dataclass(slots=True)
class _Logging:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(slots=True)
class SessionOptions(_Logging):
    """`intra_op_num_threads` and the free dimensions take effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict)
    _free_dims: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key == "session.model_external_initializers_file_folder_path":
            refuse(key, "give the model by its path, with its weights beside it")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the size, if the model has such a dimension."""
        self._free_dims[name] = size

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name

    def add_initializer(self, name: str, value: object) -> NoReturn:
        refuse("add_initializer", _IN_THE_MODEL)

    def add_external_initializers(self, *arguments: object) -> NoReturn:
        refuse("add_external_initializers", _IN_THE_MODEL)

    add_external_initializers_from_files_in_memory = add_external_initializers

    def register_custom_ops_library(self, path: str) -> NoReturn:
        refuse("register_custom_ops_library", "use Tunesmith as a plugin of ONNX Runtime")

    def _warn_of_missing_files(self) -> None:
        for setting, is_set, command in [
            ("enable_profiling", self.enable_profiling, "bench --profile"),
            ("optimized_model_filepath", self.optimized_model_filepath, "compile"),
            ("ep.context_enable", self._entries.get("ep.context_enable") == "1", "compile"),
        ]:
            if is_set:
                warnings.warn(f"{setting} writes no file: see `tune {command}`", stacklevel=3)


@dataclass(slots=True)
class RunOptions(_Logging):
    """`terminate` fails the runs that have not yet begun."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse("add_active_adapter", _IN_THE_MODEL)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"the options have no entry {key!r}", USAGE)
    return entries[key]


def set_seed(seed: int) -> NoReturn:
    refuse("set_seed", "leave it out: each session starts the same stream of random numbers")


def set_default_logger_severity(level: int) -> None:
    """A session logs nothing."""


set_default_logger_verbosity = set_default_logger_severity


def disable_telemetry_events() -> None:
    """There are none."""


def preload_dlls(*arguments: object, **options: object) -> None:
    """A library needs none but the GPU's driver."""
