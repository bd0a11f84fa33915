"""`shap_values`: a table's rows in batches, through each of a model's sums of trees."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import module_of, to_device_of
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.sparse_codes import host_codes
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.shown import shown_values
from gpuensemble.data.tables import table_from
from gpuensemble.data.views import columns_of
from gpuensemble.estimators import access
from gpuensemble.estimators._base.members import is_ours
from gpuensemble.estimators.linear_form import LinearForm, Linearizer, Term
from gpuensemble.inspection.shap.models import Explanation, MixtureExplainer, TreesExplainer

_MOST_BATCH_ROWS = {"cpu": 4096, "cuda": 2**17}
_COPIES = 4  # of a batch's values that exist at once
_QUIET_SECONDS = 2


class ShapValues(Bunch):
    """A `Bunch` whose attribute `values` is its entry of that name, and not the dict's method."""

    @property
    def values(self) -> Any:
        return self["values"]


@with_shared_text
@on_one_gpu
def shap_values(
    model: Any, X: Any, interactions: bool = False, *, verbose: int | None = None
) -> Bunch:
    """Each column's contribution to each prediction: exact path-dependent TreeSHAP.

    A row's values and its base value add up to `decision_function` if the model has one, else to
    `predict_proba` or `predict`; with a log link, to the logarithm of that. They leave out an
    offset, and the sorting of several quantiles. An isolation forest's add up to the mean path
    length, which is short for an outlier.

    Parameters
    ----------
    model : estimator
        A fitted estimator of gpuensemble that is a weighted sum of trees, or an AutoEnsemble.
    $X
    interactions : bool, default=False
        Whether to divide each value among the pairs of columns.
    verbose : int, default=None
        1 or more shows a progress bar, and 0 none. None shows one on a terminal or in a notebook,
        after two seconds.

    Returns
    -------
    result : Bunch
        `values` has the shape (n_samples, n_features), with a second axis of features for
        interactions, and a last one if there are several outputs. `base_values` has the expected
        output for each row. `data` holds X's values, with categories and dates as text, and
        `feature_names` its columns' names. `shap.Explanation(**result)` takes it. Numbers are on
        the GPU if X is.

    Raises
    ------
    ValueError
        If the model is no weighted sum of trees.

    Examples
    --------
    >>> from gpuensemble import DecisionTreeRegressor
    >>> from gpuensemble.inspection import shap_values
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 10.0, 12.0]
    >>> result = shap_values(DecisionTreeRegressor().fit(X, y), X)
    >>> result.base_values[3].item(), result.values[3].tolist()
    (6.0, [5.0, 1.0])
    """
    form = explained_form(model)
    X = access.as_frame(model, X)
    table = access.check_columns(model, X)
    n_rows, n_columns = table.shape
    shape, n_outputs = (n_columns,) * (1 + bool(interactions)), len(form.intercept)
    terms = [_TermExplainer(term, X, n_columns) for term in form.terms]
    like = to_device_of(X, np.empty(0))
    values = _empty_result(like, (n_rows, *shape, n_outputs))
    work = n_rows * sum(each.n_nodes for term in terms for each in term.explainer.sums)
    with closing(access.backend_of(model, trains=False)) as backend, _bar(work, verbose) as bar:
        n_players = max(n_columns, *(term.explainer.n_players for term in terms))
        row_bytes = 8 * _COPIES * n_outputs * n_players ** len(shape)
        step = min(max(1, backend.scratch_bytes() // row_bytes), _MOST_BATCH_ROWS[backend.name])
        pieces = [term.pieces(backend) for term in terms]
        for first, end in ranges(n_rows, step):
            total = None
            for term, piece in zip(terms, pieces, strict=True):
                found = term.explain(backend, piece(slice(first, end)), shape, bar.update)
                total = found if total is None else total.plus(found)
            assert total is not None
            for output, by_column in enumerate(total.values):
                by_row = by_column.transpose(len(shape), *range(len(shape)))
                values[first:end, ..., output] = to_device_of(like, by_row)
    assert total is not None
    base = to_device_of(like, np.tile(total.base + form.intercept, (n_rows, 1)))
    names = vars(model).get("feature_names_in_", access.column_labels(model))
    return ShapValues(
        values=values[..., 0] if n_outputs == 1 else values,
        base_values=base[:, 0] if n_outputs == 1 else base,
        data=shown_values(table, {j for term in terms for j in term.categories}, like),
        feature_names=[f"feature_{n}" for n in range(n_columns)] if names is None else list(names),
    )


def explained_form(model: Any) -> LinearForm:
    """The model as a weighted sum. Raises if it has no SHAP values."""

    def refusal(part: Any, what: str) -> ValueError:
        return ValueError(
            f"SHAP values need a weighted sum of trees, and cannot explain {what} "
            f"({type(part).__name__}). permutation_importance takes any model."
        )

    if not is_ours(model):
        raise ValueError(
            "SHAP values need an ensemble or a tree of gpuensemble, and cannot explain a "
            f"{type(model).__module__}.{type(model).__name__}. Of a search, pass best_estimator_; "
            "of a pipeline, its last step and the transformed X."
        )
    check_is_fitted(model)
    return Linearizer(refusal, takes_mixtures=True).form(model, np.arange(model.n_features_in_))


def _bar(work: int, verbose: int | None) -> tqdm:
    shown: dict[str, Any] = {"disable": not verbose}
    if verbose is None:
        shown = {"disable": None, "delay": _QUIET_SECONDS, "leave": False}
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    return tqdm(total=work, desc="SHAP values", bar_format=layout, **shown)


def _empty_result(like: Any, shape: tuple[int, ...]) -> Any:
    n_bytes = 8 * math.prod(shape)
    if isinstance(like, np.ndarray) and n_bytes > CpuBackend(1).free_bytes():
        raise MemoryError(
            f"SHAP values of shape {shape} take {n_bytes:,} bytes, which is more than is free. "
            "Explain fewer rows at a time."
        )
    return module_of(like).empty(shape)


class _TermExplainer:
    """Explains one term of the sum, on the columns that its estimator reads."""

    def __init__(self, term: Term, X: Any, n_columns: int) -> None:
        model, columns = term.estimator, term.columns.tolist()
        self._term, self._X = term, X
        if columns != list(range(n_columns)):
            self._X = columns_of(X, term.columns)
        self.explainer: TreesExplainer | MixtureExplainer
        if trees := access.fitted_trees(model):
            sources = [(columns[j],) for j in trees.bins.columns.tolist()]
            self.explainer, bins = TreesExplainer(trees, is_classifier(model), sources), trees.bins
        elif mixture := access.fitted_mixture(model):
            self.explainer = MixtureExplainer(mixture, is_classifier(model), columns)
            bins = mixture.bins
        self.categories = [columns[j] for j in bins.levels]

    def pieces(self, backend: Backend) -> Callable[[slice], BinnedTable]:
        return access.binned_pieces(self._term.estimator, backend, self._X)

    def explain(
        self,
        backend: Backend,
        table: BinnedTable,
        shape: tuple[int, ...],
        report: Callable[[float], object],
    ) -> Explanation:
        if table.is_sparse:  # a byte a cell is an eighth of the result
            table = table_from(backend, host_codes(table), table.bins)
        found = self.explainer.explain(backend, table, shape, report)
        return found if self._term.matrix is None else found.times(self._term.matrix)
