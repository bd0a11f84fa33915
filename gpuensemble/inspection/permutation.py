"""How much a model's score falls when one feature is shuffled."""

from dataclasses import replace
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
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import refuse_missing
from gpuensemble.data.views import Source, View
from gpuensemble.estimators._base.members import is_ours
from gpuensemble.estimators._base.out_of_bag import OutOfBagAnswers, check_has_out_of_bag
from gpuensemble.estimators._base.scores import weights_for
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
        codes = backend.empty_codes(table.n_features, table.n_rows)
        codes[...], order = table.arrays.codes, backend.asarray(self._order)
        sources = bins.columns if columns is None else columns[bins.columns]
        for feature in np.flatnonzero(sources == self._column).tolist():
            codes[feature] = table.arrays.codes[feature][order]
        return replace(table, arrays=table.arrays._replace(codes=codes))

    def in_row_order(self, column: int, by_row: np.ndarray) -> np.ndarray:
        return by_row[self._order] if column == self._column else by_row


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
) -> Bunch | dict[str, Bunch]:
    """The fall in a fitted model's score when each feature in turn is shuffled among the rows.

    The arguments, shuffles and results are those of `sklearn.inspection.permutation_importance`.
    For a model of ours, X is binned once and only its codes are shuffled.

    Parameters
    ----------
    oob : bool, default=False
        X and y are the rows that a forest or bagging estimator was fitted on, and each is
        predicted by the members that never drew it. So no rows need to be held out.
    """
    refuse_missing(y)
    if not (oob or is_ours(estimator)):
        arguments = {name: to_host(value) for name, value in locals().items() if name != "oob"}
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
        return scorer(estimator, *scored_input(estimator, scorer, part), **options)

    seed = check_random_state(random_state).randint(2**31)
    rows, orders = _shuffles(n_rows, int(n_samples), n_repeats, seed)
    baseline = score(source, None)
    scores = [
        [score(_Shuffled(source, column, order), rows) for order in orders]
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
