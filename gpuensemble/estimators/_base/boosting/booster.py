"""The base of the gradient-boosting estimators: their fitted state, and their raw predictions."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import metadata_routing
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import is_on_gpu, to_device_of
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees, Link, WeightedTrees
from gpuensemble.core.structure import gain_importances
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import ensembles
from gpuensemble.estimators._base.boosting.fitting import BoostedFit
from gpuensemble.estimators._base.boosting.held_out import Validation
from gpuensemble.estimators._base.boosting.model_so_far import ModelSoFar
from gpuensemble.estimators._base.boosting.offsets import read_offset
from gpuensemble.estimators._base.boosting.other_names import naming_ours, refuse_other_names
from gpuensemble.estimators._base.trees import TreeEstimator
from gpuensemble.estimators.decision_tree import DecisionTreeRegressor
from gpuensemble.training.losses import Custom, Loss
from gpuensemble.training.prediction import inverse_link
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

#: Turns raw[row, raw prediction] into what a method returns. It may overwrite them.
Finish = Callable[[Backend, Array], Array]


class Booster(TreeEstimator):
    """A sum of trees, each fitted to the gradient of a loss, for either task."""

    estimators_ = property(ensembles.fitted_members)
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members
    __metadata_request__fit = {"monitor": metadata_routing.UNUSED}  # noqa: RUF012
    set_params = naming_ours(ValueError)(BaseEstimator.set_params)

    _quantile_parameter: ClassVar[str] = "alpha"
    _scores_training_rows: ClassVar[bool] = False  # with `scoring`, for `train_score_`

    # With `_model`, these are the stored model.
    _loss_name: str
    _quantiles: list[float] | None  # if a list of them was asked for
    _needs_offset: bool
    _start: np.ndarray | None  # the means, quantiles or class shares that the baseline stands for
    _seed: int

    @naming_ours()
    @on_one_gpu
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Callable[[int, Any, dict[str, Any]], bool] | None = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Train on X and y. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0)
        >>> model.fit(X, y).n_features_in_
        1
        """
        options = Validation(X_val, y_val, sample_weight_val, offset_val)._asdict()
        given = Dataset.given(X, y, sample_weight)
        return run(self._fitting(given, monitor=monitor, offset=offset, **options))

    def _fit(
        self,
        given: Dataset,
        monitor: Any = None,
        offset: Any = None,
        show_progress: Callable[[str], object] | None = None,
        **validation: Any,
    ) -> Plan[None]:
        refuse_other_names(type(self), validation, TypeError)  # those of a search's `fit`
        return BoostedFit(self, given, offset, Validation(**validation)).plan(
            monitor, show_progress
        )

    @abstractmethod
    def _options(self, data: TrainingSet, has_validation: bool) -> Any:
        """What this fit is to do, as an object with the parameters of `GradientBoosting*`."""

    @abstractmethod
    def _scores(self) -> dict[str, Any]:
        """What the model keeps of `RoundRecords.scores`."""

    @abstractmethod
    def _set_scores(self, scores: dict[str, Any]) -> None: ...

    @abstractmethod
    def _losses(self) -> list[Loss]:
        """The loss of each lane, once the outputs and the classes are known."""

    def _listed_quantiles(self) -> list[float] | None:
        return None

    def _choose_loss(self, has_offset: bool, is_warm: bool) -> None:
        if isinstance(self.loss, str) and self.loss == Custom.name:
            raise ValueError(
                "This model was stored without its loss function. Set loss to that function to fit."
            )
        name, quantiles = (
            Custom.name if callable(self.loss) else self.loss,
            self._listed_quantiles(),
        )
        if is_warm and name != self._loss_name:
            raise ValueError(f"With warm_start=True, loss must stay {self._loss_name!r}.")
        if is_warm and (quantiles, has_offset) != (self._quantiles, self._needs_offset):
            raise ValueError(
                "With warm_start=True, a list of quantiles must stay as it was, and an offset must "
                "be given to every fit or to none."
            )
        self._loss_name, self._quantiles, self._needs_offset = name, quantiles, has_offset

    def _keep(
        self, trees: WeightedTrees, bins: Bins, max_features: int, scores: dict[str, Any]
    ) -> None:
        self.max_features_, self.n_estimators_ = max_features, trees.n_rounds
        self.n_trees_per_iteration_ = len(trees.baseline)
        fitted = FittedTrees(trees.forest, bins, max_features)
        self._model = self._summed(fitted, trees.tree_weights, trees.baseline)
        self._set_scores(scores)

    @abstractmethod
    def _link(self) -> Link: ...

    def _summed(self, trees: FittedTrees, rates: np.ndarray, baseline: np.ndarray) -> FittedTrees:
        trees = replace(trees, tree_weights=rates, baseline=baseline, combination="sum")
        return replace(trees, link=self._link(), needs_offset=self._needs_offset)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_bound_offset", None)
        if model := self.__dict__.get("_model"):
            state["attributes"].update(_rates=model.tree_weights, _baseline=model.baseline)
            if callable(self.loss):  # so that it opens where the function is not
                state["attributes"]["loss"] = Custom.name
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if model := self.__dict__.get("_model"):
            self._model = self._summed(model, *map(self.__dict__.pop, ("_rates", "_baseline")))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy that keeps a loss function, which a stored model does not."""
        copy = object.__new__(type(self))
        copy.__setstate__(deepcopy(self.__getstate__(), memo))
        copy.loss = self.loss
        return copy

    def _with_offset(self, offset: Any) -> Self:
        """A copy whose methods use this offset, for scorers, which pass nothing but X."""
        if offset is None:
            return self
        copy = self._shallow_copy()
        copy._bound_offset = offset
        return copy

    def _offset_or_none(self) -> Any:
        if (offset := self.__dict__.get("_bound_offset")) is None and self._model.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so it needs offset= to predict."
            )
        return offset

    def _linked(self, backend: Backend, raw: Array) -> Array:
        return inverse_link(self._model.link, backend, raw)

    def _predict_channels(self, X: Any) -> Array:
        return self._from_raw(X, self._linked)

    def _from_raw(self, X: Any, finish: Finish) -> Array:
        model, offset = self._fitted_trees(), self._offset_or_none()
        if isinstance(model, ModelSoFar) and model.known and X is model.known[0]:
            with closing(CpuBackend(self.n_jobs)) as backend:  # a scorer asks for what training has
                return finish(backend, model.known[1].copy())

        def compute(backend: Backend, table: BinnedTable) -> Array:
            raw = model.raw_predictions(backend, table).T
            return finish(backend, raw) if offset is None else raw

        raw = self._in_pieces(X, len(model.baseline), compute)
        if offset is None:
            return raw
        there = self._prediction_backend() if is_on_gpu(raw) else CpuBackend(self.n_jobs)
        with closing(there):
            added = read_offset(there, offset, len(raw), raw.shape[1], model.link).T
            return to_device_of(raw, finish(there, there.asarray(raw) + added))

    def _from_each_stage(self, X: Any, finish: Finish) -> Iterator[Array]:
        model, offset = self._fitted_trees(), self._offset_or_none()
        with closing(self._prediction_backend()) as backend:
            table = self._binned(backend, X)
            raw = model.initial_predictions(backend, table)
            if offset is not None:
                offset = read_offset(backend, offset, table.n_rows, len(raw), model.link)
            for round_ in range(model.n_rounds):
                for by_row, trees in zip(raw, model.scaled(), strict=True):
                    tree = trees.part(round_, round_ + 1)
                    backend.add_predictions(table, tree, by_row.reshape(-1, 1))
                total = raw if offset is None else raw + offset
                yield to_device_of(X, finish(backend, total.T.copy()))

    @on_one_gpu
    def apply(self, X: Any) -> Any:
        """The node in which each row ends in each tree.

        Parameters
        ----------
        $parameters

        Returns
        -------
        leaves : array of shape (n_samples, n_estimators_, n_trees_per_iteration_)
            Node numbers, as in each member's `tree_`. A single regression lacks the last axis.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.apply([[0], [9]]).shape
        (2, 100, 1)
        """
        leaves = self._leaves(X)
        leaves = leaves.reshape(len(leaves), -1, len(self)).swapaxes(1, 2)
        return leaves[:, :, 0] if self._predicts_a_vector() else leaves

    def _predicts_a_vector(self) -> bool:
        return False

    @property
    def best_iteration_(self) -> int:
        """How many rounds the model keeps: after early stopping, up to and with the best one."""
        return len(self)

    def _tree_members(self, forest: Forest) -> np.ndarray:
        shared = DecisionTreeRegressor._parameter_constraints.keys() - {"splitter", "criterion"}
        blank = DecisionTreeRegressor(
            **{n: value for n, value in vars(self).items() if n in shared}
        )
        members = np.empty((len(self), self.n_trees_per_iteration_), object)
        seeds = member_seeds(self._seed, 0, members.size).reshape(members.shape)
        for place, tree in zip(np.ndindex(members.T.shape), forest, strict=True):
            member = ensembles.fitted_tree(self, blank, tree, int(seeds.T[place]))
            for name in ("classes_", "n_classes_"):
                member.__dict__.pop(name, None)
            member.n_outputs_, members.T[place] = 1, member
        members.flags.writeable = False
        return members

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits, averaged over the outputs."""
        model = self._checked_model()
        if self.n_outputs_ == 1:
            return gain_importances(model.forest, model.bins)
        by_output = map(model.trees_of, range(self.n_outputs_))
        shares = np.sum([gain_importances(trees, model.bins) for trees in by_output], axis=0)
        return shares / (shares.sum() or 1.0)

    def __len__(self) -> int:
        check_is_fitted(self)
        return self._model.n_rounds
