"""Exports SmolLM2-135M-Instruct, compiles it, and answers a prompt with it.

    pip install "optimum[onnx]" ./python
    python examples/chat/answer.py "Why is the sky blue?"

The first run leaves the model and its library in --folder, which later runs reuse.
"""

import argparse
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from optimum.exporters.onnx import main_export
from transformers import AutoTokenizer

import tunesmith

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def greedy_tokens(session: tunesmith.InferenceSession, prompt: list[int]) -> Iterator[int]:
    """The session keeps the cache, so each call gives only the tokens that are new."""
    session.reset()
    past, new = 0, prompt
    while True:
        total = past + len(new)
        feed = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(past, total)[None],
        }
        (logits,) = session.run(["logits"], feed)
        past, new = total, [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--folder", type=Path, default=Path("out/smollm2"))
    parser.add_argument("--tokens", type=int, default=200, help="the most to write")
    args = parser.parse_args()

    library = args.folder / "model.so"
    if not library.exists():
        main_export(MODEL, args.folder, task="text-generation-with-past", do_validation=False)
        tunesmith.compile(args.folder / "model.onnx", library, keep_cache=True)

    tokenizer = AutoTokenizer.from_pretrained(args.folder)
    chat = [{"role": "user", "content": args.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    tokens = islice(greedy_tokens(tunesmith.InferenceSession(library), prompt), args.tokens)
    print(tokenizer.decode(list(takewhile(lambda token: token != tokenizer.eos_token_id, tokens))))


if __name__ == "__main__":
    main()
