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
from engines import onnx_runtime_session
from libraries import print_table
from numpy.typing import NDArray
from open_builds import PAUSE_SECONDS, add_flags, assert_right, compile_model, noises_of

import tunesmith

TOKENS_IN_A_TURN = 6

Feed = dict[str, NDArray[Any]]


class Peer:
    """ONNX Runtime, behind the interface of a session that keeps its cache."""

    def __init__(self, model: Path, threads: int) -> None:
        self.session = onnx_runtime_session(model, threads)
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

    def __init__(self, peer: Peer, session: tunesmith.InferenceSession, noise: float) -> None:
        self.engines = (peer, session)
        self.noise = noise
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
        assert_right(actual, expected, self.noise)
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
    add_flags(parser)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        library = compile_model(args, args.model, Path(work, "model.so"), "--keep-cache")
        contests = [
            Contest(
                Peer(args.model, args.threads),
                tunesmith.InferenceSession(library),
                noises_of(library)[0],
            )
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
