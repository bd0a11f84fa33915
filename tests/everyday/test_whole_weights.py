"""In boosting, a row of weight k is k copies of the row, to the last bit."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    model_selection,
)
from support.equality import assert_same_bits, assert_same_model, raw_output

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(600, 4)).round(1), RNG.integers(0, 8, 600)]
X_NEW = np.c_[RNG.normal(size=(500, 4)), RNG.integers(0, 8, 500)]
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(scale=0.3, size=600)
THREE_CLASSES = np.digitize(Y, [-1, 1])


def deep(kind, n_estimators=30, **params):
    return kind(n_estimators=n_estimators, max_depth=8, random_state=0, **params)


def adaboost(kind, tree):
    return kind(tree, n_estimators=15, sampling="reweight", random_state=0)


#: At a high rate, late rounds have nodes whose rows differ by about their rounding.
CASES = {
    "three classes": (deep(GradientBoostingClassifier, 100), THREE_CLASSES),
    "late rounds": (deep(GradientBoostingClassifier, 60, learning_rate=0.8), Y > 0),
    "categories": (deep(GradientBoostingClassifier, categorical_features=[4]), Y > 0),
    "exponential": (deep(GradientBoostingClassifier, loss="exponential"), Y > 0),
    "poisson": (deep(GradientBoostingRegressor, loss="poisson"), Y.clip(0).round()),
    "limits": (
        deep(GradientBoostingRegressor, min_weight_fraction_leaf=0.01, l2_regularization=1),
        Y,
    ),
    **{
        loss: (deep(GradientBoostingRegressor, loss=loss), Y)
        for loss in ("squared_error", "absolute_error", "huber", "quantile")
    },
    "SAMME": (
        adaboost(AdaBoostClassifier, DecisionTreeClassifier(max_depth=4, categorical_features=[4])),
        THREE_CLASSES,
    ),
    "SAMME with random cuts": (
        adaboost(AdaBoostClassifier, DecisionTreeClassifier(max_depth=4, splitter="random")),
        Y > 0,
    ),
    "R2": (adaboost(AdaBoostRegressor, DecisionTreeRegressor(max_depth=8)), Y),
    "deep R2": (adaboost(AdaBoostRegressor, DecisionTreeRegressor(max_depth=11)), Y),
}


def counts_of(seed, most=4):
    return np.random.default_rng(seed).integers(1, most + 1, len(X))


@pytest.mark.parametrize("name", CASES)
def test_whole_weights_equal_repeated_rows(name):
    model, y = CASES[name]
    for seed, most in enumerate([4, 4, 4, 4] if name == "three classes" else [4, 12]):
        counts = counts_of(seed, most) - (most > 4)  # some are zero
        weighted = clone(model).fit(X, y, counts)
        repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert_same_bits(raw_output(weighted, X_NEW), raw_output(repeated, X_NEW))
        for scores in ("train_score_", "estimator_errors_"):
            assert_same_bits(getattr(weighted, scores, 0), getattr(repeated, scores, 0))


def test_held_out_rows_count_as_their_copies():
    model, counts = deep(GradientBoostingRegressor, n_iter_no_change=3), counts_of(0)[:200]
    X_val, y_val = X[:200], Y[:200]
    weighted = clone(model).fit(
        X[200:], Y[200:], X_val=X_val, y_val=y_val, sample_weight_val=counts
    )
    model.fit(X[200:], Y[200:], X_val=X_val.repeat(counts, axis=0), y_val=y_val.repeat(counts))
    assert_same_bits(weighted.validation_score_, model.validation_score_)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["three classes", "late rounds", "huber", "SAMME", "R2"])
def test_cuda_gives_the_same_bits(name):
    model, y = CASES[name]
    model = clone(model).set_params(n_estimators=40 if name == "late rounds" else 3)
    models = (clone(model).set_params(device=own) for own in ("cuda", "cpu"))
    assert_same_model(*(own.fit(X[:150], y[:150], counts_of(0)[:150]) for own in models))


@pytest.mark.gpu
def test_a_batch_may_mix_whole_and_fractional_weights():
    weights = [{0: 1, 1: 3}, {0: 1, 1: 2.5}, None]
    model, rows = deep(GradientBoostingClassifier, 3), np.arange(200)
    scores = [
        model_selection.GridSearchCV(
            clone(model).set_params(device=device), {"class_weight": weights},
            scoring="neg_log_loss", cv=[(rows, rows + 200)], refit=False,
        ).fit(X, Y > 0).cv_results_["mean_test_score"]
        for device in ("cuda", "cpu")
    ]  # fmt: skip
    assert_same_bits(*scores)
