"""Several outputs, labels or quantiles equal separate fits, and train as one batch."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import gpuensemble as ge
from gpuensemble.inspection import bias_variance, error_curve
from gpuensemble.model_selection import cross_val_predict
from gpuensemble.training.boosting import train as boosting
from support.equality import assert_same_bits
from support.families import mixed_frame
from support.members import counting, lanes_in_one_batch

X, SIGNAL = mixed_frame(700)
RNG = np.random.default_rng(0)
SHOP = RNG.integers(0, 80, 700)
X = X.assign(store=pd.Series(SHOP).astype(str))
VALUES = np.c_[SIGNAL + SHOP % 2, 1e6 * np.sin(SHOP) + 1e5 * SIGNAL, RNG.normal(size=700)]
LABELS = (np.median(VALUES, axis=0) + np.array([0, 5e5, 0]) < VALUES).astype(int)
WEIGHTS = RNG.choice([0, 0.5, 2.2], 700)
STOPS = {"n_iter_no_change": 2, "learning_rate": 0.4, "n_estimators": 40}
OPTIONS = [
    {},
    STOPS,
    STOPS | {"scoring": None, "subsample": 0.7, "max_features": 3},
    {"max_features_per_tree": 0.6, "interaction_cst": "pairwise", "monotonic_cst": {"size": 1}},
]


def booster(task="Regressor", **options):
    return getattr(ge, "GradientBoosting" + task)(
        **{"n_estimators": 6, "random_state": 0} | options
    )


def separately(model, y, method="predict", **options):
    return [getattr(clone(model).fit(X, column, **options), method)(X) for column in y.T]


@pytest.mark.parametrize("options", [*OPTIONS, {"loss": "huber"}])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_outputs_equal_separate_fits(options, weights):
    model = booster(**options).fit(X, pd.DataFrame(VALUES), weights)
    assert_same_bits(model.predict(X).T, separately(model, VALUES, sample_weight=weights))
    assert_same_bits(list(model.staged_predict(X))[-1], model.predict(X))
    assert model.apply(X).shape == (700, *model.estimators_.shape)
    assert (model.n_outputs_, model.n_trees_per_iteration_, len(model.init_)) == (3, 3, 3)


@pytest.mark.parametrize("options", [*OPTIONS, {"loss": "exponential"}])
def test_labels_equal_separate_fits(options):
    model = booster("Classifier", **options).fit(X, LABELS)
    assert_same_bits(model.predict_proba(X), separately(model, LABELS, "predict_proba"))
    assert_same_bits(model.decision_function(X).T, separately(model, LABELS, "decision_function"))
    assert_same_bits(model.predict(X).T, separately(model, LABELS))
    assert error_curve(model, X, LABELS)[-1] == pytest.approx(1 - model.score(X, LABELS))


@pytest.mark.parametrize("class_weight", ["balanced", {1: 3}, [{1: 3}] * 3])
def test_each_label_weighs_its_own_classes(class_weight):
    rounded, model = X[["count", "store"]], booster("Classifier", class_weight=class_weight)
    alone = clone(model).set_params(
        class_weight={1: 3} if class_weight != "balanced" else "balanced"
    )
    expected = alone.fit(rounded, LABELS[:, 1]).decision_function(rounded)
    assert_same_bits(model.fit(rounded, LABELS).decision_function(rounded)[:, 1], expected)


def test_a_label_that_never_occurs_and_one_of_three_classes():
    y = np.c_[LABELS[:, 0], np.zeros(700, int), np.ones(700, int)]
    model = booster("Classifier").fit(X, y)
    assert_same_bits(model.predict(X)[:, 1:], y[:, 1:])
    with pytest.raises(ValueError, match="column 1 of y has 3"):
        model.fit(X, np.c_[LABELS[:, 0], SHOP % 3])


def test_scores_are_means_that_end_at_each_outputs_best_round():
    y, model = VALUES[:, [0, 2]], booster(**STOPS)
    model.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    errors = [np.mean((stage - y[500:]) ** 2) for stage in model.staged_predict(X[500:])]
    assert_allclose(model.validation_score_[: model.best_iteration_], -np.array(errors))
    assert model[-1, 1].get_n_leaves() == 1 < model[-1, 0].get_n_leaves()
    with pytest.raises(ValueError, match="y_val has 1 outputs, and y has 2"):
        model.fit(X, y, X_val=X, y_val=SIGNAL)


def test_importances_do_not_follow_the_outputs_units():
    shares = [booster().fit(X, column).feature_importances_ for column in VALUES.T]
    assert_allclose(booster().fit(X, VALUES).feature_importances_, np.mean(shares, axis=0))


@pytest.mark.parametrize("options", [{}, STOPS])
def test_quantiles_are_those_of_separate_fits_in_order(options):
    alphas = [0.55, 0.45, 0.9, 0.5]
    model = booster(loss="quantile", **options)
    alone = np.array([clone(model).set_params(alpha=a).fit(X, SIGNAL).predict(X) for a in alphas]).T
    together = model.set_params(alpha=alphas).fit(X, SIGNAL).predict(X)
    assert (np.diff(alone[:, np.argsort(alphas)]) < 0).any()
    assert_same_bits(together[:, np.argsort(alphas)], np.sort(alone))
    scores = [d2_pinball_score(SIGNAL, together[:, n], alpha=a) for n, a in enumerate(alphas)]
    assert model.score(X, SIGNAL) == pytest.approx(np.mean(scores))
    assert model.set_params(alpha=np.array([0.3])).fit(X, SIGNAL).predict(X).shape == (700, 1)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"alpha": [0.1, 0.9], "loss": "huber"}, SIGNAL, "needs loss='quantile'"),
        ({"alpha": [0.1, 0.9]}, VALUES, "needs a y of one column"),
        *(({"alpha": a}, SIGNAL, "must list") for a in ([], [0.5, 0.5], [10, 90], ["a"], [[0.5]])),
    ],
)
def test_wrong_quantiles_are_refused(options, y, message):
    with pytest.raises(ValueError, match=message):
        booster(**{"loss": "quantile"} | options).fit(X, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda member: ge.BaggingRegressor(member, 2),
        lambda member: ge.AdaBoostRegressor(member, n_estimators=2),
        lambda member: ge.VotingRegressor([("a", member)]),
    ],
)
def test_a_list_of_quantiles_is_no_member(make):
    with pytest.raises(ValueError, match="list of quantiles"):
        make(booster(loss="quantile", alpha=[0.1, 0.9])).fit(X, SIGNAL)


MODELS = {
    "outputs": (booster(loss="poisson"), abs(VALUES)),
    "labels": (booster("Classifier"), LABELS),
    "quantiles": (booster(loss="quantile", alpha=(0.9, 0.1, 0.5)), SIGNAL),
}


@pytest.mark.parametrize("name", MODELS)
def test_all_lanes_of_all_folds_are_one_batch(name):
    (model, y), plain = MODELS[name], X[["count", "shop"]]
    with lanes_in_one_batch(), counting(boosting, "train_gradient_boosting") as training:
        fused = cross_val_predict(model, plain, y, cv=KFold(2))
    assert [len(call.args[3]) for call in training.call_args_list] == [6]
    assert_same_bits(fused[:350], clone(model).fit(plain[350:], y[350:]).predict(plain[:350]))


@pytest.mark.parametrize("name", MODELS)
def test_a_warm_start_from_a_file_equals_one_fit(name, tmp_path):
    model, y = MODELS[name]
    ge.save(clone(model).set_params(n_estimators=2).fit(X, y), tmp_path / "model.gpe")
    warm = ge.load(tmp_path / "model.gpe").set_params(n_estimators=6, warm_start=True).fit(X, y)
    whole = clone(model).fit(X, y)
    assert_same_bits(warm.predict(X), whole.predict(X))
    assert_allclose(warm.train_score_, whole.train_score_)
    before = list(warm.staged_predict(X))
    warm.set_params(n_estimators=8).fit(X[:400], y[:400])
    assert_same_bits(list(warm.staged_predict(X))[:6], before)


def test_a_monitor_sees_each_output_alone():
    seen = []
    booster(n_estimators=2).fit(X, VALUES, monitor=lambda _, m, __: seen.append(m.predict(X)))
    assert_same_bits(seen[1::2], separately(booster(n_estimators=2), VALUES))


def test_a_new_fit_may_have_other_outputs():
    model = booster().fit(X, SIGNAL)
    for y in (VALUES, VALUES[:, :2], SIGNAL):
        assert_same_bits(model.fit(X, y).predict(X), booster().fit(X, y).predict(X))


def test_quantiles_are_never_taken_for_targets():
    bands = ge.GradientBoostingRegressor(loss="quantile", alpha=[0.1, 0.9], n_estimators=2)
    tree, wrapped = ge.DecisionTreeRegressor(), make_pipeline(bands)
    for refused in (
        lambda: ge.BaggingRegressor(wrapped).fit(X, SIGNAL),
        lambda: ge.VotingRegressor([("bands", wrapped), ("tree", tree)]).fit(X, SIGNAL),
        lambda: ge.StackingRegressor([("tree", tree)], bands).fit(X, SIGNAL),
        lambda: bias_variance(bands, X, SIGNAL, X, SIGNAL),
        lambda: error_curve(clone(bands).fit(X, SIGNAL), X, SIGNAL),
    ):
        with pytest.raises(ValueError, match="with a list of quantiles cannot"):
            refused()


def test_decisions_out_of_fold_have_a_column_for_each_label():
    model = ge.GradientBoostingClassifier(n_estimators=3, random_state=0)
    found = cross_val_predict(model, X, LABELS, cv=KFold(3), method="decision_function")
    assert ((found > 0) == cross_val_predict(model, X, LABELS, cv=KFold(3))).all()
