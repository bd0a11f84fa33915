"""CuPy's own kernels flush float32 subnormals to zero, and have a logarithm of their own."""

import os

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

import gpuensemble
from gpuensemble import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.core.arrays import as_float64
from support.equality import assert_same_bits, assert_same_model

pytestmark = pytest.mark.gpu

TINY = np.finfo(np.float32).smallest_subnormal
STEPS = np.random.default_rng(0).integers(-2000, 2000, (600, 2))
X = STEPS.astype(np.float32) * TINY
Y = STEPS.sum(axis=1) > 0


@pytest.fixture(autouse=True)
def _flush_to_zero(cupy, monkeypatch):
    """softgpu computes with NumPy, so give it -ftz=true wherever CuPy does more than copy."""
    if not os.environ.get("SOFTGPU"):
        return

    def flushed(value):
        if isinstance(value, list | tuple):
            return type(value)(map(flushed, value))
        if not (isinstance(value, cupy.ndarray) and value.dtype == np.float32):
            return value
        host = value.get(order="A")
        host[np.abs(host) < np.finfo(np.float32).smallest_normal] *= 0
        return cupy.asarray(host)

    def flush(owner, name, places, when=lambda *_, **__: True):
        original = getattr(owner, name)

        def flushing(*arguments, **options):
            if when(*arguments, **options):
                arguments = [flushed(a) if n in places else a for n, a in enumerate(arguments)]
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, flushing)

    flush(cupy.ufunc, "__call__", (1, 2))
    flush(cupy.ndarray, "astype", (0,), lambda own, dtype, *_, **__: own.dtype != dtype)
    flush(cupy.ndarray, "__setitem__", (2,), lambda own, *_: own.dtype != np.float32)
    for name in ("unique", "searchsorted", "flatnonzero"):
        flush(cupy, name, (0, 1))
    for name in ("concatenate", "stack"):
        flush(cupy, name, (0,), lambda parts, **_: len({own.dtype for own in parts}) > 1)


def test_widening_is_exact_where_cupys_cast_is_not(cupy):
    bits = np.random.default_rng(0).integers(0, 2**32, 4000, np.uint32)
    ends = np.array([0, 1, 2**23 - 1, 2**23, 0x7F800000], np.uint32)
    values = np.r_[bits, ends, ends | 2**31].view(np.float32)
    values = np.where(np.isnan(values), np.float32(np.nan), values).reshape(-1, 2)
    assert not cupy.asarray(X).astype(np.float64).get().any()
    for form in (lambda own: own, np.transpose, lambda own: own[::-3, 1]):
        assert_same_bits(as_float64(form(cupy.asarray(values))).get(), form(values).astype(float))


def assert_equals_cpu(model, given, on_host):
    expected = clone(model).set_params(device="cpu").fit(*on_host)
    assert_same_model(model.fit(*given), expected)
    assert len(expected._model.forest.nodes) > 1


@pytest.mark.parametrize("form", ["host", "device", "pieces", "sparse"])
def test_quantile_edges(cupy, tune, form):
    if form == "pieces":
        tune(upload_bytes=1500)
    table = {"device": cupy.asarray, "sparse": sparse.csr_array}.get(form, np.asarray)(X)
    assert_equals_cpu(DecisionTreeClassifier(max_depth=3, random_state=0), (table, Y), (X, Y))


def test_category_names(cupy):
    table = (STEPS % 5).astype(np.float32) * TINY
    tree, y = DecisionTreeClassifier(categorical_features=[0], random_state=0), STEPS[:, 0] % 5 == 2
    assert_equals_cpu(tree, (cupy.asarray(table), y), (table, y))
    assert_same_bits(tree.predict(cupy.asarray(table)).get(), y)


def test_targets_and_weights(cupy):
    data = STEPS, X[:, 0], np.abs(X[:, 1])
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    assert_equals_cpu(tree, tuple(map(cupy.asarray, data)), data)


def test_subnormal_labels_are_not_taken_for_the_class_zero():
    with pytest.raises(ValueError, match="continuous"):
        DecisionTreeClassifier().fit(STEPS, X[:, 0])


class TinyValues(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return X[:, 0].astype(np.float32)


class TinyDecisions(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(X[:, 0] > 0).astype(int)]

    def decision_function(self, X):
        return X[:, 0].astype(np.float32)


MEMBERS = [("tiny", TinyValues()), ("tree", DecisionTreeRegressor(max_depth=1, random_state=0))]
ENSEMBLES = {
    "mean": (gpuensemble.VotingRegressor(MEMBERS[:1]), "predict"),
    "table": (gpuensemble.VotingRegressor(MEMBERS), "transform"),
    "stack": (gpuensemble.StackingRegressor(MEMBERS, cv=2, passthrough=True), "transform"),
    "bagging": (gpuensemble.BaggingRegressor(TinyValues(), 2, random_state=0), "predict"),
    "decisions": (
        gpuensemble.BaggingClassifier(TinyDecisions(), 2, random_state=0),
        "decision_function",
    ),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_the_float32_outputs_of_other_members(cupy, name):
    model, method = ENSEMBLES[name]
    answer = getattr(clone(model).set_params(device="cpu").fit(X, Y.astype(int)), method)
    assert answer(X).any()
    assert_same_bits(answer(cupy.asarray(X)).get(), answer(X))


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_log_probabilities(cupy, monkeypatch, device):
    if os.environ.get("SOFTGPU"):  # whose logarithm is NumPy's; CUDA's may be a unit off
        monkeypatch.setattr(
            cupy, "log", lambda own: cupy.asarray(np.nextafter(np.log(own.get()), 0))
        )
    tree = DecisionTreeClassifier(max_depth=4, device=device).fit(STEPS, Y)
    expected = tree.predict_log_proba(STEPS)
    assert np.isinf(expected).any()
    assert_same_bits(tree.predict_log_proba(cupy.asarray(STEPS)).get(), expected)
