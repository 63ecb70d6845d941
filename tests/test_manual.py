"""Runs the manual's `sh` and `python` blocks as they stand, and follows its links."""

import re
import shutil
import sys

import pytest
from driver import ROOT, output_of

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-B", "-c"]}


@pytest.mark.parametrize("page", ["README.md", "docs/first-steps.md", "docs/python.md"])
def test_the_commands_of_a_page_work_in_their_order(page, programs_on_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    shutil.copytree(ROOT / "examples", "examples")
    blocks = BLOCK.findall((ROOT / page).read_text())
    assert blocks
    for language, code in blocks:
        output_of(*INTERPRETERS[language], code)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+://)([^)# ]*)#?([^) ]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"
