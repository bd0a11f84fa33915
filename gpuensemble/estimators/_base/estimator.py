"""What every estimator shares: all-or-nothing fits, devices, column checks and pickling."""

import inspect
from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import validate_data

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.choice import prediction_backend, training_backend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.model import FittedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.few_rows import are_records, frame_of
from gpuensemble.data.reading import as_table, names_of
from gpuensemble.data.schema import check_labels, check_zones, labels_of, one_zone_each, zones_of
from gpuensemble.data.views import View
from gpuensemble.estimators._base.docstrings import fill_in
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION, migrated
from gpuensemble.estimators.storage.state import trees_from_plain, trees_to_plain
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble_kernels.common.compile import Array


class Estimator(BaseEstimator, metaclass=ABCMeta):
    """The base of all estimators. Methods that take a fitted model's X also take a `View`."""

    _parameter_constraints: ClassVar[dict[str, Any]]
    _model: FittedTrees  # only in an estimator made of trees
    _column_labels: list[str] | None  # the fit's column names, if they were not text
    _has_zone: dict[int, bool]  # for each column that held dates

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("gpuensemble."):
            for documented in (cls, cls.fit, *vars(cls).values()):
                fill_in(documented)

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Set an attribute for each of `__init__`'s `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @on_one_gpu
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        >>> from gpuensemble import RandomForestClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = RandomForestClassifier(n_estimators=10, random_state=0)
        >>> model.fit(X, y).n_features_in_
        1
        """
        return run(self._fitting(Dataset.given(X, y, sample_weight)))

    def _fitting(self, given: Dataset, **options: Any) -> Plan[Self]:
        """`fit` as a plan. It trains a copy, whose attributes it takes only at the end."""
        self._refuse_by_name()
        self._validate_params()
        draft = self._shallow_copy()
        draft.__dict__.pop("_file_notation", None)  # the command line's, of an earlier fit's file
        yield from draft._fit(given, **options)
        self.__dict__ = draft.__dict__
        return self

    @abstractmethod
    def _fit(self, given: Dataset) -> Plan[None]: ...

    def _joins_batches(self) -> bool:
        """Whether the engine trains any of it."""
        return True

    def _takes_weights(self) -> bool:
        return True

    def _shallow_copy(self) -> Self:
        """An estimator that shares this one's attributes."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        return copy

    def _refuse_by_name(self) -> None:
        """Explain the options that scikit-learn has and histograms cannot honour."""
        criterion = self.__dict__.get("criterion")
        if isinstance(criterion, str) and criterion == "absolute_error":
            raise ValueError(
                "criterion='absolute_error' is not supported: a median cannot be found from "
                "histograms of sums. Use 'squared_error', or gradient boosting's "
                "loss='absolute_error'."
            )

    def _column_names(self) -> list[str] | None:
        names = self.__dict__.get("feature_names_in_")
        return None if names is None else np.asarray(names).tolist()

    def _framed(self, X: Any) -> Any:
        """Dicts as a data frame, which members of any library can read. Other tables are kept."""
        return frame_of(X, self._column_names()) if are_records(X) else X

    def _check_columns(self, X: Any, reset: bool) -> Any:
        X = X if reset else self._framed(X)
        table = X.header if isinstance(X, View) else as_table(X)
        is_unnamed = type(table) is np.ndarray and "feature_names_in_" not in self.__dict__
        # Looking for names takes as long as predicting a row.
        if reset or not is_unnamed or table.shape[1] != self.n_features_in_:
            native = nw.to_native(table, pass_through=True)
            validate_data(self, native, reset=reset, skip_check_array=True)
            if reset:
                self._column_labels = labels_of(table)
            else:
                self._check_labels(X, table)
        if reset or self._has_zone:
            columns = None if reset else self._has_zone
            zones = X.zones if isinstance(X, View) else zones_of(table, columns)
            if reset:
                self._has_zone = one_zone_each(zones, table)
            check_zones(zones, self._has_zone, names_of(table))
        return table

    def _check_labels(self, X: Any, table: Any) -> None:
        if not isinstance(X, View) or X.columns is None:  # or its ensemble has checked all columns
            check_labels(table, self._column_labels, self.__dict__.get("feature_names_in_"))

    def _check_outputs(self, y: Array) -> None:
        if y.ndim == 1:
            return
        if y.shape[1] == 1:
            warn_caller(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
            )
            return
        tags = self.__sklearn_tags__()
        if not (
            tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", False)
        ):
            raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")

    def _engine_option(self, name: str) -> Any:
        return getattr(self, name)

    def __gpuensemble_device__(self) -> Any:
        """For `backends.calls`, which lies below this package."""
        return self._engine_option("device")

    def _training_backend(self) -> Backend:
        return training_backend(*map(self._engine_option, ("device", "n_jobs")))

    def _prediction_backend(self) -> Backend:
        return prediction_backend(*map(self._engine_option, ("device", "n_jobs")))

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(self.__dict__)
        model = attributes.pop("_model", None)
        plain = None if model is None else trees_to_plain(model)
        return {"format": FORMAT_VERSION, "attributes": attributes, "model": plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated(type(self), state)
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:  # it may be newer than the stored model
                self.__dict__[name] = parameter.default
        self.__dict__.update(state["attributes"])
        if state["model"] is not None:
            self._model = trees_from_plain(state["model"])


def labels_at(classes: np.ndarray, places: Array) -> Array:
    """The labels at these indices: on the device of `places`, unless they are not numbers."""
    if classes.dtype.kind not in "biuf":
        places = to_host(places)
    return to_device_of(places, classes)[places]
