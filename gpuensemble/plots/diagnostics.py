"""Plots of what `gpuensemble.inspection` measures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.out_of_bag import has_out_of_bag
from gpuensemble.estimators.adaboost import AdaBoost
from gpuensemble.inspection import diversity, error_curve, oob_curve
from gpuensemble.plots.axes import axes_for, name_bars

#: The attribute, the sign that sorts the most important first, and the axis' title.
_IMPORTANCES = {
    "impurity": ("feature_importances_", -1, "share of the decrease in impurity"),
    "depth": ("feature_mean_depth_", 1, "mean depth of the first split (smaller matters more)"),
}


@with_shared_text
def plot_importances(model: Any, by: str = "impurity", *, n_shown: int = 20, ax: Any = None) -> Any:
    """Draw a bar for each of a model's most important features.

    Parameters
    ----------
    model : estimator
        A fitted model with `feature_importances_`, or with `feature_mean_depth_` for "depth".
    by : {"impurity", "depth"}, default="impurity"
        Whether to rank features by their share of the decrease in impurity, or by the mean depth
        of their first split, where smaller matters more. Either way the longest bar matters most.
    n_shown : int, default=20
        The most features to show.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.plots import plot_importances
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> plot_importances(forest).get_xlabel()
    'share of the decrease in impurity'
    """
    if by not in _IMPORTANCES or n_shown < 1:
        raise ValueError(
            f"by must be 'impurity' or 'depth', and n_shown at least 1; got {by!r} and {n_shown}."
        )
    check_is_fitted(model)
    attribute, sign, title = _IMPORTANCES[by]
    if (values := getattr(model, attribute, None)) is None:
        raise ValueError(
            f"This {type(model).__name__} has no {attribute}. Plot a forest, or use "
            "inspection.permutation_importance."
        )
    order = np.argsort(sign * values, kind="stable")[:n_shown]
    names = getattr(model, "feature_names_in_", [f"feature_{n}" for n in range(len(values))])
    ax = axes_for(ax, height=1.2 + 0.25 * len(order))
    if by == "depth":  # bars start below the deepest, so that the longest matters most
        start = np.floor(values[order].max()) + 1
        ax.barh(range(len(order)), start - values[order], left=values[order])
        ax.set_xlim(start, 0)
    else:
        ax.barh(range(len(order)), values[order])
    name_bars(ax, (names[feature] for feature in order))
    ax.set_xlabel(title)
    return ax


@with_shared_text
def plot_error_curve(
    model: Any, X: Any, y: Any, X_val: Any = None, y_val: Any = None, *, ax: Any = None
) -> Any:
    """Plot the training, validation and out-of-bag error against the number of members.

    The out-of-bag curve is drawn if the model's members leave rows out.

    Parameters
    ----------
    model : estimator
        A fitted forest, bagging or boosting estimator of gpuensemble.
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The rows that the model was fitted on, in the same order.
    $y
    X_val : array, sparse matrix or data frame of shape (n_val, n_features), default=None
        Held-out rows. None draws no validation curve.
    y_val : array-like of shape (n_val,) or (n_val, n_outputs), default=None
        Their labels or target values.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.plots import plot_error_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> [line.get_label() for line in plot_error_curve(forest, X, y).lines]
    ['training', 'out of bag']
    """
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    curves = {"training": error_curve(model, X, y)}
    if X_val is not None:
        curves["validation"] = error_curve(model, X_val, y_val)
    if has_out_of_bag(model):
        curves["out of bag"] = oob_curve(model, X, y)
    ax = axes_for(ax)
    for name, errors in curves.items():
        ax.plot(np.arange(len(errors)) + 1, errors, label=name, marker="o" * (len(errors) == 1))
    ax.set_xlabel("rounds" if isinstance(model, Booster | AdaBoost) else "members")
    ax.set_ylabel("share of rows wrong" if is_classifier(model) else "mean squared error")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


@with_shared_text
def plot_bias_variance(results: Mapping[str, Any], *, ax: Any = None) -> Any:
    """Draw each model's bias and variance as a stacked bar, with a mark at its loss.

    Parameters
    ----------
    results : dict
        For each model's name, what `inspection.bias_variance` returned for it.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier, inspection, plots
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> found = inspection.bias_variance(tree, X[::2], y[::2], X[1::2], y[1::2], n_rounds=5)
    >>> plots.plot_bias_variance({"tree": found}).get_xlabel()
    'expected loss'
    """
    if not (isinstance(results, Mapping) and results):
        raise ValueError("results must be a dict of names and results of bias_variance.")
    loss, bias, variance = np.array(list(results.values())).T
    ax, places = axes_for(ax, height=1.6 + 0.45 * len(results)), range(len(results))
    ax.barh(places, bias, 0.6, label="bias, with noise")
    ax.barh(places, variance, 0.6, left=bias, label="variance")
    ax.plot(loss, places, "k|", markersize=16, markeredgewidth=2, label="loss")
    name_bars(ax, results)
    ax.set_xlabel("expected loss")
    ax.set_xlim(0, 1.05 * max(*loss, *(bias + variance)) or 1)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, markerscale=0.6)
    return ax


@with_shared_text
def plot_kappa_error(
    model: Any, X: Any, y: Any, *, label: str | None = None, ax: Any = None
) -> Any:
    """Draw a point for each pair of a classifier's members: their agreement and mean error.

    Agreement is Cohen's kappa. Points that are low and to the left are accurate and diverse.

    Parameters
    ----------
    model : estimator
        A fitted forest, bagging, AdaBoost, voting or stacking classifier of gpuensemble, with at
        least two members.
    $X
    y : array-like of shape (n_samples,)
        The true labels.
    label : str, default=None
        The model's name in the legend, for comparing several on one `ax`. None draws no legend.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.plots import plot_kappa_error
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> plot_kappa_error(forest, X, y, label="forest").get_ylabel()
    'mean error of the pair'
    """
    found = diversity(model, X, y)
    if y is None or len(found.kappa) < 2:
        raise ValueError("A kappa-error diagram needs y, and a model with at least two members.")
    first, second = np.triu_indices(len(found.kappa), 1)
    errors, ax = (found.errors[first] + found.errors[second]) / 2, axes_for(ax)
    ax.scatter(found.kappa[first, second], errors, s=9, alpha=0.5, label=label, rasterized=True)
    ax.set_xlabel("kappa of the pair (lower is more diverse)")
    ax.set_ylabel("mean error of the pair")
    for text in ax.legend(markerscale=2).get_texts() if label else ():
        text.set_parse_math(False)
    return ax
