"""A refusal fits on a screen, whatever the model."""

import re

import numpy as np
from driver import error_of, node, save_model, tune

MANY = [f"past.{index}.key" for index in range(63)]


def short_error(*arguments, **options):
    message = error_of("tasks", *arguments, **options)
    lines = message.splitlines()
    assert len(lines) <= 20
    assert max(map(len, lines)) <= 500
    return message


def squeezed_sum(shape):
    return save_model([node("Sum", MANY, "t"), node("Squeeze", "t")], dict.fromkeys(MANY, shape))


def test_many_open_inputs_that_must_be_fixed_get_one_line_of_flags_that_works():
    model = squeezed_sum(["batch", 3, "past"])
    flags = re.findall(r"--dim \S+", short_error(model, status=2))
    assert flags == ["--dim batch=1", "--dim past=128"]
    tune("tasks", model, *" ".join(flags).split())
    assert "and 51 more" in short_error(model, "--shape", "typo=1", status=2)


def test_many_inputs_without_names_for_their_dimensions():
    assert "--shape past.0.key=1x3" in short_error(squeezed_sum([None, 3]), status=2)


def test_many_unsupported_operators():
    def chain(count):
        nodes = [node(f"Odd{index}", "x", f"t{index}") for index in range(count)]
        return save_model(nodes, {"x": [2]}, outputs="t0")

    assert len(re.findall(r"Odd\d+", short_error(chain(60)))) == 60
    assert "1000 unsupported operators" in short_error(chain(1000))


def test_many_inputs_of_an_unsupported_type():
    model = save_model([node("Sum", MANY)], dict.fromkeys(MANY, np.zeros(2, np.complex64)))
    assert "complex64" in short_error(model)


def test_a_long_name_leaves_room_for_the_cause():
    model = save_model([node("Add", "x w", name="é" * 5000)], {"x": [2]}, {"w": np.ones(3, "f")})
    message = short_error(model)
    assert message.endswith("do not broadcast")
    assert "\ufffd" not in message
