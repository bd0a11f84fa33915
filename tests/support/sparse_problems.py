"""Sparse tables with ties, signs and gaps, under the settings that the dense tests use."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from gpuensemble.data import sparse as sparse_data
from support import boosting_problems, problems

FOREST_SETTINGS, BOOSTING_SETTINGS = problems.SETTINGS, list(boosting_problems.SETTINGS)


@contextmanager
def always_sparse():
    """Keep any sparse matrix sparse, however narrow or full."""
    with mock.patch.multiple(sparse_data, LEAST_COLUMNS=1, MOST_DENSITY=1):
        yield


def thin_table(seed, n_rows, n_columns):
    """A dense array that is mostly zero, and a signal that uses some of its columns."""
    rng = np.random.default_rng(seed)
    X, kinds = rng.normal(size=(n_rows, n_columns)), rng.integers(0, 4, n_columns)
    X = np.choose(kinds, [X, np.ones_like(X), np.round(2 * X), np.abs(X)])
    X[rng.random(X.shape) < rng.choice([0, 0, 0, 0.2], n_columns)] = np.nan
    X[rng.random(X.shape) >= rng.choice([0, 0.02, 0.05, 0.2, 0.6, 1], n_columns)] = 0
    strengths = rng.normal(size=n_columns) * (rng.random(n_columns) < 0.5)
    return X, 1 + np.nan_to_num(X, nan=1).clip(-2, 2) @ strengths / 2 + rng.normal(0, 0.5, n_rows)


def sparse_problem(setting, seed, n_rows, n_columns, n_trees=3):
    """An estimator, a dense table, the same as a sparse one, and the other arguments of `fit`."""
    if isinstance(setting, str):
        module, (_, target, *_) = boosting_problems, boosting_problems.SETTINGS[setting]
    else:
        module, target = problems, setting[1]
    estimator, (*_, weights) = module.make_problem(
        setting, n_rows, n_trees, categorical_features=None, random_state=seed
    )
    if directions := getattr(estimator, "monotonic_cst", None):
        estimator.set_params(monotonic_cst=np.resize(directions, n_columns))
    X, signal = thin_table(seed, n_rows, n_columns)
    return estimator, X, sparse.csr_array(X), (problems.TARGETS[target](signal), weights)


def tables():
    """The seed, rows and columns of `sparse_problem`."""
    return st.tuples(st.integers(0, 2**31), st.integers(150, 400), st.integers(7, 70))
