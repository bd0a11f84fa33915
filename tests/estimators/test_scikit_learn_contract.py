import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.linear_model import LogisticRegression
from sklearn.utils._test_common.instance_generator import PER_ESTIMATOR_XFAIL_CHECKS
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_param_validation,
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
    parametrize_with_checks,
)

import gpuensemble
from support.problems import tie_free_table

CLASSES = [getattr(gpuensemble, name) for name in gpuensemble.__all__ if name[0].isupper()]
AUTO = gpuensemble.AutoEnsembleClassifier, gpuensemble.AutoEnsembleRegressor
QUANTILES = gpuensemble.QuantileForestRegressor
WITH_NAMESAKES = [kind for kind in CLASSES if kind not in (*AUTO, QUANTILES)]


def required_arguments(kind):
    if "estimators" not in inspect.signature(kind).parameters:
        return []
    task = "Classifier" if "Classifier" in kind.__name__ else "Regressor"
    trees = (getattr(module, "DecisionTree" + task) for module in (gpuensemble, tree))
    return [[(f"tree{n}", own(max_depth=3 + n, random_state=0)) for n, own in enumerate(trees)]]


def small(kind):
    sizes = inspect.signature(kind).parameters.keys() & {"n_estimators", "max_iter"}
    return kind(*required_arguments(kind), **dict.fromkeys(sizes, 5))


ESTIMATORS = [
    *map(small, [*WITH_NAMESAKES, QUANTILES]),
    *(kind("fast") for kind in AUTO),
    # One check sets no seed and wants mean probabilities to rank as mean logits do. That holds for
    # about three seeds in four, as in scikit-learn's bagging. The means are tested below.
    gpuensemble.BaggingClassifier(LogisticRegression(), 3, random_state=1),
    gpuensemble.BaggingRegressor(gpuensemble.GradientBoostingRegressor(n_estimators=20), 3),
]


def namesake(kind):
    return getattr(ensemble, kind.__name__, None) or getattr(tree, kind.__name__)


def test_every_tree_and_ensemble_of_scikit_learn_has_a_namesake():
    names = {name for name in (*ensemble.__all__, *tree.__all__) if name[0].isupper()}
    assert {name for name in names - {*gpuensemble.__all__} if not name.startswith("Base")} == set()


DRAW_ROWS_BY_DEFAULT = (
    gpuensemble.RandomForestClassifier,
    gpuensemble.RandomForestRegressor,
    gpuensemble.BaggingClassifier,
    gpuensemble.BaggingRegressor,
    gpuensemble.AdaBoostRegressor,
)
WAIVED = (*DRAW_ROWS_BY_DEFAULT, gpuensemble.IsolationForest)
EQUIVALENCE = {
    check.__name__: check
    for check in (
        check_sample_weight_equivalence_on_dense_data,
        check_sample_weight_equivalence_on_sparse_data,
    )
}


def waived(estimator):
    reason = "A seed draws other rows from a weighted table than from a repeated and shuffled one."
    return dict.fromkeys(EQUIVALENCE, reason) if type(estimator) in (*WAIVED, QUANTILES) else {}


@pytest.mark.parametrize("kind", WAIVED)
def test_scikit_learn_waives_the_same_checks_for_its_own_class(kind):
    assert waived(kind()).keys() <= PER_ESTIMATOR_XFAIL_CHECKS[namesake(kind)].keys()


