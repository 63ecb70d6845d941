"""Several models, several targets, and workloads with no model."""

from pathlib import Path

import pytest
from driver import dense_model, error_of, node, random, save_model, sources, tune, tune_json
from service import ENDLESS

ONE = ["--threads", 1]


def two_layers(path, columns, rows=16):
    nodes = [node("Gemm", "x w", "t"), node("Tanh", "t", "u"), node("MatMul", "u v")]
    weights = {"w": random(64, 48), "v": random(48, columns)}
    return save_model(nodes, {"x": [rows, 64]}, weights, path=path)


def keys_of(model, *flags):
    return [item["key"] for item in tune_json("tasks", model, *flags)["workloads"]]


def test_models_share_a_budget_and_their_common_workload():
    models = [two_layers("a.onnx", 32), two_layers("b.onnx", 40)]
    result = tune_json(*models, "--trials", 24, "--no-early-stop", "--time", "40s", *ONE)
    assert result["trials"] == sum(item["trials"] for item in result["workloads"]) == 24
    assert sorted(item["uses"] for item in result["workloads"]) == [1, 1, 2]
    assert [item["model"] for item in result["models"]] == models
    assert all(item["tuned_ms"] > 0 for item in result["models"])
    for model in models:
        assert sources(model, *ONE) == {"tuned"}


def test_each_model_takes_the_dimensions_that_it_has():
    models = [two_layers("a.onnx", 32, rows="n"), dense_model("m", path="b.onnx")]
    flags = ["--dim", "n=3", "--dim", "m=5", "--trials", 0, "--time", "1s", *ONE]
    keys = {item["key"] for item in tune_json(*models, *flags)["workloads"]}
    assert keys == {*keys_of("a.onnx", "--dim", "n=3"), *keys_of("b.onnx", "--dim", "m=5")}
    assert 'has an input or a dimension "k"' in error_of(*models, *flags, "--dim", "k=1", status=2)


def test_a_bad_model_is_named_before_any_is_tuned():
    Path("broken.onnx").write_text("no model")
    assert "broken.onnx" in error_of(dense_model(), "broken.onnx")
    assert not Path("tune.db").exists()


def test_kinds_of_worker_run_at_the_same_time(service, level):
    service.serve()
    service.work()
    service.work("--target", level)
    host = next(item["target"] for item in service.workers() if item["target"] != level)
    targets = ["--target", host, "--target", level]
    endless = service.tune(dense_model(), ENDLESS, *targets)
    both = "SELECT DISTINCT target FROM keys JOIN trials ON key = keys.id WHERE timing = 'brief'"
    service.await_rows(both, 2)
    endless.kill()
    result = service.tune(dense_model(8), 6, *targets, "--target", host, "--time", "20s").ends()
    assert result["trials"] == 12
    assert [item["target"] for item in result["workloads"]] == [host, level]
    assert [item["target"] for item in result["models"]] == [host, level]


def test_a_key_alone_gives_the_record_that_its_model_wants():
    (key,) = keys_of(dense_model())
    Path("model.onnx").rename("away.onnx")
    result = tune_json("--workload", key, "--trials", 8, "--no-early-stop", "--source", *ONE)
    (item,) = result["workloads"]
    assert (result["trials"], item["key"]) == (8, key)
    assert 0 < item["bound_ms"] < item["untuned_ms"]
    assert "define" in item["source"] and "for " in item["loops"]
    assert [entry["schedule"] for entry in tune_json("db", "list")["workloads"]] == [
        item["schedule"]
    ]
    assert sources("away.onnx", *ONE) == {"tuned"}


def test_short_forms_print_their_keys_winners_and_bounds():
    forms = ["--workload", "dense 8x32x16", "--workload", "conv 1x8x6x6 8x8x3x3"]
    text = tune(*forms, *forms, "--trials", 4, *ONE).stdout
    assert "workload  matmul(f32[8,32], const f32[32,16])" in text
    assert text.count("schedule  ") == text.count("bound     ") == 2
    assert "define" not in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "MODEL is required"),
        (["compil", "model.onnx"], '"compil" is neither a command nor a model'),
        (["model.onnx", "--missing"], "cannot be used together"),
        (["model.onnx", "--watch"], "go with --missing"),
        (["model.onnx", "--source"], "goes with --workload"),
        (["model.onnx", "model.onnx", "--inputs", "."], "--inputs goes with one model"),
        (["--workload", "dense 8x8x8", "--dim", "n=1"], "--dim goes with a model"),
        (["--workload", "dense 8x8"], "dense"),
    ],
)
def test_what_does_not_go_together_is_a_usage_error(arguments, words):
    dense_model()
    assert words in error_of(*arguments, status=2)
    assert not Path("tune.db").exists()
