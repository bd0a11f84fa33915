"""Tree ensembles on NVIDIA GPUs and CPUs, with the same model bit for bit on both.

The names in `__all__` are the public interface. Everything else may change.
"""

from gpuensemble import distributed, inspection, model_selection, plots
from gpuensemble.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuensemble.estimators.auto_ensemble import AutoEnsembleClassifier, AutoEnsembleRegressor
from gpuensemble.estimators.bagging import BaggingClassifier, BaggingRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from gpuensemble.estimators.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from gpuensemble.estimators.gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from gpuensemble.estimators.hist_gradient_boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from gpuensemble.estimators.isolation_forest import IsolationForest
from gpuensemble.estimators.member_errors import weighted_errors
from gpuensemble.estimators.quantile_forest import QuantileForestRegressor
from gpuensemble.estimators.random_forest import RandomForestClassifier, RandomForestRegressor
from gpuensemble.estimators.random_trees_embedding import RandomTreesEmbedding
from gpuensemble.estimators.stacking import StackingClassifier, StackingRegressor
from gpuensemble.estimators.voting import VotingClassifier, VotingRegressor
from gpuensemble.export.for_onnx import to_onnx
from gpuensemble.export.for_shap import to_shap
from gpuensemble.export.for_treelite import to_treelite
from gpuensemble.export.inputs import to_matrix
from gpuensemble.export.text import export_text
from gpuensemble.io.model_files import load, save
from gpuensemble.profiling.session import profile

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoEnsembleClassifier",
    "AutoEnsembleRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomTreesEmbedding",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "distributed",
    "export_text",
    "inspection",
    "load",
    "model_selection",
    "plots",
    "profile",
    "save",
    "to_matrix",
    "to_onnx",
    "to_shap",
    "to_treelite",
    "weighted_errors",
]
