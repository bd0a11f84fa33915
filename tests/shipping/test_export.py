"""Each format is run by its real consumer, on rows with gaps and new categories."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsRegressor

import gpuensemble
from gpuensemble import export_text, to_matrix, to_onnx, to_shap, to_treelite
from support.equality import raw_output
from support.exports import check_onnx, check_treelite
from support.families import FAMILIES, TASKS, fit, fitted, mixed_frame, problem, refusal
from support.members import ours
from support.problems import TARGETS, awkward_table

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
shap, treelite = pytest.importorskip("shap"), pytest.importorskip("treelite")

ROWS = mixed_frame(300, seed=3)[0]
ROWS.loc[::7, "size"] = np.nan
ROWS["shop"] = ROWS["shop"].cat.rename_categories({80: 55})


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_onnx(family, task):
    check_onnx(fitted(family, task), ROWS)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_treelite(family, task):
    if cause := refusal(family, task):
        with pytest.raises(ValueError, match=rf"Treelite.*({cause})"):
            to_treelite(fitted(family, task))
    else:
        check_treelite(fitted(family, task), ROWS)


@pytest.mark.parametrize(
    ("family", "task"), [(f, task) for f in FAMILIES for task in TASKS if not refusal(f, task)]
)
def test_shap_values_add_up_to_the_prediction(family, task):
    model, X = fitted(family, task, numeric=True), ROWS.drop(columns=["shop", "town"])
    explainer = shap.TreeExplainer(to_shap(model))
    totals = explainer.shap_values(to_matrix(model, X)).sum(axis=1) + explainer.expected_value
    has_decisions = hasattr(model, "decision_function")
    assert_allclose(
        totals, model.decision_function(X) if has_decisions else raw_output(model, X), atol=1e-9
    )


def test_shap_credits_only_the_feature_that_matters():
    X = np.random.default_rng(0).integers(0, 2, (200, 3))
    model = ours("GradientBoosting", "Regressor").fit(X, X[:, 1])
    for background in (None, X[:50].astype(float)):
        values = shap.TreeExplainer(to_shap(model), background).shap_values(X)
        assert_array_equal(np.sign(values.round(12)), (2 * X - 1) * [0, 1, 0])


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("forest", "three classes", {"voting": "hard"}),
        ("boosting", "two classes", {"loss": "exponential"}),
        ("boosting", "value", {"loss": "huber", "init": "zero"}),
        ("tree", "three classes", {"min_samples_split": 1000}),
        ("boosting", "value", {"learning_rate": 0.0}),
    ],
)
def test_options_that_change_the_prediction(family, task, options):
    model = fit(family, task, **options)
    check_onnx(model, ROWS)
    check_treelite(model, ROWS)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("vote", {"voting": "majority", "reject_label": "unsure"}),
        ("bagged boosting", {"voting": "hard"}),
        ("stack of forests", {"stack_method": "predict"}),
        ("layers", {"stack_method": "decision_function", "a": "drop"}),
    ],
)
def test_options_that_only_onnx_can_express(family, options):
    check_onnx(fit(family, "three classes", **options), ROWS)


def test_counts_and_several_outputs():
    X, signal = awkward_table(200)
    counts = ours("GradientBoosting", "Regressor", loss="poisson").fit(X, TARGETS["count"](signal))
    for model in (counts, ours("ExtraTrees", "Regressor").fit(X, TARGETS["two values"](signal))):
        check_onnx(model, X)
        check_treelite(model, X)
    model = ours("RandomForest", "Classifier").fit(X, TARGETS["two labels"](signal))
    outputs = onnxruntime.InferenceSession(to_onnx(model).SerializeToString()).run(None, {"X": X})
    assert_array_equal(np.c_[outputs[0], outputs[2]], model.predict(X))
    padded = treelite.gtil.predict(to_treelite(model), X)
    assert_allclose(padded.reshape(200, 6)[:, :5], raw_output(model, X))


def test_thresholds_keep_float64_and_rare_categories_stay_pooled():
    days = np.arange(20240301, 20240313).repeat(50)
    X = pd.DataFrame({"day": days, "name": [f"n{n % 400}" for n in range(600)]})
    model = ours("DecisionTree", "Regressor").fit(X, days % 2 + np.arange(600) % 5)
    check_onnx(model, X)
    check_treelite(model, X)


def test_category_splits_in_a_row_keep_their_classes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 8, (60, 2)), dtype="category")
    model = ours("ExtraTrees", "Classifier", n_estimators=30).fit(X, rng.integers(0, 3, 60))
    check_onnx(model, X)


def test_the_export_says_how_to_code_categories():
    model = fitted("forest", "value")
    notes = {own.key: json.loads(own.value) for own in to_onnx(model).metadata_props}
    matrix = to_matrix(model, ROWS)
    assert notes["feature_names"] == list(ROWS)
    assert_array_equal(matrix[:, 4], ROWS["town"].map(dict(notes["categories"]["4"])))
    assert_array_equal(matrix[:, 3], ROWS["shop"].astype(float).replace(55, np.nan))


def test_what_cannot_be_exported_is_named():
    with pytest.raises(ValueError, match=r"numeric splits only.*column '(town|shop)'"):
        to_shap(fitted("forest", "value"))
    with pytest.raises(ValueError, match="cannot express None"):
        to_onnx(fit("vote", "two classes", voting="majority"))
    vote = gpuensemble.VotingRegressor([("near", KNeighborsRegressor(1))]).fit(np.eye(2), [0, 1])
    for export in (to_onnx, to_treelite, to_shap):
        with pytest.raises(ValueError, match=r"KNeighborsRegressor \(the member 'near'"):
            export(vote)


def test_a_later_layers_tree_names_the_outputs_that_it_reads():
    first = [("flat", ours("DecisionTree", "Regressor", min_samples_leaf=50))]
    first += [("deep", ours("DecisionTree", "Regressor"))]
    stack = gpuensemble.StackingRegressor([first, [("top", ours("DecisionTree", "Regressor"))]])
    stack.fit(np.tile([[0], [1]], (20, 1)), [0, 1] * 20)
    assert export_text(stack, tree=1).startswith("|--- feature_0 <= 0.5")
    assert export_text(stack, tree=2).startswith("|--- stackingregressor_deep <= 0.5")


def test_a_tree_as_text():
    X = pd.DataFrame({"wood\n": ["ash", "elm", "elm", "elm"], "age": [1, 1, 1, 4]})
    model = ours("DecisionTree", "Classifier").fit(X, ["no", "yes", "yes", "maybe"], [4, 1, 1, 1])
    assert export_text(model).splitlines() == [
        "|--- wood\\n in {ash}, or missing",
        "|   |--- class: no (100%)",
        "|--- wood\\n not in {ash}",
        "|   |--- age <= 2.5, or missing",
        "|   |   |--- class: yes (100%)",
        "|   |--- age > 2.5",
        "|   |   |--- class: maybe (100%)",
    ]
    assert export_text(model, max_depth=0) == "|--- class: no (57%), with more splits\n"


@pytest.mark.parametrize("family", ["forest", "bagging", "adaboost"])
def test_a_members_text_has_the_ensembles_names_and_labels(family):
    model = fitted(family, "three classes")
    text, columns = export_text(model, tree=1), problem("value")[0].columns
    own = getattr(model, "estimators_features_", [None, range(6)])[1]
    assert text.startswith(f"|--- {columns[own[model[1].tree_.feature[0]]]} ")
    assert "class: oak" in text or "class: ash" in text
    with pytest.raises(ValueError, match="from 0 to 3"):
        export_text(model, tree=4)
