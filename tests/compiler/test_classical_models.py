"""The operators of ai.onnx.ml, as scikit-learn's pipelines use them."""

import numpy as np
import pytest
from driver import error_of, node, random, run, save_data, save_model
from peer import agree

F = np.float32
OPEN = {"x": ["batch", 4]}


def ml(*arguments, **attributes):
    return node(*arguments, domain="ai.onnx.ml", **attributes)


def floats(count, seed=0):
    return random(count, seed=seed).tolist()


def test_features_are_prepared():
    x = random(5, 4)
    x[0], x[1, 2] = 0, np.nan
    nodes = [
        ml("Imputer", "x", "full", imputed_value_floats=floats(4), replaced_value_float=np.nan),
        ml("Scaler", "full", "scaled", offset=floats(4), scale=floats(4, 1)),
        *(ml("Normalizer", "full", norm, norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("Binarizer", "full", "bits", threshold=0.3),
        ml("ArrayFeatureExtractor", "full columns", "picked"),
        ml("FeatureVectorizer", "picked full", "joined", inputdimensions=[3, 3]),
    ]
    options = {"outputs": [item.output[0] for item in nodes], "more": [{"x": random(1, 4)}]}
    agree(nodes, {"x": x}, {"columns": [3, 1]}, shapes=OPEN, **options)


def test_categories_are_encoded():
    nodes = [
        ml("OneHotEncoder", "n", "a", cats_int64s=[7, -2, 3]),
        ml(
            "LabelEncoder",
            "n",
            "b",
            keys_int64s=[3, 7],
            values_floats=[0.5, 2.0],
            default_float=9.0,
        ),
        ml("LabelEncoder", "x", "c", keys_floats=[np.nan, 1.5], values_int64s=[4, 5]),
        ml("Imputer", "n", "d", imputed_value_int64s=[1], replaced_value_int64=-2),
    ]
    agree(nodes, {"n": np.array([[3, 5], [-2, 7]]), "x": F([1.5, np.nan, 0])}, outputs="a b c d")


def test_an_unknown_category_may_fail_the_run():
    nodes = [ml("OneHotEncoder", "n", cats_int64s=[1, 2], zeros=0)]
    model = save_model(nodes, {"n": np.array([0])})
    assert run(model, [np.array([2])])[0].tolist() == [[0, 1]]
    assert "unknown category" in error_of("run", model, "--inputs", save_data([np.array([3])]))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_linear_models(transform):
    fitted = {"coefficients": floats(12), "intercepts": floats(3), "post_transform": transform}
    nodes = [
        ml("LinearClassifier", "x", "label scores", classlabels_ints=[5, 9, 2], **fitted),
        ml("LinearRegressor", "x", targets=3, **fitted),
    ]
    agree(nodes, {"x": random(9, 4)}, shapes=OPEN, outputs="label scores y")


def test_string_labels_are_refused_with_the_way_out():
    only = ml(
        "LinearClassifier", "x", "y z", classlabels_strings=["a", "b"], coefficients=floats(8)
    )
    assert "integer labels" in error_of("tasks", save_model([only], OPEN))


def forest(stem, columns, least):
    """Trees of several depths, which compare in every way with thresholds that inputs can equal."""
    draw = np.random.default_rng(0)
    modes = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
    nodes, leaves = [], []
    for tree, branches in enumerate([1, 4, 0, 7]):
        for at in range(2 * branches + 1):
            if at < branches:
                test = modes[len(nodes) % 6], int(draw.integers(4)), float(draw.integers(-1, 2))
                nodes.append((tree, at, *test, 2 * at + 1, 2 * at + 2, at % 2))
            else:
                nodes.append((tree, at, "LEAF", 0, 0.0, 0, 0, 0))
                leaves += [(tree, at, c, draw.uniform(least, 0.25)) for c in range(columns)]
    names = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    names += [f"{stem}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)], strict=True))


def test_ensembles_of_trees():
    def classifier(outputs, labels, columns, least, **attributes):
        attributes |= forest("class", columns, least)
        return ml("TreeEnsembleClassifier", "x", outputs, classlabels_int64s=labels, **attributes)

    averaged = {"aggregate_function": "AVERAGE", "base_values": floats(2)}
    nodes = [
        classifier(
            "a b", [4, 6, 8], 3, -0.25, post_transform="SOFTMAX", base_values=[0.1, 0.0, 0.2]
        ),
        classifier("c d", [0, 1], 1, 0),
        classifier("e f", [0, 1], 1, -0.25, post_transform="LOGISTIC", base_values=[0.1]),
        ml("TreeEnsembleRegressor", "x", n_targets=2, **averaged, **forest("target", 2, -1)),
    ]
    x = np.round(random(60, 4))
    x[random(60, 4, seed=1) > 1] = np.nan
    agree(nodes, {"x": x}, shapes=OPEN, more=[{"x": x[:1]}], outputs="a b c d e f y")


def test_a_tree_with_a_cycle_is_refused():
    attributes = forest("target", 1, 0)
    yes = list(attributes["nodes_truenodeids"])
    yes[4] = 0
    attributes["nodes_truenodeids"] = yes
    nodes = [ml("TreeEnsembleRegressor", "x", n_targets=1, **attributes)]
    assert "leads back" in error_of("tasks", save_model(nodes, OPEN))
