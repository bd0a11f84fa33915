import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score

from gpuensemble import StackingClassifier, VotingClassifier
from gpuensemble.data import views
from gpuensemble.inspection import bias_variance, diversity, oob_curve, permutation_importance
from support.members import (
    coarse_problem,
    counting,
    foreign_members,
    lanes_in_one_batch,
    ours,
    own_members,
)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


def test_the_bias_and_variance_of_a_mean_are_known():
    X, y = coarse_problem("Regressor", 100)
    found = bias_variance(DummyRegressor(), X, y, X, y + 3, n_rounds=1000, random_state=0)
    assert found.variance == pytest.approx(y.var() / 100, rel=0.15)
    assert found.bias == pytest.approx(y.var() + 9, rel=0.01)
    assert found.loss == found.bias + found.variance


@pytest.mark.parametrize("loss", ["0-1", "squared"])
def test_bias_and_variance_do_not_depend_on_batching(loss):
    data, model = coarse_problem("Classifier"), ours("GradientBoosting", "Classifier")
    options = {"loss": loss, "n_rounds": 5, "random_state": 0}
    expected = bias_variance(model, *data, *data, **options)
    with lanes_in_one_batch():
        assert bias_variance(model, *data, *data, **options) == expected


@pytest.mark.parametrize("on", ["predictions", "errors"])
@pytest.mark.parametrize(
    "model",
    [
        ours("RandomForest", "Classifier", max_depth=2),
        ours("Bagging", "Classifier", estimator=LogisticRegression()),
        VotingClassifier(foreign_members("Classifier")),
    ],
)
def test_diversity_follows_its_definitions(model, on):
    X, labels = coarse_problem("Classifier", n_classes=2)
    y = (labels == "elm").astype(int)
    found = diversity(model.fit(X, y), X, y, on=on)
    first, second = (own.predict(X) for own in model.estimators_[1:3])
    assert found.errors[1] == np.mean(first != y)
    if on == "errors":
        first, second = first == y, second == y
    d, c, b, a = np.bincount(2 * first + second, minlength=4)
    assert found.disagreement[1, 2] == pytest.approx(np.mean(first != second))
    assert found.correlation[1, 2] == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert found.q_statistic[2, 1] == pytest.approx((a * d - b * c) / (a * d + b * c))
    assert found.kappa[1, 2] == pytest.approx(cohen_kappa_score(first, second))


def test_kappa_with_more_classes():
    X, y = coarse_problem("Classifier")
    model = ours("AdaBoost", "Classifier").fit(X, y)
    expected = [cohen_kappa_score(model[0].predict(X), own.predict(X)) for own in model]
    assert_allclose(diversity(model, X).kappa[0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("RandomForest", "Classifier", {}),
        ("Bagging", "Regressor", {"bootstrap": False, "max_samples": 0.5}),
        ("Bagging", "Regressor", {"estimator": Ridge()}),
    ],
)
def test_the_out_of_bag_curve_is_that_of_shorter_fits(family, task, options):
    (X, y), model = coarse_problem(task), ours(family, task, oob_score=True, **options)
    shorter = [clone(model).set_params(n_estimators=n).fit(X, y) for n in range(1, 5)]
    expected = [
        np.nanmean((own.oob_prediction_ - y) ** 2) if task == "Regressor" else 1 - own.oob_score_
        for own in shorter
    ]
    assert_allclose(oob_curve(shorter[-1], X, y), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"scoring": "neg_log_loss", "max_samples": 0.5}, {"sample_weight": np.arange(240) % 3}],
)
@pytest.mark.parametrize(
    "model",
    [
        ours("GradientBoosting", "Classifier"),
        ours("Bagging", "Classifier", estimator=ours("AdaBoost", "Classifier"), max_features=3),
        StackingClassifier(own_members("Classifier")[:1] + foreign_members("Classifier")[:1]),
        LogisticRegression(),
    ],
)
def test_permutation_importances_are_scikit_learns(model, options):
    X, y = coarse_problem("Classifier")
    X = pd.DataFrame(X, columns=[*"abcde"])
    mine, theirs = (
        function(model.fit(X, y), X, y, n_repeats=2, random_state=0, **options)
        for function in (permutation_importance, inspection.permutation_importance)
    )
    assert_allclose(mine.importances, theirs.importances, atol=1e-9)


def test_out_of_bag_importances_see_through_overfitting_and_bin_once():
    X, y = coarse_problem("Regressor", 1000)
    forest = ours("RandomForest", "Regressor", n_estimators=40).fit(X, y)
    with counting(views, "bin_with") as binning:
        honest = permutation_importance(forest, X, y, oob=True, random_state=0).importances_mean
    flattered = permutation_importance(forest, X, y, random_state=0).importances_mean
    assert binning.call_count == 1
    assert_array_equal(honest > 0.03, [True, True, True, False, True])
    assert abs(honest[3]) < 0.02 < flattered[3]


def test_mistakes_are_named():
    X, y = coarse_problem("Regressor")
    with pytest.raises(ValueError, match="it has 9 and the fit had 240"):
        oob_curve(ours("RandomForest", "Regressor").fit(X, y), X[:9], y[:9])
    with pytest.raises(ValueError, match="bootstrap=True"):
        permutation_importance(ours("ExtraTrees", "Regressor").fit(X, y), X, y, oob=True)
    with pytest.raises(TypeError, match="GradientBoostingRegressor"):
        diversity(ours("GradientBoosting", "Regressor").fit(X, y), X)
    with pytest.raises(ValueError, match="needs a classifier"):
        bias_variance(Ridge(), X, y, X, y, loss="0-1")
