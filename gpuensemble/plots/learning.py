"""The scores that gradient boosting recorded as it trained."""

from typing import Any

import numpy as np

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.text import shortened
from gpuensemble.estimators import access
from gpuensemble.plots.axes import axes_for


@with_shared_text
def plot_learning_curve(model: Any, *, ax: Any = None) -> Any:
    """Plot a boosted model's loss on its training and held-out rows after each round.

    It needs no data. A dashed line marks the round that early stopping chose. With a `scoring`
    other than "loss", that score is drawn, and only for the rows that it was found for.

    Parameters
    ----------
    model : estimator
        A fitted `GradientBoosting*` or `HistGradientBoosting*` estimator.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpuensemble import GradientBoostingClassifier
    >>> from gpuensemble.plots import plot_learning_curve
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = GradientBoostingClassifier(n_iter_no_change=5, random_state=0).fit(X, y)
    >>> [line.get_label() for line in plot_learning_curve(model).lines][:2]
    ['training', 'validation']
    """
    measure, curves = access.learning_curves(model)
    curves = {name: values for name, values in curves.items() if not np.isnan(values).all()}
    if not curves:
        raise ValueError(
            "This model recorded no scores, since its loss is a function. Fit it with a scoring, "
            "and early stopping or X_val."
        )
    ax = axes_for(ax)
    for name, values in curves.items():
        ax.plot(np.arange(len(values)) + 1, values, label=name, marker="o" * (len(values) == 1))
    if (best := model.best_iteration_) < max(map(len, curves.values())):
        ax.axvline(best, color="grey", linestyle="--", label=f"best round, {best}")
    ax.set_xlabel("rounds")
    ax.set_ylabel(shortened(measure, 48), parse_math=False)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax
