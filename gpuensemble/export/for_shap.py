"""Export to the form that `shap.TreeExplainer` takes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.model import IDENTITY, LOGIT
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.linear import Reducer


def to_shap(model: Any) -> dict[str, Any]:
    """A fitted model as the first argument of `shap.TreeExplainer`, for rows from `to_matrix`.

    SHAP values and their expected value add up to `decision_function` if the model has one, else
    to `predict_proba` or `predict`; with the Poisson loss, to the logarithm of that. A split on
    categories, or a model that is no sum of trees, is a `ValueError`.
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
