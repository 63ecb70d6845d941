"""Runs programs from PyPI on ONNX Runtime, and on Tunesmith under that name.

    pip install fastembed rapidocr piper-tts
    drop_in.py [fastembed rapidocr piper] [--trials N]

Each engine has a process of its own, and the two take turns. It fails if their answers differ.
"""

import argparse
import gc
import importlib
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

LINES = [
    "The ferry leaves the north pier at 7:45 every morning.",
    "Invoice 20931 is due on the first of March.",
    "A compiler turns a model into machine code.",
    "Keep this door closed when the alarm sounds.",
]
PARAGRAPHS = [" ".join(np.roll(LINES * 3, turn)[: 4 + turn % 8]) for turn in range(32)]

Jobs = dict[str, Callable[[], Any]]  # Each gives an array of floats, or a text.


def download(repository: str, *names: str) -> list[Path]:
    hub = importlib.import_module("huggingface_hub")
    return [Path(hub.hf_hub_download(repository, name)) for name in names]


def fastembed(module: Any) -> Jobs:
    name = "Xenova/all-MiniLM-L6-v2"
    settings = ["config", "tokenizer", "tokenizer_config", "special_tokens_map"]
    folder = download(name, *(f"{file}.json" for file in settings), "onnx/model.onnx")[0].parent
    kinds = module.common.model_description
    module.TextEmbedding.add_custom_model(
        name, kinds.PoolingType.MEAN, True, kinds.ModelSource(hf=name), 384
    )
    model = module.TextEmbedding(name, specific_model_path=str(folder))
    return {
        "one sentence": lambda: np.stack(list(model.embed(LINES[:1]))),
        "32 paragraphs": lambda: np.stack(list(model.embed(PARAGRAPHS))),
    }


def rapidocr(module: Any) -> Jobs:
    cv2 = importlib.import_module("cv2")
    page = np.full((480, 1000, 3), 255, np.uint8)
    for row, line in enumerate(LINES * 2):
        cv2.putText(page, line, (20, 50 + 55 * row), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    engine = module.RapidOCR(params={"Global.log_level": "error"})

    def read() -> str:
        found = engine(page)
        return str([found.txts, found.boxes.tolist()])

    return {"a page of 8 lines": read}


def piper(module: Any) -> Jobs:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = module.PiperVoice.load(download("rhasspy/piper-voices", file, f"{file}.json")[0])
    # No two engines draw the same random numbers.
    quiet = module.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return {"one sentence": lambda: next(iter(voice.synthesize(LINES[0], quiet))).audio_float_array}


PROGRAMS = {program.__name__: program for program in (fastembed, rapidocr, piper)}
jobs: Jobs = {}  # Of this process's engine.


def load(engine: str, program: str) -> list[str]:
    sys.modules["onnxruntime"] = importlib.import_module(engine)
    jobs.update(PROGRAMS[program](importlib.import_module(program)))
    return list(jobs)


def run(job: str) -> tuple[float, Any]:
    """The median of the runs of a quarter of a second, after one to wake the threads."""
    answer = jobs[job]()
    times: list[float] = []
    while sum(times) < 0.25:
        start = time.perf_counter()
        jobs[job]()
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # Until idle threads have stopped spinning.
    return median(times), answer


def tune(trials: int) -> None:
    kind = sys.modules["onnxruntime"].InferenceSession
    for session in [thing for thing in gc.get_objects() if type(thing) is kind]:
        session.tune(trials=trials)


def difference(expected: Any, actual: Any) -> float:
    """As a share of the largest element."""
    if isinstance(expected, str) or expected.shape != actual.shape:
        return 0 if np.array_equal(expected, actual) else np.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def compare(engines: list[ProcessPoolExecutor], job: str, rounds: int) -> str:
    turns = [[engine.submit(run, job).result() for engine in engines] for _ in range(rounds)]
    theirs, ours = (median(turn[side][0] for turn in turns) * 1e3 for side in (0, 1))
    speedup = median(turn[0][0] / turn[1][0] for turn in turns)
    error = difference(turns[0][0][1], turns[0][1][1])
    # Speech magnifies rounding: ONNX Runtime's own levels of optimisation differ by 2e-4 on it.
    if not error < 2e-3:
        sys.exit(f"{job}: the answers differ by {error:.1e}")
    return f"{job} | {theirs:.1f} ms | {ours:.1f} ms | {speedup:.2f}x | {error:.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--trials", type=int, default=0, help="then tune each session, and repeat")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    print("| Program | Job | ONNX Runtime | Tunesmith | Speed-up | Difference |")
    for program in options.programs:
        with ProcessPoolExecutor(1, context) as theirs, ProcessPoolExecutor(1, context) as ours:
            theirs.submit(load, "onnxruntime", program).result()
            names = ours.submit(load, "tunesmith", program).result()
            for label in [program, f"{program}, tuned"][: 2 if options.trials else 1]:
                if label != program:
                    ours.submit(tune, options.trials).result()
                for job in names:
                    print(
                        f"| {label} | {compare([theirs, ours], job, options.rounds)} |", flush=True
                    )


if __name__ == "__main__":
    main()
