"""What every estimator made of trees shares: reading input, all-or-nothing fits, and pickling."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuensemble.backends.choice import prediction_backend, training_backend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import beside, module_of, to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.structure import impurity_importances, mean_minimal_depths
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.binning import bin_for_training, bin_with
from gpuensemble.data.features import Features
from gpuensemble.data.reading import as_table, declared_categories, read_features
from gpuensemble.data.targets import Targets, as_columns, read_labels, read_values, read_weights
from gpuensemble.estimators.state import FORMAT_VERSION, TreeModel, check_format
from gpuensemble.training.lanes import rows_that_count
from gpuensemble.training.prediction import (
    in_pieces,
    leaf_numbers,
    mean_prediction,
    tree_predictions,
)
from gpuensemble_kernels.common.compile import Array


class TrainingSet(NamedTuple):
    backend: Backend
    features: Features
    table: BinnedTable
    targets: Targets
    weights: Array | None


class TreeEstimator(BaseEstimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, Any]]
    _model: TreeModel

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Set an attribute for each of `__init__`'s `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X and y. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            NumPy, CuPy, SciPy, pandas or Polars. Missing values, dates and text need no encoding.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. A row of weight zero has no influence.
        """
        return self._fit_whole(X, y, sample_weight)

    def _fit_whole(self, *arguments: Any, **options: Any) -> Self:
        self._refuse_by_name()
        self._validate_params()
        draft = self._twin()
        draft._fit(*arguments, **options)
        self.__dict__ = draft.__dict__
        return self

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _refuse_by_name(self) -> None:
        """Explain the options that scikit-learn has and histograms cannot honour."""
        if (
            isinstance(criterion := self.__dict__.get("criterion"), str)
            and criterion == "absolute_error"
        ):
            raise ValueError(
                "criterion='absolute_error' is not supported: a median cannot be found from "
                "histograms of sums. Use 'squared_error', or gradient boosting's "
                "loss='absolute_error'."
            )

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None: ...

    @abstractmethod
    def _read_targets(self, backend: Backend, y: Array) -> Targets: ...

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        return weights

    def _check_columns(self, X: Any, reset: bool) -> Any:
        table = as_table(X)
        is_unnamed = type(table) is np.ndarray and "feature_names_in_" not in self.__dict__
        if is_unnamed and not reset and table.shape[1] == self.n_features_in_:
            return table  # looking for names takes as long as predicting a row
        validate_data(
            self, nw.to_native(table, pass_through=True), reset=reset, skip_check_array=True
        )
        return table

    def _check_outputs(self, y: Array) -> None:
        pass

    def _engine_option(self, name: str) -> Any:
        return getattr(self, name)

    def _training_backend(self) -> Backend:
        return training_backend(*map(self._engine_option, ("device", "n_jobs")))

    def _prediction_backend(self) -> Backend:
        return prediction_backend(*map(self._engine_option, ("device", "n_jobs")))

    def _targets_and_weights(
        self, backend: Backend, y: Any, sample_weight: Any, n_rows: int
    ) -> tuple[Targets, Array | None]:
        y = as_columns(y, n_rows)
        self._check_outputs(y)
        targets = self._read_targets(backend, y)
        self.n_outputs_ = targets.n_outputs
        return targets, self._weigh_classes(targets, read_weights(backend, sample_weight, n_rows))

    def _training_set(self, X: Any, y: Any, sample_weight: Any, bins: Bins | None) -> TrainingSet:
        """Check and bin the input, with new bins unless some are given."""
        backend, table = self._training_backend(), self._check_columns(X, reset=bins is None)
        targets, weights = self._targets_and_weights(backend, y, sample_weight, table.shape[0])
        if bins is None:
            categories = declared_categories(self._engine_option("categorical_features"), table)
            features, rows = read_features(table, categories), rows_that_count(weights)
            max_bins = int(self._engine_option("max_bins"))
            binned = bin_for_training(backend, features, categories, max_bins, rows)
        else:
            features = read_features(table, bins.levels)
            binned = bin_with(backend, features, bins)
        return TrainingSet(backend, features, binned, targets, weights)

    def _features(self, X: Any, bins: Bins) -> Features:
        return read_features(self._check_columns(X, reset=False), bins.levels)

    def _binned(self, backend: Backend, X: Any) -> BinnedTable:
        return bin_with(backend, self._features(X, self._model.bins), self._model.bins)

    def _in_pieces(
        self, X: Any, width: int, compute: Callable[[Backend, BinnedTable], Array]
    ) -> Array:
        """Results for each row of X, which lie on the GPU if X does."""
        bins = self._model.bins
        with closing(self._prediction_backend()) as backend, backend.stage("predicting"):
            return in_pieces(backend, self._features(X, bins), bins, width, X, compute)

    def _fitted_forest(self) -> Forest:
        check_is_fitted(self)
        return self._model.forest

    def _predicting_forest(self) -> Forest:
        return self._fitted_forest()

    def _predict_channels(self, X: Any) -> Array:
        """float64 [row, channel]: probabilities, or values."""
        forest = self._predicting_forest()
        return self._in_pieces(X, forest.n_channels, partial(mean_prediction, forest))

    def _leaves(self, X: Any) -> Array:
        forest = self._fitted_forest()
        return self._in_pieces(X, len(forest), partial(leaf_numbers, forest))

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        """float64 [output, member, row] for one group of members after another."""
        forest, table = self._fitted_forest(), self._binned(backend, X)
        n_classes = np.atleast_1d(self.__dict__.get("n_classes_", [])).tolist()
        step = max(1, backend.scratch_bytes() // (32 * self.n_outputs_ * table.n_rows))
        for first, end in ranges(len(forest), step):
            yield tree_predictions(backend, table, forest.part(first, end), n_classes)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity, averaged over trees."""
        return impurity_importances(self._fitted_forest(), self.n_features_in_)

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over trees; smaller matters more.

        A tree that never uses a feature counts as its own depth.
        """
        return mean_minimal_depths(self._fitted_forest(), self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        model = attributes.pop("_model", None)
        plain = None if model is None else model.to_plain()
        return {"format": FORMAT_VERSION, "attributes": attributes, "model": plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"])
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:  # it may be newer than the stored model
                self.__dict__[name] = parameter.default
        self.__dict__.update(state["attributes"])
        if state["model"] is not None:
            self._model = TreeModel.from_plain(state["model"])


class TreeClassifier(ClassifierMixin, TreeEstimator):
    classes_: Any  # an array, or a list with one for each output
    n_classes_: Any

    def _read_targets(self, backend: Backend, y: Array) -> Targets:
        targets = read_labels(backend, y)
        assert targets.classes is not None
        single, widths = targets.n_outputs == 1, targets.channels_per_output
        self.classes_ = targets.classes[0] if single else targets.classes
        self.n_classes_ = widths[0] if single else widths
        return targets

    def _by_output(self, channels: Array) -> list[Array]:
        ends = np.cumsum(self.n_classes_).tolist()
        return [channels[:, first:end] for first, end in zip([0, *ends], ends, strict=False)]

    def predict_proba(self, X: Any) -> Any:
        """Class probabilities in the order of `classes_`; with several outputs, a list of them."""
        by_output = self._by_output(self._predict_channels(X))
        return by_output[0] if self.n_outputs_ == 1 else by_output

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs = [module_of(p).log(p) for p in self._by_output(self._predict_channels(X))]
        return logs[0] if self.n_outputs_ == 1 else logs

    def predict(self, X: Any) -> Any:
        """The most probable class of each row; a tie goes to the first in `classes_`."""
        return self._winners(self._predict_channels(X))

    def _winners(self, scores: Array) -> Array:
        by_output = self._by_output(scores)
        all_classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        labels = []
        for probabilities, classes in zip(by_output, all_classes, strict=True):
            winners = probabilities.argmax(axis=1)
            if classes.dtype.kind not in "biuf":
                winners = to_host(winners)
            labels.append(beside(winners, classes)[winners])
        if self.n_outputs_ == 1:
            return labels[0]
        if any(classes.dtype.kind not in "biuf" for classes in all_classes):
            labels = list(map(to_host, labels))
        return module_of(labels[0]).stack(labels, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows for which `predict` gets every output right."""
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: Array, y: Any, sample_weight: Any) -> float:
        predicted = to_host(predicted)
        truth, weights = to_host(as_columns(y, len(predicted))), to_host(sample_weight)
        if isinstance(truth.item(0), str) != isinstance(predicted.item(0), str):
            raise ValueError(f"y holds labels such as {truth.item(0)!r}, unlike {self.classes_}.")
        right = (truth.reshape(predicted.shape) == predicted).reshape(len(truth), -1).all(axis=1)
        return float(np.average(right, weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = isinstance(self, MultiOutputMixin)
        return tags


class TreeRegressor(RegressorMixin, TreeEstimator):
    def _read_targets(self, backend: Backend, y: Array) -> Targets:
        return read_values(backend, y)

    def predict(self, X: Any) -> Any:
        """The predicted target, of shape (n_samples,) or (n_samples, n_outputs)."""
        predictions = self._predict_channels(X)
        return predictions[:, 0] if self.n_outputs_ == 1 else predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: Array, y: Any, sample_weight: Any) -> float:
        return r2_score(to_host(y), to_host(predicted), sample_weight=to_host(sample_weight))
