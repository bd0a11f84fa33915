"""A scorer that takes no weights, given rows that have them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer

import gpuensemble as ge
from gpuensemble.inspection import permutation_importance
from gpuensemble.model_selection import GridSearchCV

X = np.random.default_rng(0).normal(size=(200, 3))
Y, UNEVEN = X[:, 0] + X[:, 1], 1.0 + np.arange(200) % 3


def bias(y, predicted):
    return -abs(np.mean(predicted - y))


def weighted_bias(y, predicted, **options):
    return -abs(np.average(predicted - y, weights=options.get("sample_weight")))


def stopped(scoring, weights):
    model = ge.GradientBoostingRegressor(n_estimators=3, n_iter_no_change=5, random_state=0)
    return model.set_params(scoring=scoring).fit(X, Y, weights).validation_score_


def permuted(scoring, weights, oob=False):
    forest = ge.RandomForestRegressor(5, random_state=0).fit(X, Y)
    options = {"scoring": scoring, "sample_weight": weights, "n_repeats": 1, "random_state": 0}
    return permutation_importance(forest, X, Y, oob=oob, **options).importances


@pytest.mark.parametrize("run", [stopped, permuted, lambda *own: permuted(*own, oob=True)])
@pytest.mark.parametrize(
    "scoring", ["neg_max_error", make_scorer(bias), lambda model, X, y: bias(y, model.predict(X))]
)
def test_equal_weights_are_left_out_and_others_refused(run, scoring):
    assert_allclose(run(scoring, np.full(200, 2.0)), run(scoring, None), rtol=1e-12)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        run(scoring, UNEVEN)


def test_a_metric_with_open_keywords_gets_the_weights():
    scorer = make_scorer(weighted_bias)
    assert (permuted(scorer, UNEVEN) != permuted(scorer, None)).all()


@pytest.mark.parametrize("scoring", [["neg_max_error"], ["neg_max_error", "r2"]])
def test_a_search_warns_and_scores_as_scikit_learn_does(scoring):
    tree = ge.DecisionTreeRegressor()
    search = GridSearchCV(tree, {"max_depth": [2]}, scoring=scoring, refit=False, cv=2)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search.fit(X, Y, sample_weight=UNEVEN)
    assert search.cv_results_["mean_test_neg_max_error"] < 0
