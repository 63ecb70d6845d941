"""Small decoders, spelled as Optimum exports them."""

import numpy as np
import onnx
from driver import assert_right, make_model, node, random
from onnx.reference import ReferenceEvaluator

HEADS, GROUP, SIZE = 2, 3, 16
WIDTH = HEADS * GROUP * SIZE
PAST = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENT = ["present.0.key", "present.0.value"]


def projection(name):
    return [
        node("MatMul", ["x", f"w{name}"], f"{name}.flat"),
        node("Reshape", [f"{name}.flat", f"split{name}"], f"{name}.split"),
        node("Transpose", f"{name}.split", name, perm=[0, 2, 1, 3]),
    ]


def repeated(x, y):
    return [
        node("Unsqueeze", [x, "two"], f"{y}.single"),
        node("Expand", f"{y}.single repeats", f"{y}.many"),
        node("Shape", x, f"{y}.batch", end=1),
        node("Shape", x, f"{y}.rest", start=2),
        node("Concat", f"{y}.batch heads {y}.rest", f"{y}.shape", axis=0),
        node("Reshape", f"{y}.many {y}.shape", y),
    ]


def decoder(total="past + new"):
    """One layer of attention with grouped heads, which scales both queries and keys."""
    nodes = [
        *(part for name in "qkv" for part in projection(name)),
        node("Concat", [PAST[0], "k"], PRESENT[0], axis=-2),
        node("Concat", [PAST[1], "v"], PRESENT[1], axis=-2),
        *repeated(PRESENT[0], "keys"),
        *repeated(PRESENT[1], "values"),
        node("Transpose", "keys", "turned", perm=[0, 1, 3, 2]),
        node("Mul", "q scale", "a"),
        node("Mul", "turned scale", "b"),
        node("MatMul", "a b", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights values"),
    ]
    weights = {"two": [2], "repeats": [1, 1, GROUP, 1, 1], "heads": [HEADS * GROUP]}
    weights["scale"] = np.float32(0.5)
    for seed, (name, heads) in enumerate({"q": HEADS * GROUP, "k": HEADS, "v": HEADS}.items()):
        weights[f"w{name}"] = random(WIDTH, heads * SIZE, seed=seed) / 10
        weights[f"split{name}"] = [0, 0, heads, SIZE]
    inputs = {"x": ["batch", "new", WIDTH], "mask": ["batch", 1, 1, total]}
    inputs |= {name: ["batch", HEADS, "past", SIZE] for name in PAST}
    onnx.save(make_model(nodes, inputs, weights, ["y", *PRESENT], opset=18), "model.onnx")
    return "model.onnx"


class Conversation:
    """Holds a session that keeps its cache to the reference, which is given its own back."""

    def __init__(self, session, batch=1):
        self.session, self.batch = session, batch
        self.reference = ReferenceEvaluator("model.onnx")
        self.cache = [random(batch, HEADS, 0, SIZE)] * 2

    def feed(self, count):
        past = self.cache[0].shape[2]
        x = random(self.batch, count, WIDTH, seed=past)
        return {"x": x, "mask": random(self.batch, 1, 1, past + count)}

    def say(self, *counts):
        for count in counts:
            feed = self.feed(count)
            past = dict(zip(PAST, self.cache, strict=True))
            expected, *self.cache = self.reference.run(None, feed | past)
            (actual,) = self.session.run(None, feed)
            assert_right(actual, expected)
