"""The classes that a model file may name. Loading creates no others."""

from typing import Any

from sklearn import dummy, model_selection, tree

from gpuensemble.estimators import (
    adaboost,
    auto_ensemble,
    bagging,
    decision_tree,
    extra_tree,
    extra_trees,
    gradient_boosting,
    hist_gradient_boosting,
    isolation_forest,
    quantile_forest,
    random_forest,
    random_trees_embedding,
    stacking,
    voting,
)
from gpuensemble.estimators.storage.state import MEMBER_LISTS
from gpuensemble.model_selection.bootstrap import Bootstrap

_FAMILIES = {
    "AdaBoost": adaboost,
    "AutoEnsemble": auto_ensemble,
    "Bagging": bagging,
    "DecisionTree": decision_tree,
    "ExtraTree": extra_tree,
    "ExtraTrees": extra_trees,
    "GradientBoosting": gradient_boosting,
    "HistGradientBoosting": hist_gradient_boosting,
    "RandomForest": random_forest,
    "Stacking": stacking,
    "Voting": voting,
}
_TASKS = ("Classifier", "Regressor")
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit", "PredefinedSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
    *("RepeatedKFold", "RepeatedStratifiedKFold"),
)

OURS: dict[str, Any] = {
    family + task: getattr(module, family + task)
    for family, module in _FAMILIES.items()
    for task in _TASKS
} | {
    "IsolationForest": isolation_forest.IsolationForest,
    "QuantileForestRegressor": quantile_forest.QuantileForestRegressor,
    "RandomTreesEmbedding": random_trees_embedding.RandomTreesEmbedding,
}
TEMPLATES = tuple(getattr(tree, kind + t) for kind in ("DecisionTree", "ExtraTree") for t in _TASKS)
SPLITTERS = Bootstrap, *(getattr(model_selection, name) for name in _SPLITTERS)

#: The attributes in which other classes may stand. A constant replaces a member that saw one class.
PLACES: dict[str, tuple[Any, ...]] = {
    "estimator": TEMPLATES,
    "final_estimator": stacking.LINEAR,
    "final_estimator_": stacking.LINEAR,
    "cv": SPLITTERS,
    **dict.fromkeys(MEMBER_LISTS, (dummy.DummyClassifier,)),
}
OTHERS: dict[str, Any] = {kind.__name__: kind for kinds in PLACES.values() for kind in kinds}
