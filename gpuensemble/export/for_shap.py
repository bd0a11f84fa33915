"""Export to the form that `shap.TreeExplainer` takes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.model import IDENTITY, LOGIT
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.linear import whole_sum
from gpuensemble.export.trees import PlainTree


@with_shared_text
def to_shap(model: Any) -> dict[str, Any]:
    """Convert a fitted model to the form that `shap.TreeExplainer` takes.

    SHAP values and their expected value add up to `decision_function` if the model has one, else
    to `predict_proba` or `predict`; with a log link, to the logarithm of that. They leave out an
    offset, and the sorting of several quantiles.

    Parameters
    ----------
    $model

    Returns
    -------
    trees : dict
        The first argument of `shap.TreeExplainer`, which then takes rows from `to_matrix`.

    Raises
    ------
    ValueError
        If the model is not a sum of trees, or splits on a column of over two categories, which
        that form cannot express. `inspection.shap_values` takes any categories.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from shap import TreeExplainer
    >>> from gpuensemble import RandomForestClassifier, to_matrix, to_shap
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> TreeExplainer(to_shap(forest)).shap_values(to_matrix(forest, X[:5])).shape
    (5, 4, 3)
    """
    inputs = Inputs(model)
    total, trees = whole_sum(model, inputs, "SHAP"), []
    for tree in total.trees:
        left, right, default, thresholds = _numeric_splits(tree, inputs)
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": default,
                "features": np.where(tree.right < 0, -2, tree.column),
                "thresholds": thresholds,
                "values": tree.all_values(len(total.baseline)) / total.divisor,
                "node_sample_weight": tree.weight.copy(),  # SHAP may write to it
            }
        )
    output = "probability" if is_classifier(model) and total.link == IDENTITY else "raw_value"
    return {
        "trees": trees,
        "base_offset": total.baseline.copy(),
        "tree_output": "log_odds" if total.link == LOGIT else output,
        "objective": "binary_crossentropy" if is_classifier(model) else "squared_error",
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def _numeric_splits(tree: PlainTree, inputs: Inputs) -> tuple[np.ndarray, ...]:
    """Each node's left, right and default child, and threshold. Two categories need only that."""
    left = np.where(tree.right < 0, -1, np.arange(len(tree.right)) + 1)
    right, thresholds = tree.right.copy(), tree.threshold.copy()
    default = np.where(tree.missing_left, left, right)
    for node in sorted(tree.listed.keys() | tree.looked_up.keys()):
        codes = sorted(inputs.codes[column := int(tree.column[node])].values())
        if node in tree.looked_up or len(codes) > 2:
            raise ValueError(
                f"SHAP's format has numeric splits only, and the model splits on the categories "
                f"of the {inputs.label(column)}. inspection.shap_values explains it as it is."
            )
        is_left = [(code in tree.listed[node]) != tree.missing_left[node] for code in codes]
        thresholds[node] = np.inf if is_left[0] == is_left[-1] else codes[0]
        if not is_left[0]:
            left[node], right[node] = right[node], left[node]
    return left, right, default, thresholds
