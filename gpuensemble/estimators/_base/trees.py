"""What every estimator made of trees shares: reading and binning input, and walking the trees."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import has_few_rows, predicting
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core import recorder
from gpuensemble.core.arrays import is_on_gpu, module_of, to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.structure import impurity_importances, mean_minimal_depths
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.binning import bin_with
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.extension import extended
from gpuensemble.data.features import ArrayFeatures, Features
from gpuensemble.data.few_rows import MOST_ROWS, are_records, cells_of, from_cells, from_frame
from gpuensemble.data.quantile_sample import BinWeights
from gpuensemble.data.reading import as_table, declared_categories, read_features
from gpuensemble.data.schema import check_zones, zones_of
from gpuensemble.data.sparse import SparseFeatures
from gpuensemble.data.tables import rows_of_table
from gpuensemble.data.targets import Targets, read_weights, rows_that_count
from gpuensemble.data.views import View
from gpuensemble.estimators._base.estimator import Estimator, labels_at
from gpuensemble.estimators._base.fitted_attributes import check_describes
from gpuensemble.estimators._base.scores import score
from gpuensemble.training import prediction
from gpuensemble.training.class_weights import with_class_weights
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_ONE_THREAD = CpuBackend(1)  # for a few rows, which leave no state in it
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class TreeEstimator(Estimator):
    """An estimator that can bin its input and keep its trees as one `FittedTrees`, in `_model`."""

    _output_beyond_sums: str | None = None  # what it gives, if not a sum of its leaves

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        if "class_weight" not in self._parameter_constraints or self.class_weight is None:
            return weights
        return with_class_weights(targets, weights, self.class_weight, balance_weights=False)

    def _read_targets(self, backend: Backend, given: Dataset) -> Targets:
        return given.targets(backend, isinstance(self, ClassifierMixin))

    def _targets_and_weights(
        self, backend: Backend, given: Dataset
    ) -> tuple[Targets, Array | None]:
        self._check_outputs(given.labels.columns)
        targets = self._read_targets(backend, given)
        if targets.classes is not None:
            single, widths = targets.n_outputs == 1, targets.channels_per_output
            self.classes_: Any = targets.classes[0] if single else targets.classes
            self.n_classes_: Any = widths[0] if single else widths
        self.n_outputs_ = targets.n_outputs
        weights = read_weights(backend, given.weights, given.view.n_rows)
        return targets, self._weigh_classes(targets, weights)

    def _training_set(self, given: Dataset, bins: Bins | None = None) -> TrainingSet:
        """Check and bin the input. A warm start gives the `bins` to extend."""
        source = given.view.source
        backend = source.backend or self._training_backend()
        self._check_columns(given.view, reset=bins is None)
        targets, weights = self._targets_and_weights(backend, given)
        by = self._bin_weights(backend, given, targets, weights)
        max_bins = int(self._engine_option("max_bins"))
        if bins is not None:
            found = source.found_bins(backend, bins.levels.keys(), max_bins, by)
            features = read_features(source.table, bins.levels)
            extension = extended(bins, found, max_bins, features.names)
            table = source.in_bins(backend, extension.bins.with_digits, None)
            remote = source.remote_trainer(table)
            return TrainingSet(backend, features, table, targets, weights, remote, extension)
        categories = declared_categories(self._engine_option("categorical_features"), source.table)
        features, table = source.for_training(backend, categories, max_bins, by)
        data = TrainingSet(backend, features, table, targets, weights, source.remote_trainer(table))
        return data if given.bin_weights is None else data.within(given)

    def _bin_weights(
        self, backend: Backend, given: Dataset, targets: Targets, weights: Array | None
    ) -> BinWeights:
        """The weights that place the bins. A fold's omit `class_weight`, which would read all y."""
        if given.bin_weights is None:
            return BinWeights.of(weights)
        rows_that_count(weights)  # raises if there are none
        if given.view.rows is not None or self.__dict__.get("class_weight") is None:
            return given.bin_weights
        whole = given.bin_weights.in_all_rows(given.view.n_rows)
        weights = self._weigh_classes(targets, None if whole is None else backend.asarray(whole))
        if weights is None:
            return given.bin_weights
        return BinWeights.of(weights := to_host(weights), joblib.hash(weights))

    def _prefix_key(self, given: Dataset, seed: int, *options: Any) -> Hashable:
        """A key that is equal for fits that differ only in `n_estimators`, and so share trees."""
        if given.bin_weights is None:
            return None
        settings = {
            name: type(value) if hasattr(value, "get_params") else value
            for name, value in self.get_params().items()
            if name not in ("n_estimators", "max_iter", "random_state")
        }
        plain = {name: id(value) if callable(value) else value for name, value in settings.items()}
        return type(self), given.key, seed, joblib.hash(plain), *map(id, options)

    def _features(self, X: Any, bins: Bins) -> Features:
        """Read X to predict. The usual forms of a few rows pass the same checks, but sooner."""
        if type(X) is np.ndarray:
            is_plain = X.ndim == 2 and X.dtype in _FLOATS and X.flags.aligned and not self._has_zone
            is_whole = is_plain and 0 < len(X) <= MOST_ROWS and X.shape[1] == self.n_features_in_
            if is_whole and "feature_names_in_" not in self.__dict__:
                return ArrayFeatures(X)
        elif are_records(X):
            cells = cells_of(X, names := self._column_names())
            assert names is not None
            features = from_cells(cells, names, bins.levels)
            if self._has_zone:
                check_zones(zones_of(cells, self._has_zone), self._has_zone, names)
            return features
        elif (names := self._column_names()) and (found := from_frame(X, names, bins.levels)):
            if self._has_zone:
                check_zones(zones_of(as_table(X), self._has_zone), self._has_zone, names)
            return found
        return read_features(self._check_columns(X, reset=False), bins.levels)

    def _binned(self, backend: Backend, X: Any) -> BinnedTable:
        view = View.of(self._framed(X))
        self._check_columns(view, reset=False)
        return view.in_bins(backend, self._model.bins)

    def _in_pieces(
        self, X: Any, width: int, compute: Callable[[Backend, BinnedTable], Array]
    ) -> Array:
        """Results for each row of X, which lie on the GPU if X does."""
        if has_few_rows.get() and not recorder.logs:
            return compute(_ONE_THREAD, self._pieces_of(_ONE_THREAD, X)[1](None))
        with closing(self._prediction_backend()) as backend, backend.stage("predicting"):
            return prediction.in_pieces(backend, *self._pieces_of(backend, X), width, X, compute)

    def _pieces_of(
        self, backend: Backend, X: Any
    ) -> tuple[tuple[int, int], Callable[[slice | None], BinnedTable]]:
        """X's rows and the floats of one, and a way to get their codes. A view is binned whole."""
        bins = self._model.bins
        if isinstance(X, View):
            table = self._binned(backend, X)

            def piece(rows: slice | None) -> BinnedTable:
                return table if rows is None else rows_of_table(backend, table, np.r_[rows])

            return (table.n_rows, table.row_cells), piece
        features = self._features(X, bins)
        if type(features) is SparseFeatures and not bins.levels:
            features = features.only(self._model.tested_columns)
        return (features.shape[0], features.row_floats(bool(bins.levels))), lambda rows: bin_with(
            backend, features if rows is None else features.take(rows), bins
        )

    def _checked_model(self) -> FittedTrees:
        """The stored trees, if the public attributes still describe them."""
        if "_model" not in self.__dict__:  # scikit-learn's check takes as long as predicting a row
            check_is_fitted(self)
        check_describes(self, self._model.bins.n_columns, self._n_channels())
        return self._model

    def _fitted_forest(self) -> Forest:
        return self._checked_model().forest

    def _n_channels(self) -> int:
        """How many classes in all, or for a regressor outputs, the trees were grown for."""
        return self._model.forest.n_channels

    def _fitted_trees(self) -> FittedTrees:
        """The trees as they predict, after any edit of `voting` or `estimator_weights_`."""
        return self._checked_model()

    def _predict_channels(self, X: Any) -> Array:
        """The probabilities or predicted values, as float64 [row, channel]."""
        forest = self._fitted_trees().forest
        return self._in_pieces(X, forest.n_channels, partial(prediction.mean_prediction, forest))

    def _leaves(self, X: Any) -> Array:
        forest = self._fitted_forest()
        return self._in_pieces(X, len(forest), partial(prediction.leaf_numbers, forest))

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        """float64 [output, member, row] for one group of members after another."""
        forest, table = self._fitted_forest(), self._binned(backend, X)
        n_classes = np.atleast_1d(self.__dict__.get("n_classes_", [])).tolist()
        step = max(1, backend.scratch_bytes() // (32 * self.n_outputs_ * table.n_rows))
        for first, end in ranges(len(forest), step):
            yield prediction.tree_predictions(backend, table, forest.part(first, end), n_classes)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity, averaged over trees."""
        return impurity_importances(self._fitted_forest(), self._model.bins)

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over trees; smaller matters more.

        A tree that never uses a feature counts as its own depth.
        """
        return mean_minimal_depths(self._fitted_forest(), self._model.bins)

    def __bool__(self) -> bool:
        return True  # or an ensemble's `__len__` would decide, and raise before a fit

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class TreeClassifier(ClassifierMixin, TreeEstimator):
    """The methods that turn the trees' channels into probabilities and labels."""

    score = score

    def _by_output(self, channels: Array) -> list[Array]:
        ends = np.cumsum(self.n_classes_).tolist()
        return [channels[:, first:end] for first, end in zip([0, *ends], ends, strict=False)]

    @predicting
    def predict_proba(self, X: Any) -> Any:
        """Class probabilities in the order of `classes_`; with several outputs, a list of them.

        Parameters
        ----------
        $parameters

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        by_output = self._by_output(self._predict_channels(X))
        return by_output[0] if self.n_outputs_ == 1 else by_output

    @predicting
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        prediction.log_probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`; -inf where a probability is 0.

        Examples
        --------
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict_log_proba([[0], [9]]).tolist()
        [[0.0, -inf], [-inf, 0.0]]
        """
        shares = self._predict_channels(X)
        backend = self._prediction_backend() if is_on_gpu(shares) else CpuBackend(self.n_jobs)
        with closing(backend):
            logs = self._by_output(prediction.log_probabilities(backend, shares))
        return logs[0] if self.n_outputs_ == 1 else logs

    @predicting
    def predict(self, X: Any) -> Any:
        """The most probable class of each row; a tie goes to the first in `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        return self._winners(self._predict_channels(X))

    def _winners(self, scores: Array) -> Array:
        by_output = self._by_output(scores)
        all_classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        labels = [
            labels_at(classes, output_scores.argmax(axis=1))
            for output_scores, classes in zip(by_output, all_classes, strict=True)
        ]
        if self.n_outputs_ == 1:
            return labels[0]
        if any(classes.dtype.kind not in "biuf" for classes in all_classes):
            labels = list(map(to_host, labels))
        return module_of(labels[0]).stack(labels, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = isinstance(self, MultiOutputMixin)
        return tags


class TreeRegressor(RegressorMixin, TreeEstimator):
    """The methods that turn the trees' channels into predicted values."""

    score = score

    @predicting
    def predict(self, X: Any) -> Any:
        """The predicted target, of shape (n_samples,) or (n_samples, n_outputs).

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = RandomForestRegressor(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).round().tolist()
        [1.0, 5.0]
        """
        predictions = self._predict_channels(X)
        return predictions[:, 0] if self.n_outputs_ == 1 else predictions
