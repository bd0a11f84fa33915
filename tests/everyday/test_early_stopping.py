"""Early stopping keeps its best round, whatever the target's unit and however the fit is run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone

import gpuensemble
from gpuensemble import GradientBoostingClassifier, GradientBoostingRegressor, model_selection
from gpuensemble.training.boosting import train as boosting
from support.commands import run
from support.equality import assert_same_bits, assert_same_forest, assert_same_model
from support.members import coarse_problem, counting, lanes_in_one_batch
from support.problems import classes_of

OVERFITS = {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 5, "random_state": 0}


def noisy_rows(n_rows, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=noise, size=n_rows)


(X, Y), (X_VAL, Y_VAL) = noisy_rows(800, 1.5, seed=0), noisy_rows(2000, 1.5, seed=1)
HELD_OUT = {"X_val": X_VAL, "y_val": Y_VAL}


def assert_ends_with_its_best_round(model):
    best = model.validation_score_.argmax() + 1
    assert model.best_iteration_ == model.n_estimators_ == len(model.estimators_) == best
    assert len(model.train_score_) == len(model.validation_score_) > best


def test_predictions_are_those_of_the_best_round():
    model, y_val = GradientBoostingClassifier(**OVERFITS), Y_VAL > 0
    stages = model.fit(X, Y > 0).staged_predict_proba(X_VAL)
    least = min(metrics.log_loss(y_val, shares) for shares in stages)
    model.set_params(n_iter_no_change=20).fit(X, Y > 0, X_val=X_VAL, y_val=y_val)
    assert metrics.log_loss(y_val, model.predict_proba(X_VAL)) == least


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss", "accuracy"])
@pytest.mark.parametrize("patience", [5, 1000], ids=["stops", "runs to the end"])
def test_the_model_is_one_trained_for_just_its_best_rounds(scoring, patience, tmp_path):
    y, options = classes_of(Y, 3), OVERFITS | {"n_estimators": 40, "subsample": 0.8}
    model = GradientBoostingClassifier(n_iter_no_change=patience, scoring=scoring, **options)
    model.fit(X, y, X_val=X_VAL, y_val=classes_of(Y_VAL, 3))
    assert_ends_with_its_best_round(model)
    assert (len(model.oob_scores_) == 40) == (patience == 1000)
    plain = GradientBoostingClassifier(**options | {"n_estimators": len(model)}).fit(X, y)
    gpuensemble.save(model, tmp_path / "model.gpe")
    for own in (model, gpuensemble.load(tmp_path / "model.gpe")):
        assert_same_forest(own._model.forest, plain._model.forest)
        assert_same_bits(list(own.staged_predict_proba(X)), list(plain.staged_predict_proba(X)))
        assert_same_bits(own.feature_importances_, plain.feature_importances_)
        assert (own.oob_score_, own.best_iteration_) == (plain.oob_score_, len(plain))
        assert_same_bits(own.validation_score_, model.validation_score_)


def test_without_patience_all_rounds_stay():
    model = GradientBoostingRegressor(**OVERFITS)
    assert not hasattr(model, "best_iteration_")
    assert model.fit(X, Y, **HELD_OUT).best_iteration_ == 100 > model.validation_score_.argmax() + 1


def test_a_fit_that_a_monitor_ends_keeps_its_best_round():
    model = GradientBoostingRegressor(n_iter_no_change=1000, **OVERFITS)
    model.fit(X, Y, monitor=lambda round_, *_: round_ == 39, **HELD_OUT)
    assert_ends_with_its_best_round(model)
    assert len(model.validation_score_) == 40


def test_huber_loss_judges_all_rounds_with_one_delta():
    """That of training shrinks as the model overfits, which would pass for progress."""
    model = GradientBoostingRegressor(loss="huber", **OVERFITS).fit(X, Y, **HELD_OUT)
    median = np.quantile(Y, 0.5, method="inverted_cdf")
    delta = np.quantile(abs(Y - median), 0.9, method="inverted_cdf")
    sizes = abs(np.array(list(model.staged_predict(X_VAL))) - Y_VAL)
    losses = np.where(sizes < delta, sizes**2 / 2, delta * (sizes - delta / 2)).mean(axis=1)
    assert_allclose(-model.validation_score_, losses)
    model.set_params(n_iter_no_change=10).fit(X, Y, **HELD_OUT)
    assert len(model) == losses.argmin() + 1 < 30


@pytest.mark.parametrize("unit", [1e-3, 1e-6])
def test_a_small_unit_costs_no_accuracy(unit):
    (X, y), (X_new, y_new) = noisy_rows(3000, 0.3, seed=0), noisy_rows(3000, 0.3, seed=1)
    model = GradientBoostingRegressor(n_estimators=200, n_iter_no_change=5, random_state=0)
    usual = model.fit(X, y).score(X_new, y_new)
    assert model.fit(X, unit * y).score(X_new, unit * y_new) > usual - 0.005 > 0.9


def own_scorer(model, X, y):
    return -np.mean(abs(model.predict(X) - y))


@pytest.mark.parametrize(
    "options",
    [{"loss": loss} for loss in ("squared_error", "absolute_error", "huber", "quantile", "poisson")]
    + [{"scoring": own} for own in ("neg_root_mean_squared_error", "r2", None, own_scorer)],
    ids=lambda options: str(*options.values())[:20],
)
def test_the_tolerance_ends_the_fit_at_one_round_in_any_unit(options):
    def n_rounds(unit, tol):
        model = GradientBoostingRegressor(n_iter_no_change=2, tol=tol, random_state=0, **options)
        model.fit(X, unit * (Y + 20), X_val=X_VAL, y_val=unit * (Y_VAL + 20))
        return len(model.validation_score_)

    assert 3 < n_rounds(2.0**-30, 0.03) == n_rounds(2.0**30, 0.03) < n_rounds(1, 0)


@pytest.mark.parametrize("init", [None, "zero"])
@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error", "r2"])
def test_the_tolerance_is_a_share_of_the_best_constants_loss(scoring, init):
    """Not of the loss of zero, which an offset would make huge."""
    model = GradientBoostingRegressor(n_iter_no_change=1, tol=0.01, scoring=scoring, init=init)
    model.fit(X, Y + 50, X_val=X_VAL, y_val=Y_VAL + 50)
    at_start = 1 if scoring == "r2" else np.mean((Y_VAL - Y.mean()) ** 2)
    gains = np.diff(model.validation_score_) / at_start
    assert gains[:-1].min() > 0.01 >= gains[-1]


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"scoring": "neg_mean_absolute_error", "subsample": 0.7}]
)
@pytest.mark.parametrize("n_first", [3, 16, 99])
def test_a_warm_start_ends_as_one_fit_does(options, n_first):
    model = GradientBoostingRegressor(n_iter_no_change=8, warm_start=True, **OVERFITS, **options)
    whole = clone(model).fit(X, Y, **HELD_OUT)
    assert_ends_with_its_best_round(whole)
    model.set_params(n_estimators=n_first).fit(X, Y, **HELD_OUT)
    assert_same_model(model.set_params(n_estimators=100).fit(X, Y, **HELD_OUT), whole)


def test_a_warm_start_adds_rounds_only_if_they_help_on_its_own_held_out_rows():
    model = GradientBoostingRegressor(n_iter_no_change=5, warm_start=True, **OVERFITS)
    before, n_before = model.fit(X, Y, **HELD_OUT).predict(X), len(model)
    model.fit(X, -Y, **HELD_OUT)
    assert_same_bits(model.predict(X), before)
    assert len(model.validation_score_) == n_before + 1
    model.fit(X, 100 * Y, X_val=X_VAL, y_val=100 * Y_VAL)  # whose scores are all far lower
    assert len(model) == n_before + model.validation_score_[n_before:].argmax() + 1
    assert model.score(X_VAL, 100 * Y_VAL) > 0.5


@pytest.mark.parametrize("scoring", ["loss", "r2"])
def test_lengths_that_share_a_training_each_keep_their_own_best_round(scoring):
    X, y = coarse_problem("Regressor", 400)
    options = OVERFITS | {"learning_rate": 0.8, "scoring": scoring, "validation_fraction": 0.3}
    model, lengths = GradientBoostingRegressor(n_iter_no_change=12, **options), [1, 2, 5, 9, 100]
    search = model_selection.GridSearchCV(model, {"n_estimators": lengths}, cv=2, refit=False)
    with lanes_in_one_batch(), counting(boosting, "train_gradient_boosting") as training:
        search.fit(X, y)
    assert sum(len(call.args[3]) for call in training.call_args_list) == 2
    alone = [clone(model).set_params(n_estimators=n).fit(X[200:], y[200:]) for n in lengths]
    assert len(alone[3]) < 9
    scores = [own.score(X[:200], y[:200]) for own in alone]
    assert_same_bits(search.cv_results_["split0_test_score"], scores)
    fused = model_selection.cross_validate(model, X, y, cv=2, return_estimator=True)["estimator"]
    assert_same_model(fused[0], alone[-1])


def test_the_command_line_saves_the_best_round(tmp_path):
    table, out = tmp_path / "table.csv", tmp_path / "model.gpe"
    np.savetxt(table, np.c_[X, Y], delimiter=",", header="a,b,c,d,e,y", comments="")
    words = ["train", table, "--target", "y", "--out", out, "--set", "learning_rate=0.5"]
    words += ["--model", "gradient-boosting", "--set", "n_iter_no_change=9"]
    said = run(*words).stdout
    assert_ends_with_its_best_round(model := gpuensemble.load(out))
    assert f"best was round {len(model)} of {len(model.validation_score_)}" in said


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"scoring": "neg_mean_absolute_error"}])
def test_cuda_keeps_the_round_that_the_cpu_keeps(options):
    def fitted(device):
        model = GradientBoostingRegressor(n_estimators=2, device=device, **settings)
        return model.fit(X[:200], Y[:200]).set_params(n_estimators=30).fit(X[:200], Y[:200])

    settings = {"n_iter_no_change": 3, "learning_rate": 0.9, "warm_start": True} | options
    settings |= {"random_state": 0, "max_bins": 16, "validation_fraction": 0.3}
    assert_ends_with_its_best_round(on_cuda := fitted("cuda"))
    assert_same_model(on_cuda, fitted("cpu"))
