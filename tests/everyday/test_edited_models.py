"""Kernels trust the sizes of their arrays, so no edit of a fitted model may reach them."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuensemble
from support.equality import raw_output
from support.families import FAMILIES, fitted, problem
from support.members import coarse_problem, ours

X, Y = problem("three classes")
OF_TREES = FAMILIES[:6]


def edited(family, task="three classes", **attributes):
    model = copy.deepcopy(fitted(family, task))
    vars(model).update(attributes)
    return model


def uses_of(model):
    names = ("predict", "predict_proba", "decision_function", "apply", "staged_predict")
    return [getattr(model, name) for name in names if hasattr(model, name)]


CLASS_EDITS = [
    {"classes_": np.arange(2)},
    {"n_classes_": 2},
    {"classes_": np.arange(2), "n_classes_": 2},
    {"classes_": np.arange(9), "n_classes_": 9},
    {"classes_": np.arange(0), "n_classes_": 0},
    {"n_outputs_": 3},
]


@pytest.mark.parametrize("family", OF_TREES)
def test_classes_that_the_trees_were_not_grown_for_are_refused(family):
    for edit in CLASS_EDITS:
        for use in uses_of(edited(family, **edit)):
            with pytest.raises(ValueError, match="classes_, n_classes_ or n_outputs_"):
                list(use(X))


@pytest.mark.parametrize("family", OF_TREES)
def test_classes_may_be_renamed(family):
    renamed = edited(family, classes_=np.array([7, 8, 9])).predict(X)
    original = fitted(family, "three classes")
    assert_array_equal(original.classes_[renamed - 7], original.predict(X))


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting", "Bagging"])
def test_a_warm_start_refuses_edited_classes(family):
    X, y = coarse_problem("Classifier")
    model = ours(family, "Classifier", warm_start=True).fit(X, y)
    model.classes_, model.n_classes_, model.n_estimators = model.classes_[:2], 2, 8
    with pytest.raises(ValueError, match="classes_"):
        model.fit(X[y != "oak"], y[y != "oak"])
    assert model.set_params(warm_start=False).fit(X, y).n_classes_ == 3


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "AdaBoost", "GradientBoosting"])
def test_fewer_columns_than_the_trees_test_are_refused(family):
    X, y = coarse_problem("Regressor")
    model = ours(family, "Regressor").fit(X, y)
    model.n_features_in_ = 1
    for use in uses_of(model):
        with pytest.raises(ValueError, match="n_features_in_"):
            list(use(X[:, :1]))


@pytest.mark.parametrize("family", ["adaboost", "boosted forests"])
@pytest.mark.parametrize("task", ["three classes", "value"])
def test_adaboost_takes_only_votes_that_can_decide(family, task):
    votes = fitted(family, task).estimator_weights_
    n_members = len(fitted(family, task))
    for bad in (votes[: n_members - 1], 0 * votes, -votes, np.nan * votes, votes + 1e308, [votes]):
        for use in uses_of(edited(family, task, estimator_weights_=bad)):
            with pytest.raises(ValueError, match="estimator_weights_"):
                list(use(X))
    model = edited(family, task, estimator_weights_=[0] + [1] * (len(votes) - 1))
    assert np.isfinite(raw_output(model, X)).all()
    with pytest.raises(ValueError, match="among the first 1"):
        next(model.staged_predict(X))


@pytest.mark.parametrize("family", ["bagging", "bagged boosting"])
def test_a_members_features_must_be_columns(family):
    features = fitted(family, "three classes").estimators_features_
    for bad in (features[1:], [own - 9 for own in features], [own + 9 for own in features]):
        model = edited(family, estimators_features_=bad)
        with pytest.raises(ValueError, match="estimators_features_"):
            model.estimators_ if family == "bagging" else model.predict(X)


def public_arrays(owner):
    for name in dir(owner):
        value = None if name.startswith("_") else getattr(owner, name, None)
        for own in value if isinstance(value, list) else [value]:
            if isinstance(own, np.ndarray) and own.dtype.kind in "biuf":
                yield name, own


@pytest.mark.parametrize("family", OF_TREES)
def test_no_array_that_is_handed_out_is_part_of_the_trees(family):
    model = edited(family)
    expected, tree = model.predict_proba(X), np.ravel(getattr(model, "estimators_", [model]))[0]
    for name, array in (*public_arrays(tree.tree_), *public_arrays(tree), *public_arrays(model)):
        if name != "estimator_weights_":
            array.flags.writeable = True
            array[...] = np.array(2**31 - 1).astype(array.dtype)
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_any_edit_gives_an_error_or_finite_probabilities(family):
    model = fitted(family, "three classes")
    for name, value in vars(model).items():
        if name.startswith("_") or not name.endswith("_"):
            continue
        is_listed = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim)
        for new in (value[:1], value[:0], [*value, *value]) if is_listed else (0, 1, 10**6):
            try:
                shares = edited(family, **{name: new}).predict_proba(X)
            except (ValueError, TypeError, AttributeError, IndexError):
                continue
            assert_allclose(shares.sum(axis=1), 1, err_msg=name)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("voting", own) for own in ("bad", None)),
        *(("weights", own) for own in ([1], [0, 0], [1, np.nan], [1e308, 1e308], ["a", "b"])),
    ],
)
def test_a_votes_rule_and_weights_are_checked_after_fit(name, value, tmp_path):
    model = edited("vote of forests").set_params(**{name: value})
    with pytest.raises(ValueError, match=name):
        model.predict(X)
    with pytest.raises(ValueError, match=name):
        gpuensemble.save(model, tmp_path / "model")
    if name == "voting":
        with pytest.raises(ValueError, match=name):
            model.transform(X)
