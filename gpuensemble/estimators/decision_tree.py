"""Single decision trees."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch, metadata_routing

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.structure import node_depths, path_indicator
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators._base.tree_view import TreeView
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.training.forest.pruning import pruning_path
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.scheduler.jobs import LaneJob
from gpuensemble.training.scheduler.plans import Plan, result_of
from gpuensemble_kernels.common.compile import Array

_UNROUTED = {"check_input": metadata_routing.UNUSED}


class _DecisionTree(MultiOutputMixin, TreeEstimator):
    """Training and structure of a single tree, for either task."""

    __metadata_request__fit = _UNROUTED
    __metadata_request__predict = _UNROUTED

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier()
        >>> model.fit(X, y).n_features_in_
        1
        """
        return super().fit(X, y, sample_weight)

    def _fit(self, given: Dataset, check_input: bool = True) -> Plan[None]:
        data = self._training_set(given).with_statistics()
        seed = parameters.seed_of(self.random_state)
        params = parameters.tree_params(self, self.criterion, self.splitter, data)
        lane = ForestLane(params, np.array([seed], np.uint32), data.weights)
        tree, _ = yield from result_of(LaneJob(data, lane))
        self._model = FittedTrees(data.in_model_columns(tree), data.model_bins, params.max_features)

    def _check_outputs(self, y: Array) -> None:
        """As in scikit-learn, a tree takes a column as y with no warning."""

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """The most probable class, or the mean target, of the leaf in which each row ends.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        return super().predict(X)

    @property
    def max_features_(self) -> int:
        """How many features a node draws at a time."""
        return self._checked_model().max_features

    @property
    def tree_(self) -> TreeView:
        """The tree's structure, read-only.

        Returns
        -------
        tree : TreeView
            Arrays with an entry for each node, such as `children_left`, `children_right`,
            `feature`, `threshold`, `value`, `impurity` and `n_node_samples`.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.tree_.children_left.tolist(), model.tree_.feature.tolist()
        ([1, -1, -1], [0, -2, -2])
        """
        tree = self._fitted_forest()
        if "view" not in tree.derived:
            n_classes = np.broadcast_to(getattr(self, "n_classes_", 1), self.n_outputs_).tolist()
            tree.derived["view"] = TreeView(replace(tree), self._model.bins, n_classes)
        return tree.derived["view"]

    def get_depth(self) -> int:
        """The number of splits on the longest path from the root.

        Returns
        -------
        depth : int
            0 for a tree that is one leaf.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.get_depth()
        1
        """
        return int(node_depths(self._fitted_forest()).max())

    def get_n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        n_leaves : int
            One more than the number of splits.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.get_n_leaves()
        2
        """
        return len(self._fitted_forest().leaf_rows)

    @on_one_gpu
    def apply(self, X: Any, check_input: bool = True) -> Any:
        """The node of `tree_` in which each row ends.

        Parameters
        ----------
        $parameters

        Returns
        -------
        leaves : array of shape (n_samples,)
            Node numbers.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.apply([[0], [9]]).tolist()
        [1, 2]
        """
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """A sparse (n_samples, n_nodes) matrix that marks the nodes each row passes through.

        Parameters
        ----------
        $parameters

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where the row passes through the node.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.decision_path([[0], [9]]).toarray().tolist()
        [[1, 1, 0], [1, 0, 1]]
        """
        return path_indicator(self._fitted_forest(), to_host(self.apply(X)))

    @on_one_gpu
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which an unpruned fit loses subtrees, and its `impurities` there.

        Parameters
        ----------
        $parameters

        Returns
        -------
        path : Bunch
            `ccp_alphas` in ascending order, and the leaves' total `impurities` at each.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.cost_complexity_pruning_path(X, y).ccp_alphas.tolist()
        [0.0, 0.5]
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(unpruned._model.forest)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(_DecisionTree, TreeClassifier):
    """A decision tree for classification, grown on binned features.

    It can replace `sklearn.tree.DecisionTreeClassifier`.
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
    >>> from gpuensemble import DecisionTreeClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = DecisionTreeClassifier().fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    __metadata_request__predict_proba = _UNROUTED
    _parameter_constraints: ClassVar = parameters.TREE | parameters.CLASSIFICATION

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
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

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The classes' shares of each row's leaf; with several outputs, a list of them.

        Parameters
        ----------
        $parameters

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return super().predict_proba(X)


class DecisionTreeRegressor(_DecisionTree, TreeRegressor):
    """A decision tree for regression, grown on binned features.

    It can replace `sklearn.tree.DecisionTreeRegressor`.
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
    >>> from gpuensemble import DecisionTreeRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = DecisionTreeRegressor().fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _parameter_constraints: ClassVar = parameters.TREE | parameters.REGRESSION

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
