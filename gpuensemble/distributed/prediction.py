"""Predicting a partitioned table."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpuensemble import _sklearn
from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.distributed.binning import header_of
from gpuensemble.distributed.cluster import dask_module
from gpuensemble.distributed.partitions import constant, delayed_pieces, parts_of, task
from gpuensemble.estimators._base.members import with_offset

_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "apply",
    "score_samples",
    "predict_interval",
)


@with_shared_text
def predict(model: Any, X: Any, method: str = "predict", *, offset: Any = None) -> Any:
    """Predict a Dask table lazily, one partition at a time. It needs the extra `dask`.

    If a member of the model takes no missing values, the first partition is computed at once, to
    learn the type and the width of the result.

    Parameters
    ----------
    $model
    X : Dask array or data frame, or any table in memory, of shape (n_samples, n_features)
        The rows to predict.
    method : str, default="predict"
        The model's method to call: "predict", "predict_proba", "predict_log_proba",
        "decision_function", "apply", "score_samples" or "predict_interval".
    offset : Dask collection or array-like with an entry for each row, default=None
        The rows' offsets, for gradient boosting. Their partitions need not match those of X.

    Returns
    -------
    predictions : dask.array.Array
        What `method` returns, with a chunk for each partition of X.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import dask.array as da
    >>> import gpuensemble
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = gpuensemble.RandomForestClassifier(random_state=0).fit(X, y)
    >>> predictions = gpuensemble.distributed.predict(forest, da.from_array(X, (50, 4)))
    >>> predictions.compute()[[0, 50, 100]]
    array([0, 1, 2])
    """
    arrays = dask_module("dask.array")
    check_is_fitted(model)
    if method not in _METHODS or not hasattr(model, method):
        known = [name for name in _METHODS if hasattr(model, name)]
        raise ValueError(f"method must be one of {known} for this model; got {method!r}.")
    pieces, lengths = delayed_pieces(X)
    offsets, zeros = [None] * len(pieces), None
    if offset is not None:
        parts = parts_of(None, X, offset=offset)
        pieces, lengths = [part.X for part in parts], [part.n_rows for part in parts]
        offsets, zeros = [part.offset for part in parts], np.zeros((1, *np.shape(offset)[1:]))
    row = _blank_row(model) if get_tags(model).input_tags.allow_nan else _first_row(pieces)
    example = getattr(with_offset(model, zeros), method)(row)  # for its type and width
    if isinstance(example, list):
        raise ValueError(f"With several outputs, {method} gives no single array.")
    sent, none = constant(model), example[:0]
    answers = (
        task(_answer, sent, method, none, *part) for part in zip(pieces, offsets, strict=True)
    )
    shapes = ((n_rows, *none.shape[1:]) for n_rows in lengths)
    chunks = [arrays.from_delayed(*pair, meta=none) for pair in zip(answers, shapes, strict=True)]
    return arrays.concatenate(chunks)


def _first_row(pieces: list[Any]) -> Any:
    for piece in pieces:
        if (row := task(_first_row_of, piece).compute()) is not None:
            return row
    raise ValueError("X has no rows.")


def _first_row_of(X: Any) -> Any:
    return header_of(X) if _sklearn.num_samples(X) else None


def _blank_row(model: Any) -> Any:
    row = np.full((1, model.n_features_in_), np.nan)
    names = getattr(model, "feature_names_in_", None)
    return row if names is None else dask_module("pandas").DataFrame(row, columns=names)


def _answer(model: Any, method: str, none: np.ndarray, X: Any, offset: Any) -> np.ndarray:
    model = with_offset(model, offset)
    return to_host(getattr(model, method)(X)) if _sklearn.num_samples(X) else none
