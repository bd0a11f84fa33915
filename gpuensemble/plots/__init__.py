"""Pictures of models. Each function draws on `ax`, or on a new figure, and returns the axes."""

from gpuensemble.plots.diagnostics import (
    plot_bias_variance,
    plot_error_curve,
    plot_importances,
    plot_kappa_error,
)
from gpuensemble.plots.explanations import plot_shap_summary, plot_shap_waterfall
from gpuensemble.plots.learning import plot_learning_curve
from gpuensemble.plots.tree import plot_tree

__all__ = [
    "plot_bias_variance",
    "plot_error_curve",
    "plot_importances",
    "plot_kappa_error",
    "plot_learning_curve",
    "plot_shap_summary",
    "plot_shap_waterfall",
    "plot_tree",
]
