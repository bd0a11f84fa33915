"""A batch that lacks memory is halved, a job that fails leaves it, and a bug is raised."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import FitFailedWarning

from gpuensemble.model_selection import GridSearchCV, cross_val_score
from gpuensemble.training.adaboost import train as adaboost
from gpuensemble.training.boosting import train as boosting
from gpuensemble.training.forest import train as forests
from support.members import coarse_problem, counting, lanes_in_one_batch, ours


def failing_in_batches(monkeypatch, error):
    """Returns the list that gets the size of each batch."""
    sizes, train = [], forests.train_bagged_trees

    def limited(backend, table, targets, lanes, report):
        sizes.append(len(lanes))
        if len(lanes) > 2:
            raise error
        return train(backend, table, targets, lanes, report)

    monkeypatch.setattr(forests, "train_bagged_trees", limited)
    return sizes


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory.")])
def test_a_batch_that_lacks_memory_is_halved(monkeypatch, error):
    model, data = ours("RandomForest", "Regressor"), coarse_problem("Regressor")
    expected, sizes = cross_val_score(model, *data), failing_in_batches(monkeypatch, error)
    with lanes_in_one_batch():
        assert_array_equal(cross_val_score(model, *data), expected)
    assert sizes == [5, 2, 3, 1, 2]


@pytest.mark.parametrize("kind", [IndexError, ValueError, RuntimeError])
def test_a_bug_in_a_batch_is_raised(monkeypatch, kind):
    sizes = failing_in_batches(monkeypatch, kind("a bug"))
    with lanes_in_one_batch(), pytest.raises(kind, match=r"^a bug$"):
        cross_val_score(ours("RandomForest", "Regressor"), *coarse_problem("Regressor"))
    assert sizes == [5]


def deep_tree(task):
    return {"estimator": ours("DecisionTree", task, max_depth=11)}


LOOPS = {"bagged_trees": forests, "gradient_boosting": boosting, "adaboost": adaboost}
WEIGHTS = [{"ash": 2}, {"ash": -1}, {"ash": 3}]
POISSON = ["squared_error", "poisson", "squared_error"]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize(
    ("family", "task", "name", "values", "loop", "cause"),
    [
        ("RandomForest", "Regressor", "criterion", POISSON, "bagged_trees", "negative values"),
        (
            "GradientBoosting",
            "Regressor",
            "learning_rate",
            [0.1, 1e200, 0.2],
            "gradient_boosting",
            "diverged",
        ),
        ("AdaBoost", "Regressor", "estimator__criterion", POISSON, "adaboost", "negative values"),
        ("AdaBoost", "Classifier", "estimator__class_weight", WEIGHTS, "adaboost", "not negative"),
    ],
)
def test_a_job_that_fails_leaves_its_batch(family, task, name, values, loop, cause):
    model = ours(family, task, **(deep_tree(task) if family == "AdaBoost" else {}))
    data, cv = coarse_problem(task), [(np.arange(200), np.arange(200, 240))]
    grid = [{name: [value], "random_state": [seed]} for seed, value in enumerate(values)]
    sound = GridSearchCV(model, grid[::2], cv=cv, refit=False).fit(*data)
    with (
        lanes_in_one_batch(),
        counting(LOOPS[loop], f"train_{loop}") as training,
        pytest.warns(FitFailedWarning, match=f"(?s)1 fits failed.*{cause}"),
    ):
        search = GridSearchCV(model, grid, cv=cv, refit=False).fit(*data)
    first, last = sound.cv_results_["mean_test_score"]
    assert_array_equal(search.cv_results_["mean_test_score"], [first, np.nan, last])
    lanes = 2 if family == "AdaBoost" else 3
    assert [len(call.args[lanes]) for call in training.call_args_list] == [3, 2]
