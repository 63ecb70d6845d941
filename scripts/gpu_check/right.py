"""The first run: are kernels, sampled schedules and whole models right?"""

from functools import partial

from .bench import CUDA, Bench
from .cases import Case, Layer, Model
from .run import Failed
from .trials import expect_no_faults

HARMFUL = "GpuHarmTest.*"
SMALL_TESTS = "GpuSessionTest.Replays*:GpuBenchTest.Finds*"


def list_tests(bench: Bench) -> list[str]:
    wanted = f"--gtest_filter={SMALL_TESTS if bench.small else '*'}-{HARMFUL}"
    listing = bench.run.call(bench.programs / "gpu-tests", "--gtest_list_tests", wanted)
    suite, tests = "", []
    for line in filter(None, listing.splitlines()):
        if line.startswith(" "):
            tests.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    if not tests:
        raise Failed("there are none")
    return tests


def test(bench: Bench, name: str, **variables: str) -> None:
    """Each has a process of its own, since a GPU's error sticks to one."""
    command = bench.programs / "gpu-tests", "--gtest_brief=1", f"--gtest_filter={name}"
    bench.run.call(*command, seconds=None, **variables)


def check(bench: Bench, case: Case) -> None:
    bench.check(case)
    if isinstance(case, Model) and case.form == "float32":
        bench.check(case, "--precision", "tf32")


def sample(bench: Bench, case: Case) -> None:
    """The tuner holds each schedule to the reference, and stores what came of it."""
    trials = 4 if bench.small else 16 if isinstance(case, Layer) else 120
    budget = "--strategy", "random", "--trials", trials, "--no-early-stop"
    limit = "--time", f"{max(1, bench.run.left() / 2):.0f}s"
    model = bench.folder_of(case) / "model.onnx"
    bench.tune(model, *CUDA, *budget, *limit, "--db", bench.database)


def check_results(bench: Bench, harm: bool) -> None:
    run = bench.run
    # The models take longest, and so start first.
    cases = sorted(bench.cases, key=lambda case: isinstance(case, Layer))
    tests = run.step("list the tests", partial(list_tests, bench)) or []
    sampled = [case for case in cases if isinstance(case, Layer) or not bench.small]
    bench.side_by_side(
        [
            *((case.name, partial(check, bench, case)) for case in cases),
            *((name, partial(test, bench, name)) for name in tests),
            *((f"schedules of {case.name}", partial(sample, bench, case)) for case in sampled),
        ]
    )
    if harm:
        run.step(HARMFUL, partial(test, bench, HARMFUL, TUNESMITH_TEST_HARM_GPU="1"))
    if sampled:
        run.conclude("sampled schedules", partial(expect_no_faults, run, bench.database))
