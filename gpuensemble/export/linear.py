"""Reducing a whole model to one sum of trees, which is all that Treelite and SHAP can hold."""

from typing import Any

import numpy as np

from gpuensemble.estimators import access
from gpuensemble.estimators.linear_form import Linearizer
from gpuensemble.export.inputs import Inputs
from gpuensemble.export.trees import TreeSum, tree_sum


def whole_sum(model: Any, inputs: Inputs, target: str) -> TreeSum:
    """One `TreeSum` of a model and its members. `target` names the format in errors."""

    def refusal(part: Any, what: str) -> ValueError:
        remedy = "" if access.output_beyond_sums(part) else " to_onnx can."
        if target == "SHAP" and access.fitted_mixture(part):
            remedy = " inspection.shap_values explains it."
        return ValueError(
            f"{target} holds only sums of trees, and cannot express {what} "
            f"({type(part).__name__}).{remedy}"
        )

    form, sums = Linearizer(refusal).form(model, inputs.columns), []
    for estimator, columns, matrix in form.terms:
        fitted = access.fitted_trees(estimator)
        assert fitted is not None
        part = tree_sum(fitted, columns, inputs)
        if matrix is None:
            return part
        sums.append(part.times(matrix))
    baseline = np.sum([part.baseline for part in sums], axis=0) + form.intercept
    return TreeSum([tree for part in sums for tree in part.trees], baseline, link=form.link)
