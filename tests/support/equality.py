"""Comparisons of bits, which tell 0.0 from -0.0 and take NaN as equal to itself."""

import numpy as np
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

_RESULTS = (
    *("oob_score_", "oob_decision_function_", "oob_prediction_", "oob_improvement_"),
    *("train_score_", "validation_score_", "estimator_errors_", "estimator_weights_"),
)


def assert_same_bits(actual, expected, name=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    assert_array_equal(actual, expected, err_msg=name)
    if actual.dtype.kind == "f":
        zero = actual == 0
        assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]), err_msg=name)


def assert_same_forest(actual, expected):
    for name, array in expected.arrays().items():
        assert_same_bits(getattr(actual, name), array, name)


def assert_same_model(actual, expected):
    """The bins, every array of the trees, and the scores."""
    for name in ("edge_start", "edges", "kinds", "sources"):
        assert_same_bits(
            getattr(actual._model.bins, name), getattr(expected._model.bins, name), name
        )
    assert actual._model.bins.levels == expected._model.bins.levels
    assert_equal(actual._model.bins.lookups, expected._model.bins.lookups)
    assert_equal(actual._model.training_codes, expected._model.training_codes)
    assert_same_forest(actual._model.forest, expected._model.forest)
    assert_same_bits(actual._model.baseline, expected._model.baseline, "baseline")
    for name in _RESULTS:
        assert_same_bits(getattr(actual, name, 0), getattr(expected, name, 0), name)


def raw_output(estimator, X):
    """Probabilities or predicted values, as one array."""
    output = getattr(estimator, "predict_proba", estimator.predict)(X)
    return np.hstack(output) if isinstance(output, list) else output


def every_output(estimator, X):
    """`raw_output` with any intervals, or the scores or leaves of a model that has no y."""
    if hasattr(estimator, "predict_interval"):
        return np.c_[estimator.predict(X), estimator.predict_interval(X)]
    if hasattr(estimator, "score_samples"):
        return estimator.score_samples(X)
    return raw_output(estimator, X) if hasattr(estimator, "predict") else estimator.apply(X)


def assert_weight_zero_is_absence(estimator, X, y, weights):
    weights = np.ones(len(X)) if weights is None else weights
    weights[::3] = 0
    X[weights == 0] = X[weights == 0] * 7 + 100
    kept = weights > 0
    without = clone(estimator).fit(X[kept], y[kept], weights[kept])
    assert_same_forest(estimator.fit(X, y, weights)._model.forest, without._model.forest)
