"""How much a model's score falls when one feature is shuffled."""

from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn import inspection
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.random import sample_without_replacement

from gpuensemble._sklearn import checked_like
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.tables import with_features_reordered
from gpuensemble.data.targets import refuse_missing
from gpuensemble.data.views import Source, View, rows_of
from gpuensemble.estimators._base.members import is_ours, with_offset
from gpuensemble.estimators._base.out_of_bag import OutOfBagAnswers, check_has_out_of_bag
from gpuensemble.estimators._base.scores import weights_for
from gpuensemble.estimators.access import fitted_trees
from gpuensemble.model_selection.scoring import scored_input


class _Shuffled(Source):
    """A table with one column shuffled: its row i is the original's order[i]. Only codes move."""

    def __init__(self, original: Source, column: int, order: np.ndarray) -> None:
        super().__init__(original.X)
        self._original, self._column, self._order = original, column, order
        self.table, self.n_rows = original.table, original.n_rows  # for names and shapes
        self.zones = original.zones

    @cached_property
    def X(self) -> Any:
        """For members and scorers that read the table themselves."""
        table, column, order = self.table, self._column, self._order
        if isinstance(table, nw.DataFrame):
            return table.with_columns(nw.maybe_reset_index(table[:, column][order])).to_native()
        if sparse.issparse(table):
            table = table.tocsc()
            parts = table[:, :column], table[:, [column]][order], table[:, column + 1 :]
            return sparse.hstack(parts, format=self.table.format)
        shuffled = table.copy()
        shuffled[:, column] = table[:, column][to_device_of(table, order)]
        return shuffled

    def in_bins(self, backend: Backend, bins: Bins, columns: np.ndarray | None) -> BinnedTable:
        table = self._original.in_bins(backend, bins, columns)
        sources = bins.columns if columns is None else columns[bins.columns]
        features = np.flatnonzero(sources == self._column)
        return with_features_reordered(backend, table, features, self._order)

    def date_codes(self, column: int) -> np.ndarray:
        return self.in_row_order(column, self._original.date_codes(column).T).T

    def in_row_order(self, column: int, by_row: np.ndarray) -> np.ndarray:
        return by_row[self._order] if column == self._column else by_row


@with_shared_text
@checked_like(
    inspection.permutation_importance, True, X=["array-like", "sparse matrix"], oob=["boolean"]
)
@on_one_gpu
def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    n_jobs: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    max_samples: float = 1.0,
    oob: bool = False,
    offset: Any = None,
) -> Bunch | dict[str, Bunch]:
    """Measure how far a fitted model's score falls when each feature in turn is shuffled.

    A seed gives the same shuffles as in scikit-learn. For a model of gpuensemble, X is binned once,
    and the binned column is shuffled.

    Parameters
    ----------
    estimator : estimator
        Any fitted scikit-learn-compatible estimator.
    $X $y $scoring
    n_repeats : int, default=5
        How many times each feature is shuffled.
    n_jobs : int, default=None
        The number of joblib workers for another library's estimator. A model of gpuensemble
        predicts with the `n_jobs` that it has.
    random_state : int, RandomState or None, default=None
        The seed of the shuffles. An int gives the same ones in every call.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the score. None weighs them equally.
    max_samples : int or float, default=1.0
        The number or the share of the rows to score after a shuffle, drawn without replacement.
    oob : bool, default=False
        Whether to predict each row by the members that never drew it, so that no rows need to be
        held out. X and y must be the rows that a forest or bagging estimator was fitted on.
    offset : array-like with an entry for each row, default=None
        The rows' offsets, for gradient boosting that was fitted with one.

    Returns
    -------
    result : Bunch, or dict of Bunch
        `importances`, of shape (n_features, n_repeats), has the fall in the score for each shuffle.
        `importances_mean` and `importances_std` are over the repeats. With several metrics there is
        a Bunch for each name.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier
    >>> from gpuensemble.inspection import permutation_importance
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> found = permutation_importance(forest, X, y, oob=True, random_state=0)
    >>> found.importances_mean.round(2)
    array([-0.01, -0.01,  0.21,  0.41])
    """
    refuse_missing(y)
    if not (oob or is_ours(estimator)):
        estimator = with_offset(estimator, offset)
        arguments = {name: to_host(value) for name, value in locals().items()}
        del arguments["oob"], arguments["offset"]
        return inspection.permutation_importance(**arguments)
    source = Source(X, keeps_every_table=True)
    data = Dataset.given(source, y, sample_weight).shared()
    n_rows, n_features = source.table.shape
    data.labels.columns  # noqa: B018 (checks its length)
    if oob:
        check_has_out_of_bag(estimator, data)
    n_samples = max_samples if isinstance(max_samples, Integral) else int(max_samples * n_rows)
    if not 0 < n_samples <= n_rows:
        raise ValueError(f"max_samples must be <= n_samples, and leave some; got {max_samples}.")
    scorer = check_scoring(estimator, scoring)

    def score(table: Source, rows: np.ndarray | None) -> Any:
        part = Dataset(View(table), data.labels, data.weights, data.bin_weights)
        if oob:
            return _out_of_bag_score(estimator, scorer, part, rows)
        part = part.take(rows)
        options = weights_for(scorer, part.weights)
        is_by_row = not (offset is None or np.isscalar(offset))
        model = with_offset(
            estimator, rows_of(offset, rows) if rows is not None and is_by_row else offset
        )
        return scorer(model, *scored_input(estimator, scorer, part), **options)

    seed = check_random_state(random_state).randint(2**31)
    rows, orders = _shuffles(n_rows, int(n_samples), n_repeats, seed)
    baseline = score(source, None)
    # A function as `scoring` may read any column.
    trees = fitted_trees(estimator) if scoring is None or isinstance(scoring, str) else None
    is_read = trees.tested_columns if trees else np.ones(n_features, bool)
    scores = [
        [score(_Shuffled(source, column, o), rows) if is_read[column] else baseline for o in orders]
        for column in range(n_features)
    ]
    if not isinstance(baseline, dict):
        return _summary(baseline, scores)
    return {
        name: _summary(value, [[by_name[name] for by_name in repeats] for repeats in scores])
        for name, value in baseline.items()
    }


def _out_of_bag_score(model: Any, scorer: Any, data: Dataset, rows: np.ndarray | None) -> Any:
    answers = OutOfBagAnswers(model, data.view)
    rows = np.arange(data.view.n_rows) if rows is None else rows
    if not len(rows := rows[~np.isnan(answers.channels[rows, 0])]):
        raise ValueError("Every member drew every row, so none is out of bag.")
    judged = data.take(rows)
    options = weights_for(scorer, judged.weights)
    return scorer(answers, rows, judged.host_y, **options)


def _shuffles(
    n_rows: int, n_samples: int, n_repeats: int, seed: int
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """The rows to score, and for each repeat the row from which each takes its value."""
    generator, rows = np.random.RandomState(seed), np.arange(n_rows)
    if n_samples < n_rows:
        rows = sample_without_replacement(n_rows, n_samples, random_state=generator)
    step, orders = np.arange(n_samples), [np.arange(n_rows)]
    for _ in range(n_repeats):
        generator.shuffle(step)
        orders.append(orders[-1].copy())
        orders[-1][rows] = orders[-2][rows[step]]
    return rows if n_samples < n_rows else None, orders[1:]


def _summary(baseline: float, scores: list[list[float]]) -> Bunch:
    falls = baseline - np.array(scores)
    return Bunch(
        importances_mean=falls.mean(axis=1), importances_std=falls.std(axis=1), importances=falls
    )
