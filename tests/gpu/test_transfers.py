"""What crosses the bus for one row's prediction, and how a forest comes back."""

import pickle

import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import gpuensemble
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table, classes_of

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(600)
FAMILIES = ["RandomForest", "GradientBoosting", "AdaBoost", "Bagging"]
FORMS = {
    "array": X,
    "frame": pd.DataFrame(X).astype({1: "category"}),
    "sparse": sparse.csr_array(X),
}


def uploads_of(call):
    with gpuensemble.profile() as report:
        call()
    return report.to_dict()["transfers"]["to_device"]["count"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", FAMILIES)
def test_one_row_is_one_upload(family, task, form):
    options = {"categorical_features": [4, 5], "random_state": 0, "device": "cpu"}
    model, row = getattr(gpuensemble, family + task)(n_estimators=3, **options), FORMS[form][7:8]
    model.fit(FORMS[form], classes_of(SIGNAL, 3) if is_classifier(model) else SIGNAL)
    expected = model.predict(row)
    stored = pickle.dumps(model.set_params(device="cuda"))
    assert_same_bits(model.predict(row), expected)
    assert uploads_of(lambda: assert_same_bits(model.predict(row), expected)) == 1
    assert pickle.dumps(model) == stored


def test_changed_votes_are_uploaded_again():
    model = gpuensemble.AdaBoostClassifier(n_estimators=3, device="cpu").fit(X, SIGNAL > 1)
    before = model.set_params(device="cuda").decision_function(X)
    model.estimator_weights_[0] *= 3
    after = model.decision_function(X)
    assert (after != before).any()
    assert_same_bits(after, model.set_params(device="cpu").decision_function(X))


def test_a_forest_comes_back_through_pinned_memory(cupy, monkeypatch):
    monkeypatch.setattr("gpuensemble.backends.cuda.download._PIECE_BYTES", 1000)
    get, sizes = cupy.ndarray.get, {True: [], False: []}

    def watched(array, *arguments, **options):
        result = get(array, *arguments, **options)
        sizes[cupy.cuda.pinned_memory.is_memory_pinned(result.ctypes.data)].append(result.nbytes)
        return result

    forest = gpuensemble.RandomForestRegressor(4, random_state=0)
    expected = clone(forest).set_params(device="cpu").fit(X, SIGNAL)
    monkeypatch.setattr(cupy.ndarray, "get", watched)
    assert_same_model(forest.fit(X, SIGNAL), expected)
    large = [own.nbytes for own in expected._model.forest.arrays().values() if own.nbytes > 1000]
    assert sum(sizes[True]) == sum(large) > 0
