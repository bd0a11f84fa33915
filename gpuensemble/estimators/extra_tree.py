"""Single extremely randomised trees: decision trees with other defaults."""

from typing import Any

from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor


class ExtraTreeClassifier(DecisionTreeClassifier):
    """One tree for classification whose thresholds are drawn at random. It is meant for ensembles.

    It can replace `sklearn.tree.ExtraTreeClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $max_features_
    $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import ExtraTreeClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> ExtraTreeClassifier().fit(X, y).predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """One tree for regression whose thresholds are drawn at random. It is meant for ensembles.

    It can replace `sklearn.tree.ExtraTreeRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $tree_ $max_features_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import ExtraTreeRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> ExtraTreeRegressor().fit(X, y).predict([[0], [9]]).tolist()
    [1.0, 5.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: Any = None,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
