"""Checks of public attributes, which users can edit and from which kernels get their sizes."""

import math
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpuensemble.data.dataset import Dataset


def edited(names: str) -> ValueError:
    return ValueError(f"After an edit, {names} no longer fits the fitted model. Fit it again.")


def count_channels(model: Any) -> int:
    """The classes of all outputs, or a regressor's outputs."""
    if not isinstance(model, ClassifierMixin):
        return model.n_outputs_
    classes, stated = model.classes_, model.n_classes_
    if model.n_outputs_ == 1:
        classes, stated = [classes], [stated]
    try:
        widths = list(map(len, classes))
        agree = widths == list(stated) and len(widths) == model.n_outputs_ and min(widths) > 0
    except (TypeError, ValueError):
        agree = False
    if not agree:
        raise edited("classes_, n_classes_ or n_outputs_")
    return sum(widths)


def check_describes(model: Any, n_columns: int, n_channels: int) -> None:
    if model.n_features_in_ != n_columns:
        raise edited("n_features_in_")
    if count_channels(model) != n_channels:
        raise edited("classes_, n_classes_ or n_outputs_")


def check_n_outputs(model: Any, data: Dataset) -> None:
    if (n_outputs := data.labels.columns.size // data.view.n_rows) != model.n_outputs_:
        raise ValueError(f"y has {n_outputs} outputs, and the model has {model.n_outputs_}.")


def checked_votes(weights: Any, n_members: int, n_first: int) -> np.ndarray:
    """AdaBoost's `estimator_weights_`, as float64 [member]."""
    votes = np.atleast_1d(np.asarray(weights, np.float64))[:n_members]
    is_listed = votes.shape == (n_members,) and votes.min() >= 0 and votes[:n_first].any()
    if not (is_listed and sum(votes.tolist()) < math.inf):
        raise ValueError(
            f"estimator_weights_ must have a finite vote, not below zero, for each of the "
            f"{n_members} members, and one above zero among the first {n_first}."
        )
    return np.ascontiguousarray(votes)
