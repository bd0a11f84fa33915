"""Extremely randomised trees: the best among one drawn split for each of a few features."""

from collections.abc import Callable
from typing import Any, ClassVar

from gpuensemble.estimators._base import parameters
from gpuensemble.estimators._base.trees import TreeClassifier, TreeRegressor
from gpuensemble.estimators.random_forest import BaseForest


class ExtraTreesClassifier(BaseForest, TreeClassifier):
    """Extra-Trees on binned features, grown on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.ExtraTreesClassifier`, and those that
    `RandomForestClassifier` adds.
    """

    _splitter = "random"
    _parameter_constraints: ClassVar = parameters.FOREST_CLASSIFIER

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        voting: str = "soft",
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreesRegressor(BaseForest, TreeRegressor):
    """Extra-Trees for regression, grown on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.ExtraTreesRegressor`, except
    criterion="absolute_error", and those that `RandomForestClassifier` adds, except `voting`.
    """

    _splitter = "random"
    _parameter_constraints: ClassVar = parameters.FOREST_REGRESSOR

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())
