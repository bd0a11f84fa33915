import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.svm import LinearSVC

import gpuensemble
from gpuensemble import StackingClassifier, StackingRegressor
from gpuensemble.data import views
from gpuensemble.training.forest import train as forests
from support.equality import assert_same_bits, raw_output
from support.members import coarse_problem, counting, foreign_members, ours, own_members


class Witness(RegressorMixin, BaseEstimator):
    """Keeps what it was fitted on, and predicts the sum of the columns."""

    def fit(self, X, y):
        self.X_, self.y_ = X, np.asarray(y)
        return self

    def predict(self, X):
        return X.sum(axis=1)


@pytest.mark.parametrize("members", [foreign_members, own_members])
@pytest.mark.parametrize(
    ("task", "n_classes", "options"),
    [
        ("Classifier", 2, {}),
        ("Classifier", 3, {"passthrough": True}),
        (
            "Classifier",
            3,
            {"stack_method": "predict", "cv": KFold(3, shuffle=True, random_state=0)},
        ),
        ("Regressor", 0, {}),
        ("Regressor", 0, {"passthrough": True, "cv": 3}),
    ],
)
def test_outputs_are_scikit_learns(task, n_classes, options, members):
    X, y = coarse_problem(task, n_classes=n_classes)
    mine, theirs = (
        getattr(module, "Stacking" + task)(members(task), **options).fit(X, y)
        for module in (gpuensemble, ensemble)
    )
    assert_array_equal(mine.transform(X), theirs.transform(X))
    assert_allclose(raw_output(mine, X), raw_output(theirs, X), atol=1e-12)
    assert mine.score(X, y) == pytest.approx(theirs.score(X, y))
    assert mine.stack_method_ == theirs.stack_method_
    assert_array_equal(mine.get_feature_names_out(), theirs.get_feature_names_out())


def test_prefit_members_decisions_and_weights_are_scikit_learns():
    X, y = coarse_problem("Classifier")
    members = [("margin", LinearSVC(random_state=0).fit(X, y)), ("gone", "drop")]
    members += [("forest", ours("RandomForest", "Classifier").fit(X, y))]
    for cv in ("prefit", 3):
        mine, theirs = (
            module.StackingClassifier(members, cv=cv).fit(
                X, y, sample_weight=1 + np.arange(240) % 2
            )
            for module in (gpuensemble, ensemble)
        )
        assert_allclose(mine.decision_function(X), theirs.decision_function(X), atol=1e-9)


def test_the_table_is_binned_once_for_all_members_and_folds():
    with counting(views, "bin_for_training") as first, counting(views, "bin_with") as again:
        StackingClassifier(own_members("Classifier")).fit(*coarse_problem("Classifier"))
    assert (first.call_count, again.call_count) == (1, 0)


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3), GroupKFold(3), ShuffleSplit(4, test_size=0.3, random_state=0)]
)
def test_the_next_layer_learns_from_the_mean_of_held_out_predictions(cv):
    (X, y), member = coarse_problem("Regressor", 600), ours("GradientBoosting", "Regressor")
    groups = np.arange(600) // 7 if isinstance(cv, GroupKFold) else None
    predictions = np.full((cv.get_n_splits(), 600), np.nan)
    for own, (train, test) in zip(predictions, cv.split(X, y, groups), strict=True):
        own[test] = clone(member).fit(X[train], y[train]).predict(X[test])
    held_out = ~np.isnan(predictions).all(axis=0)
    stack = StackingRegressor([("boosted", member)], Witness(), cv=cv).fit(X, y, groups=groups)
    assert_array_equal(stack.final_estimator_.y_, y[held_out])
    assert_allclose(stack.final_estimator_.X_[:, 0], np.nanmean(predictions[:, held_out], axis=0))


def test_blending_keeps_the_two_parts_apart():
    X, y = coarse_problem("Regressor", 200)
    stack = StackingRegressor([("first", Witness())], Witness(), holdout=0.3, random_state=0)
    first, final = stack.fit(X, y).estimators_[0], stack.final_estimator_
    assert (len(first.y_), len(final.y_)) == (140, 60)
    assert_array_equal(np.sort(np.r_[first.y_, final.y_]), np.sort(y))
    assert_array_equal(final.X_[:, 0], X[np.isin(y, final.y_)].sum(axis=1))


