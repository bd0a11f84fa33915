"""`HistGradientBoosting*` stands in for scikit-learn's; and what helps people who move or watch."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics

import gpuensemble as ge
from gpuensemble.model_selection import GridSearchCV
from support.equality import assert_same_bits
from support.problems import tie_free_table

X, VALUE, WEIGHTS = tie_free_table()
BOOSTERS = [getattr(ge, name) for name in ge.__all__ if "GradientBoosting" in name]


@pytest.mark.parametrize(
    ("task", "y", "options"),
    [
        ("Regressor", VALUE, {"l2_regularization": 3.0}),
        ("Regressor", np.exp(VALUE / 20), {"loss": "poisson", "max_depth": 3}),
        ("Regressor", np.exp(VALUE / 20), {"loss": "gamma", "min_samples_leaf": 50}),
        ("Classifier", VALUE > 0, {"class_weight": "balanced", "max_leaf_nodes": 8}),
    ],
)
def test_predictions_equal_scikit_learns(task, y, options):
    kinds = (getattr(module, "HistGradientBoosting" + task) for module in (ge, ensemble))
    ours, theirs = (kind(max_iter=5, **options).fit(X, y, WEIGHTS) for kind in kinds)
    method = "predict_proba" if task == "Classifier" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    for name in ("n_iter_", "do_early_stopping_", "is_categorical_", "n_trees_per_iteration_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.train_score_.shape == ours.validation_score_.shape == (0,)


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_scores_start_before_the_first_round(scoring):
    y, options = VALUE > 0, {"scoring": scoring, "learning_rate": 0.5, "n_iter_no_change": 3}
    model = ge.HistGradientBoostingClassifier(**options)
    model.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    assert model.do_early_stopping_
    assert model.best_iteration_ == model.validation_score_.argmax() < model.n_iter_ < 30
    for scores, rows in (
        (model.train_score_, np.s_[:2000]),
        (model.validation_score_, np.s_[2000:]),
    ):
        stages = [np.full(len(y[rows]), y[:2000].mean()), *model.staged_predict_proba(X[rows])]
        assert len(scores) == model.n_iter_ + 1
        assert_allclose(
            scores[: len(stages)], [-metrics.log_loss(y[rows], each) for each in stages]
        )


@pytest.mark.parametrize("scoring", ["loss", "r2"])
def test_early_stopping_on_the_training_rows(scoring):
    options = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": 1}
    model = ge.HistGradientBoostingRegressor(tol=0.01, scoring=scoring, **options).fit(X, VALUE)
    gains = np.diff(model.train_score_) / (VALUE.var() if scoring == "loss" else 1)
    assert gains[-1] <= 0.01 < gains[:-1].min()
    assert model.validation_score_.shape == (0,)


def test_auto_stops_early_on_large_tables_if_there_is_a_score():
    rows = np.arange(10_001) % 3000
    model = ge.HistGradientBoostingRegressor(max_iter=2, validation_fraction=50)
    assert model.fit(X[rows], VALUE[rows]).do_early_stopping_
    assert model[0, 0].tree_.n_node_samples[0] == 10_001 - 50
    assert not model.fit(X[rows[1:]], VALUE[rows[1:]]).do_early_stopping_
    model.set_params(loss=lambda y, raw: (raw - y, np.ones(len(y))))
    assert not model.fit(X[rows], VALUE[rows]).do_early_stopping_


def test_categories_a_warm_start_and_a_file(tmp_path):
    frame = pd.DataFrame(X).astype({1: "category"})
    options = {"early_stopping": True, "random_state": 0, "warm_start": True}
    ge.save(
        ge.HistGradientBoostingRegressor(max_iter=4, **options).fit(frame, VALUE), tmp_path / "m"
    )
    model = ge.load(tmp_path / "m")
    with pytest.raises(ValueError, match="max_iter=3 must be larger"):
        model.set_params(max_iter=3).fit(frame, VALUE)
    model.set_params(max_iter=9).fit(frame, VALUE)
    whole = ge.HistGradientBoostingRegressor(max_iter=9, **options).fit(frame, VALUE)
    assert_same_bits(model.validation_score_, whole.validation_score_)
    assert_same_bits(model.predict(frame), whole.predict(frame))
    assert_array_equal(model.is_categorical_, [False, True, False, False])


def test_quantiles():
    with pytest.raises(ValueError, match="needs quantile"):
        ge.HistGradientBoostingRegressor("quantile").fit(X, VALUE)
    model = ge.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.8]).fit(X, VALUE)
    assert_allclose((VALUE[:, None] <= model.predict(X)).mean(axis=0), [0.1, 0.8], atol=0.02)


def test_a_search_over_max_iter_equals_separate_fits():
    model = ge.HistGradientBoostingRegressor(early_stopping=True, random_state=0)
    search = GridSearchCV(model, {"max_iter": [3, 8]}, cv=2).fit(X, VALUE)
    alone = model.set_params(max_iter=3).fit(X[1500:], VALUE[1500:]).score(X[:1500], VALUE[:1500])
    assert search.cv_results_["split0_test_score"][0] == alone


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("reg_lambda", "l2_regularization"),
        ("reg_alpha", "l1_regularization"),
        ("num_leaves", "max_leaf_nodes"),
        ("colsample_bytree", "max_features_per_tree"),
        ("early_stopping_rounds", "n_iter_no_change"),
        ("cat_features", "categorical_features"),
        ("eval_set", "X_val and y_val"),
        ("base_margin", "offset"),
    ],
)
def test_another_librarys_name_is_an_error_that_gives_ours(kind, theirs, ours):
    message = f"{theirs}.*{ours}"
    with pytest.raises(TypeError, match=message):
        kind(**{theirs: 1})
    with pytest.raises(TypeError, match=message):
        kind().fit(X, VALUE > 0, **{theirs: 1})
    with pytest.raises(ValueError, match=message):
        kind().set_params(**{theirs: 1})


def test_the_advice_suits_the_class():
    with pytest.raises(TypeError, match=r"parameter max_iter\. Nor 'subsample': It has no such"):
        ge.HistGradientBoostingRegressor(n_estimators=5, subsample=0.5)
    with pytest.raises(TypeError, match="parameter n_estimators"):
        ge.GradientBoostingRegressor(max_iter=5)
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
        ge.GradientBoostingRegressor(colour=5)


@pytest.mark.parametrize(("scoring", "word", "sign"), [("loss", "loss", -1), ("r2", "score", 1)])
def test_the_progress_bar_shows_the_validation_loss_and_the_best_round(capsys, scoring, word, sign):
    options = {"n_iter_no_change": 3, "learning_rate": 0.8, "scoring": scoring, "random_state": 0}
    model = ge.GradientBoostingRegressor(verbose=1, **options).fit(X, VALUE)
    last = sign * model.validation_score_[-1]
    shown = f"validation {word} {last:.5g}, best round {model.best_iteration_}]"
    assert shown in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize("kind", [ge.GradientBoostingClassifier, ge.HistGradientBoostingClassifier])
def test_the_learning_curve(kind):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    y, model = VALUE > 0, kind(n_iter_no_change=3, learning_rate=0.8)
    model.fit(X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:])
    training, validation, best = ge.plots.plot_learning_curve(model, ax=figure.subplots()).lines
    assert best.get_xdata()[0] == model.best_iteration_
    for line, rows in ((training, np.s_[:2000]), (validation, np.s_[2000:])):
        expected = metrics.log_loss(y[rows], model.predict_proba(X[rows]))
        assert line.get_ydata()[model.best_iteration_ - 1] == pytest.approx(expected)
    with pytest.raises(TypeError, match="needs gradient boosting"):
        ge.plots.plot_learning_curve(ge.RandomForestClassifier())


def test_the_last_staged_decision_is_the_decision():
    model = ge.HistGradientBoostingClassifier(max_iter=3).fit(X, VALUE > 0)
    assert_array_equal(
        [*model.staged_decision_function(X)][-1], model.decision_function(X), strict=True
    )
