"""Random forests: the best cut among a few features, on a bootstrap of the rows."""

from collections.abc import Callable
from typing import Any

from gpuensemble.estimators.forest import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A random forest on binned features, grown on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.RandomForestClassifier`, and these.

    Parameters
    ----------
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the trees' probabilities. "hard" gives each tree one vote, and
        `predict_proba` and the out-of-bag attributes are then shares of the votes.
    categorical_features : array-like of int, str or bool, default=None
        Numeric columns to treat as categories. Text and category columns always are.
    device : {"auto", "cpu", "cuda", "cuda:N", "gpu"}, default="auto"
        "auto" takes a usable GPU, else the CPU; "cuda" raises rather than train elsewhere.
        "cuda:N" names the GPU, and "gpu" is another name for "cuda".
    max_bins : int, default=255
        The most bins, from 2 to 255, for a numeric feature. Missing values have one more.
    n_jobs : int, default=None
        CPU threads. None means all that the process may use.

    Attributes
    ----------
    feature_mean_depth_ : ndarray of shape (n_features,)
        The depth of each feature's shallowest split, averaged over trees.
    """

    _splitter = "best"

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
        bootstrap: bool = True,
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


class RandomForestRegressor(ForestRegressor):
    """A random forest for regression, grown on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.RandomForestRegressor`, except
    criterion="absolute_error", and those that `RandomForestClassifier` adds, except `voting`.
    """

    _splitter = "best"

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
        bootstrap: bool = True,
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
