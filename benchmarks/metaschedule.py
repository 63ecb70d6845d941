"""Tunes a CASE with TVM's MetaSchedule and with Tunesmith, and times the results in turns.

It needs apache-tvm[all] 0.27 and apache-tvm-ffi 0.1.14.post1: with 0.1.16, TVM crashes. CASE is a
folder in the ONNX model zoo's layout, with one output. TVM gets this CPU's name and cores, NHWC
convolutions, prepacked weights, and rounds small enough for every task to be tuned.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from engines import Runner
from libraries import Case, add_common_flags, time_in_turns
from onnx import numpy_helper
from tvm import relax
from tvm.ir.utils import derived_object
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule

TRIALS_IN_A_ROUND = 32
# TVM's threads spin after a run, which would slow whatever is timed next.
PAUSE_SECONDS = 0.15


def prepare(case: Case, target: Any) -> Any:
    """The steps of TVM's static_shape_tuning pipeline before its tuning, after a layout change."""
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]}),
        relax.transform.CanonicalizeBindings(),
        relax.get_pipeline("zero"),
        relax.transform.AttachAttrLayoutFreeBuffers(),
    ]
    with target:
        return tvm.transform.Sequential(passes)(from_onnx(onnx.load(case.model)))


def build_candidate(module: Any, target: Any, _params: object) -> Any:
    """TVM's own imports every tensor intrinsic anew in each round, and float32 uses none."""
    strip = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
    return tvm.driver.build(strip(module), target=target)


def tune(module: Any, target: Any, work: Path, seconds: float) -> None:
    """Ends after the round in which the time runs out, but not before every task has had one."""
    end = time.monotonic() + seconds

    @derived_object
    class Deadline(meta_schedule.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, *_: object) -> None:
            if time.monotonic() > end:
                raise TimeoutError

    try:
        meta_schedule.relax_integration.tune_relax(
            module,
            params={},
            target=target,
            work_dir=str(work),
            max_trials_global=1_000_000,
            num_trials_per_iter=TRIALS_IN_A_ROUND,
            builder=meta_schedule.builder.LocalBuilder(f_build=build_candidate),
            measure_callbacks=[*meta_schedule.MeasureCallback.create("default"), Deadline()],
        )
    except RuntimeError:  # What the deadline's error becomes on its way through TVM.
        if time.monotonic() <= end:
            raise


def load(case: Case, module: Any, target: Any, work: Path) -> Runner:
    """Compiles the model with the best records, and checks it against the case's output."""
    with target:
        passes = [
            relax.transform.MetaScheduleApplyDatabase(str(work), enable_warning=True),
            relax.transform.SplitLayoutRewritePreproc(),
            relax.transform.FoldConstant(),
        ]
        module = tvm.transform.Sequential(passes)(module)
    main = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(array) for array in case.inputs()]
    expected = numpy_helper.to_array(onnx.load_tensor(case.data / "output_0.pb"))
    np.testing.assert_allclose(main(*inputs).numpy(), expected, atol=2e-4 * abs(expected).max())
    return lambda: main(*inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_flags(parser)
    parser.add_argument("case", metavar="CASE", type=Path)
    parser.add_argument("--minutes", type=float, default=30, help="for MetaSchedule")
    args = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(args.threads)
    # It would pin the calling thread, which the other engine shares.
    os.environ["TVM_BIND_THREADS"] = "0"

    case = Case(args.case, args)
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": args.threads})
    module = prepare(case, target)
    work = case.work / "metaschedule"
    seconds = work / "seconds"
    if not seconds.exists():
        start = time.monotonic()
        tune(module, target, work, 60 * args.minutes)
        seconds.write_text(str(time.monotonic() - start))
    trials = len((work / "database_tuning_record.json").read_text().splitlines())
    ours = case.tune(0, "--time", "50s")

    rows = {
        f"TVM {tvm.__version__}, {trials} trials | {float(seconds.read_text()):.0f}": load(
            case, module, target, work
        ),
        "Tunesmith, untuned | 0": case.load(case.empty_database()),
        f"Tunesmith, tuned | {ours.seconds:.0f}": case.load(ours.database),
    }
    print("| | Seconds of tuning | Latency, ms |\n|---|---|---|")
    times = time_in_turns(list(rows.values()), args.seconds, PAUSE_SECONDS)
    for row, milliseconds in zip(rows, times, strict=True):
        print(f"| {row} | {milliseconds:.1f} |")


if __name__ == "__main__":
    main()
