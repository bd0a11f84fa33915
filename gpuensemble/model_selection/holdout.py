"""One split into rows to train on and rows to test on."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuensemble import _sklearn
from gpuensemble._sklearn import Interval, RealNotInt, validate_params
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.splits import holdout_rows
from gpuensemble.data.targets import as_columns, read_labels, refuse_missing
from gpuensemble.data.views import rows_of


@with_shared_text
@validate_params(
    {
        "test_size": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
        ],
        "stratify": ["boolean", "array-like", None],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
@on_one_gpu
def holdout_split(
    X: Any, y: Any, test_size: float = 0.2, *, stratify: Any = True, random_state: Any = None
) -> tuple[Any, Any, Any, Any]:
    """Split the rows at random into a training set and a test set.

    Parameters
    ----------
    $X $y
    test_size : float or int, default=0.2
        The test set's share of the rows, or its number of rows.
    stratify : bool or array-like of shape (n_samples,), default=True
        True keeps each class of y in proportion, to within one row; for a numeric y, each range
        of its values. An array is used in place of y for that. False does not stratify.
    random_state : int, RandomState or None, default=None
        The seed of the test rows. An int gives the same ones in every call.

    Returns
    -------
    X_train, X_test, y_train, y_test : arrays, sparse matrices or data frames
        The two parts of X and of y, of the same type and on the same device as those.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble.model_selection import holdout_split
    >>> X, y = load_iris(return_X_y=True)
    >>> X_train, X_test, y_train, y_test = holdout_split(X, y, 0.2, random_state=0)
    >>> X_train.shape, X_test.shape
    ((120, 4), (30, 4))
    """
    n_rows = _sklearn.num_samples(X)
    is_flag = stratify is None or isinstance(stratify, bool | np.bool_)
    refuse_missing(as_columns(y, n_rows))
    strata = None if is_flag and not stratify else _ranks(y if is_flag else stratify, n_rows)
    train, test = holdout_rows(n_rows, test_size, strata, random_state)
    return rows_of(X, train), rows_of(X, test), rows_of(y, train), rows_of(y, test)


def _ranks(strata: Any, n_rows: int) -> np.ndarray:
    """Numbers that sort the rows as their strata do."""
    columns = to_host(as_columns(strata, n_rows)).reshape(n_rows, -1)
    if columns.dtype.kind not in "biufmM":
        columns = read_labels(CpuBackend(), columns).values.T
    if columns.shape[1] == 1:
        return columns[:, 0]
    return np.unique(columns, axis=0, return_inverse=True)[1].reshape(-1)
