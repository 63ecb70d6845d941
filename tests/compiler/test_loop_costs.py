"""What loops cost, in copies when they run and in builds when they are compiled."""

import re
from pathlib import Path

import numpy as np
import pytest
from driver import node, random, save_model, tune
from graphs import choice, graph
from peer import agree

AGAIN = node("Identity", "go", "again")
ROW = node("Gather", "x i", "row")
WEIGHTS = {"zero": 0, "two": 2, "last": -1, "at0": [0]}


def last_graph():
    tune("tasks", "model.onnx", "--dump-ir", "ir")
    return max(Path("ir").glob("graph-*")).read_text()


def check_filling(steps, start=None):
    """Runs a loop that carries `list`, and returns the lines of the graph that copy it whole."""
    nodes = [
        start or node("SequenceConstruct", "first", "start"),
        node(
            "Loop",
            ["n", "", "start"],
            "full",
            body=graph([*steps, AGAIN], "i go list", "again longer"),
        ),
        node("ConcatFromSequence", "full", axis=0),
    ]
    inputs = {"x": random(40, 3, 500), "first": random(3, 500), "n": np.int64(40)}
    agree(nodes, inputs, WEIGHTS, more=[{"n": 1}, {"n": 7}], opset=16)
    bodies = [line for line in last_graph().splitlines() if line.startswith(" ")]
    whole = r": (concat|copy|append|if|loop)\(.*-> (.*, )?f32\[[^]]*n\d+[^]]*,[^]]*,[^]]*\]"
    return [line for line in bodies if re.search(whole, line) and "in place" not in line]


INSERT = node("SequenceInsert", "list row", "longer")
INNER = graph(
    [node("SequenceInsert", "list1 row", "more"), node("Identity", "go1", "on")],
    "i1 go1 list1",
    "on more",
)
APPENDS = {
    "plain": [ROW, INSERT],
    "at_its_length": [
        ROW,
        node("SequenceLength", "list", "length"),
        node("SequenceInsert", "list row length", "longer"),
    ],
    "twice": [
        ROW,
        node("SequenceInsert", "list row", "t"),
        node("SequenceInsert", "t first", "longer"),
    ],
    "its_own_item": [node("SequenceAt", "list last", "row"), INSERT],
    "read_afterwards": [
        ROW,
        node("SequenceInsert", "list row", "t"),
        node("SequenceAt", "list last", "before"),
        node("Sub", "row before", "change"),
        node("SequenceInsert", "t change", "longer"),
    ],
    "in_a_branch": [
        ROW,
        node("Mod", "i two", "rest"),
        node("Equal", "rest zero", "even"),
        choice(
            "even",
            [node("SequenceInsert", "list row", "a")],
            [node("Identity", "list", "b")],
            "longer",
        ),
    ],
    "in_a_loop": [ROW, node("Loop", ["i", "", "list"], "longer", body=INNER)],
}


@pytest.mark.parametrize("name", APPENDS)
def test_an_append_copies_only_its_item(name):
    assert not check_filling(APPENDS[name])


def test_so_does_one_to_an_empty_list_of_items_that_are_sized_at_run_time():
    steps = [
        ROW,
        node("Unsqueeze", "n at0", "end"),
        node("Slice", "row at0 end at0", "part"),
        node("SequenceInsert", "list part", "longer"),
    ]
    assert not check_filling(steps, node("SequenceEmpty", "", "start"))


def test_two_appends_to_one_list_do_not_meet():
    steps = [
        ROW,
        node("SequenceInsert", "list row", "t"),
        node("SequenceInsert", "list first", "aside"),
        node("SequenceAt", "aside last", "item"),
        node("SequenceInsert", "t item", "longer"),
    ]
    assert len(check_filling(steps)) == 1


def nest(depth, carries_list):
    """Loops within each other, of which the innermost adds a row to what they carry."""
    nodes = [node("Concat", f"state{depth} x", f"next{depth}", axis=0)]
    for level in range(depth, 0, -1):
        inputs, outputs = f"i{level} go{level} state{level}", f"again{level} next{level}"
        nodes.append(node("Identity", f"go{level}", f"again{level}"))
        given, before = ["n", "", f"state{level - 1}"], []
        if carries_list:
            nodes.append(node("SequenceInsert", f"list{level} x", f"longer{level}"))
            inputs, outputs = f"{inputs} list{level}", f"{outputs} longer{level}"
            given.append(f"empty{level}")
            before = [node("SequenceEmpty", "", f"empty{level}")]
        results = [f"next{level - 1}", f"full{level}"][: len(given) - 2]
        nodes = [*before, node("Loop", given, results, body=graph(nodes, inputs, outputs))]
    return nodes, {"state0": random(2, 3), "x": random(1, 3), "n": np.int64(1)}


@pytest.mark.parametrize("carries_list", [False, True])
def test_each_level_of_loops_adds_builds_and_does_not_double_them(carries_list):
    def sizes_made(depth):
        """Each build of a loop numbers new sizes."""
        save_model(*nest(depth, carries_list), outputs="next0")
        return max(map(int, re.findall(r"\bn(\d+)", last_graph())))

    assert sizes_made(10) < 5 * sizes_made(5)
    agree(*nest(5, carries_list), more=[{"n": 0}, {"n": 2}], outputs="next0")
