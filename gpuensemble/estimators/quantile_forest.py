"""Quantile regression forests: a random forest that keeps the training rows of its leaves."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from gpuensemble.backends.calls import predicting
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.views import View
from gpuensemble.estimators._base import ensembles, out_of_bag, parameters
from gpuensemble.estimators._base.trees import TreeRegressor
from gpuensemble.estimators.random_forest import BaseForest
from gpuensemble.training.conformal import Calibration, calibrate, check_coverage
from gpuensemble.training.leaf_rows import LeafRows, SortedRows, leaves_by_tree, list_leaves
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_MEDIAN = np.array([0.5])
_FOR_INTERVALS = np.array([0.1, 0.5, 0.9])


def _checked(quantiles: Any) -> np.ndarray:
    asked = np.asarray(to_host(quantiles))
    are_numbers = asked.dtype.kind in "iuf" and asked.ndim <= 1 and asked.size
    if not (are_numbers and ((asked >= 0) & (asked <= 1)).all()):
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a list of such; got {quantiles!r}."
        )
    return asked.astype(np.float64)


def _centre_and_spreads(found: Array) -> tuple[Array, Array, Array]:
    return found[:, 1], found[:, 1] - found[:, 0], found[:, 2] - found[:, 1]


class QuantileForestRegressor(BaseForest, TreeRegressor):
    """A random forest that predicts any quantiles of the target from one fit (Meinshausen, 2006).

    Each tree shares one vote among the training rows in a new row's leaf, by their weights. The
    quantiles are those of all these targets, so they never cross. The trees are those of a
    `RandomForestRegressor` with the same parameters. The defaults make larger leaves and more
    varied trees than there, which suits quantiles. The model holds the training targets.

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
    >>> from gpuensemble import QuantileForestRegressor
    >>> X, y = [[0], [9]] * 30, [1.0, 10.0, 2.0, 20.0, 3.0, 30.0] * 10
    >>> model = QuantileForestRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]], quantiles=[0.1, 0.5, 0.9]).tolist()
    [[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]
    """

    monotonic_cst = None  # it would bind the leaves' means, and no quantile
    _output_beyond_sums = "a quantile"
    _leaf_rows: dict[str, np.ndarray]  # the fields of `SortedRows`, and `places` and `ends`
    _parameter_constraints: ClassVar = {
        name: rule for name, rule in parameters.FOREST_REGRESSOR.items() if name != "monotonic_cst"
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 0.7,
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
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _grow(self, given: Dataset, data: TrainingSet) -> Plan[None]:
        rows = SortedRows.of(to_host(data.targets.values)[0], to_host(data.weights))
        if ensembles.earlier_model(self) and not (
            out_of_bag.was_fitted_on(self, data.n_rows)
            and all(map(np.array_equal, rows, self._listed().sorted))
        ):
            raise ValueError(
                "With warm_start=True, a quantile forest needs the same rows each time."
            )
        yield from super()._grow(given, data)
        forest, codes = self._model.forest, self._model.training_codes | data.statistic_codes()
        with closing(self._prediction_backend()) as backend, backend.stage("listing leaves' rows"):
            table = out_of_bag.as_in_training(self, backend, given.view, codes)
            with closing(CpuBackend(self.n_jobs)) as host:
                leaves = leaves_by_tree(backend, table, forest)
                places, ends = list_leaves(host, forest, leaves, rows.rows)
        self._leaf_rows = rows._asdict() | {"places": places, "ends": ends}

    def _listed(self) -> LeafRows:
        forest, stored = self._fitted_forest(), self._leaf_rows
        rows = SortedRows(*(stored[name] for name in SortedRows._fields))
        return LeafRows(forest, rows, stored["places"], stored["ends"])

    def _quantiles_of(self, X: Any, ascending: np.ndarray) -> Array:
        listed = self._listed()
        width = len(listed.forest) + len(ascending)
        return self._in_pieces(X, width, partial(listed.quantiles, ascending))

    def _out_of_bag_channels(self, view: View) -> Array:
        listed, counts = self._listed(), out_of_bag.counts_by_member(self)
        with closing(self._prediction_backend()) as backend:
            table = out_of_bag.as_in_training(self, backend, view, self._model.training_codes)
            leaves = chain.from_iterable(leaves_by_tree(backend, table, listed.forest))
            return listed.out_of_bag(backend, leaves, counts, _MEDIAN)

    def _calibration(self) -> Calibration:
        """Found at the first interval, so that a fit need not wait for it."""
        listed = self._listed()
        if "calibration" not in listed.forest.derived:
            samplers = [sampler for sampler, _ in self._model.draws]
            if not any(sampler.n_draws for sampler in samplers):
                raise ValueError("Intervals need out-of-bag rows. Fit with bootstrap=True.")
            leaves, rows = listed.training_leaves(samplers[0].n_table_rows), listed.sorted
            with closing(self._prediction_backend()) as backend:
                counts = out_of_bag.counts_by_member(self)
                found = listed.out_of_bag(backend, leaves, counts, _FOR_INTERVALS)[rows.rows]
            judged = np.flatnonzero(~np.isnan(found[:, 0]))
            centre, below, above = _centre_and_spreads(found[judged])
            weights = rows.weights[judged] if len(rows.weights) else np.ones(len(judged))
            errors = rows.targets[judged] - centre
            listed.forest.derived["calibration"] = calibrate(errors, below, above, weights)
        return listed.forest.derived["calibration"]

    @predicting
    def predict(self, X: Any, quantiles: Any = None) -> Any:
        """Quantiles of each row's target. Each is one of the training targets.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_quantiles)
            A column for each of a list of quantiles, in its order. On the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import QuantileForestRegressor
        >>> X, y = [[0], [9]] * 30, [1.0, 10.0, 2.0, 20.0, 3.0, 30.0] * 10
        >>> model = QuantileForestRegressor(n_estimators=10, random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [2.0, 20.0]
        """
        asked = _checked(0.5 if quantiles is None else quantiles)
        ascending, columns = np.unique(asked, return_inverse=True)
        found = self._quantiles_of(X, ascending)
        return found[:, to_device_of(found, columns)] if asked.ndim else found[:, 0]

    @predicting
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """An interval around each row's median, calibrated on the out-of-bag errors.

        It holds the target with this chance on average, over rows like the training rows. It is
        wider where the forest's quantiles lie further apart.

        Parameters
        ----------
        $parameters

        Returns
        -------
        intervals : array of shape (n_samples, 2)
            The lower and upper ends. On the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import QuantileForestRegressor
        >>> X, y = [[0], [9]] * 30, [1.0, 10.0, 2.0, 20.0, 3.0, 30.0] * 10
        >>> model = QuantileForestRegressor(random_state=0).fit(X, y)
        >>> model.predict_interval([[9]]).round().tolist()
        [[10.0, 30.0]]
        """
        check_coverage(coverage)
        factor = (calibration := self._calibration()).factor(coverage)
        found = self._quantiles_of(X, _FOR_INTERVALS)
        return calibration.intervals(factor, *_centre_and_spreads(found))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
