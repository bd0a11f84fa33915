"""Isolation forests: a row that few random cuts set apart is an outlier."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from gpuensemble._sklearn import Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu, predicting
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, to_host
from gpuensemble.core.caller import warn_caller
from gpuensemble.core.collective import LOCAL
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.model import LOG, FittedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import check_finite, check_kinds
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.extension import side_by_side
from gpuensemble.data.features import Features
from gpuensemble.data.reading import as_table, declared_categories, read_features
from gpuensemble.data.targets import read_weights, rows_that_count
from gpuensemble.estimators._base import ensembles, out_of_bag, parameters
from gpuensemble.estimators._base.trees import TreeEstimator
from gpuensemble.estimators.extra_tree import ExtraTreeRegressor
from gpuensemble.training.fixed_point import fixed_weights
from gpuensemble.training.forest.prepared_lane import sampler_of
from gpuensemble.training.isolation.train import (
    depth_limit,
    mean_path_length,
    train_isolation_trees,
)
from gpuensemble.training.isolation.values import find_rarities
from gpuensemble.training.prediction import inverse_link, mean_prediction
from gpuensemble.training.sampling import Sampler, draw_subspaces, member_seeds
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble_kernels.common.arithmetic import LN2
from gpuensemble_kernels.common.compile import Array

_USUAL_DRAWS = 256


def _scores(forest: Forest, usual_length: float, backend: Backend, table: BinnedTable) -> Array:
    """float64 [row, 1]. The usual length gives exactly -0.5, as do trees of a single row."""
    shortfall = usual_length - mean_prediction(forest, backend, table)
    return -0.5 * inverse_link(LOG, backend, shortfall * (LN2 / max(usual_length, 1.0)))


class IsolationForest(OutlierMixin, TreeEstimator):
    """Finds outliers as the rows that few random cuts set apart (Liu, Ting and Zhou, 2008).

    A cut is drawn evenly between the least and the greatest value in a node, with no binning. A
    category column is cut by how rare its levels are.

    It can replace `sklearn.ensemble.IsolationForest`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_features_ $estimators_samples_ $max_samples_ $offset_
    $feature_mean_depth_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import IsolationForest
    >>> X = [[0.9], [1.0], [1.0], [1.0], [1.1]] * 10 + [[50.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[1.0], [60.0]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar = {
        **{name: rule for name, rule in parameters.ENGINE.items() if name != "max_bins"},
        **{
            n: parameters.ENSEMBLE[n]
            for n in ("n_estimators", "bootstrap", "verbose", "warm_start")
        },
        "max_samples": [StrOptions({"auto"}), *parameters.COUNT_OR_SHARE],
        "max_features": parameters.COUNT_OR_SHARE,
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
    }
    n_outputs_ = 1
    estimators_samples_ = property(out_of_bag.drawn_rows)
    estimators_ = property(ensembles.fitted_members)
    __len__ = ensembles.count_members
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
        device: str = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import IsolationForest
        >>> IsolationForest().fit([[0], [1], [8], [9]]).max_samples_
        4
        """
        return super().fit(X, None, sample_weight)

    def _fit(self, given: Dataset) -> Plan[None]:
        yield from ()  # its trees are too small to gain from a batch
        earlier, X = ensembles.earlier_model(self), given.view.X
        self._check_columns(given.view, reset=earlier is None)
        table = as_table(X)
        categories = declared_categories(self.categorical_features, table)
        categories = set(earlier.bins.levels) if earlier else categories
        features = read_features(table, categories)
        if earlier:
            check_kinds(features, earlier.bins.column_kinds)
        check_finite(features)
        weights = read_weights(CpuBackend(), given.weights, table.shape[0])
        if (rows := rows_that_count(weights)) is not None and weights is not None:
            features, weights = features.take(rows), weights[rows]
        if out_of_bag.adds_members(self, len(earlier.forest) if earlier else 0):
            sampler = self._sampler(features.shape[0], weights)
            sampler = replace(sampler, n_table_rows=table.shape[0])
            sampler = sampler if rows is None else replace(sampler, rows=rows.astype(np.int32))
            self._add_trees(features, categories, weights, sampler, earlier)
        self.offset_ = -0.5
        if self.contamination != "auto":
            scores = to_host(self.score_samples(X))[slice(None) if rows is None else rows]
            is_weighted = weights is not None and np.ptp(weights) > 0
            by: Any = {"weights": weights, "method": "inverted_cdf"} if is_weighted else {}
            self.offset_ = float(np.quantile(scores, self.contamination, **by))

    def _sampler(self, n_rows: int, weights: np.ndarray | None) -> Sampler:
        wanted: Any = min(_USUAL_DRAWS, n_rows) if self.max_samples == "auto" else self.max_samples
        if not isinstance(wanted, Integral):
            wanted = max(1, int(wanted * n_rows))
        elif int(wanted) > n_rows:
            warn_caller(
                f"max_samples ({wanted}) is greater than the number of rows, so each tree draws "
                f"{n_rows}. max_samples will be set to n_samples."
            )
        distinct = not self.bootstrap and bool(weights is None or np.ptp(weights) == 0)
        fixed, n_draws = fixed_weights(weights, n_rows, LOCAL), min(int(wanted), n_rows)
        sampler = sampler_of(CpuBackend(), n_rows, None, fixed, n_draws, distinct)
        return replace(sampler, heavy=sampler.heavy[:0])  # no row need be out of bag

    def _add_trees(
        self,
        features: Features,
        categories: set[int],
        weights: np.ndarray | None,
        sampler: Sampler,
        earlier: FittedTrees | None,
    ) -> None:
        n_columns, first = features.shape[1], len(earlier.forest) if earlier else 0
        if self.max_features > n_columns:
            raise ValueError(f"max_features must be <= n_features, which is {n_columns}.")
        n_drawn = parameters.count_drawn(self.max_features, n_columns)
        seeds = member_seeds(parameters.seed_of(self.random_state), first, self.n_estimators)
        subspaces = np.empty((len(seeds), 0), np.int32)
        if n_drawn < n_columns:
            subspaces = draw_subspaces(seeds, n_columns, n_drawn, repeats=False)
        rarities, draws = find_rarities(features, categories, weights), [(sampler, seeds)]
        bar = ensembles.progress_bar(self, len(seeds), "tree")
        with bar, closing(self._training_backend()) as backend:
            given = features, rarities, sampler, seeds, subspaces
            forest, bins = train_isolation_trees(backend, *given, bar.update)
        if earlier:
            bins, numbers = side_by_side(earlier.bins, bins, features.names)
            forest = joined([earlier.forest, forest.on_features(numbers)], self.n_estimators)
        self._subspaces: list[np.ndarray] = [*(self._subspaces if earlier else ()), subspaces]
        self._model = FittedTrees(forest, bins, 1, earlier.draws + draws if earlier else draws)

    @property
    def max_samples_(self) -> int:
        """How many rows each tree drew."""
        return self._checked_model().draws[-1][0].n_draws

    @property
    def estimator_(self) -> ExtraTreeRegressor:
        """An unfitted tree like the members."""
        depth = depth_limit(self.max_samples_)
        options = {"device": self.device, "n_jobs": self.n_jobs}
        return ExtraTreeRegressor(max_depth=depth, max_features=1, **options)

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each member reads."""
        every = np.arange(self._checked_model().bins.n_columns)
        listed = (own for by_tree in self._subspaces for own in by_tree)
        return [own.astype(np.int64) if len(own) else every for own in listed]

    def _tree_members(self, forest: Forest) -> tuple[TreeEstimator, ...]:
        blank = self.estimator_
        blank.n_outputs_ = 1
        parts = zip(forest, out_of_bag.seeds_of(self), self.estimators_features_, strict=True)
        return tuple(ensembles.fitted_tree(self, blank, *part) for part in parts)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Absent, since no cut lowers an impurity."""
        raise AttributeError("IsolationForest has no feature_importances_. Use shap_values.")

    @predicting
    def score_samples(self, X: Any) -> Any:
        """How usual each row is, from -1 for a clear outlier towards 0.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,)
            -2 ** (-h / c), where h is the row's mean path length and c that of a usual row.

        Examples
        --------
        >>> from gpuensemble import IsolationForest
        >>> IsolationForest().fit([[3], [3], [3]]).score_samples([[3]]).tolist()
        [-0.5]
        """
        usual_length = float(mean_path_length(np.array([self.max_samples_]))[0])
        forest, n_further = self._model.forest, len(self._model.bins.sources)
        return self._in_pieces(X, 2 + n_further // 8, partial(_scores, forest, usual_length))[:, 0]

    def decision_function(self, X: Any) -> Any:
        """`score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,)
            On the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import IsolationForest
        >>> IsolationForest().fit([[3], [3], [3]]).decision_function([[3]]).tolist()
        [0.0]
        """
        return self.score_samples(X) - self.offset_

    @predicting
    def predict(self, X: Any) -> Any:
        """-1 for an outlier, and 1 for any other row.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            On the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import IsolationForest
        >>> IsolationForest().fit([[3], [3], [3]]).predict([[3]]).tolist()
        [1]
        """
        decisions = self.decision_function(X)
        return module_of(decisions).where(decisions < 0, -1, 1)

    @on_one_gpu
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then `predict` for the same rows.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.

        Examples
        --------
        >>> from gpuensemble import IsolationForest
        >>> IsolationForest(random_state=0).fit_predict([[1], [1], [1], [1], [99]]).tolist()
        [1, 1, 1, 1, -1]
        """
        return self.fit(X, y, sample_weight).predict(X)
