"""The columns of `predict --explain`, and the report's summary of SHAP values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble import plots
from gpuensemble.backends.threads import ranges
from gpuensemble.cli.page import USUAL, Picture
from gpuensemble.cli.results import Columns
from gpuensemble.cli.trainers import Trainer
from gpuensemble.core.text import shortened
from gpuensemble.data.targets import places_among
from gpuensemble.inspection.shap.values import explained_form, shap_values

_MOST_VALUES = 2**22  # at a time
_SUMMARY_ROWS = 256


def _by_class(values: np.ndarray) -> np.ndarray:
    """A single output of two classes speaks for the second, and against the first."""
    return np.stack([-values, values], axis=2) if values.ndim == 2 else values


def reasons(model: Any, X: Any, predicted: np.ndarray, n_reasons: int) -> Columns:
    """Each row's largest SHAP values with their columns; for a classifier, towards its class."""
    n_values = model.n_features_in_ * len(explained_form(model).intercept)
    found: Columns = {}
    for first, end in ranges(len(X), max(1, _MOST_VALUES // n_values)):
        result = shap_values(model, X[first:end], verbose=0)
        values, names = result.values, np.array(result.feature_names, object)
        if is_classifier(model) and predicted.ndim == 1:
            classes = places_among(predicted[first:end], model.classes_)
            values = _by_class(values)[np.arange(len(values)), :, classes]
        by_output = np.atleast_3d(values).transpose(2, 0, 1)
        for output, own in enumerate(by_output):
            order = np.argsort(-np.abs(own), axis=1, kind="stable")[:, :n_reasons]
            suffix = f"_{output}" * (len(by_output) > 1)
            for rank, columns in enumerate(order.T, 1):
                amounts = own[np.arange(len(own)), columns] + 0.0
                found.setdefault(f"reason{suffix}_{rank}", []).extend(names[columns].tolist())
                found.setdefault(f"contribution{suffix}_{rank}", []).extend(amounts.tolist())
    return found


def summary_pictures(model: Any, trainer: Trainer, X: Any, seed: int) -> Iterator[Picture]:
    """The summary of some drawn rows, unless the model has no SHAP values."""
    try:
        explained_form(model)
    except ValueError:
        return
    rows = np.sort(np.random.default_rng(seed).choice(len(X), min(len(X), _SUMMARY_ROWS), False))
    result, output, caption = shap_values(model, trainer.rows(X, rows)), 0, "SHAP values"
    if is_classifier(model):
        sizes = np.abs(_by_class(result.values)).mean(axis=(0, 1))
        place = 1 if len(sizes) == 2 else int(sizes.argmax())
        output = place if result.values.ndim == 3 else 0
        caption += f" towards {shortened(model.classes_[place], 20)}"
    caption += f", for {len(rows):,} drawn rows" * (len(rows) < len(X))
    yield caption, USUAL, lambda ax: plots.plot_shap_summary(result, output=output, ax=ax)
