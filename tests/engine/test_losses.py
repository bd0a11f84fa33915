"""A loss is one object, from which prediction and export take their link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuensemble
from gpuensemble.core.model import LOG
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.linear import Reducer
from gpuensemble.training import losses
from gpuensemble.training.losses.regression import SquaredError


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_an_unknown_loss_is_an_error(n_classes):
    with pytest.raises(ValueError, match="'hinge' is no loss"):
        losses.loss_named("hinge", 0.5, n_classes)


def test_prediction_and_export_follow_the_link_of_the_loss(monkeypatch):
    monkeypatch.setattr(SquaredError, "link", LOG)
    X = np.arange(20.0)[:, None]
    model = gpuensemble.GradientBoostingRegressor(n_estimators=1, learning_rate=0, device="cpu")
    assert_allclose(model.fit(X, X[:, 0]).predict(X), X.mean())
    inputs = Inputs(model)
    exported = Reducer(inputs, "a test").tree_sum(model, inputs.columns)
    assert exported.link == LOG
    assert_allclose(exported.baseline, np.log(X.mean()))
