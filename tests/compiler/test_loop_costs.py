"""What loops cost, in copies when they run and in builds when they are compiled."""

import re
from pathlib import Path

import numpy as np
import pytest
from driver import error_of, node, random, run, save_data, save_model, tune
from graphs import choice, graph
from onnx import TensorProto
from peer import agree

AGAIN = node("Identity", "go", "again")
ROW = node("Gather", "x i", "row")
WEIGHTS = {"zero": 0, "one": 1, "two": 2, "last": -1, "at0": [0]}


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


def at_length_32(result):
    return [
        node("SequenceLength", "list", "length"),
        node("Cast", "length", "end", to=TensorProto.INT32),
        node("SequenceInsert", "list row end", result),
    ]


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
    "at_its_length_in_32_bits": [ROW, *at_length_32("longer")],
    "at_the_next_index": [
        ROW,
        node("Add", "i one", "end"),
        node("SequenceInsert", "list row end", "longer"),
    ],
    "twice_at_positions_in_32_bits": [
        ROW,
        node("Mul", "i two", "even"),
        node("Add", "even one", "odd"),
        node("Cast", "odd", "end", to=TensorProto.INT32),
        node("SequenceInsert", "list row end", "t"),
        node("SequenceInsert", "t first", "longer"),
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
    "in_a_branch_at_its_length_in_32_bits": [
        ROW,
        node("Less", "two i", "late"),
        choice("late", at_length_32("a"), [node("Identity", "list", "b")], "longer"),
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


def test_the_index_is_not_the_end_of_a_list_that_starts_with_an_item():
    assert check_filling([ROW, node("SequenceInsert", "list row i", "longer")])


def test_nor_is_it_once_the_list_has_grown_unevenly():
    steps = [
        ROW,
        node("SequenceLength", "list", "length"),
        node("SequenceInsert", "list row i", "t"),
        node("Equal", "length two", "extra"),
        choice(
            "extra",
            [node("SequenceInsert", "t first", "a")],
            [node("Identity", "t", "b")],
            "longer",
        ),
    ]
    assert check_filling(steps, node("SequenceEmpty", "", "start"))


def test_it_is_the_end_of_one_that_starts_empty():
    steps = [ROW, node("SequenceInsert", "list row i", "longer")]
    assert not check_filling(steps, node("SequenceEmpty", "", "start"))


def test_a_carried_sequence_has_a_limit_that_32_bits_hold():
    steps = [node("SequenceInsert", "list x", "longer"), AGAIN]
    nodes = [
        node("Expand", "x count", "many"),
        node("SplitToSequence", "many", "start"),
        node("Loop", ["n", "", "start"], "full", body=graph(steps, "i go list", "again longer")),
        node("SequenceLength", "full"),
    ]
    inputs = {"x": random(1), "count": np.int64([2**24 - 2]), "n": np.int64(2)}
    tune("compile", save_model(nodes, inputs), "-o", "m.so")
    assert run("m.so", inputs.values())[0] == 2**24
    too_many = save_data((inputs | {"n": np.int64(3)}).values())
    assert "16777217 items, and the limit" in error_of("run", "m.so", "--inputs", too_many)


def test_a_loop_is_unrolled_once_the_one_around_it_shows_its_condition_to_be_constant():
    inner = [
        node("Less", "i1 i9", "on"),
        node("Unsqueeze", "i1 at0", "start"),
        node("Slice", "x start end", "part"),
        node("SequenceInsert", "list part", "longer"),
    ]
    outer = [
        AGAIN,
        node("Identity", "i9", "same"),
        node("SequenceEmpty", "", "empty"),
        node("Loop", "three yes empty", "full", body=graph(inner, "i1 go1 list", "on longer")),
        node("ConcatFromSequence", "full", "rows", axis=0),
    ]
    loop = node("Loop", ["n", "", "five"], "z y", body=graph(outer, "i go i9", "again same rows"))
    weights = WEIGHTS | {"three": 3, "five": 5, "end": [6], "yes": np.array(True)}
    agree([loop], {"x": random(6, 2), "n": np.int64(2)}, weights, opset=16)


def test_a_value_that_stays_the_same_at_each_level_does_not_double_the_builds():
    nodes = [node("Concat", "state24 same24", "next24", axis=0)]
    for level in range(24, 0, -1):
        nodes += [
            node("Identity", f"go{level}", f"again{level}"),
            node("Identity", f"same{level}", f"kept{level}"),
        ]
        body = graph(
            nodes,
            f"i{level} go{level} state{level} same{level}",
            f"again{level} next{level} kept{level}",
        )
        given = ["n", "", f"state{level - 1}", f"same{level - 1}"]
        nodes = [node("Loop", given, [f"next{level - 1}", f"last{level}"], body=body)]
    inputs = {"state0": random(2, 3), "same0": random(1, 3), "n": np.int64(1)}
    save_model(nodes, inputs, outputs="next0")
    assert max(map(int, re.findall(r"\bn(\d+)", last_graph()))) < 24**3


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
