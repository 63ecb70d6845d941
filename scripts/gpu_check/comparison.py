"""The third run: times layers beside cuBLAS and cuDNN, and models beside PyTorch."""

import json
import sys
from collections import Counter
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .bench import CUDA, Bench
from .cases import Layer, Model


def time_layer(bench: Bench, layer: Layer, peers: bool) -> list[object]:
    flags = "--stride", layer.stride, *bench.records(), *([] if peers else ["--no-peers"])
    command = bench.programs / "gpu-kernels", bench.folder_of(layer), *flags
    result = json.loads(bench.run.call(*command, seconds=None if bench.small else 60))
    row = [layer.name, result["source"], f"{result['untuned_us']:.2f}", f"{result['us']:.2f}"]
    if not peers:
        return [*row, "", "", "", ""]
    ratio = f"{result['peer_us'] / result['us']:.2f}x"
    return [*row, result["peer"], f"{result['peer_us']:.2f}", ratio, f"{result['error']:.1e}"]


def library_of(bench: Bench, model: Model) -> Path:
    return bench.folder_of(model) / "model.so"


def build(bench: Bench, model: Model, sources: dict[str, str]) -> None:
    command = "compile", bench.folder_of(model) / "model.onnx", "-o", library_of(bench, model)
    result = json.loads(bench.tune(*command, *CUDA, *bench.records(), "--json"))
    counts = Counter(workload["source"] for workload in result["workloads"])
    sources[model.name] = ", ".join(f"{count} {source}" for source, count in counts.most_common())


def time_alone(bench: Bench, model: Model) -> str:
    """The profile is for the log."""
    command = "bench", library_of(bench, model), "--inputs", bench.folder_of(model)
    result = json.loads(bench.tune(*command, "--profile", "--json"))
    return f"{result['median_ms']:.3f}"


def time_beside_torch(bench: Bench, model: Model, *flags: str) -> list[object]:
    flags += ("--small",) * bench.small
    command = sys.executable, "-B", "-m", "gpu_check.versus_torch", library_of(bench, model)
    result = json.loads(bench.run.call(*command, model.name, *flags, seconds=150).splitlines()[-1])
    ours, theirs = result["ms"], result["peer_ms"]
    times = f"{ours:.3f}", result["peer"], f"{theirs:.3f}", f"{theirs / ours:.2f}x"
    return [model.name, *times, f"{result['error']:.1e}"]


def compare(bench: Bench, peers: bool) -> None:
    run = bench.run
    layers = [case for case in bench.cases if isinstance(case, Layer)]
    models = [case for case in bench.cases if isinstance(case, Model)]
    if not bench.records():
        run.say("There is no database, so nothing is tuned. Name the second run's with --db.")
    sources: dict[str, str] = {}
    bench.side_by_side((f"build {m.name}", partial(build, bench, m, sources)) for m in models)
    models = [model for model in models if model.name in sources]

    rows = [run.step(layer.name, partial(time_layer, bench, layer, peers)) for layer in layers]
    verdict = ["Our speed over it", "Difference"]
    head = ["Layer", "Schedule", "Untuned us", "Our us", "Fastest peer", "Its us", *verdict]
    run.table("Layers, on warm activations and cold weights", head, [row for row in rows if row])

    times = [(m.name, run.step(m.name, partial(time_alone, bench, m))) for m in models]
    alone = [[name, sources[name], ms] for name, ms in times if ms]
    run.table("Models, with copies from and to the host", ["Model", "Schedules", "ms"], alone)

    if not peers or find_spec("torch") is None:
        run.say("PyTorch is left out." if not peers else "PyTorch is not installed.")
        return
    twins = [model for model in models if model.form != "int8"]
    rows = [run.step(f"{m.name} in PyTorch", partial(time_beside_torch, bench, m)) for m in twins]
    # Compiling takes most of a minute for each. It would leave an LSTM to cuDNN as before.
    for model in (model for model in twins if model.title != "lstm"):
        work = partial(time_beside_torch, bench, model, "--compile")
        rows.append(run.step(f"{model.name} under torch.compile", work, optional=True))
    head = ["Model", "Our ms", "Fastest form in PyTorch", "Its ms", *verdict]
    run.table("Models, from and to the GPU's memory", head, [row for row in rows if row])
