import numpy as np
import pytest
from sklearn.datasets import make_moons

from gpuensemble.inspection import bias_variance
from support.members import ours

TRAIN, TEST = (make_moons(n_rows, noise=0.3, random_state=n_rows) for n_rows in (1000, 4000))


def decomposed(family, loss, **options):
    model = ours(family, "Classifier", **options)
    return bias_variance(model, *TRAIN, *TEST, loss=loss, n_rounds=30, random_state=0)


@pytest.mark.parametrize("loss", ["0-1", "squared"])
def test_bagging_cuts_a_deep_trees_variance_and_leaves_its_bias(loss):
    tree, bagged = decomposed("DecisionTree", loss), decomposed("Bagging", loss, n_estimators=50)
    assert bagged.variance < 0.75 * tree.variance
    assert bagged.bias == pytest.approx(tree.bias, rel=0.1)
    assert bagged.loss < tree.loss


@pytest.mark.parametrize("family", ["AdaBoost", "GradientBoosting"])
def test_boosting_cuts_a_stumps_bias(family):
    stumps = {"max_depth": 1, "learning_rate": 0.5} if family == "GradientBoosting" else {}
    boosted = decomposed(family, "0-1", n_estimators=100, **stumps)
    assert boosted.bias < 0.6 * decomposed("DecisionTree", "0-1", max_depth=1).bias


@pytest.mark.parametrize("family", ["Bagging", "RandomForest"])
def test_the_out_of_bag_score_is_close_to_the_test_score(family):
    model = ours(family, "Classifier", n_estimators=200, oob_score=True).fit(*TRAIN)
    two_standard_errors = 2 * np.sqrt(0.09 * (1 / 1000 + 1 / 4000))
    assert model.oob_score_ == pytest.approx(model.score(*TEST), abs=two_standard_errors)
    assert model.score(*TRAIN) > model.oob_score_ + 0.05
