"""Models with statistics in files, in other libraries' formats, and on CUDA."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gpuensemble
from gpuensemble import model_selection
from support import families, levels
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.members import ours

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

ROWS = levels.new_rows()
SUMS_OF_TREES = "tree", "forest", "extra-trees", "bagging", "boosting", "vote of forests"


def unfitted(family, task):
    return families.unfitted("Regressor" if task == "value" else "Classifier")[family]


@pytest.fixture
def exports():
    return pytest.importorskip("support.exports")


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", families.FAMILIES)
def test_files_and_exports_predict_the_same(family, task, tmp_path, exports):
    model = unfitted(family, task).fit(*levels.problem(task, 600))
    gpuensemble.save(model, tmp_path / "model")
    loaded = gpuensemble.load(tmp_path / "model")
    assert_same_bits(raw_output(loaded, ROWS), raw_output(model, ROWS))
    exports.check_onnx(loaded, ROWS)
    if family in SUMS_OF_TREES:
        exports.check_treelite(loaded, ROWS)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_exports_after_a_warm_start(family, exports):
    model = ours(family, "Regressor", warm_start=True).fit(*levels.problem("value"))
    model.set_params(n_estimators=9).fit(*levels.problem("value", seed=1, shift=2))
    exports.check_onnx(model, ROWS)
    exports.check_treelite(model, ROWS)


def test_an_export_takes_codes_that_it_does_not_know_as_new(exports):
    X, y = levels.problem("value")
    model = ours("GradientBoosting", "Regressor").fit(X[["shop"]], y)
    exported, rows = gpuensemble.to_onnx(model), pd.DataFrame({"shop": [None, *["shop -1"] * 4]})
    notes = {own.key: json.loads(own.value) for own in exported.metadata_props}
    new = gpuensemble.to_matrix(model, rows)[1, 0]
    assert notes["new_categories"] == {"0": new}
    session = exports.onnxruntime.InferenceSession(exported.SerializeToString())
    (predicted,) = session.run(None, {"X": np.array([[np.nan], [new], [-3], [0.5], [1e300]])})
    np.testing.assert_allclose(predicted, model.predict(rows))
    assert predicted[0] != predicted[1]


def test_shap_names_the_column_that_it_cannot_express():
    X, y = levels.problem("value")
    with pytest.raises(ValueError, match="categories of the column 'shop'"):
        gpuensemble.to_shap(ours("DecisionTree", "Regressor", max_depth=1).fit(X, y))


DAMAGE = {
    "short lookup": lambda bins: {"lookups": bins.lookups | {0: bins.lookups[0][:-1]}},
    "no lookup": lambda bins: {"lookups": {n: own for n, own in bins.lookups.items() if n}},
    "code past the bins": lambda bins: {"lookups": bins.lookups | {5: bins.lookups[5] | 64}},
    "lookup for numbers": lambda bins: {"lookups": bins.lookups | {1: bins.lookups[0]}},
    "no such column": lambda bins: {"sources": bins.sources + 7},
    "column of numbers": lambda bins: {"sources": bins.sources * 0 + 1},
}


@pytest.mark.parametrize("damage", [*DAMAGE, "training codes"])
def test_a_file_with_wrong_lookups_is_refused(damage, tmp_path):
    forest = ours("RandomForest", "Regressor").fit(*levels.problem("value"))
    model = forest._model
    if damage in DAMAGE:
        forest._model = replace(model, bins=replace(model.bins, **DAMAGE[damage](model.bins)))
    else:
        forest._model = replace(model, training_codes={0: model.training_codes[0][1:]})
    with mock.patch("gpuensemble.io.model_files.check_estimator"):
        gpuensemble.save(forest, tmp_path / "model")
    with pytest.raises(ValueError, match=r"lookup|code|column|levels"):
        gpuensemble.load(tmp_path / "model")


@pytest.mark.gpu
@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", ["forest", "bagging", "adaboost", "boosting"])
def test_cuda_equals_the_cpu(family, task):
    X, y = levels.problem(task, 600)
    on_cpu, on_cuda = (
        unfitted(family, task).set_params(device=device).fit(X, y) for device in ("cpu", "cuda")
    )
    assert_same_model(on_cuda, on_cpu)
    assert_same_bits(raw_output(on_cuda, ROWS), raw_output(on_cpu, ROWS))


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_folds_and_warm_starts_on_cuda_equal_the_cpu(family):
    cupy = pytest.importorskip("cupy")
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 300, 900), rng.random(900)]
    y, later = levels.EFFECTS[X[:, 0].astype(int)] + X[:, 1], X * [1, 3] + [20, 0]

    def results(device, xp):
        model = ours(family, "Regressor", device=device, categorical_features=[0], warm_start=True)
        folds = model_selection.cross_val_predict(model, xp.asarray(X), xp.asarray(y), cv=3)
        model.fit(xp.asarray(X), y).set_params(n_estimators=6).fit(xp.asarray(later), y)
        return cupy.asnumpy(folds), cupy.asnumpy(model.predict(xp.asarray(X)))

    assert_same_bits(results("cuda", cupy), results("cpu", np))
