"""Predicting a partitioned table."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from gpuensemble import _sklearn
from gpuensemble.core.arrays import to_host
from gpuensemble.distributed.binning import header_of
from gpuensemble.distributed.cluster import dask_module
from gpuensemble.distributed.partitions import constant, delayed_pieces, task

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "apply")


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """What a fitted model's method gives for X, as a lazy Dask array with a chunk per partition.

    If a member takes no missing values, X's first partition is computed at once, for a sample row.

    Parameters
    ----------
    X : Dask array or data frame, or any table in memory
    method : {"predict", "predict_proba", "predict_log_proba", "decision_function", "apply"}
    """
    arrays = dask_module("dask.array")
    check_is_fitted(model)
    if method not in _METHODS or not hasattr(model, method):
        known = [name for name in _METHODS if hasattr(model, name)]
        raise ValueError(f"method must be one of {known} for this model; got {method!r}.")
    pieces, lengths = delayed_pieces(X)
    row = _blank_row(model) if get_tags(model).input_tags.allow_nan else _first_row(pieces)
    example = getattr(model, method)(row)  # with the type and the width of every answer
    if isinstance(example, list):
        raise ValueError(f"With several outputs, {method} gives no single array.")
    sent, none = constant(model), example[:0]
    answers = (task(_answer, sent, method, piece, none) for piece in pieces)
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


def _answer(model: Any, method: str, X: Any, none: np.ndarray) -> np.ndarray:
    return to_host(getattr(model, method)(X)) if _sklearn.num_samples(X) else none
