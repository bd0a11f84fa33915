"""AdaBoost: each learner sees most of the rows that the earlier ones got wrong."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn import tree

from gpuensemble._sklearn import StrOptions
from gpuensemble.backends.calls import on_one_gpu, stages_on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.model import FittedTrees, logit_link
from gpuensemble.core.table import BinnedTable
from gpuensemble.estimators import parameters
from gpuensemble.estimators.base import TreeClassifier, TreeRegressor
from gpuensemble.estimators.committee import AdaBoost
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.training.adaboost.voting import median_amounts, weighted_median
from gpuensemble.training.prediction import probabilities, tree_predictions
from gpuensemble_kernels.common.boosting import adaboost as errors
from gpuensemble_kernels.common.compile import Array

#: Turns tallies[row, class] of votes, and the sum of all votes, into what a method returns.
Finish = Callable[[Backend, Array, float], Array]

_LOSSES = {"linear": errors.LINEAR, "square": errors.SQUARE, "exponential": errors.EXPONENTIAL}


class AdaBoostClassifier(AdaBoost, TreeClassifier):
    """AdaBoost (SAMME), trained on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.AdaBoostClassifier`, those that
    `DecisionTreeClassifier` adds, and these. A decision tree as `estimator`, ours or
    scikit-learn's, is grown on binned features; any other estimator is fitted as it is.

    Parameters
    ----------
    sampling : {"reweight", "resample"}, default="reweight"
        "reweight" passes the rows' weights to the learner. "resample" draws its rows by weight,
        which also serves learners that take no weights.
    verbose : int, default=0
        1 shows a progress bar.
    """

    _tree_class = DecisionTreeClassifier
    _foreign_trees = tree.DecisionTreeClassifier, tree.ExtraTreeClassifier
    _default_depth = 1
    _parameter_constraints: ClassVar = parameters.ENGINE | parameters.ADABOOST

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        sampling: str = "reweight",
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _loss_code(self) -> int:
        return errors.MISCLASSIFIED

    def _answer_chance_start(self, X: Any) -> None:
        raise ValueError(
            f"The first learner is no better than chance, or worse than random: its weighted error "
            f"is {self.estimator_errors_[0]:.4g} with {self.n_classes_} classes, so there is "
            "nothing to boost. Use a stronger estimator, such as a deeper tree."
        )

    def _fitted_trees(self) -> FittedTrees:
        votes, link = self._votes(), logit_link(self.n_classes_, 1 / max(self.n_classes_ - 1, 1))
        return replace(self._model, tree_weights=votes, combination="vote", link=link)

    def _from_each_stage(self, X: Any, finish: Finish, first_stage: int = 0) -> Iterator[Array]:
        votes, tallies = self._votes(first_stage + 1), None
        totals = np.cumsum(votes).tolist()
        with closing(self._prediction_backend()) as backend:
            classes = backend.xp.arange(self.n_classes_)
            members = (
                labels for group in self._member_predictions(backend, X) for labels in group[0]
            )
            for stage, labels in enumerate(members):
                own = (labels[:, None] == classes) * float(votes[stage])
                tallies = own if tallies is None else tallies + own
                if stage >= first_stage:
                    yield to_device_of(X, finish(backend, tallies, totals[stage]))

    def _from_tallies(self, X: Any, finish: Finish) -> Array:
        if not self._has_trees():
            return deque(self._from_each_stage(X, finish, len(self) - 1)).pop()
        model = self._fitted_trees()
        votes, forest = model.tree_weights, model.forest.labelled()

        def compute(backend: Backend, table: BinnedTable) -> Array:
            tallies = backend.xp.zeros((table.n_rows, self.n_classes_))
            backend.add_predictions(table, forest, tallies, votes=votes)
            return finish(backend, tallies, float(np.cumsum(votes)[-1]))

        return self._in_pieces(X, self.n_classes_, compute)

    def _tallies(self, backend: Backend, tallies: Array, total: float) -> Array:
        return tallies.copy()

    def _decisions(self, backend: Backend, tallies: Array, total: float) -> Array:
        """A vote counts in full for its class, and against the others in equal parts."""
        if self.n_classes_ == 2:
            return (tallies[:, 1:] - tallies[:, :1]) / total * 2
        return (tallies / total * self.n_classes_ - 1) / max(self.n_classes_ - 1, 1)

    def _probabilities(self, backend: Backend, tallies: Array, total: float) -> Array:
        sharpness = self.n_classes_ / max(self.n_classes_ - 1, 1) ** 2
        return probabilities(backend, tallies / total * sharpness)

    def _shaped(self, decisions: Array) -> Array:
        return decisions[:, 0] if self.n_classes_ == 2 else decisions

    def _predict_channels(self, X: Any) -> Array:
        return self._from_tallies(X, self._probabilities)

    @on_one_gpu
    def predict(self, X: Any) -> Any:
        """The class with the largest sum of votes; a tie goes to the first in `classes_`."""
        return self._winners(self._from_tallies(X, self._tallies))

    @on_one_gpu
    def decision_function(self, X: Any) -> Any:
        """Each class's margin of votes; for two classes, the second's less the first's."""
        return self._shaped(self._from_tallies(X, self._decisions))

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        return map(self._winners, self._from_each_stage(X, self._tallies))

    @stages_on_one_gpu
    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """`predict_proba` after each round."""
        return self._from_each_stage(X, self._probabilities)

    @stages_on_one_gpu
    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """`decision_function` after each round."""
        return map(self._shaped, self._from_each_stage(X, self._decisions))


class AdaBoostRegressor(AdaBoost, TreeRegressor):
    """AdaBoost.R2, trained on a GPU or the CPU with the same result.

    It has the parameters and attributes of `sklearn.ensemble.AdaBoostRegressor`, and those that
    `AdaBoostClassifier` adds. `sampling` is "resample" by default.
    """

    _tree_class = DecisionTreeRegressor
    _foreign_trees = tree.DecisionTreeRegressor, tree.ExtraTreeRegressor
    _default_depth = 3
    _parameter_constraints: ClassVar = (
        parameters.ENGINE | parameters.ADABOOST | {"loss": [StrOptions(set(_LOSSES))]}
    )

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        sampling: str = "resample",
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _loss_code(self) -> int:
        return _LOSSES[self.loss]

    def _answer_chance_start(self, X: Any) -> None:
        """The loss is relative to the worst miss, so a good learner with even misses fails too."""
        cause = f"its mean loss, relative to its worst miss, is {self.estimator_errors_[0]:.4g}"
        predictions = self.predict(X)
        if predictions.min() == predictions.max():
            raise ValueError(
                f"The first learner is no better than chance: it predicts a constant, and {cause}. "
                "Use a stronger estimator, such as a deeper tree."
            )
        warn_caller(
            f"The model is its first learner alone: {cause}, and boosting needs less than 0.5.",
        )

    def _fitted_trees(self) -> FittedTrees:
        return replace(self._model, tree_weights=self._votes(), combination="median")

    def _all_predictions(self, backend: Backend, X: Any) -> Array:
        """[row, member]."""
        groups = [group[0] for group in self._member_predictions(backend, X)]
        return backend.xp.concatenate(groups).T

    def _predict_channels(self, X: Any) -> Array:
        votes = self._votes()
        if not self._has_trees():
            predictions = self._all_predictions(self._prediction_backend(), X)
            return to_device_of(X, weighted_median(predictions, votes)[:, None])

        def compute(backend: Backend, table: BinnedTable) -> Array:
            forest, name = self._model.forest, ("amounts", votes.tobytes())
            (amounts,) = backend.resident(forest.derived, name, lambda: median_amounts(votes)[:1])
            predictions = tree_predictions(backend, table, forest, None)[0].T
            return weighted_median(predictions, votes, amounts)[:, None]

        return self._in_pieces(X, 5 * len(votes), compute)

    @stages_on_one_gpu
    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        votes = self._votes(n_first=1)
        predictions = self._all_predictions(self._prediction_backend(), X)
        for n_members in range(1, len(votes) + 1):
            yield to_device_of(X, weighted_median(predictions[:, :n_members], votes[:n_members]))
