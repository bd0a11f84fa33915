"""What random forests and Extra-Trees share."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.structure import path_indicator
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import Targets
from gpuensemble.estimators import parameters
from gpuensemble.estimators.base import TreeEstimator
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.out_of_bag import Bagged, BaggedClassifier, BaggedRegressor
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble_kernels.common.compile import Array


class _Forest(MultiOutputMixin, Bagged):
    _splitter: ClassVar[str]
    _member_class: ClassVar[type[TreeEstimator]]

    def _fit(self, given: Dataset) -> Plan[None]:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            option = "Out of bag estimation (oob_score)" if self.oob_score else "max_samples"
            raise ValueError(f"{option} needs bootstrap=True.")
        earlier = self._earlier_model()
        data = self._continued_set(given, earlier).with_statistics()
        first, seed = len(earlier.forest) if earlier else 0, parameters.seed_of(self.random_state)
        if self._adds_members(first):
            lane = ForestLane(
                params=parameters.tree_params(self, self.criterion, self._splitter, data),
                seeds=member_seeds(seed, first, self.n_estimators),
                weights=data.weights,
                bootstrap=bool(self.bootstrap),
                max_samples=self.max_samples,
                balance_each_tree=self._balances_each_tree(),
            )
            yield from self._add_trees(data, lane, self._prefix_key(given, seed), earlier)
        self._score_out_of_bag(given.view, data.targets)

    def _balances_each_tree(self) -> bool:
        return False

    @property
    def estimator_(self) -> TreeEstimator:
        """An unfitted tree with the parameters of the forest's members."""
        self._fitted_forest()
        shared = self._member_class._parameter_constraints.keys() - {"splitter", "class_weight"}
        values = {name: getattr(self, name) for name in shared}
        return self._member_class(splitter=self._splitter, **values)

    @property
    def estimators_(self) -> tuple[TreeEstimator, ...]:
        """The trees, as fitted estimators that share the forest's memory."""
        forest, key = self._fitted_forest(), ("members", self.device, self.n_jobs)
        if key not in forest.derived:
            seeds = np.concatenate([seeds for _, seeds in self._model.draws]).tolist()
            forest.derived[key] = tuple(
                self._member(self.estimator_, tree, seed)
                for tree, seed in zip(forest, seeds, strict=True)
            )
        return forest.derived[key]

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree, of shape (n_samples, n_estimators)."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A sparse matrix of the nodes that each row passes, and each tree's first column."""
        forest = self._fitted_forest()
        paths = list(map(path_indicator, forest, to_host(self.apply(X)).T))
        return sparse.hstack(paths, format="csr"), forest.node_start.copy()


_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.GROWTH | parameters.ENSEMBLE


class ForestClassifier(_Forest, BaggedClassifier):
    _member_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar = (
        _SHARED_CONSTRAINTS | parameters.CLASSIFICATION | parameters.VOTING
    )

    def _balances_each_tree(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        if self.class_weight is None or self._balances_each_tree():
            return weights
        return with_class_weights(targets, weights, self.class_weight, balance_weights=True)


class ForestRegressor(_Forest, BaggedRegressor):
    _member_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | parameters.REGRESSION
