"""A sparse table gives on CUDA the model that its dense form gives on the CPU."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from scipy import sparse
from sklearn.base import clone

import gpuensemble
from gpuensemble.model_selection import cross_val_predict
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import setting_name
from support.sparse_problems import FOREST_SETTINGS, always_sparse, sparse_problem, tables

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*(out-of-bag|OOB)")]

SETTINGS = [
    *(FOREST_SETTINGS[n] for n in (1, 4, 7, 9, 13, 15)),
    *("squared with limits", "squared best first", "five classes", "reweighted entropy"),
]


@pytest.mark.parametrize(
    "setting", SETTINGS, ids=lambda each: each if isinstance(each, str) else setting_name(each)
)
@settings(max_examples=2, phases=[Phase.generate])  # shrinking would repeat a device fault
@given(table=tables())
def test_the_model_is_the_dense_tables(setting, table, tune):
    tune(round_chunk_rows=100, pool_bytes=2 ** (17 if table[0] % 2 else 30))
    estimator, X, matrix, others = sparse_problem(setting, *table, n_trees=2)
    dense = clone(estimator).set_params(device="cpu").fit(X, *others)
    with always_sparse():
        assert_same_model(estimator.set_params(device="cuda").fit(matrix, *others), dense)
        assert_same_bits(raw_output(estimator, matrix), raw_output(dense, X))


@pytest.fixture
def to_gpu(cupy, monkeypatch):
    """CuPy's CSR type, or under softgpu, which lacks it, the little of it that is used."""
    if "softgpu" not in sys.modules:
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix

    class Matrix:
        def __init__(self, matrix):
            self.shape, self.data, self.get = matrix.shape, cupy.asarray(matrix.data), matrix.copy

    module = SimpleNamespace(issparse=lambda table: isinstance(table, Matrix))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", module)
    return Matrix


def test_cupys_sparse_matrices_give_cupy_arrays(cupy, to_gpu):
    X = sparse.csr_matrix(sparse.random_array((120, 70), density=0.05, rng=0))
    y, on_gpu = np.arange(120) % 2, to_gpu(X)
    trees = gpuensemble.GradientBoostingClassifier(n_estimators=2, random_state=0)
    bag = gpuensemble.BaggingClassifier(trees, 2, max_features=0.95, random_state=0)
    for model in (trees, bag):
        on_cpu = clone(model).set_params(device="cpu").fit(X, y)
        model.set_params(device="cuda").fit(on_gpu, cupy.asarray(y))
        assert_same_bits(model.predict_proba(on_gpu).get(), on_cpu.predict_proba(X))
        assert_same_bits(model.predict(to_gpu(X[:1])).get(), on_cpu.predict(X[:1]))
    assert isinstance(cross_val_predict(trees, on_gpu, y, cv=2), cupy.ndarray)
