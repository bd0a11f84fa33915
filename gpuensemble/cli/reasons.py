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


def _towards(model: Any, by_class: list[np.ndarray], predicted: np.ndarray) -> Iterator[np.ndarray]:
    """For each output, values[row, column] for the class that is predicted."""
    all_classes = [model.classes_] if predicted.ndim == 1 else model.classes_
    if len(by_class) < sum(map(len, all_classes)):
        # One value for two classes speaks for the second, and against the first.
        by_class = [signed for own in by_class for signed in (-own, own)]
    stacked, rows, first = np.stack(by_class), np.arange(len(predicted)), 0
    for classes, labels in zip(all_classes, predicted.reshape(len(rows), -1).T, strict=True):
        yield stacked[first + places_among(labels, classes), rows]
        first += len(classes)


def reasons(model: Any, X: Any, predicted: np.ndarray, n_reasons: int) -> Columns:
    """Each row's largest SHAP values with their columns; for a classifier, towards its class."""
    n_values = model.n_features_in_ * len(explained_form(model).intercept)
    found: Columns = {}
    for first, end in ranges(len(X), max(1, _MOST_VALUES // n_values)):
        result = shap_values(model, X[first:end], verbose=0)
        values, names = result.values, np.array(result.feature_names, object)
        by_output = list(np.atleast_3d(values).transpose(2, 0, 1))
        if is_classifier(model):
            by_output = [*_towards(model, by_output, predicted[first:end])]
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
        sizes = np.abs(np.atleast_3d(result.values)).mean(axis=(0, 1))
        output = -1 if len(sizes) <= 2 else int(sizes.argmax())
        caption += f" towards {shortened(model.classes_[output], 20)}"
        output %= len(sizes)
    caption += f", for {len(rows):,} drawn rows" * (len(rows) < len(X))
    yield caption, USUAL, lambda ax: plots.plot_shap_summary(result, output=output, ax=ax)
