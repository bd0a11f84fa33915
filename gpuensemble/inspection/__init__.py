"""Why an ensemble works: its bias and variance, its members' diversity, and what it relies on."""

from gpuensemble.inspection.agreement import diversity
from gpuensemble.inspection.curves import error_curve, oob_curve
from gpuensemble.inspection.decomposition import bias_variance
from gpuensemble.inspection.permutation import permutation_importance
from gpuensemble.inspection.shap.values import shap_values

__all__ = [
    "bias_variance",
    "diversity",
    "error_curve",
    "oob_curve",
    "permutation_importance",
    "shap_values",
]
