"""Times a language model's prompt and tokens, from Python and in turns with ONNX Runtime.

MODEL is a decoder as Optimum exports it. Tunesmith keeps its cache in the session, and ONNX Runtime
is given its own back. Every call's last logits are checked against ONNX Runtime's.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from libraries import print_table
from numpy.typing import NDArray

import tunesmith

TOKENS_IN_A_TURN = 6
# ONNX Runtime's threads spin after a run, which would slow whatever is timed next.
PAUSE_SECONDS = 0.1

Feed = dict[str, NDArray[Any]]


class Peer:
    """ONNX Runtime, behind the interface of a session that keeps its cache."""

    def __init__(self, model: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(model, options)
        self.past = [port for port in self.session.get_inputs() if port.name.startswith("past")]
        self.present = [port.name.replace("past_key_values", "present") for port in self.past]
        self.reset()

    def reset(self) -> None:
        self.cache = {
            port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
            for port in self.past
        }

    def run(self, names: list[str], feed: Feed) -> list[NDArray[Any]]:
        logits, *present = self.session.run(names + self.present, feed | self.cache)
        self.cache = dict(zip(self.cache, present, strict=True))
        return [logits]


class Contest:
    """Gives both engines the same tokens."""

    def __init__(self, peer: Peer, session: tunesmith.InferenceSession) -> None:
        self.engines = (peer, session)
        self.position = 0

    def start(self, prompt: int) -> list[float]:
        self.position = 0
        for engine in self.engines:
            engine.reset()
        return self.turn([prompt])

    def turn(self, calls: list[int]) -> list[float]:
        """Takes each call's count of tokens, and gives each engine's median seconds."""
        feeds = [self.feed_for(count) for count in calls]
        medians, results = [], []
        for engine in self.engines:
            time.sleep(PAUSE_SECONDS)
            seconds, lasts = [], []
            for feed in feeds:
                start = time.perf_counter()
                (logits,) = engine.run(["logits"], feed)
                seconds.append(time.perf_counter() - start)
                lasts.append(logits[0, -1].copy())
            medians.append(statistics.median(seconds))
            results.append(np.array(lasts))
        expected, actual = results
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4 * np.abs(expected).max())
        return medians

    def feed_for(self, count: int) -> Feed:
        positions = np.arange(self.position, self.position + count)[None]
        self.position += count
        return {
            "input_ids": np.random.default_rng(self.position).integers(1000, size=(1, count)),
            "attention_mask": np.ones((1, self.position), np.int64),
            "position_ids": positions,
        }


def row_for(name: str, rounds: list[list[float]]) -> list[str]:
    milliseconds = 1e3 * statistics.median(ours for _, ours in rounds)
    speed = statistics.median(peer / ours for peer, ours in rounds)
    return [name, f"{milliseconds:.3g}", f"{speed:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("--prompt", type=int, default=101, help="its count of tokens")
    parser.add_argument("--positions", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--db", type=Path, help="the records to build from (default: none)")
    parser.add_argument("--tune", type=Path, default=Path(__file__).parents[1] / "build/bin/tune")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        library, empty = Path(work, "model.so"), Path(work, "empty.db")
        empty.touch()
        tunesmith.compile(
            args.model,
            library,
            keep_cache=True,
            threads=args.threads,
            db=args.db or empty,
            program=args.tune,
        )
        contests = [
            Contest(Peer(args.model, args.threads), tunesmith.InferenceSession(library))
            for _ in args.positions
        ]

    prompts = [contests[0].start(args.prompt) for _ in range(args.rounds + 1)][1:]
    rows = [[*row_for(f"A prompt of {args.prompt} tokens", prompts), ""]]
    for contest, position in zip(contests, args.positions, strict=True):
        contest.start(position)
    rounds = [[one.turn([1] * TOKENS_IN_A_TURN) for one in contests] for _ in range(args.rounds)]
    for index, position in enumerate(args.positions):
        row = row_for(f"A token, from position {position} on", [turns[index] for turns in rounds])
        growth = statistics.median(turns[index][1] / turns[0][1] for turns in rounds)
        rows.append([*row, f"{growth:.2f}x"])
    print_table(["Call", "ms", "Speed over ONNX Runtime", "Time over the first position"], rows)


if __name__ == "__main__":
    main()