def test_each_blended_layer_has_rows_of_its_own_and_groups_stay_whole():
    (X, y), groups = coarse_problem("Regressor", 200), np.arange(200) // 4
    layers = [[("first", Witness())], [("second", Witness())]]
    stack = StackingRegressor(layers, Witness(), holdout=0.4, random_state=0)
    witnesses = [*stack.fit(X, y, groups=groups).estimators_, stack.final_estimator_]
    seen = [set(groups[np.isin(y, own.y_)]) for own in witnesses]
    assert [len(own) for own in seen] == [30, 10, 10]
    assert len(set.union(*seen)) == 50


def test_layers_equal_a_stack_within_a_stack():
    X, y = coarse_problem("Regressor")
    first, second = own_members("Regressor"), foreign_members("Regressor")
    nested = ensemble.StackingRegressor(first, ensemble.StackingRegressor(second)).fit(X, y)
    layered = StackingRegressor([first, second]).fit(X, y)
    assert_allclose(layered.predict(X), nested.predict(X), atol=1e-12)
    assert clone(layered).set_params(linear__alpha=7).estimators[1][0][1].alpha == 7


def test_out_of_bag_stacking_fits_each_forest_once():
    X, y = coarse_problem("Regressor")
    forest = ours("RandomForest", "Regressor", n_estimators=6)
    with counting(forests, "train_bagged_trees") as training:
        stack = StackingRegressor([("forest", forest)], Witness(), cv="oob").fit(X, y)
    with pytest.warns(UserWarning, match="OOB"):
        expected = forest.set_params(oob_score=True).fit(X, y).oob_prediction_
    assert training.call_count == 1
    assert_same_bits(stack.final_estimator_.X_[:, 0], expected[~np.isnan(expected)])


@pytest.mark.parametrize("member", [ours("GradientBoosting", "Classifier"), LinearSVC()])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_may_lack_a_class(member, n_classes):
    y = np.repeat(np.arange(n_classes), 30)
    stack = StackingClassifier([("own", member)], ours("DecisionTree", "Classifier"), cv=KFold(2))
    assert stack.fit(y[:, None], y).predict_proba(y[:, None]).shape == (len(y), n_classes)


def test_a_class_that_a_fold_lacks_has_probability_zero():
    class Final(gpuensemble.DecisionTreeClassifier):
        def fit(self, X, y):
            self.X_ = X
            return super().fit(X, y)

    y = np.r_[np.tile([0, 2], 20), 1, np.tile([0, 2], 20)]
    stack = StackingClassifier(own_members("Classifier")[:1], Final(), cv=KFold(3))
    held_out = stack.fit(y[:, None], y).final_estimator_.X_
    assert held_out[40, 1] == 0
    assert_array_equal(held_out[y == 2], np.tile([0, 0, 1], (40, 1)))


def test_passthrough_keeps_text_columns_and_sparsity():
    X, y = coarse_problem("Regressor")
    frame = pd.DataFrame({"size": X[:, 0], "kind": [*"ab"] * 120}, index=np.arange(240)[::-1])
    stack = StackingRegressor(
        own_members("Regressor")[:1], ours("GradientBoosting", "Regressor"), passthrough=True
    )
    table = stack.fit(frame, y).transform(frame)
    assert list(table) == ["stackingregressor_RandomForest", "size", "kind"]
    assert_array_equal(table.iloc[:, 0], stack.estimators_[0].predict(frame))
    assert_array_equal(table["size"], X[:, 0])
    expected, X = stack.fit(X, y).predict(X), sparse.csr_array(X)
    assert sparse.issparse(stack.fit(X, y).transform(X))
    assert_same_bits(stack.predict(X), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "oob"}, "'GradientBoosting' has none"),
        ({"cv": 3, "holdout": 0.3}, "only one of them"),
        ({"cv": "prefit"}, "'RandomForest' is not fitted"),
        ({"cv": []}, "No row was held out"),
        ({"stack_method": "decision_function"}, "RandomForest does not implement"),
        ({"final_estimator": Witness()}, "should be a classifier"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        StackingClassifier(own_members("Classifier"), **options).fit(*coarse_problem("Classifier"))
