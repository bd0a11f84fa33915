"""ONNX Runtime and Treelite give our predictions for each loss and shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuensemble as ge
from support.boosting_problems import pseudo_huber
from support.exports import check_onnx, check_treelite, onnx, onnxruntime, treelite
from support.families import mixed_frame
from support.problems import classes_of

X, SIGNAL = mixed_frame(300)
AMOUNT, TWO = np.exp(SIGNAL / 3), np.c_[SIGNAL, np.cos(SIGNAL)]
OFFSET = np.random.default_rng(0).normal(size=(300, 3))


def regressor(**options):
    return ge.HistGradientBoostingRegressor(max_iter=9, **options)


def run_onnx(model, **inputs):
    onnx.checker.check_model(exported := ge.to_onnx(model), full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return session.run(None, {"X": ge.to_matrix(model, X), **inputs})


def run_treelite(model, **options):
    return treelite.gtil.predict(ge.to_treelite(model, **options), ge.to_matrix(model, X))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (regressor(loss="gamma"), AMOUNT),
        (regressor(loss="tweedie", l1_regularization=1), AMOUNT),
        (regressor(loss=pseudo_huber), SIGNAL),
        (regressor(loss="quantile", quantile=[0.2]), SIGNAL),
        (regressor(), TWO),
        (
            regressor(loss="poisson", early_stopping=True, n_iter_no_change=1, learning_rate=1),
            TWO**2,
        ),
        (ge.HistGradientBoostingClassifier(max_iter=9), classes_of(SIGNAL, 3)),
    ],
)
def test_losses_and_outputs(model, y):
    check_onnx(model.fit(X, y), X)
    check_treelite(model, X)


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_labels(loss):
    model = ge.GradientBoostingClassifier(loss=loss, n_estimators=9).fit(X, TWO > 0.3)
    outputs, probabilities = run_onnx(model), np.array(model.predict_proba(X))
    assert_array_equal(outputs[::2], model.predict(X).T)
    assert_allclose(outputs[1::2], probabilities, rtol=1e-9)
    assert_allclose(run_treelite(model)[:, :, 0], probabilities[:, :, 1].T, rtol=1e-6)


def test_quantiles_never_cross():
    model = regressor(loss="quantile", quantile=[0.52, 0.5, 0.51]).fit(X, SIGNAL)
    check_onnx(model, X)
    with pytest.raises(ValueError, match="Treelite cannot sort quantiles"):
        ge.to_treelite(model)
    assert_allclose(np.sort(run_treelite(model, raw=True)[:, :, 0]), np.sort(model.predict(X)))


def test_offsets():
    offset = OFFSET[:, 0].copy()
    model = regressor(loss="tweedie").fit(X, AMOUNT, offset=offset)
    expected = model.predict(X, offset=offset)
    assert_allclose(run_onnx(model, offset=offset)[0], expected, rtol=1e-9)
    assert_allclose(np.exp(run_treelite(model, raw=True).ravel() + offset), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="Treelite cannot add an offset"):
        ge.to_treelite(model)
    model = ge.HistGradientBoostingClassifier(max_iter=3).fit(
        X, classes_of(SIGNAL, 3), offset=OFFSET
    )
    assert_allclose(run_onnx(model, offset=OFFSET)[1], model.predict_proba(X, offset=OFFSET))


@pytest.mark.parametrize("export", [ge.to_onnx, ge.to_treelite])
def test_a_member_with_an_offset_is_refused(export):
    member = regressor().fit(X, SIGNAL, offset=OFFSET[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        export(ge.VotingRegressor([("a", member)], prefit=True).fit(X, SIGNAL))
