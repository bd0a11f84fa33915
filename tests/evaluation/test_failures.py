import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.model_selection import (
    GridSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from gpuensemble.training.boosting import train as boosting
from support.members import coarse_problem, counting, lanes_in_one_batch, ours

#: one fails before training, and one in the middle of its batch
FAILING = [{"max_depth": [2, -1, 3]}, {"learning_rate": [0.1, 1e200, 0.2]}]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -5.0])
@pytest.mark.parametrize("grid", FAILING)
def test_a_failing_candidate_does_not_lose_the_search(grid, error_score):
    data, model = coarse_problem("Regressor"), ours("GradientBoosting", "Regressor")
    sound = GridSearchCV(model, {name: values[::2] for name, values in grid.items()}).fit(*data)
    with lanes_in_one_batch(), pytest.warns(FitFailedWarning, match="5 fits failed"):
        search = GridSearchCV(model, grid, error_score=error_score).fit(*data)
    first, last = sound.cv_results_["mean_test_score"]
    assert_array_equal(search.cv_results_["mean_test_score"], [first, error_score, last])
    assert search.best_params_ == sound.best_params_


def test_a_raised_error_leaves_the_search_as_it_was():
    data, model = coarse_problem("Regressor"), ours("GradientBoosting", "Regressor")
    search = GridSearchCV(model, {"max_depth": [2]}, error_score="raise").fit(*data)
    with pytest.raises(ValueError, match="max_depth"):
        search.set_params(param_grid=FAILING[0]).fit(*data)
    assert search.best_params_ == {"max_depth": 2}


def test_an_error_in_every_fit_is_shown():
    X, y = coarse_problem("Regressor")
    X[7, 2] = np.inf
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*inf"):
        cross_validate(ours("RandomForest", "Regressor"), X, y)


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting", "AdaBoost", "Bagging"])
@pytest.mark.parametrize("common", [[0, 2], [0]])
def test_a_class_that_a_fold_lacks_has_probability_zero(family, common):
    y = np.r_[1, 1, np.resize(common, 58)]
    model, X = ours(family, "Classifier"), y[:, None]
    chances = cross_val_predict(model, X, y, cv=KFold(3), method="predict_proba")
    assert chances.shape == (60, len(common) + 1)
    assert not chances[:20, 1].any()
    assert_array_equal(chances[2:].argmax(axis=1), y[2:])


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_brier_score", "neg_log_loss"])
def test_a_fold_that_lacks_a_class_is_scored(family, scoring):
    y = np.r_[1, 1, np.resize([0, 2], 58)]
    scores = cross_val_score(
        ours(family, "Classifier"), y[:, None], y, cv=KFold(3), scoring=scoring
    )
    assert scores[0] < scores[1:].min()


def test_batches_shrink_to_fit_memory(monkeypatch):
    data, model = coarse_problem("Regressor"), ours("GradientBoosting", "Regressor")
    expected = cross_val_score(model, *data)
    monkeypatch.setattr(CpuBackend, "free_bytes", lambda self: 250_000)
    with lanes_in_one_batch(), counting(boosting, "train_gradient_boosting") as training:
        assert_array_equal(cross_val_score(model, *data), expected)
    assert [len(call.args[3]) for call in training.call_args_list] == [2, 2, 1]


def test_progress_is_shown_on_standard_error(capsys):
    model, grid = ours("RandomForest", "Regressor"), {"n_estimators": [2, 3]}
    GridSearchCV(model, grid, verbose=1).fit(*coarse_problem("Regressor"))
    output, errors = capsys.readouterr()
    assert (output, "10/10 fits" in errors) == ("", True)
