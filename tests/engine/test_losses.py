"""A loss is one object, from which prediction and export take their link."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuensemble
from gpuensemble.core.model import LOG
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.linear import whole_sum
from gpuensemble.training import losses
from gpuensemble.training.losses.regression import SquaredError
from gpuensemble_kernels.common.boosting.losses import evaluate_loss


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
    exported = whole_sum(model, inputs, "a test")
    assert exported.link == LOG
    assert_allclose(exported.baseline, np.log(X.mean()))


@pytest.mark.parametrize("name", losses.REGRESSION_LOSSES | losses.CLASSIFICATION_LOSSES)
@pytest.mark.parametrize("raw", [-1.3, 0.4, 2.2])
def test_gradients_and_hessians_are_derivatives_of_the_loss(name, raw):
    """Or of half of it."""
    parameter = 1.3 if name == "tweedie" else 0.7
    loss, step = losses.loss_named(name, parameter, 2), 1e-5
    below, here, above = (
        evaluate_loss(loss.code, 1.0, raw + n * step, parameter, parameter) for n in (-1, 0, 1)
    )
    slope, curvature, _ = np.subtract(below, above) / (2 * step)
    assert slope in (pytest.approx(here[1]), pytest.approx(2 * here[1]))
    assert here[2] == (pytest.approx(curvature) if loss.leaf_quantile is None else 1)


def test_an_unknown_code_gives_no_gradient():
    assert np.isnan(evaluate_loss(99, 1.0, 0.0, 0.5, 0.5)).all()
