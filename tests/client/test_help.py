"""--help, --version and shell completion."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from driver import ROOT, output_of, tune

pytestmark = pytest.mark.usefixtures("programs_on_path")


def commands():
    listing = tune("--help").stdout.partition("Other commands")[2]
    return [[], *(name.split() for name in re.findall(r"^  (\w+(?: \w+)?) {2}", listing, re.M))]


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z-]+", text))


def completions(line):
    words = shlex.join(line.split(" "))
    script = f"""
        source "$0"
        COMP_WORDS=({words}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tunesmith "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    printed = output_of("bash", "-c", script, ROOT / "client/completion.bash")
    return sorted(filter(None, printed.decode().splitlines()))


def test_each_command_has_examples_with_its_own_flags_and_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/service.md").read_text()
    assert ["db", "merge"] in commands()
    for command in commands():
        flags, examples = tune(*command, "--help").stdout.split("Examples:\n")
        # Without the list of commands, and what comes before a pipe.
        examples = re.sub(r".*\|", "", examples.split("\n\n")[0])
        assert " ".join(["tune", *command]) in examples
        assert flags_in(examples) <= flags_in(flags)
        assert f"`tune {' '.join(command) or 'MODEL'}" in manual
        assert flags_in(flags) - {"--output"} <= flags_in(manual)


def test_both_programs_give_the_same_version():
    version = re.fullmatch(r"tune (\d+\.\d+\.\d+)\n", tune("--version").stdout)[1]
    assert subprocess.check_output(["tune-worker", "--version"], text=True).split()[1] == version


def test_a_group_of_commands_lists_them():
    assert "db prune" in tune("db", status=2).stderr
    assert "db prune" in tune("db", "--help").stdout


def test_completion_offers_commands_flags_and_files():
    Path("my model.onnx").touch()
    Path("db-folder").mkdir()
    for line, expected in {
        "tune co": ["compile"],
        "tune d": ["db", "db-folder", "doctor"],
        "tune db ": ["check", "export", "import", "list", "merge", "prune"],
        "tune db merge m": ["my model.onnx"],
        "tune compile m": ["my model.onnx"],
        "tune compile x --req": ["--require-tuned"],
        "tune compile x --o": ["--output"],
        "tune compile x -o m": ["my model.onnx"],
        "tune compile x --per": ["--per-sample"],
        "tune run x --wh": ["--whole-input"],
        "tune x --tr": ["--trials"],
        "tune x --trials ": [],
        "tune run x --inputs ": ["db-folder"],
        "tune run --check m": ["my model.onnx"],
        "tune workers ": [],
        "tune-worker --th": ["--threads"],
    }.items():
        assert completions(line) == expected, line
