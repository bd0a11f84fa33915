"""Export to the form that `shap.TreeExplainer` takes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.model import IDENTITY, LOGIT
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.linear import Reducer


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
        If the model splits on categories, or is not a sum of trees.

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
    total, trees = Reducer(inputs, "SHAP").tree_sum(model, inputs.columns), []
    for tree in total.trees:
        if on_categories := tree.listed.keys() | tree.looked_up.keys():
            column = inputs.label(int(tree.column[min(on_categories)]))
            raise ValueError(
                f"SHAP's format has numeric splits only, and the model splits on the categories "
                f"of the {column}. Encode them as numbers before fitting."
            )
        left = np.where(tree.right < 0, -1, np.arange(len(tree.right)) + 1)
        trees.append(
            {
                "children_left": left,
                "children_right": tree.right,
                "children_default": np.where(tree.missing_left, left, tree.right),
                "features": np.where(tree.right < 0, -2, tree.column),
                "thresholds": tree.threshold,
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
