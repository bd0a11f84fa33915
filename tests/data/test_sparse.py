"""A sparse matrix gives the dense table's model, in time and memory that follow its entries."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import gpuensemble
from gpuensemble import GradientBoostingClassifier, RandomForestClassifier
from gpuensemble.backends.cpu import boosting, sparse_boosting, thread_pool
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.sparse_codes import host_codes
from gpuensemble.data import edges, sparse_binning
from gpuensemble.data.binning import bin_for_training
from gpuensemble.data.reading import read_features
from gpuensemble.inspection import permutation_importance
from gpuensemble.model_selection import cross_val_predict
from gpuensemble_kernels.common.keys import index_bits, permuted, position_of
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import setting_name
from support.sparse_problems import (
    BOOSTING_SETTINGS,
    FOREST_SETTINGS,
    always_sparse,
    sparse_problem,
    tables,
    thin_table,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(out-of-bag|OOB)")


def binned(X, max_bins=255, rows=None, weights=None, categories=()):
    features = read_features(X, categories)
    return bin_for_training(CpuBackend(), features, categories, max_bins, rows, weights)


@settings(max_examples=60)
@given(tables(), st.sampled_from([2, 9, 40, 255]), st.sampled_from([1, 1e-320, 4e307]), st.data())
def test_bins_and_codes_are_the_dense_tables(table, max_bins, scale, data):
    X = thin_table(*table)[0].clip(-4, 4) * scale
    weights = np.random.default_rng(table[0]).choice([1.0, 2, 5], len(X) // 2)
    counted = data.draw(st.sampled_from([(), (np.arange(len(weights)) * 2, weights)]))
    with (
        always_sparse(),
        mock.patch.object(edges, "SAMPLE_ROWS", data.draw(st.sampled_from([100, 10**5]))),
        mock.patch.object(sparse_binning, "_BLOCK_ENTRIES", 500),
    ):
        thin, dense = (binned(form, max_bins, *counted) for form in (sparse.csr_array(X), X))
    assert thin.is_sparse
    assert thin.bins.same_as(dense.bins)
    assert_same_bits(host_codes(thin), dense.arrays.codes)


@given(st.integers(0, 2**64 - 1), st.integers(1, 2**23 - 1), st.data())
def test_a_features_turn_is_the_inverse_of_the_drawn_order(key, n, data):
    key, bits, position = np.uint64(key), index_bits(n), data.draw(st.integers(0, n - 1))
    with np.errstate(over="ignore"):
        assert position_of(key, permuted(key, position, n, bits), n, bits) == position


def assert_sparse_equals_dense(estimator, X, matrix, others):
    dense = clone(estimator).fit(X, *others)
    with always_sparse():
        assert_same_model(estimator.fit(matrix, *others), dense)
        assert_same_bits(raw_output(dense, matrix), raw_output(dense, X))
        if hasattr(dense, "apply"):
            assert_same_bits(dense.apply(matrix), dense.apply(X))


@pytest.mark.parametrize("setting", FOREST_SETTINGS, ids=setting_name)
@settings(max_examples=5)
@given(table=tables())
def test_forests_are_the_dense_tables(setting, table):
    assert_sparse_equals_dense(*sparse_problem(setting, *table))


@pytest.mark.parametrize("setting", BOOSTING_SETTINGS)
@settings(max_examples=5)
@given(table=tables(), n_jobs=st.sampled_from([1, 2, 5]))
def test_boosted_models_are_the_dense_tables_on_any_threads(setting, table, n_jobs):
    estimator, *data = sparse_problem(setting, *table)
    with (
        mock.patch.object(boosting, "WORTH_A_THREAD", 200),
        mock.patch.object(thread_pool, "WORTH_A_THREAD", 200),
        mock.patch.object(sparse_boosting, "WORTH_A_THREAD", 200),
    ):
        assert_sparse_equals_dense(estimator.set_params(n_jobs=n_jobs), *data)


def booster(**more):
    return GradientBoostingClassifier(n_estimators=4, random_state=0, **more)


def uses(X, y, form):
    """Each way in which a binned table is taken apart, joined or compared."""
    other, patches = X[::-1] * 1.37, {"max_features": 0.6, "bootstrap_features": True}
    for member in (None, booster(max_features=3)):
        model = gpuensemble.BaggingClassifier(member, 3, random_state=0, **patches)
        yield model.fit(form(X), y).predict_proba(form(other))
    yield cross_val_predict(booster(), form(X), y, cv=3, method="predict_proba")
    model = booster(n_iter_no_change=2, scoring="neg_log_loss")
    yield model.fit(form(X), y, X_val=other, y_val=y[::-1]).validation_score_
    yield model.fit(X, y, X_val=form(other), y_val=y[::-1]).validation_score_
    yield permutation_importance(model, form(X), y, n_repeats=1, random_state=0).importances
    model = RandomForestClassifier(2, warm_start=True, max_bins=16, random_state=0).fit(form(X), y)
    yield model.set_params(n_estimators=4).fit(form(other**3), y).predict_proba(form(X))
    assert len(model._model.bins.sources)
    model = gpuensemble.AutoEnsembleClassifier(effort="fast", cv=2, random_state=0)
    yield model.fit(form(X), y).predict_proba(form(other))


def test_subspaces_folds_validation_rows_and_warm_starts_are_the_dense_tables():
    X, signal = thin_table(1, 300, 20)
    expected = list(uses(X, signal > 1, np.asarray))
    with always_sparse():
        for found, wanted in zip(uses(X, signal > 1, sparse.csr_matrix), expected, strict=True):
            assert_same_bits(found, wanted)


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
@pytest.mark.parametrize(("categories", "dtype"), [([], "f4"), ([], "i1"), ([], "?"), ([5], "f8")])
def test_any_format_and_type_in_pieces(form, categories, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.integers(-3, 4, (1000, 80)) * (rng.random((1000, 80)) < 0.05)).astype(dtype)
    y, weights = X[:, :20].sum(axis=1) > 0, np.arange(1000) % 4
    assert binned(form(X), categories=categories).is_sparse == (not categories)
    model = RandomForestClassifier(3, categorical_features=categories, random_state=0)
    dense = clone(model).fit(X, y, weights)
    monkeypatch.setattr(CpuBackend, "scratch_bytes", lambda self: 2**14)
    assert_same_model(model.fit(form(X), y, weights), dense)
    for rows in (X, X[:1]):
        assert_array_equal(dense.predict_proba(form(rows)), dense.predict_proba(rows))


def test_narrow_or_full_matrices_get_a_byte_a_cell():
    assert not binned(sparse.random_array((200, 10), density=0.01, rng=0)).is_sparse
    assert not binned(sparse.random_array((200, 100), density=0.3, rng=0)).is_sparse


@pytest.mark.parametrize("n_columns", [1, 100])
def test_duplicate_entries_add_up_and_the_matrix_is_not_changed(n_columns):
    X = sparse.csr_matrix(([2.0, 1.0, 2.0, 0.0], [0, 0, 0, 0], [0, 1, 3, 4]), (3, n_columns))
    model = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 1, 2])
    assert model.predict(np.array([[2], [3], [0]]).repeat(n_columns, 1)).tolist() == [0, 1, 2]
    assert X.data.tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize("model", [RandomForestClassifier(2), booster()])
def test_a_matrix_with_no_entries_and_bad_ones(model):
    X, y = sparse.lil_array((30, 100)), np.arange(30) % 3 > 0
    assert model.fit(X, y).predict(X).all()
    X[3, 70] = np.inf
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="infinity, in column 70"):
            call(X)
    X = X.tocsr()
    X.indices[0] = 100
    with pytest.raises(ValueError, match="indices must be < 100"):
        model.predict(X)


@pytest.mark.parametrize("model", [RandomForestClassifier(2, max_depth=3, n_jobs=2), booster()])
def test_memory_follows_the_entries(model):
    X = sparse.random_array((100_000, 100_000), density=1e-4, format="csr", rng=0)
    y = np.arange(100_000) % 2
    model.fit(X[:500], y[:500]).predict(X[:5])  # compiles
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * X.nnz


def test_a_table_whose_codes_cannot_fit_is_refused_with_the_sizes():
    X = sparse.csr_array((3_000_000, 5_000_000))
    with pytest.raises(
        MemoryError, match=r"3,000,000 rows by 5,000,000 .* 15,000,000,000,000 bytes.*categorical"
    ):
        RandomForestClassifier(categorical_features=[0]).fit(X, np.arange(3_000_000) % 2)


def test_bagging_and_permutations_do_no_work_for_unused_columns():
    X, y = sparse.eye_array(40, 5000, format="csr"), np.arange(40.0)
    stump = gpuensemble.DecisionTreeRegressor(max_depth=1)
    few, many = (gpuensemble.BaggingRegressor(stump, n, random_state=0).fit(X, y) for n in (2, 50))
    assert len(pickle.dumps(many)) < 1.5 * len(pickle.dumps(few))
    with mock.patch.object(type(few), "score", autospec=True, side_effect=type(few).score) as score:
        found = permutation_importance(few, X, y, n_repeats=3, random_state=0)
    tested = {tree.tree_.feature[0] for tree in few}
    assert score.call_count == 1 + 3 * len(tested)
    assert {*np.flatnonzero(found.importances_mean)} == tested


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_value_beyond_float64_is_refused_as_in_a_dense_table():
    X = sparse.eye_array(4, 100, dtype=np.longdouble, format="csr") * np.longdouble("1e400")
    with pytest.raises(ValueError, match="infinity, in column 0"):
        RandomForestClassifier(1).fit(X, [0, 1, 0, 1])
