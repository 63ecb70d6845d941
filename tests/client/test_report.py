import json
import os
import re
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from driver import EXAMPLE, dense_model, error_of, node, random, save_model, tune, tune_json

NO_NUMBER = re.compile(r"(?<![a-z])(nan|inf)(?![a-z])")


class Page(HTMLParser):
    """The elements of a report, its text, and the cells of its workloads under their headings."""

    def __init__(self, model, *flags):
        super().__init__()
        self.elements, self.text, self._rows = defaultdict(list), "", []
        self.source = Path(
            tune_json("report", model, "-o", "out/r.html", *flags)["page"]
        ).read_text()
        self.feed(self.source)
        headings, *rows = self._rows
        rows = [row for row in rows if len(row) == len(headings)]
        self.rows = [dict(zip(headings, map(str.strip, row), strict=True)) for row in rows]

    def handle_starttag(self, tag, attributes):
        self.elements[tag].append(dict(attributes))
        if tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._rows[-1].append("")

    def handle_data(self, data):
        self.text += data
        if self._rows and self._rows[-1] and data != "\n":
            self._rows[-1][-1] += data

    def paths(self, kind):
        return [path["d"] for path in self.elements["path"] if path["class"] == kind]


def test_a_tuned_model_has_every_part():
    tuned = tune_json(EXAMPLE, "--trials", 30)["workloads"]
    before = Path("tune.db").read_bytes()
    page = Page(EXAMPLE)
    assert Path("tune.db").read_bytes() == before

    assert len(page.rows) == len(tuned)
    for workload in tune_json("db", "list")["workloads"]:
        described = workload["key"] + workload["schedule"]
        (row,) = (row for row in page.rows if row["Workload and schedule"].endswith(described))
        assert (row["Origin"], row["Trials"]) == ("tuned", str(workload["trials"]))
        assert row["Open ms"] == "–" or 0 <= float(row["Open ms"]) <= float(row["ms"])
    shares = [float(row["Share"].rstrip("%")) for row in page.rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=1)
    assert len(page.paths("candidate")) == 30
    assert len(page.paths("curve")) == len(page.paths("roof")) == 1
    assert len(page.elements["circle"]) == sum(row["GFLOP/s"] != "–" for row in page.rows) > 0
    assert not NO_NUMBER.search(page.source)


def test_for_a_named_target_the_figures_are_those_of_the_records():
    tune(dense_model(), "--trials", 2, "--no-early-stop")
    measured = [row for row in tune_json("db", "export")["rows"] if row["timing"] != "in-model"]
    anchor = next(row for row in measured if row["schedule"] == row["anchor"])
    other = next(row for row in measured if row["schedule"] != row["anchor"])
    rows = [anchor | {"seconds": 0.004}] + [
        other | {"id": f"{number:032}", "timing": "long", "seconds": ratio / 250, "ratio": ratio}
        for number, ratio in enumerate([0.45, 0.5, 0.6])
    ]
    tune("db", "import", "-", "--db", "set.db", input="\n".join(map(json.dumps, rows)))
    flags = ["--target", anchor["target"], "--db", "set.db"]
    page = Page(dense_model(), *flags)
    (row,) = page.rows
    figures = [row[name] for name in ("ms", "Speed-up", "Spread", "Trials")]
    assert figures == ["2.000", "2.00×", "30.0%", "2"]
    assert float(row["Open ms"].replace("–", "0")) == 0, "a lone kernel is its own roof"
    assert "From 4.000 to 2.000 ms" in page.text
    assert Page(dense_model(), *flags).source == page.source

    (row,) = Page(dense_model(rows=17), *flags).rows
    assert (row["ms"], row["Trials"]) == ("–", "0")
    assert "another shape" in row["Origin"]
    nodes = [node("Gemm", "x w", "t"), node("Relu", "t")]
    (row,) = Page(save_model(nodes, {"x": [16, 64]}, {"w": random(64, 48)}), *flags).rows
    assert "another fusion" in row["Origin"]


def test_names_stay_text_and_the_page_loads_nothing():
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "</style>{0}&amp;"]
    path = os.fsdecode(b"<b>\xff.onnx")
    nodes = [node("Add", names[:2], names[2:])]
    save_model(nodes, dict.fromkeys(names[:2], [4]), outputs=names[2:], path="model.onnx")
    page = Page(Path("model.onnx").rename(path))
    assert all(name in page.text for name in [*names, "<b>\ufffd.onnx"])
    assert not page.elements.keys() & {"script", "img", "link", "iframe"}
    assert all(link["href"].startswith("#") for link in page.elements["a"])
    assert not any(word in page.source for word in ("url(", "@import", "://"))


@pytest.mark.parametrize("kind", ["Identity", "NonZero"])
def test_a_model_with_nothing_to_tune_has_a_report(kind):
    page = Page(save_model([node(kind, "x")], {"x": np.ones(100_000, np.float32)}))
    assert ("routine" in {row["Origin"] for row in page.rows}) == (kind == "NonZero")
    assert "no record for this model" in page.text
    assert not NO_NUMBER.search(page.source)


def test_a_report_never_overwrites_its_model():
    assert "overwrite" in error_of("report", dense_model(), "-o", "model.onnx", status=2)
