"""Where each fold holds every value, results are those of scikit-learn around our estimators."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import model_selection as plain
from sklearn.linear_model import LogisticRegression

import gpuensemble
from gpuensemble import model_selection as fused
from gpuensemble.data import views
from gpuensemble.training.boosting import train as boosting
from support.equality import assert_same_bits, assert_same_model
from support.members import coarse_problem, counting, lanes_in_one_batch, ours, own_members

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
LENGTHS = {"n_estimators": [2, 5]}
STOPPING = {"n_iter_no_change": 2, "learning_rate": 1.0, "validation_fraction": 0.3}
#: family, task, parameters, grid
SEARCHES = [
    ("DecisionTree", "Classifier", {"class_weight": "balanced"}, {"max_depth": [2, None]}),
    ("RandomForest", "Classifier", {"oob_score": True}, LENGTHS | {"min_samples_leaf": [1, 0.05]}),
    ("ExtraTrees", "Regressor", {"categorical_features": [4]}, LENGTHS | {"max_bins": [5, 255]}),
    ("AdaBoost", "Classifier", {}, LENGTHS | {"learning_rate": [0.5, 1]}),
    ("AdaBoost", "Regressor", {}, LENGTHS | {"loss": ["linear", "square"]}),
    ("GradientBoosting", "Classifier", {"subsample": 0.7}, LENGTHS | {"max_depth": [1, 4]}),
    ("GradientBoosting", "Classifier", STOPPING, {"n_estimators": [2, 40], "max_depth": [1, 4]}),
    ("GradientBoosting", "Regressor", STOPPING | {"scoring": "r2"}, {"n_estimators": [2, 40]}),
    (
        "GradientBoosting",
        "Regressor",
        {"categorical_features": [4]},
        {"loss": ["huber", "quantile"]},
    ),
    ("Bagging", "Classifier", {"max_features": 3}, LENGTHS | {"bootstrap": [True, False]}),
]
SPLITTERS = {
    "default": 3,
    "bootstrap": fused.Bootstrap(3, random_state=0),
    "shuffled": plain.ShuffleSplit(2, test_size=0.3, random_state=0),
}


@pytest.fixture(params=["a lane at a time", "one batch"])
def batching(request):
    with lanes_in_one_batch() if request.param == "one batch" else nullcontext():
        yield


def assert_same_results(mine, theirs):
    assert list(mine) == list(theirs)
    for name in theirs:
        if "time" not in name:
            assert_array_equal(mine[name], theirs[name], err_msg=name)


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize(("family", "task", "options", "grid"), SEARCHES)
def test_searches(family, task, options, grid, cv, batching):
    (X, y), model = coarse_problem(task), ours(family, task, **options)
    scoring = "neg_brier_score" if task == "Classifier" else None
    mine, theirs = (
        module.GridSearchCV(
            model, grid, scoring=scoring, cv=cv, return_train_score=True, error_score="raise"
        ).fit(X, y)
        for module in (fused, plain)
    )
    assert_same_results(mine.cv_results_, theirs.cv_results_)
    assert_same_model(mine.best_estimator_, theirs.best_estimator_)
    assert (mine.best_params_, mine.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert {*vars(mine)} >= {name for name in vars(theirs) if not name.startswith("_")}


@pytest.mark.parametrize("kind", ["Voting", "Stacking", "Bagging"])
def test_ensembles_of_ensembles(kind, batching):
    (X, y), members = coarse_problem("Regressor", 400), own_members("Regressor")
    if kind == "Bagging":
        model = ours(kind, "Regressor", estimator=members[1][1])
        grid = {"estimator__n_estimators": [2, 3], "n_estimators": [1, 2]}
    else:
        model = getattr(gpuensemble, kind + "Regressor")(members)
        grid = {"GradientBoosting__n_estimators": [2, 3], "AdaBoost": ["drop", members[2][1]]}
    mine, theirs = (own.GridSearchCV(model, grid, cv=2).fit(X, y) for own in (fused, plain))
    assert_array_equal(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_same_bits(mine.predict(X), theirs.predict(X))


def test_a_randomised_search_with_weights_groups_and_several_metrics(batching):
    (X, y), model = coarse_problem("Classifier"), ours("GradientBoosting", "Classifier")
    frame = pd.DataFrame(X, columns=[*"abcde"]).astype({"e": str})
    choices = {"learning_rate": stats.uniform(0.1, 0.5), "max_depth": [1, 2, 3]}
    options = {"scoring": ["accuracy", "neg_log_loss"], "refit": "accuracy", "random_state": 0}
    mine, theirs = (
        module.RandomizedSearchCV(model, choices, n_iter=4, cv=plain.GroupKFold(3), **options).fit(
            frame, y, groups=np.arange(240) // 5, sample_weight=np.arange(240) % 4
        )
        for module in (fused, plain)
    )
    assert_same_results(mine.cv_results_, theirs.cv_results_)
    assert_same_bits(mine.predict_proba(frame), theirs.predict_proba(frame))
    assert mine.score(frame, y) == theirs.score(frame, y)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("model", [ours("RandomForest", "Classifier"), LogisticRegression()])
def test_the_cross_validation_functions(model, convert):
    X, y = coarse_problem("Classifier")
    X, weighted = convert(X), {"params": {"sample_weight": 1 + np.arange(240) % 3}}

    def own_metric(model, rows, labels):
        return {"is_as_given": type(rows) is type(X), "right": model.score(rows, labels)}

    for options in ({"scoring": own_metric}, {"return_train_score": True, **weighted}):
        assert_same_results(*(own.cross_validate(model, X, y, **options) for own in (fused, plain)))
    assert_same_bits(*(own.cross_val_score(model, X, y, **weighted) for own in (fused, plain)))
    for method in ("predict", "predict_proba"):
        assert_same_bits(
            *(own.cross_val_predict(model, X, y, method=method) for own in (fused, plain))
        )


def test_returned_models_and_indices(batching):
    (X, y), model = coarse_problem("Regressor"), ours("RandomForest", "Regressor", oob_score=True)
    options = {"return_estimator": True, "return_indices": True}
    mine, theirs = (own.cross_validate(model, X, y, **options) for own in (fused, plain))
    assert_array_equal(mine["indices"]["train"], theirs["indices"]["train"])
    for pair in zip(mine["estimator"], theirs["estimator"], strict=True):
        assert_same_model(*pair)
        assert_array_equal(*(own.estimators_samples_ for own in pair))


@pytest.mark.parametrize("random_state", [0, None])
def test_a_search_bins_once_and_trains_only_the_longest(random_state):
    model = ours("GradientBoosting", "Classifier", random_state=random_state)
    search = fused.GridSearchCV(model, {"n_estimators": [2, 6, 4], "max_depth": [1, 2]})
    with (
        lanes_in_one_batch(),
        counting(views, "bin_for_training") as first,
        counting(views, "bin_with") as again,
        counting(boosting, "train_gradient_boosting") as training,
    ):
        search.set_params(refit=False).fit(*coarse_problem("Classifier"))
    assert (first.call_count, again.call_count, training.call_count) == (1, 0, 1)
    assert [lane.n_rounds for lane in training.call_args.args[3]] == [6] * 10


def test_lanes_on_threads_equal_lanes_in_turn():
    (X, y), model = coarse_problem("Regressor", 6000), ours("GradientBoosting", "Regressor")
    assert_same_bits(*(fused.cross_val_score(model, X, y, n_jobs=n_jobs) for n_jobs in (1, 3)))
