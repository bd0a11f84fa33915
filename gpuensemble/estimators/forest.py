"""What random forests and Extra-Trees share."""

import warnings
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import r2_score

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.structure import path_indicator
from gpuensemble.data.targets import Targets
from gpuensemble.estimators import parameters
from gpuensemble.estimators.base import TrainingSet, TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.state import TreeModel
from gpuensemble.training.bagged_trees import train_bagged_trees
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.lanes import Lane
from gpuensemble.training.prediction import out_of_bag_prediction
from gpuensemble.training.sampling import member_seeds
from gpuensemble_kernels.common.compile import Array

_OUT_OF_BAG_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")


class _Forest(MultiOutputMixin, Ensemble):
    _splitter: ClassVar[str]
    _member_class: ClassVar[type[TreeEstimator]]

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            option = "Out of bag estimation (oob_score)" if self.oob_score else "max_samples"
            raise ValueError(f"{option} needs bootstrap=True.")
        earlier = self._earlier_model()
        data = self._continued_set(X, y, sample_weight, earlier)
        if earlier and self.n_estimators == len(earlier.forest):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
        else:
            self._model = self._with_more_trees(data, earlier)
        for name in _OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if self.oob_score:
            with data.backend.stage("scoring out of bag"):
                self._score_out_of_bag(data)

    def _with_more_trees(self, data: TrainingSet, earlier: TreeModel | None) -> TreeModel:
        backend, features, table, targets, weights = data
        first = len(earlier.forest) if earlier else 0
        lane = Lane(
            rules=parameters.tree_rules(
                self, self.criterion, self._splitter, features, table.bins, targets
            ),
            seeds=member_seeds(parameters.seed_of(self.random_state), first, self.n_estimators),
            weights=weights,
            bootstrap=bool(self.bootstrap),
            max_samples=self.max_samples,
            balance_each_tree=self._balances_each_tree(),
        )
        with self._progress_bar(len(lane.seeds), "tree") as bar:
            ((forest, sampler),) = train_bagged_trees(backend, table, targets, [lane], bar.update)
        draws = [(sampler.on(CpuBackend()), lane.seeds)]
        if earlier:
            forest = joined([earlier.forest, forest], first + len(forest))
            draws = earlier.draws + draws
        return TreeModel(table.bins, forest, lane.rules.max_features, draws)

    def _balances_each_tree(self) -> bool:
        return False

    def _score_out_of_bag(self, data: TrainingSet) -> None:
        draws = self._model.draws
        if any(sampler.n_table_rows != data.table.n_rows for sampler, _ in draws):
            raise ValueError("With warm_start=True, oob_score needs the same rows in every fit.")
        forest = self._predicting_forest()
        predictions = to_host(out_of_bag_prediction(data.backend, data.table, forest, draws))
        judged = ~np.isnan(predictions[:, 0])
        if not judged.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~judged)} "
                f"of the {len(judged)} rows. Those are NaN, and left out of oob_score_. More "
                "trees would cover them.",
                stacklevel=5,
            )
        truth, predicted = to_host(data.targets.values).T, self._keep_out_of_bag(predictions)
        if self.n_outputs_ == 1:
            truth, predicted = truth[:, 0], predicted[:, 0]
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        self.oob_score_ = metric(truth[judged], predicted[judged]) if judged.any() else np.nan

    @abstractmethod
    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        """Store [row, channel] predictions, and return what the metric sees, as [row, output]."""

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

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in ascending order and with repeats."""
        self._fitted_forest()
        return [
            np.repeat(np.arange(sampler.n_table_rows, dtype=np.int32), counts)
            for sampler, seeds in self._model.draws
            for seed in seeds[:, None]
            for counts in sampler.counts(CpuBackend(), seed)
        ]

    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree, of shape (n_samples, n_estimators)."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """A sparse matrix of the nodes that each row passes, and each tree's first column."""
        forest = self._fitted_forest()
        paths = list(map(path_indicator, forest, to_host(self.apply(X)).T))
        return sparse.hstack(paths, format="csr"), forest.node_start.copy()


_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.GROWTH | parameters.ENSEMBLE


class ForestClassifier(_Forest, TreeClassifier):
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

    def _predicting_forest(self) -> Forest:
        forest = self._fitted_forest()
        if self.voting not in ("soft", "hard"):
            raise ValueError(f"voting must be 'soft' or 'hard'; got {self.voting!r}.")
        n_classes = np.atleast_1d(self.n_classes_).tolist()
        return forest.voting(n_classes) if self.voting == "hard" else forest

    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        by_output = self._by_output(predictions)
        padded = np.zeros((len(predictions), np.max(self.n_classes_), self.n_outputs_))
        padded[np.isnan(predictions[:, 0])] = np.nan
        for output, probabilities in enumerate(by_output):
            padded[:, : probabilities.shape[1], output] = probabilities
        self.oob_decision_function_ = predictions if self.n_outputs_ == 1 else padded
        return padded.argmax(axis=1)

    @staticmethod
    def _default_metric(truth: np.ndarray, predicted: np.ndarray) -> float:
        return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())


class ForestRegressor(_Forest, TreeRegressor):
    _member_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | parameters.REGRESSION
    _default_metric = staticmethod(r2_score)

    def _keep_out_of_bag(self, predictions: np.ndarray) -> np.ndarray:
        self.oob_prediction_ = predictions[:, 0] if self.n_outputs_ == 1 else predictions
        return predictions
