import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpuensemble import RandomForestClassifier
from gpuensemble.backends.cpu.backend import CpuBackend
from support.equality import assert_same_model


def mostly_zero(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6)) * (rng.random((n_rows, 6)) < [0, 0.01, 0.4, 1, 0.6, 0.3])
    X[:, 5] = np.round(3 * X[:, 5])
    X[::17, 2] = np.nan
    return X, X[:, 3] + X[:, 4] + X[:, 5] % 2 > 0


def forest():
    return RandomForestClassifier(3, max_depth=8, categorical_features=[5], random_state=0)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
@pytest.mark.parametrize("scratch_bytes", [2**25, 2**14])
def test_sparse_equals_dense(form, scratch_bytes, monkeypatch):
    X, y = mostly_zero(1000)
    weights = np.arange(1000) % 4
    dense = forest().fit(X, y, weights)
    monkeypatch.setattr(CpuBackend, "scratch_bytes", lambda self: scratch_bytes)
    assert_same_model(forest().fit(form(X), y, weights), dense)
    assert_array_equal(dense.predict_proba(form(X)), dense.predict_proba(X))


def test_sparse_equals_dense_when_quantiles_come_from_a_sample():
    X, y = mostly_zero(130_000)
    assert_same_model(forest().fit(sparse.csr_array(X), y), forest().fit(X, y))


def test_duplicate_entries_add_up_and_the_matrix_is_not_changed():
    X = sparse.csc_matrix(([1.0, 2.0, 2.0], [1, 1, 0], [0, 3]), shape=(3, 1))
    model = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 1, 2])
    assert model.predict([[2], [3], [0]]).tolist() == [0, 1, 2]
    assert X.data.tolist() == [1, 2, 2]


def test_a_sparse_table_costs_about_a_byte_a_cell():
    X = sparse.random_array((20_000, 4000), density=0.002, format="csr", rng=0)
    y, model = np.arange(20_000) % 2, RandomForestClassifier(2, max_depth=3)
    model.fit(X[:500], y[:500]).predict(X[:5])  # compiles
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 20_000 * 4000


def test_a_table_whose_codes_cannot_fit_is_refused_with_the_sizes():
    X = sparse.csr_array((3_000_000, 5_000_000))
    with pytest.raises(
        MemoryError, match=r"3,000,000 rows by 5,000,000 .* 15,000,000,000,000 bytes"
    ):
        RandomForestClassifier().fit(X, np.arange(3_000_000) % 2)