@pytest.mark.parametrize("check", EQUIVALENCE)
@pytest.mark.parametrize("kind", [*DRAW_ROWS_BY_DEFAULT, QUANTILES])
def test_waived_checks_pass_when_no_rows_are_drawn(kind, check):
    is_boosted = kind is gpuensemble.AdaBoostRegressor
    options = {"sampling": "reweight"} if is_boosted else {"bootstrap": False}
    options |= {"min_samples_split": 2} if kind is QUANTILES else {}  # it counts a row once
    EQUIVALENCE[check](kind.__name__, kind(n_estimators=5, **options))


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=waived, xfail_strict=True)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "check", [check_dataframe_column_names_consistency, check_param_validation]
)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_further_checks(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kind", WITH_NAMESAKES)
def test_parameters_and_defaults_are_scikit_learns(kind):
    ours = inspect.signature(kind).parameters
    for name, theirs in inspect.signature(namesake(kind)).parameters.items():
        assert (ours[name].default, ours[name].kind) == (theirs.default, theirs.kind)


@pytest.mark.parametrize("kind", WITH_NAMESAKES)
def test_fitted_attributes_are_scikit_learns(kind):
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    ours, theirs = (own(*required_arguments(kind)).fit(X, y) for own in (kind, namesake(kind)))
    fitted = [name for name in dir(theirs) if name.endswith("_") and not name.startswith("_")]
    assert [name for name in fitted if hasattr(theirs, name) > hasattr(ours, name)] == []


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_bagging_gives_the_mean_of_its_members(method):
    X, y, _ = tie_free_problem("Classifier", "gini")
    model = gpuensemble.BaggingClassifier(LogisticRegression(), 3, random_state=0).fit(X, y)
    answers = [getattr(member, method)(X) for member in model.estimators_]
    assert_allclose(getattr(model, method)(X), np.mean(answers, axis=0), atol=1e-12)


def tie_free_problem(task, criterion):
    X, y, weights = tie_free_table()
    if task == "Classifier":
        y = np.digitize(y, [3] if criterion == "gini" else [0, 6])
    return X, np.abs(y) if criterion == "poisson" else y, weights


CRITERIA = [
    ("Classifier", "gini"),
    ("Classifier", "entropy"),
    ("Regressor", "squared_error"),
    ("Regressor", "poisson"),
]
LIMITS = [
    {"max_depth": 4},
    {"max_leaf_nodes": 13},
    {"max_leaf_nodes": 30, "max_depth": 5, "ccp_alpha": 0.003},
    {"min_samples_leaf": 0.02},
    {"min_samples_split": 300, "min_samples_leaf": 30},
    {"min_weight_fraction_leaf": 0.03},
    {"min_impurity_decrease": 0.004, "min_samples_leaf": 40},
    {"ccp_alpha": 0.004, "min_samples_leaf": 40},
]


def fit_both(task, criterion, **options):
    data = tie_free_problem(task, criterion)
    kinds = (getattr(module, "DecisionTree" + task) for module in (gpuensemble, tree))
    return data, *(
        kind(criterion=criterion, random_state=0, **options).fit(*data) for kind in kinds
    )


@pytest.mark.parametrize("limits", LIMITS, ids=lambda limits: "-".join(limits))
@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
def test_a_tree_equals_scikit_learns(task, criterion, limits):
    (X, _, _), ours, theirs = fit_both(task, criterion, **limits)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for name in ("value", "impurity", "n_node_samples", "weighted_n_node_samples"):
        at_leaves = (getattr(model.tree_, name)[model.apply(X)] for model in (ours, theirs))
        assert_allclose(*at_leaves, atol=1e-9)


@pytest.mark.parametrize(("task", "criterion"), CRITERIA)
def test_tree_arrays_and_paths_equal_scikit_learns(task, criterion):
    data, ours, theirs = fit_both(task, criterion, max_depth=4)
    for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    for name in ("value", "impurity", "weighted_n_node_samples"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9)
    assert (ours.decision_path(data[0]) != theirs.decision_path(data[0])).nnz == 0
    paths = [model.cost_complexity_pruning_path(*data) for model in (ours, theirs)]
    assert_allclose(paths[0].ccp_alphas, paths[1].ccp_alphas, atol=1e-9)
    assert_allclose(paths[0].impurities, paths[1].impurities, atol=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.5}])
def test_class_weights_equal_scikit_learns(class_weight):
    (X, _, _), ours, theirs = fit_both(
        "Classifier", "entropy", max_depth=4, class_weight=class_weight
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.tree_.weighted_n_node_samples, theirs.tree_.weighted_n_node_samples)


@pytest.mark.parametrize(("task", "criterion"), [CRITERIA[0], CRITERIA[2]])
def test_monotonic_trees_equal_scikit_learns(task, criterion):
    (X, _, _), ours, theirs = fit_both(task, criterion, max_depth=4, monotonic_cst=[1, -1, -1, 0])
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)], atol=1e-9)


def test_our_trees_serve_in_scikit_learns_ensembles():
    X, y, _ = tie_free_problem("Classifier", "gini")
    member = gpuensemble.DecisionTreeClassifier(max_depth=3)
    for kind in (ensemble.BaggingClassifier, ensemble.AdaBoostClassifier):
        assert kind(member, n_estimators=5, random_state=0).fit(X, y).score(X, y) > 0.75
