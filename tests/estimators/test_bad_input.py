"""Bad input gets an error that names its cause, and the fitted model stays as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuensemble import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])

X = pd.DataFrame({"a": np.arange(12.0), "b": list("xyz") * 4, "c": np.arange(12) % 5})
Y, ONES = np.arange(12) % 2, np.ones(12)


def with_value(values, value):
    changed = np.array(values, dtype=float if isinstance(value, float) else object)
    changed[7] = value
    return changed


BAD_FITS = [
    ({"X": X.assign(a=with_value(X.a, np.inf))}, "infinity, in column 'a'"),
    (
        {"X": X.assign(a=with_value(X.a, -np.inf)), "sample_weight": with_value(ONES, 0.0)},
        "infinity",
    ),
    ({"X": sparse.csr_array(with_value(ONES, np.inf)[:, None])}, "infinity, in column 0"),
    ({"X": X.assign(a=with_value(X.a, "n/a"))}, "column 'a' mixes .* 'n/a'"),
    ({"X": X.assign(a=X.a * 1j)}, "Complex"),
    ({"X": X.to_numpy(str)}, "array of text"),
    ({"X": X[:0], "y": Y[:0]}, "0 sample"),
    ({"X": X[[]]}, "0 feature"),
    ({"X": ONES}, "Expected 2D array"),
    ({"X": "table.csv"}, "array or a data frame .* str"),
    ({"X": sparse.csr_array((12, 2**23))}, "8,388,608 features, and the limit"),
    ({"y": with_value(Y, np.nan)}, "y contains NaN"),
    ({"y": with_value(Y, None)}, "y contains NaN or a missing"),
    ({"y": pd.Series(with_value(Y, None), dtype="Int64")}, "y contains NaN"),
    ({"y": with_value(Y, np.inf)}, "y contains infinity"),
    ({"y": np.ma.masked_equal(Y, 1)}, "y contains NaN"),
    ({"y": ["0"] * 11 + [np.nan]}, "NaN or a missing"),
    ({"y": Y[1:]}, "X has 12 and y has 11"),
    ({"y": None}, "requires y"),
    ({"sample_weight": with_value(ONES, -0.5)}, "must not be negative"),
    ({"sample_weight": with_value(ONES, np.nan)}, "sample_weight contains NaN"),
    ({"sample_weight": 0 * ONES}, "non-zero"),
    ({"sample_weight": ONES[1:]}, r"shape \(11,\)"),
]
BAD_PARAMETERS = [
    ({"criterion": "absolute_error"}, "'absolute_error' is not supported"),
    ({"max_bins": 256}, "max_bins"),
    ({"device": "tpu"}, "device"),
    ({"n_jobs": 0}, "n_jobs=0"),
    ({"voting": "loud"}, "voting"),
    ({"bootstrap": False, "oob_score": True}, "oob_score.* needs bootstrap"),
    ({"bootstrap": False, "max_samples": 5}, "max_samples needs bootstrap"),
    ({"max_samples": 2**31}, "the limit is 2,147,483,647"),
    ({"categorical_features": ["d"]}, "lists 'd'"),
    ({"categorical_features": [3]}, "lists 3"),
    ({"categorical_features": [True]}, "mask of 1"),
    ({"monotonic_cst": [1, 0]}, "X has 3 features"),
    ({"monotonic_cst": [2, 0, 0]}, "only -1, 0 and 1"),
    ({"monotonic_cst": [0, 1, 0]}, "column 'b', whose categories have no order"),
    ({"class_weight": {0: -1, 1: 1}}, "class_weight must be finite and not negative"),
    ({"class_weight": [{0: 1}, {0: 1}]}, "one dict for each"),
    ({"warm_start": True, "n_estimators": 2}, "must be larger or equal"),
]
BAD_PREDICTIONS = [
    (X.assign(a=with_value(X.a, np.inf)), "infinity, in column 'a'"),
    (X[["c", "b", "a"]], "same order"),
    (X[["a", "b"]], "missing:\n- c"),
    (X.assign(d=1), "unseen at fit time:\n- d"),
    (X.assign(c=X.c.astype(str)), "column 'c' held numbers in fit, but now holds categories"),
    (X.assign(c=pd.Timestamp(0)), "column 'c' held numbers in fit, but now holds dates"),
    (X.assign(b=X.c), "column 'b' had categories such as 'x'"),
    (X[:0], "0 sample"),
]


def assert_refused(model, message, *data, **named):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*data, **named)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, RandomForestClassifier])
@pytest.mark.parametrize(("flaw", "message"), BAD_FITS, ids=[message for _, message in BAD_FITS])
def test_bad_data(device, kind, flaw, message):
    model = kind(device=device, max_depth=1).fit(np.eye(4), [5, 6, 7, 8])
    assert_refused(model, message, **{"X": X, "y": Y, **flaw})


@pytest.mark.parametrize(
    ("options", "message"), BAD_PARAMETERS, ids=[str(o) for o, _ in BAD_PARAMETERS]
)
def test_bad_parameters(device, options, message):
    assert_refused(
        RandomForestClassifier(3, device=device).fit(X, Y).set_params(**options), message, X, Y
    )


def test_targets_that_the_task_cannot_take(device):
    classifier = DecisionTreeClassifier(device=device)
    regressor = DecisionTreeRegressor(device=device)
    assert_refused(classifier, "continuous", X, Y + 0.5)
    assert_refused(classifier, "one type", X, with_value(Y, "one"))
    assert_refused(classifier.set_params(monotonic_cst=[1, 0, 0]), "multiclass", X, X.c)
    assert_refused(regressor, "y must hold numbers", X, X.b)
    assert_refused(regressor.set_params(criterion="poisson"), "negative", X, Y - 1)
    assert_refused(regressor, "positive", X, 0 * Y)


def test_warm_start_with_other_classes_columns_or_rows(device):
    forest = RandomForestClassifier(3, warm_start=True, device=device).fit(X, Y)
    assert_refused(forest.set_params(n_estimators=5), "outputs and classes", X, Y + 1)
    assert_refused(forest, "feature names", X[["a", "b"]], Y)
    assert_refused(forest.set_params(oob_score=True), "same rows", X[:8], Y[:8])


@pytest.mark.parametrize(("table", "message"), BAD_PREDICTIONS, ids=[m for _, m in BAD_PREDICTIONS])
def test_bad_tables_in_predict(device, table, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(3, device=device).fit(X, Y).predict(table)


def test_weights_whose_product_overflows(device):
    tree = DecisionTreeClassifier(class_weight={0: 10, 1: 1}, device=device)
    assert_refused(tree, "too large", X, Y, 1e308 * ONES)


def test_scoring_against_labels_of_another_type(device):
    with pytest.raises(ValueError, match="labels such as '0'"):
        DecisionTreeClassifier(device=device).fit(X, Y).score(X, Y.astype(str))


@pytest.mark.filterwarnings("error::UserWarning")
def test_targets_too_far_apart_for_one_fixed_point_are_fitted_exactly(device):
    tree, y = DecisionTreeRegressor(device=device), np.arange(12.0)
    for spread_out in (with_value(y, 1e12), with_value(y, 1e18), np.c_[y, y * 1e18]):
        assert np.array_equal(tree.fit(X, spread_out).predict(X), spread_out)
