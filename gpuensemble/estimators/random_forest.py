"""Random forests: the best split among a few features, on a bootstrap of the rows."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.structure import path_indicator
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import Targets
from gpuensemble.estimators._base import ensembles, out_of_bag, parameters
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

#: By splitter, for regression and for classification.
_TREES: dict[str, tuple[Any, Any]] = {
    "best": (DecisionTreeRegressor, DecisionTreeClassifier),
    "random": (ExtraTreeRegressor, ExtraTreeClassifier),
}


class BaseForest(MultiOutputMixin, TreeEstimator):
    """Training and members of random forests, and of Extra-Trees, which change `_splitter`."""

    _splitter = "best"
    _fitted_trees = out_of_bag.voting_trees
    _out_of_bag_channels = out_of_bag.mean_predictions
    estimators_samples_ = property(out_of_bag.drawn_rows)
    estimators_ = property(ensembles.fitted_members)
    __len__ = ensembles.count_members
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members

    def _fit(self, given: Dataset) -> Plan[None]:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            option = "Out of bag estimation (oob_score)" if self.oob_score else "max_samples"
            raise ValueError(f"{option} needs bootstrap=True.")
        data = ensembles.continued_set(self, given, ensembles.earlier_model(self))
        yield from self._grow(given, self._recoded(data))
        out_of_bag.set_score(self, given.view, data.targets)

    def _recoded(self, data: TrainingSet) -> TrainingSet:
        return data.with_statistics()

    def _grow(self, given: Dataset, data: TrainingSet) -> Plan[None]:
        earlier = ensembles.earlier_model(self)
        first, seed = len(earlier.forest) if earlier else 0, parameters.seed_of(self.random_state)
        if out_of_bag.adds_members(self, first):
            lane = ForestLane(
                params=parameters.tree_params(self, self.criterion, self._splitter, data),
                seeds=member_seeds(seed, first, self.n_estimators),
                weights=data.weights,
                bootstrap=bool(self.bootstrap),
                max_samples=self.max_samples,
                balance_each_tree=self._balances_each_tree(),
            )
            key = self._prefix_key(given, seed)
            yield from out_of_bag.add_trees(self, data, lane, key, earlier)

    def _leaves_rows_out(self) -> bool:
        return bool(self.bootstrap)

    def _balances_each_tree(self) -> bool:
        is_bootstrap = isinstance(self, TreeClassifier) and bool(self.bootstrap)
        return is_bootstrap and self.class_weight == "balanced_subsample"

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        if targets.classes is None or self.class_weight is None or self._balances_each_tree():
            return weights
        return with_class_weights(targets, weights, self.class_weight, balance_weights=True)

    @property
    def estimator_(self) -> TreeEstimator:
        """An unfitted tree with the parameters of the forest's members."""
        self._fitted_forest()
        kind = _TREES[self._splitter][isinstance(self, TreeClassifier)]
        shared = kind._parameter_constraints.keys() - {"splitter", "class_weight"}
        values = {name: getattr(self, name) for name in shared}
        return kind(splitter=self._splitter, **values)

    def _tree_members(self, forest: Forest) -> tuple[TreeEstimator, ...]:
        blank, pairs = self.estimator_, zip(forest, out_of_bag.seeds_of(self), strict=True)
        return tuple(ensembles.fitted_tree(self, blank, *pair) for pair in pairs)

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree, of shape (n_samples, n_estimators).

        Parameters
        ----------
        $parameters

        Returns
        -------
        leaves : array of shape (n_samples, n_estimators)
            Node numbers, as in each member's `tree_`.

        Examples
        --------
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.apply([[0], [9]]).shape
        (2, 10)
        """
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A sparse matrix of the nodes that each row passes, and each tree's first column.

        Parameters
        ----------
        $parameters

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where the row passes through the node, for one tree after another.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Each tree's first column, and then the number of columns.

        Examples
        --------
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.decision_path([[0], [9]])[1][:3].tolist()
        [0, 3, 6]
        """
        forest = self._fitted_forest()
        paths = list(map(path_indicator, forest, to_host(self.apply(X)).T))
        return sparse.hstack(paths, format="csr"), forest.node_start.copy()


class RandomForestClassifier(BaseForest, TreeClassifier):
    """A random forest for classification: the average of trees grown on bootstraps of the rows.

    Each node takes the best split among a few features that it draws at random.

    It can replace `sklearn.ensemble.RandomForestClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_samples_ $oob_score_ $oob_decision_function_
    $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import RandomForestClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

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


class RandomForestRegressor(BaseForest, TreeRegressor):
    """A random forest for regression: the average of trees grown on bootstraps of the rows.

    Each node takes the best split among a few features that it draws at random.

    It can replace `sklearn.ensemble.RandomForestRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_samples_ $oob_score_ $oob_prediction_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import RandomForestRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = RandomForestRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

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
