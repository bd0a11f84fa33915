"""How much the members of an ensemble differ from one another."""

from contextlib import closing
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.targets import as_columns, read_known_labels
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.composition import Composition
from gpuensemble.estimators._base.ensembles import is_ensemble
from gpuensemble.estimators.access import backend_of, member_predictions
from gpuensemble_kernels.common.compile import Array


@with_shared_text
@on_one_gpu
def diversity(model: Any, X: Any, y: Any = None, *, on: str = "predictions") -> Bunch:
    """Measure how much each pair of a classifier's members differ in their predictions.

    Parameters
    ----------
    model : estimator
        A fitted forest, bagging, AdaBoost, voting or stacking classifier of gpuensemble. A stack's
        members are those of its first layer.
    $X
    y : array-like of shape (n_samples,), default=None
        The true labels. They add `errors` to the result.
    on : {"predictions", "errors"}, default="predictions"
        Whether to compare the classes that members predict, or only whether they are right, which
        needs y.

    Returns
    -------
    measures : Bunch of arrays of shape (n_members, n_members)
        `disagreement` is the share of rows on which two members differ, and `kappa` is Cohen's.
        Let a and d count the rows where both say yes and both say no, and b and c those where only
        one says yes. Then `correlation` is (ad - bc) / sqrt((a + b)(a + c)(c + d)(b + d)), and
        `q_statistic` is (ad - bc) / (ad + bc). With more than two classes, those add up the counts
        of each class against the rest. A measure that is 0 / 0 is NaN. With y, `errors`, of shape
        (n_members,), has the share of rows that each member gets wrong.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.inspection import diversity
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> diversity(forest, X).kappa.shape
    (20, 20)
    """
    has_members = is_ensemble(model) or isinstance(model, Composition)
    if isinstance(model, Booster) or not (has_members and is_classifier(model)):
        raise TypeError(
            "diversity needs a forest, bagging, AdaBoost, voting or stacking classifier of "
            f"gpuensemble; got {type(model).__module__}.{type(model).__name__}."
        )
    if on not in ("predictions", "errors") or (on == "errors" and y is None):
        raise ValueError(f"on must be 'predictions', or 'errors' with a y; got {on!r}.")
    check_is_fitted(model)
    if isinstance(model.classes_, list):
        raise ValueError("diversity needs a model of one output.")
    with closing(backend_of(model, trains=False)) as backend:
        groups = [group[0].astype(np.int32) for group in member_predictions(model, backend, X)]
        answers, n_classes, found = backend.xp.concatenate(groups), len(model.classes_), Bunch()
        if y is not None:
            y = as_columns(y, answers.shape[1])
            (labels,) = read_known_labels(backend, y, [model.classes_]).values
            if scalar(labels.max()) < 0:
                raise ValueError(f"No label in y is among the model's classes, {model.classes_}.")
            found.errors = to_host((answers != labels).sum(axis=1)) / len(y)
            if on == "errors":
                answers, n_classes = answers == labels, 2
        return Bunch(**_measures(*_shared_rows(backend, answers, max(n_classes, 2))), **found)


def _shared_rows(backend: Backend, answers: Array, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows on which each pair agrees, and each member's rows of each class."""
    xp, (n_members, n_rows) = backend.xp, answers.shape
    agreed, by_class = xp.zeros((n_members, n_members)), xp.zeros((n_members, n_classes))
    for first, end in ranges(n_rows, max(1, backend.scratch_bytes() // (8 * n_members))):
        for label in range(n_classes):
            says = (answers[:, first:end] == label).astype(np.float64)  # sums of these are exact
            agreed += says @ says.T
            by_class[:, label] += says.sum(axis=1)
    return to_host(agreed), to_host(by_class)


def _measures(agreed: np.ndarray, by_class: np.ndarray) -> dict[str, np.ndarray]:
    n_rows, n_classes = agreed[0, 0], by_class.shape[1]
    if n_classes == 2:
        first, second = by_class[:, 1:], by_class[:, 1]
        a = (agreed - n_rows + first + second) / 2
        b, c, d = first - a, second - a, agreed - a
    else:
        a, b, c = agreed, n_rows - agreed, n_rows - agreed
        d = n_rows * n_classes - a - b - c
    by_chance = by_class @ by_class.T / n_rows
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "disagreement": (n_rows - agreed) / n_rows,
            "correlation": (a * d - b * c) / np.sqrt(((a + b) * (c + d)) * ((a + c) * (b + d))),
            "q_statistic": (a * d - b * c) / (a * d + b * c),
            "kappa": (agreed - by_chance) / (n_rows - by_chance),
        }
